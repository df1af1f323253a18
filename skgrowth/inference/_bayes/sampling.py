"""Run nutpie's No-U-Turn sampler on a model's compiled likelihood."""

from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar

from skgrowth._data.panel import Panel
from skgrowth._estimators.base import TrajectoryMixture
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.mixture import FittedMixture
from skgrowth._results.criteria import require_weight_type
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._utils.typing import Floats, Integers, Table
from skgrowth._utils.wording import warn
from skgrowth._utils.workers import n_threads
from skgrowth.inference._bayes.container import Pointwise, container, marks, require
from skgrowth.inference._bayes.density import LogDensity, Posterior
from skgrowth.inference._bayes.diagnosis import about_the_classes, cautions
from skgrowth.inference._bayes.modes import Mode, distinct_modes, masses, maxima, share_out
from skgrowth.inference._bayes.named import named_draws
from skgrowth.inference._bayes.priors import read_priors
from skgrowth.inference._bayes.relabelling import relabelled

TARGETS = 0.85, 0.98  # of the acceptance rate, in the order in which they are tried
MOST_LOG_LIKELIHOODS = 250_000_000  # 2 GB
WORTH_THREADS = 5_000  # the work of a pass from which it takes longer than the Python around it
#: nutpie's statistics, by the names that ArviZ knows.
STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "logp",
    "tree_depth": "depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
}


def sample_posterior(
    model: Fitted,
    X: Table,
    priors: Mapping[str, Any] | None = None,
    chains: int = 4,
    draws: int = 1000,
    random_state: Any = None,
    *,
    tune: int = 400,
    target_accept: float | None = None,
    log_likelihood: bool = True,
) -> Any:
    """Draw from the posterior distribution of a model's parameters, by the No-U-Turn sampler.

    The classes and random effects are summed out, as in the fit. The chains start from the distinct maxima of the
    likelihood, and each draw's classes are numbered like the fit's. It needs the extra ``skgrowth[bayes]``.

    Parameters
    ----------
    model : estimator or FitResults
        If it is not fitted, a copy is fitted first. Its ``n_jobs`` says how many chains run at once on large data.
    X : DataFrame or array of shape (n_subjects, n_columns)
        The training data. The fit's frequency weights and known classes apply.
    priors : dict, optional
        Distributions from ``scipy.stats``, by parameter name and in your own units, such as
        ``{"linear[0]": stats.norm(0, 0.5), "sd(intercept)": stats.halfnorm(scale=2)}``. A name without a class covers
        every class, and ``sd(...)`` is the root of ``var(...)``. The other parameters get weak, proper priors, which
        are stated on standardised data.
    chains : int, default=4
    draws : int, default=1000
        Of each chain, after tuning.
    random_state : int, optional
        By default the estimator's.
    tune : int, default=400
        Draws that adapt the sampler and are discarded.
    target_accept : float, optional
        Nearer to 1, the sampler takes shorter steps and diverges less. By default it is 0.85; if a draw then diverges,
        the chains are run anew with 0.98.
    log_likelihood : bool, default=True
        Whether to keep each subject's at each draw, which ``arviz.loo`` needs.

    Returns
    -------
    xarray.DataTree, or arviz.InferenceData before ArviZ 1.0
        ``posterior`` has a variable for each parameter that is not fixed, named as in ``model.parameters()``, and any
        warnings in ``attrs["cautions"]``. ``sample_stats`` has the sampler's own statistics. ``log_likelihood`` has
        one variable, ``subjects`` or, with ``nested``, ``clusters``. Its coordinate ``row`` is the position in X of the
        subject, or of the cluster's first.

    See Also
    --------
    posterior_curves, posterior_classes, posterior_forecast : What follows from the draws.
    posterior_predictive_check : Compare the data with data simulated from the draws.

    References
    ----------
    Hoffman, M. D., and Gelman, A. (2014). The No-U-Turn sampler: Adaptively setting path lengths in Hamiltonian Monte
    Carlo. Journal of Machine Learning Research, 15, 1593-1623.

    Celeux, G., Hurn, M., and Robert, C. P. (2000). Computational and inferential difficulties with mixture posterior
    distributions. Journal of the American Statistical Association, 95, 957-970.

    Examples
    --------
    >>> from scipy import stats
    >>> import skgrowth as sg
    >>> X = sg.datasets.load_wages()
    >>> model = sg.LatentGrowthCurve(outcome="log_wage", random_state=0).fit(X)
    >>> trace = sg.inference.sample_posterior(model, X, {"linear": stats.norm(0, 0.1)})
    >>> round(float(trace.posterior["linear"].mean()), 2)
    0.06
    """
    require("nutpie")
    check_scalar(chains, "chains", Integral, min_val=1)
    check_scalar(draws, "draws", Integral, min_val=10)
    check_scalar(tune, "tune", Integral, min_val=50)
    if target_accept is not None:
        check_scalar(target_accept, "target_accept", Real, min_val=0, max_val=1, include_boundaries="neither")
    if isinstance(model, TrajectoryMixture) and not model.__sklearn_is_fitted__():
        model = clone(model).fit(X)
    fit = results_of(model, X)
    panel = counted_subjects(fit, X)
    rows = np.repeat(np.arange(len(panel)), np.rint(panel.weights).astype(int) * panel.informative())
    if log_likelihood and chains * draws * len(rows) > MOST_LOG_LIKELIHOODS:
        raise ValueError(
            f"The log-likelihoods of {len(rows):,} subjects at {chains * draws:,} draws would take "
            f"{chains * draws * len(rows) * 8e-9:.0f} GB. Pass log_likelihood=False, or fewer draws."
        )
    parameterization, rng = fit.parameterization, np.random.default_rng(fit.seed(random_state))
    if not parameterization.tape.n_inputs:
        raise ValueError("Every parameter of the model is fixed, so there is nothing to sample.")
    given = read_priors(parameterization, priors)
    posterior = Posterior(parameterization, given, fit.mixture.internal)
    packed = PackedPanel(fit.model, panel.merged())
    new_density = partial(_new_density, posterior, packed)

    modes = distinct_modes(new_density, [posterior.at(each) for each in maxima(fit, packed, int(rng.integers(2**31)))])
    counts = share_out(modes, chains)
    is_large = packed.cost * fit.n_classes > WORTH_THREADS
    cores = n_threads(fit.search_settings.n_jobs) if is_large else 1
    is_slow = is_large or bool(fit.model.shared)
    options: dict[str, Any] = {"draws": int(draws), "tune": int(tune), "cores": cores, "progress_bar": is_slow}
    for target in TARGETS if target_accept is None else [float(target_accept)]:
        options["target_accept"] = target
        runs = [_run(new_density, mode, int(n), rng, options) for mode, n in zip(modes, counts, strict=True) if n]
        statistics = {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
        if not statistics["diverging"].any():
            break

    internal = posterior.internal(statistics.pop("coordinates").reshape(-1, posterior.size))
    around = modes[0].centre + rng.standard_normal((200, posterior.size)) @ modes[0].root.T
    reference = posterior.internal(around)
    reference = reference[np.isfinite(reference).all(axis=(1, 2))]
    held = {k for p, prior in given.items() if p.own and prior.name.endswith("]") for k in p.classes}
    internal = relabelled(parameterization, packed.panel, internal, reference, held)
    internal = np.array([FittedMixture(parameterization, point).oriented().internal for point in internal])

    named = named_draws(parameterization, internal.reshape(chains, draws, *internal.shape[1:]))
    trace = container(named, statistics, _pointwise(fit, panel, rows, internal) if log_likelihood else None)
    doubts = list(about_the_classes(fit, packed, internal))
    doubts += cautions(named, statistics["diverging"], np.repeat(np.arange(len(modes)), counts), masses(modes))
    trace.posterior.attrs.update(cautions="\n".join(doubts), parameters=len(named), **marks(fit))
    warn(ConvergenceWarning(text) for text in doubts)
    return trace


def counted_subjects(fit: FitResults, X: Table) -> Panel:
    """X with the fit's weights, which must be counts."""
    require_weight_type(fit.weight_type, "A posterior")
    if fit.weight_type == "sampling":
        raise ValueError(
            "Under sampling weights the likelihood is no probability of the data, so a posterior's intervals would "
            "not hold their level. Use the fit's robust errors, or bootstrap_errors."
        )
    return fit.subjects(X)[1]


def _new_density(posterior: Posterior, packed: PackedPanel) -> LogDensity:
    # Quadrature starts from the modes of its last pass. With few nodes that shows in the value, unless it is repeated.
    n_nodes = packed.model.specification.n_nodes
    n_passes = 3 if packed.model.plan.integrated and n_nodes is not None and n_nodes < 7 else 1
    likelihood = packed.likelihood(posterior.parameterization.n_classes)
    return posterior.log_density(likelihood, float(packed.panel.weights.sum()), n_passes)


def _run(
    new_density: Callable[[], LogDensity], mode: Mode, n_chains: int, rng: np.random.Generator, options: dict[str, Any]
) -> dict[str, Any]:
    """Chains that start around one mode: their coordinates and their statistics."""
    size = len(mode.centre)

    def start(seed: int) -> Floats:
        at_mode = mode.whitened(new_density())  # its own, as chains can start side by side
        step = np.random.default_rng(seed).standard_normal(size)
        return next((step / each for each in (1, 10, 100) if np.isfinite(at_mode(step / each)[0])), 0 * step)

    compiled = require("nutpie.compiled_pyfunc").from_pyfunc(
        size,
        lambda: mode.whitened(new_density()),
        lambda *_: lambda z: {"z": z},
        [np.dtype(float)],
        [(size,)],
        ["z"],
        make_initial_point_fn=start,
    )
    # A blocking call would take Ctrl-C for the end of the chains, and return them as they stand.
    sampler = require("nutpie").sample(
        compiled,
        chains=n_chains,
        seed=int(rng.integers(2**31)),
        save_warmup=False,
        blocking=False,
        **options,
    )
    try:
        trace = sampler.wait()
    except KeyboardInterrupt:
        sampler.cancel()
        raise
    found = {name: np.asarray(trace.sample_stats[theirs]) for name, theirs in STATISTICS.items()}
    return found | {"coordinates": mode.centre + np.asarray(trace.posterior["z"]) @ mode.root.T}


def _pointwise(fit: FitResults, panel: Panel, rows: Integers, internal: Floats) -> Pointwise:
    """The log-likelihood at each draw of each independent unit among some rows of the panel."""
    panel = panel.take(rows).unweighted()
    packed, shared = PackedPanel(fit.model, panel, by_subject=True), fit.model.shared
    unit = shared.units(panel).unit if shared and fit.model.roles.cluster else np.arange(len(panel))
    firsts = np.unique(unit, return_index=True)[1]
    values = np.empty((len(internal), len(firsts)))
    for at, point in enumerate(internal):
        values[at] = np.bincount(unit, packed.evaluate(point)[0])
    return Pointwise("cluster" if fit.model.roles.cluster else "subject", values, rows[firsts])
