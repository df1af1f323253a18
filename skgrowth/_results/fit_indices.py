"""A one-class model against the saturated model and the baseline, as structural equation programs report it."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, chndtr, chndtrinc

from skgrowth._data.panel import Panel
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.model import Model
from skgrowth._optimize.curvature import Curvature
from skgrowth._optimize.saturated_reference import SaturatedReference, saturated_references
from skgrowth._optimize.solution import Solution

CLOSE_FIT = 0.05  # an RMSEA


def fit_indices(solution: Solution, curvature: Curvature, panel: Panel, sampled: bool) -> pd.Series:
    if not solution.proper:
        raise ValueError("The fit is degenerate, so it cannot be tested.")
    mixture, fits = solution.mixture, list(saturated_references(solution.mixture.model, panel, sampled))
    units = panel.weights @ panel.observed @ np.log(mixture.model.scaling.units)
    best, n_moments = sum(f.saturated.log_likelihood for f in fits), sum(f.saturated.n_moments for f in fits)
    baseline, n_baseline, baseline_excess = np.sum([_baseline(mixture.model, fit, sampled) for fit in fits], axis=0)
    df, baseline_df = n_moments - solution.n_parameters, n_moments - int(n_baseline)
    chi2, baseline_chi2 = max(2 * (best - units - solution.log_likelihood), 0.0), 2 * (best - baseline)
    n = float(panel.weights @ panel.informative()) / len(fits)  # Steiger's correction for groups
    plain = {"chi2": chi2, "df": df, **_indices(chi2, df, baseline_chi2, baseline_df, n)}
    plain |= {**_rmsea_inference(chi2, df, n), "ifi": (baseline_chi2 - chi2) / (baseline_chi2 - df)}

    # Yuan and Bentler's scaling, from the difference in the traces of inv(information) times the scores' products.
    excess = sum(fit.saturated.excess.get() for fit in fits)
    scaling = 1 + (excess - curvature.excess) / df if df > 0 else np.nan
    scaling = scaling if scaling > 0 else np.nan
    baseline_scaling = 1 + (excess - baseline_excess) / max(baseline_df, 1)
    scaled_baseline = baseline_chi2 / baseline_scaling if baseline_scaling > 0 else np.nan
    robust = {"chi2": chi2 / scaling, **_indices(chi2 / scaling, df, scaled_baseline, baseline_df, n)}
    return pd.Series(
        {
            **{name: np.nan if sampled and name != "df" else value for name, value in plain.items()},
            "srmr": np.average([_srmr(fit, mixture) for fit in fits], weights=mixture.model.scaling.group_shares),
            "baseline_chi2": baseline_chi2,
            "baseline_df": baseline_df,
            "scaling": scaling,
            **{f"{name}_robust": value for name, value in robust.items()},
        },
        dtype=float,
    )


def _indices(chi2: float, df: int, baseline_chi2: float, baseline_df: int, n: float) -> dict[str, float]:
    if df <= 0:  # nothing is left to test
        return {"p_value": np.nan, "rmsea": 0.0, "cfi": 1.0, "tli": 1.0}
    misfit, ratio = np.maximum(chi2 - df, 0), baseline_chi2 / max(baseline_df, 1)
    return {
        "p_value": chdtrc(df, chi2),
        "rmsea": np.sqrt(misfit / (df * n)),
        "cfi": 1 - misfit / max(baseline_chi2 - baseline_df, misfit, 1e-300),
        "tli": (ratio - chi2 / df) / (ratio - 1),
    }


def _rmsea_inference(chi2: float, df: int, n: float) -> dict[str, float]:
    if df <= 0:
        return dict.fromkeys(("rmsea_lower", "rmsea_upper", "rmsea_p_close"), np.nan)
    ends = [chndtrinc(chi2, df, level) if chndtr(chi2, df, 0) > level else 0.0 for level in (0.95, 0.05)]
    lower, upper = np.sqrt(np.divide(ends, df * n))
    return {"rmsea_lower": lower, "rmsea_upper": upper, "rmsea_p_close": 1 - chndtr(chi2, df, CLOSE_FIT**2 * df * n)}


def _baseline(model: Model, fit: SaturatedReference, sampled: bool) -> tuple[float, int, float]:
    """The log-likelihood, parameter count and excess of independent waves, each with its own mean and variance."""
    seen, weights = fit.panel.observations, fit.panel.visit_weights()
    counts = np.where(fit.waves, seen.wave_sums(weights), 1)
    squares = (seen.y - (seen.wave_sums(weights * seen.y) / counts)[seen.wave]) ** 2
    variances = np.where(fit.waves, seen.wave_sums(weights * squares), 1) / counts
    value = -counts[fit.waves] @ (np.log(2 * np.pi * variances / model.scaling.units**2)[fit.waves] + 1) / 2
    squares /= variances[seen.wave]
    traces = seen.wave_sums(weights ** (1 + sampled) * (squares + (squares - 1) ** 2 / 2)) / counts
    return float(value), 2 * int(fit.waves.sum()), (traces[fit.waves] - 2).sum()


def _srmr(fit: SaturatedReference, mixture: FittedMixture) -> float:
    """Bentler's, over the means and the identified covariances of the waves and covariates."""
    (mean, covariance), implied = fit.observed_moments(), fit.implied_moments(mixture)
    deviations = np.sqrt(np.where(np.diag(covariance) > 0, np.diag(covariance), np.inf))
    kept = np.tril(np.pad(fit.saturated.together, (0, fit.covariates.shape[1]), constant_values=True))
    residuals = (mean - implied[0]) / deviations, ((covariance - implied[1]) / np.outer(deviations, deviations))[kept]
    return float(np.sqrt(np.mean(np.concatenate(residuals) ** 2)))
