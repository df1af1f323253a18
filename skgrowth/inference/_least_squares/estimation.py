"""Minimise the weighted distance between the statistics and the model's values, and test what is left of it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, solve_triangular
from scipy.optimize import minimize

from skgrowth._estimators.training import Training
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._optimize.errors import HOPELESS, Errors
from skgrowth._optimize.search import SHAPED_STARTS
from skgrowth._optimize.starts import one_class_starts
from skgrowth._utils.typing import Floats
from skgrowth.inference._least_squares.statistics import GroupStatistics

SCREENING_STEPS = 50  # from each start; one that needs more is on its way to infinity, as a rule
STEP = 1e-6  # in the internal parameters, for central differences


class Test(NamedTuple):
    chi2: float
    df: int
    unadjusted: float


class Problem:
    """Residuals are whitened by the weights: by each statistic's own SD or, if `full`, by their whole covariance."""

    def __init__(self, parameterization: Parameterization, groups: list[GroupStatistics], full: bool) -> None:
        self.parameterization, self.groups, self.full = parameterization, groups, full
        self.values = np.concatenate([group.values for group in groups])
        self.whitening = block_diag(*(_whitening(group, full) for group in groups))
        #: Of the whitened statistics.
        self.covariance = self.whitening @ block_diag(*(group.covariance for group in groups)) @ self.whitening.T
        #: (internal parameters, free ones), orthonormal.
        self.axes = np.hstack([parameterization.linear.axes, parameterization.curved.axes])

    def implied(self, internal: Floats) -> Floats:
        """(points, statistics)."""
        return np.hstack([group.implied(internal) for group in self.groups])

    def residuals(self, internal: Floats) -> Floats:
        return self.whitening @ (self.implied(internal.reshape(1, -1))[0] - self.values)

    def slopes(self, internal: Floats) -> Floats:
        """Of the residuals, along the `axes`."""
        above, below = np.split(self.implied(internal.ravel() + STEP * np.vstack([self.axes.T, -self.axes.T])), 2)
        return self.whitening @ (above - below).T / (2 * STEP)

    def descend(self, start: Floats, max_iter: int) -> tuple[float, Floats, bool]:
        """From unconstrained parameters: the least sum of squares, where it is, and whether that was reached.

        It is Gauss and Newton's method in a trust region. A boundary has no slope in the unconstrained parameters, so
        their map's own bend is added, without which a minimum there is approached only slowly.
        """
        tape, steps = self.parameterization.tape, STEP * np.eye(len(start))

        def total(unconstrained: Floats) -> float:
            residuals = self.residuals(tape.outputs_at(unconstrained))
            return float(np.nan_to_num(residuals @ residuals, nan=np.inf, posinf=np.inf))

        @lru_cache(maxsize=1)
        def derivatives(point: bytes) -> tuple[Floats, Floats]:
            at = np.frombuffer(point)
            internal, chain = tape.evaluate(at)
            slopes = np.nan_to_num(self.slopes(internal))
            gradient = 2 * self.axes @ (np.nan_to_num(self.residuals(internal)) @ slopes)
            jacobian = slopes @ (self.axes.T @ chain)
            bend = np.array([tape.chain(at + step, gradient) - tape.chain(at - step, gradient) for step in steps])
            return np.nan_to_num(gradient @ chain), np.nan_to_num(
                2 * jacobian.T @ jacobian + (bend + bend.T) / (4 * STEP)
            )

        with np.errstate(all="ignore"):
            if np.isinf(total(start)):
                return np.inf, start, False
            found = minimize(
                total,
                start,
                method="trust-exact",
                jac=lambda at: derivatives(at.tobytes())[0],
                hess=lambda at: derivatives(at.tobytes())[1],
                options={"gtol": 1e-4, "maxiter": max_iter, "initial_trust_radius": 0.5},
            )
        return found.fun, found.x, found.nit < max_iter

    def test(self, residuals: Floats, slopes: Floats) -> Test:
        """Under diagonal weights, brought to a chi-square's mean and variance (Asparouhov and Muthén 2010)."""
        fitted = _decomposed(slopes)[0]
        unadjusted, df = float(residuals @ residuals), len(residuals) - fitted.shape[1]
        if self.full or df <= 0:
            return Test(unadjusted, df, unadjusted)
        left = self.covariance - fitted @ (fitted.T @ self.covariance)
        scale = np.sqrt(df / (left * left.T).sum())
        return Test(max(float(scale * (unadjusted - np.trace(left)) + df), 0.0), df, unadjusted)

    def baseline(self) -> Test:
        """The test of unrelated waves. Unless a wave is ordinal, they are unrelated to the covariates too."""
        kinds = np.array([each.kind for group in self.groups for each in group.statistics])
        free = ["threshold", "intercept", "variance", *["slope"] * ("threshold" in kinds)]
        slopes, target = self.whitening[:, np.isin(kinds, free)], self.whitening @ self.values
        return self.test(target - slopes @ np.linalg.lstsq(slopes, target)[0], slopes)

    def errors(self, internal: Floats, slopes: Floats) -> Errors:
        """The sandwich, which under full weights is the inverse of the information."""
        fitted, lengths, firm, adrift = _decomposed(slopes)
        spectrum, vectors = np.linalg.eigh(fitted.T @ self.covariance @ fitted)
        root = (vectors * np.sqrt(np.maximum(spectrum, 0))).T / lengths @ firm @ self.axes.T
        return Errors("least-squares", internal, root[:, None], (adrift @ self.axes.T)[:, None])


def _decomposed(slopes: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The singular vectors and values of the directions that the statistics determine, and the other directions."""
    fitted, lengths, directions = np.linalg.svd(slopes, full_matrices=slopes.shape[0] < slopes.shape[1])
    rank = int((lengths > max(1e-7 * lengths.max(initial=0), 1e-3 / HOPELESS)).sum())
    return fitted[:, :rank], lengths[:rank], directions[:rank], directions[rank:]


def _whitening(group: GroupStatistics, full: bool) -> Floats:
    sd = np.sqrt(np.diag(group.covariance))
    if not sd.min() > 1e-10:
        label = group.model.roles.outcome[group.statistics[sd.argmin()].wave]
        raise ValueError(f"A statistic of '{label}'{group.where} cannot vary. If it has two values, declare it binary.")
    if not full:
        return np.diag(1 / sd)
    correlations = group.covariance / np.outer(sd, sd)
    if np.linalg.eigvalsh(correlations)[0] < 1e-10:
        raise ValueError(
            f"The covariance matrix of the {len(sd):,} statistics is singular{group.where}, with "
            f"{group.n_subjects:,.0f} subjects. method='adf' needs many more subjects than statistics. Use 'wlsmv'."
        )
    return solve_triangular(np.linalg.cholesky(correlations), np.diag(1 / sd), lower=True)


def minimum(problem: Problem, training: Training, seed: int) -> tuple[Floats, bool]:
    """The internal parameters, and whether they converged. Without a nonlinear part, two starts that agree do."""
    parameterization, settings, thorough = problem.parameterization, training.settings, training.model.has_many_maxima
    starts = one_class_starts(training.packed, settings.n_init or SHAPED_STARTS, np.random.default_rng(seed))
    if not parameterization.tape.n_inputs:
        return parameterization.internal(np.empty(0)), True
    ends: list[tuple[float, Floats, bool]] = []
    for start in parameterization.unconstrained(starts):
        ends = sorted([*ends, problem.descend(start, min(SCREENING_STEPS, settings.max_iter))], key=lambda end: end[0])
        if len(ends) > 1 and ends[1][0] - ends[0][0] < 1e-3 and not (thorough or settings.n_init):
            break
    if not np.isfinite(ends[0][0]):
        raise ValueError("The model's moments are not finite at any start. Check the fixed values.")
    _, best, converged = ends[0] if ends[0][2] else problem.descend(ends[0][1], settings.max_iter)
    return parameterization.internal(best), converged
