"""The Vuong-Lo-Mendell-Rubin test of K - 1 classes against K, as Mplus computes it."""

import numpy as np
from scipy.integrate import quad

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
    # In units of x, the integrand is the imaginary part of envelope(u) exp(-i u) / u, whatever the size of x.
    ratios = 2 * weights / max(x, 1e-15 * np.abs(weights).max())

    def envelope(u: float) -> complex:
        return np.exp(0.5j * np.arctan(ratios * u).sum() - 0.25 * np.log1p((ratios * u) ** 2).sum())

    # The envelope may fall at any scale, so the start is integrated in log u. For the rest, quad is told the period.
    ends = np.log(1e-12 / (1 + np.abs(ratios).sum())), np.log(10)
    total = quad(lambda v: (envelope(np.exp(v)) * np.exp(-1j * np.exp(v))).imag, *ends, limit=200, full_output=1)[0]
    total += quad(lambda u: envelope(u).imag / u, 10, np.inf, weight="cos", wvar=1, full_output=1)[0]
    total -= quad(lambda u: envelope(u).real / u, 10, np.inf, weight="sin", wvar=1, full_output=1)[0]
    # Far out in the tail, Chernoff's bound is smaller than the error of the quadrature.
    rate = 0.49 / np.abs(weights).max()
    log_bound = min(-rate * x - np.log1p(-2 * rate * weights).sum() / 2, 0)
    return float(np.clip(0.5 + total / np.pi, 0, np.exp(log_bound)))
