"""Where the chains start: the posterior's modes near the distinct maxima of the likelihood."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.mixture import FittedMixture
from skgrowth._optimize.alignment import matched, matching
from skgrowth._optimize.class_path import ClassPath
from skgrowth._optimize.pairing import paired
from skgrowth._optimize.search import Search
from skgrowth._results.results import FitResults
from skgrowth._utils.typing import Floats, Integers
from skgrowth.inference._bayes.density import LogDensity

MOST_MAXIMA = 8
HOPELESS = 50.0  # a maximum this far below the best log-likelihood is not looked at
OTHER_PLACES = 0.01  # the share of the subjects whom another order of the classes would have to match better
LEAST_MASS = 0.01  # of a mode that gets a chain
LEAST_PRECISION = 0.25  # along any coordinate; most have a prior that gives more


class Mode(NamedTuple):
    """With the normal approximation around it: a point is `centre + root @ z`, for a standard normal z."""

    centre: Floats
    root: Floats
    log_mass: float

    def whitened(self, log_density: LogDensity) -> LogDensity:
        """As a function of z, in which the sampler needs few steps."""
        centre, root = self.centre, self.root

        def evaluate(z: Floats) -> tuple[float, Floats]:
            value, gradient = log_density(root.dot(z) + centre)
            return value, gradient.dot(root)

        return evaluate


def maxima(fit: FitResults, packed: PackedPanel, seed: int) -> list[Floats]:
    """The fit's own, and the others that a search finds, with their classes paired and numbered like the fit's.

    Where classes differ in kind, as in their degree, a maximum may have much the same classes in each other's places.
    That is another reading of the model than the fit's, and is left out.
    """
    parameterization, found = fit.parameterization, [fit.mixture.internal]
    if parameterization.n_classes == 1 and not fit.model.has_many_maxima:
        return found
    search = ClassPath(packed, parameterization, fit.search_settings, seed, 1.0).fit(parameterization)
    panel = packed.panel
    own, reference = packed.evaluate(fit.mixture.internal)
    rows = np.r_[search.maxima()[:MOST_MAXIMA], _equally_likely(search)]
    for end, value in zip(search.runs.internal[rows], search.runs.value[rows], strict=True):
        internal = paired(FittedMixture(parameterization, end), value, search).internal
        values, posteriors = packed.evaluate(internal)
        gain = panel.weights @ (values - own)
        order = matched(parameterization, panel, reference, posteriors)
        overlaps = reference.T * panel.weights @ posteriors
        best_order = matching(reference, posteriors, panel.weights)
        in_other_places = (
            np.trace(overlaps[:, best_order]) > np.trace(overlaps[:, order]) + OTHER_PLACES * overlaps.sum()
        )
        if gain > -HOPELESS and np.abs(values - own).max() > 0.01 and not in_other_places:
            found.append(internal[order])
    return found


def _equally_likely(search: Search) -> Integers:
    """The search tells maxima apart by their values. In symmetric data, different ones can share the best."""
    rows = np.flatnonzero(search.reaching_best())
    firsts = np.unique(np.sort(search.runs.internal[rows], axis=1).round(1), axis=0, return_index=True)[1]
    return rows[firsts[:MOST_MAXIMA]]


def distinct_modes(new_density: Callable[[], LogDensity], starts: list[Floats]) -> list[Mode]:
    """Those that hold a share of the posterior worth a chain, the largest first."""
    modes: list[Mode] = []
    for start in starts:
        log_density = new_density()
        if np.isfinite(log_density(start)[0]):
            mode = _mode_near(log_density, start)
            distances = [np.linalg.norm(np.linalg.solve(each.root, mode.centre - each.centre)) for each in modes]
            modes += [mode] if min(distances, default=np.inf) > 1 else []
    if not modes:
        raise ValueError("The priors and the model's constraints allow no point near the estimates. Widen the priors.")
    modes.sort(key=lambda mode: -mode.log_mass)
    return [mode for mode, mass in zip(modes, masses(modes), strict=True) if mass >= LEAST_MASS]


def masses(modes: list[Mode]) -> Floats:
    """By Laplace's approximation."""
    return softmax([mode.log_mass for mode in modes])


def share_out(modes: list[Mode], n_chains: int) -> Integers:
    """How many chains each mode gets: one while they last, and the others in proportion to the masses."""
    counts = (np.arange(len(modes)) < n_chains).astype(np.intp)
    for _ in range(n_chains - counts.sum()):
        counts[(masses(modes) * n_chains - counts).argmax()] += 1
    return counts


def _mode_near(log_density: LogDensity, start: Floats) -> Mode:
    mode = _measured(log_density, Mode(start, np.eye(len(start)), 0.0), step=1e-5)
    for _ in range(2):  # the curvature at a start on a boundary is a poor guide
        around = mode.whitened(log_density)

        def objective(z: Floats, around: LogDensity = around) -> tuple[float, Floats]:
            value, gradient = around(z)
            return min(-value, 1e100), -gradient

        with np.errstate(all="ignore"):
            end = minimize(objective, np.zeros(len(start)), jac=True, method="BFGS", options={"gtol": 1e-2}).x
        # A long step sees past corners, such as a knot's at each visit.
        mode = _measured(log_density, mode._replace(centre=mode.centre + mode.root @ end), step=0.3)
    return mode


def _measured(log_density: LogDensity, rough: Mode, step: float) -> Mode:
    """With the curvature at its centre, from differences of the gradient along its own axes."""
    around, size = rough.whitened(log_density), len(rough.centre)
    height, at_centre = around(np.zeros(size))
    rows = []
    for axis in np.eye(size):
        sides = [(sign, *around(sign * step * axis)) for sign in (-1, 1)]
        slopes = [sign * (at_centre - gradient) / step for sign, value, gradient in sides if np.isfinite(value)]
        rows.append(np.mean(slopes, axis=0) if slopes else axis / step**2)
    inverse = np.linalg.inv(rough.root)
    precision = inverse.T @ np.nan_to_num(rows) @ inverse
    spectrum, vectors = np.linalg.eigh((precision + precision.T) / 2)
    spectrum = np.maximum(np.abs(spectrum), LEAST_PRECISION)
    # The Cholesky factor of the precision leaves each coordinate's skewness to few of the new axes.
    root = np.linalg.inv(np.linalg.cholesky(vectors * spectrum @ vectors.T)).T
    return Mode(rough.centre, root, height - np.log(spectrum).sum() / 2)
