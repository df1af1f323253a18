"""Power and sample size, by simulation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.isotonic import IsotonicRegression
from sklearn.utils import check_scalar

from skgrowth._data.frames import read_table
from skgrowth._data.panel import Panel
from skgrowth._data.resolve import OTHER_COLUMNS
from skgrowth._estimators.base import TrajectoryMixture, chosen_estimator, model_settings
from skgrowth._estimators.training import read_settings
from skgrowth._model.assembly import new_model, read_panel, resolve
from skgrowth._model.components import ENDPOINTS
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._optimize.class_path import SearchSettings
from skgrowth._optimize.curvature import curvature
from skgrowth._optimize.refit import refit
from skgrowth._results.irregular import IrregularParameters
from skgrowth._utils.options import draw_seed
from skgrowth._utils.typing import Floats, Table
from skgrowth._utils.wording import quoted
from skgrowth._utils.workers import run
from skgrowth.inference._contrasts import compiled, joint_test

CLASSES = "BIC prefers this many classes to one fewer"


def power(
    model: TrajectoryMixture,
    n_subjects: int | Sequence[int],
    hypotheses: str | Sequence[str] = (),
    *,
    parameters: Mapping[str, float] | None = None,
    X: Table = None,
    dropout: float = 0.0,
    alpha: float = 0.05,
    n_simulations: int = 200,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Simulate studies from a fitted or a stated model, fit each with a fresh search, and count the successes.

    Parameters
    ----------
    model : estimator
        Fitted, unless `parameters` are given.
    n_subjects : int or list of int
    hypotheses : str or list of str, optional
        Null hypotheses, as for `wald_test`. Each is tested on its own, with robust errors.
    parameters : dict, optional
        A true value for every free parameter, by the names of ``parameters()``. The classes may be sized by
        ``"share[0]"``, ``"share[1]"``, ... instead of ``"membership[0]"``, ... For a fitted model, those to change.
    X : DataFrame or array, optional
        Rows to draw covariates, individual times and gaps from. Without it, all subjects attend all waves, which a
        stated model counts from ``times``. If the outcome is missing throughout X, there are no gaps. A model
        with ``nested`` needs it: whole clusters are drawn, each with new effects, until there are enough subjects.
    dropout : float, default=0.0
        A further chance of leaving for good before each wave after the first.
    alpha : float, default=0.05
    n_simulations : int, default=200
    random_state : int, optional
        By default the model's.
    n_jobs : int, optional

    Returns
    -------
    DataFrame
        Indexed by ``test`` and ``n_subjects``: ``power``, its Monte Carlo ``std_error``, and the share of fits that
        were ``proper``; the others count as failures. With several classes, the first test is whether the BIC prefers
        that number to one fewer.

    See Also
    --------
    sample_size : The number of subjects that reaches a target power.
    wald_test : A joint test of hypotheses about the parameters.

    References
    ----------
    Muthén, L. K. and Muthén, B. O. (2002). How to use a Monte Carlo study to decide on sample size and determine power.
    Structural Equation Modeling, 9.
    """
    sizes = [int(check_scalar(n, "n_subjects", Integral, min_val=2)) for n in np.atleast_1d(n_subjects)]
    check_scalar(n_simulations, "n_simulations", Integral, min_val=1)
    check_scalar(dropout, "dropout", Real, min_val=0, max_val=1)
    check_scalar(alpha, "alpha", Real, min_val=0, max_val=1, include_boundaries="neither")
    hypotheses = [hypotheses] if isinstance(hypotheses, str) else list(hypotheses)
    estimator = chosen_estimator(model)
    truth, template = _truth(estimator, parameters, X)
    _refuse_few_clusters(template, truth.model.roles.cluster, min(sizes))
    compiled(truth.parameterization, hypotheses)  # refuses a wrong one before any work
    tests = [CLASSES] * (truth.parameterization.n_classes > 1) + hypotheses
    if not tests:
        raise ValueError("A one-class model needs hypotheses to find the power of.")
    seed = draw_seed(estimator.random_state if random_state is None else random_state)
    settings = read_settings(model_settings(estimator))
    tasks = (
        (truth, template, n, dropout, hypotheses, alpha, settings, (seed, n, number))
        for n in sizes
        for number in range(n_simulations)
    )
    outcomes = list(run(_one_study, tasks, n_jobs, [template]))
    rates = np.reshape(outcomes, (len(sizes), n_simulations, -1)).mean(axis=1)
    found = rates[:, -len(tests) :].T.ravel()
    columns = {
        "power": found,
        "std_error": np.sqrt(found * (1 - found) / n_simulations),
        "proper": np.tile(rates[:, 0], len(tests)),
    }
    return pd.DataFrame(columns, index=pd.MultiIndex.from_product([tests, sizes], names=["test", "n_subjects"]))


def sample_size(table: pd.DataFrame, target: float = 0.8) -> pd.Series:
    """The number of subjects at which each test of a `power` table reaches the target.

    It interpolates the probit of the power against the square root of n, and is NaN where the sizes tried do not
    bracket the target.

    See Also
    --------
    power : Power by simulation.
    """
    check_scalar(target, "target", Real, min_val=0, max_val=1, include_boundaries="neither")
    needed = {}
    for test, rows in table["power"].groupby("test", sort=False):
        by_size = rows.droplevel("test").sort_index()
        roots = np.sqrt(by_size.index.to_numpy(float))
        rates = IsotonicRegression().fit_transform(roots, by_size)
        above = int((rates < target).sum())
        needed[test] = np.nan
        if 0 < above < len(rates):
            pair = slice(above - 1, above + 1)
            needed[test] = np.ceil(np.interp(ndtri(target), ndtri(rates[pair].clip(0.001, 0.999)), roots[pair]) ** 2)
    return pd.Series(needed, name="n_subjects").rename_axis("test")


def _truth(
    estimator: TrajectoryMixture, parameters: Mapping[str, float] | None, X: Table
) -> tuple[FittedMixture, Panel]:
    """The model to simulate from, and the subjects to draw; their outcome is NaN where they have a gap."""
    if not hasattr(estimator, "fit_results_"):
        if parameters is None:
            raise ValueError("The model is not fitted. Fit it, or state its true values in parameters=.")
        return _stated(model_settings(estimator), parameters, X)
    fit = estimator.fit_results_
    _, panel = fit.read(estimator.sample(1)[0]) if X is None else fit.subjects(X)
    estimates = dict(
        zip(fit.parameterization.labels, fit.parameterization.estimates(fit.mixture.internal), strict=True)
    )
    truth = fit.mixture if parameters is None else _with_values(fit.parameterization, parameters, estimates)
    return truth, _attending(panel)


def _stated(settings: dict[str, Any], parameters: Mapping[str, float], X: Table) -> tuple[FittedMixture, Panel]:
    """As `_truth`, for a model that was never fitted."""
    if X is None:
        others = [name for name in (*OTHER_COLUMNS, *ENDPOINTS) if settings[name] is not None]
        if settings["times"] is None or others or isinstance(settings["outcome"], Mapping):
            raise ValueError(
                "A stated model needs times= for its waves or, if it reads any column beside one outcome's "
                "(covariates, individual times, an event), X=."
            )
        X, settings = np.zeros((1, len(settings["times"]))), {**settings, "outcome": None}
    frame, named, _ = read_table(X, settings["missing_values"])
    roles, specification = resolve(frame, named, settings)
    template = _attending(read_panel(frame, roles))
    rng = np.random.default_rng(0)
    panel = template.take(np.arange(max(len(template), 1000)) % len(template))
    for _ in range(2):  # the model takes its scale from the outcome, which only the first pass can supply
        model = new_model(roles, specification, panel)
        truth = _with_values(Parameterization(model, specification), parameters, {})
        panel = truth.simulate(panel, rng)[0]
    return truth, template


def _attending(panel: Panel) -> Panel:
    """The subjects that count. If nobody has an outcome, everybody attends every wave that they can."""
    if not panel.observed.any():
        possible = np.isfinite(panel.times) & np.isfinite(panel.varying).all(axis=2)
        panel = panel.with_grids(y=np.where(possible, 0.0, np.nan))
    return panel.take(panel.informative())


def _with_values(
    parameterization: Parameterization, given: Mapping[str, float], defaults: Mapping[str, float]
) -> FittedMixture:
    """The mixture at the given values of its free parameters, and otherwise at the defaults."""
    given, shares = dict(given), [f"share[{k}]" for k in range(parameterization.n_classes)]
    if all(name in given for name in shares):
        logits = np.log([given.pop(name) for name in shares])
        given |= {f"membership[{k}]": logit - logits[-1] for k, logit in enumerate(logits[:-1])}
    free = [parameter.label for parameter in parameterization.parameters if parameter.fixed is None]
    unknown = [name for name in given if name not in free]
    if unknown:
        raise ValueError(f"parameters names {quoted(unknown)}, but the free parameters are {quoted(free, 40)}.")
    lacking = [name for name in free if name not in given and name not in defaults]
    if lacking:
        raise ValueError(f"parameters lacks a value for {quoted(lacking, 40)}.")
    internal = parameterization.from_estimates({**defaults, **given})
    admissible = parameterization.internal(parameterization.unconstrained(internal[None])[0])
    if not np.allclose(admissible, internal, atol=1e-6 * np.abs(internal).max()):
        raise ValueError("The stated variances and covariances are not admissible under this model's constraints.")
    return FittedMixture(parameterization, internal)


def _refuse_few_clusters(template: Panel, column: str | None, n_subjects: int) -> None:
    if template.cluster is None:
        return
    if template.cluster.min() < 0:
        raise ValueError(f"With nested=, the sizes of the clusters come from X, so pass X= with every '{column}'.")
    largest = np.bincount(template.cluster, template.weights).max()
    if n_subjects <= 2 * largest:
        raise ValueError(
            f"A cluster of '{column}' has up to {largest:.0f} subjects, and a study needs three clusters or more, so "
            f"n_subjects must be over {2 * largest:.0f}."
        )


def _drawn(template: Panel, n: int, rng: np.random.Generator) -> Panel:
    """So many subjects, with replacement. A nested model's come in whole clusters, of which the last is cut short."""
    if template.cluster is None:
        return template.take(rng.choice(len(template), n, p=template.weights / template.weights.sum())).unweighted()
    template = template.repeated()
    members = list(pd.Series(template.cluster).groupby(template.cluster).indices.values())
    chosen = [members[at] for at in rng.integers(len(members), size=-(-n // min(map(len, members))))]
    clusters = np.repeat(np.arange(len(chosen)), list(map(len, chosen)))
    return replace(template.take(np.concatenate(chosen)[:n]), cluster=clusters[:n])


def _one_study(
    truth: FittedMixture,
    template: Panel,
    n: int,
    dropout: float,
    hypotheses: list[str],
    alpha: float,
    settings: SearchSettings,
    seed: tuple[int, ...],
) -> Floats:
    """Whether the fit was proper, whether the BIC preferred it, and which hypotheses it rejected."""
    rng, parameterization = np.random.default_rng(seed), truth.parameterization
    panel = _drawn(template, n, rng)
    # Those who leave do so for all outcomes at once, by the waves' positions.
    position = np.concatenate([np.arange(len(process.labels)) for process in parameterization.model.processes])
    leaves = (rng.uniform(size=(n, position.max() + 1)) < dropout) & (np.arange(position.max() + 1) > 0)
    staying = ~np.logical_or.accumulate(leaves, axis=1)[:, position]
    panel = truth.simulate(panel.with_grids(y=np.where(staying, panel.y, np.nan)), rng)[0].merged()
    found, search = refit(truth, panel, settings, int(rng.integers(2**31)))
    if found is None:
        return np.zeros(2 + len(hypotheses))
    preferred = False
    if search.fewer is not None:
        fewer = search.fewer.run(settings.n_init)
        n_subjects = panel.weights.sum()
        gain = 2 * n_subjects * (search.best_value() - fewer.best_value())
        n_more = parameterization.tape.n_inputs - fewer.parameterization.tape.n_inputs
        preferred = bool(gain > n_more * np.log(n_subjects))
    irregular = IrregularParameters(parameterization, curvature(found, search.context.packed).robust)
    rejected = [joint_test(irregular, each)["p_value"] <= alpha for each in hypotheses]
    return np.array([True, preferred, *rejected], dtype=float)
