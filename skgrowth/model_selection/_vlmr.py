"""The Vuong-Lo-Mendell-Rubin test of K - 1 classes against K, as Mplus computes it."""

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._estimators.training import Training
from skgrowth._optimize.curvature import cluster_outer, cluster_scores, whitened_scores
from skgrowth._results.clusters import cluster_codes
from skgrowth._results.results import FitResults
from skgrowth._utils.typing import Floats


def vlmr_tests(smaller: FitResults | None, larger: FitResults, training: Training | None) -> dict[str, float]:
    """The statistic is referred to a weighted sum of chi-squares; the LMR test shrinks the statistic first."""
    if smaller is None or training is None or not (smaller.solution.proper and larger.solution.proper):
        return {"vlmr_p": np.nan, "lmr_p": np.nan}
    weights = reference_weights(smaller, larger, training)
    statistic = 2 * (larger.solution.log_likelihood - smaller.solution.log_likelihood)
    added = max(larger.solution.n_parameters - smaller.solution.n_parameters, 1)
    # Lo, Mendell and Rubin's (2001) adjustment.
    adjusted = statistic / (1 + 1 / (added * np.log(training.n_subjects)))
    return {"vlmr_p": weighted_chi2_sf(statistic, weights), "lmr_p": weighted_chi2_sf(adjusted, weights)}


def reference_weights(smaller: FitResults, larger: FitResults, training: Training) -> Floats:
    """Eigenvalues of [[B1 V1, B10 V0], [-B10' V1, -B0 V0]] (Vuong, 1989).

    B are the scores' outer products, and V the sandwiches. A nested model's scores are summed within its clusters.
    """
    sampled = training.weight_type == "sampling"
    panel = training.rows.take(training.rows.informative()) if sampled else training.merged

    def outer_products(part: Panel) -> Floats:
        scores = np.hstack([whitened_scores(fit.mixture, part, fit.errors("robust")) for fit in (larger, smaller)])
        return scores.T * part.weights ** (2 if sampled else 1) @ scores

    clusters = cluster_codes(panel)
    if clusters is None:
        outer = panel.total(outer_products)
    else:
        sums = [cluster_scores(fit.mixture, panel, clusters, fit.errors("robust")) for fit in (larger, smaller)]
        outer = cluster_outer(np.hstack(sums))[0]
    signs = np.repeat([1, -1], [len(fit.errors("robust").root) for fit in (larger, smaller)])
    return np.linalg.eigvals(signs[:, None] * outer).real


def weighted_chi2_sf(x: float, weights: Floats) -> float:
    """P(sum of weights times independent chi-squares on 1 df > x), by Imhof's (1961) method."""
    # In units of x, the integrand is the imaginary part of exp(-i u) prod(1 - i u ratios)^(-1/2) / u.
    ratios = 2 * weights / max(x, 1e-15 * np.abs(weights).max())

    # Along a ray just under the real axis it no longer oscillates for ever, and the trapezoidal rule in log u is good
    # to 1e-11. Turning the ray past the pole at 0 costs the angle.
    angle = min(0.6, 2 / np.sqrt(len(weights)))
    step = angle / 4
    u = np.exp(np.arange(np.log(1e-11 / (1 + np.abs(ratios).sum())), np.log(40 / angle), step) - 1j * angle)
    real, imaginary = 1 + np.outer(u.imag, ratios), -np.outer(u.real, ratios)
    log_size = u.imag - np.log(real**2 + imaginary**2).sum(axis=1) / 4
    phase = -u.real - np.arctan2(imaginary, real).sum(axis=1) / 2
    total = step * np.exp(log_size) @ np.sin(phase) - angle

    # Far out in the tail, Chernoff's bound is smaller than the error of the quadrature.
    rate = 0.49 / np.abs(weights).max()
    log_bound = min(-rate * x - np.log1p(-2 * rate * weights).sum() / 2, 0)
    return float(np.clip(0.5 + total / np.pi, 0, np.exp(log_bound)))
