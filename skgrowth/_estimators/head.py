"""Predict y: from the class posteriors, and from as much of the rest of the trajectory as the evidence supports."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from skgrowth._data.panel import Panel
from skgrowth._data.roles import Roles
from skgrowth._estimators.sketch import Sketch
from skgrowth._model.scaling import centre_and_scale
from skgrowth._utils.typing import Floats, Integers

ROUNDS, STEPS = 4, 10  # of refitting, and of re-estimating the prior variances from each fit
VARIANCES = 1e-8, 0.05, 10.0  # of a standardised column's coefficient: the least, the first guess and the most
PIECE = 2**15  # subjects that are sketched at once


@dataclass(frozen=True)
class Head:
    """A linear function of what the classes predict and of the sketch: y itself, or the logits of its labels."""

    sketch: Sketch
    by_class: Floats  # (classes, 1) means, or (classes, labels) chances of which none is 0
    coefficients: Floats  # (columns, 1 or labels)
    intercepts: Floats

    @classmethod
    def for_numbers(cls, panel: Panel, roles: Roles, posteriors: Floats, by_class: Floats, y: Floats) -> "Head":
        """By ridge regression."""
        sketch, weights = Sketch.learn(panel, roles), panel.weights
        columns, centre, scale = _standardised(_columns(sketch, by_class[:, None], panel, roles, posteriors), weights)
        target, level, unit = _standardised(y[:, None], weights)
        gram, crossed, total = columns.T * weights @ columns, columns.T * weights @ target, float(weights.sum())
        kinds, variances, noise = ["classes", *sketch.kinds(panel, roles)], np.full(len(centre), VARIANCES[1]), 0.5
        for _ in range(ROUNDS):
            variances, coefficients, n_effective = _prior_variances(gram / noise, crossed / noise, kinds, variances)
            squares = float(weights @ (target - columns @ coefficients)[:, 0] ** 2)
            noise = max(squares / max(total - 1 - n_effective, 1), 1e-8)
        coefficients *= np.nan_to_num(unit, posinf=0) / scale[:, None]
        return cls(sketch, by_class[:, None], coefficients, level - centre @ coefficients)

    @classmethod
    def for_labels(cls, panel: Panel, roles: Roles, posteriors: Floats, by_class: Floats, labels: Integers) -> "Head":
        """By penalised logistic regression."""
        sketch, weights, n_labels = Sketch.learn(panel, roles), panel.weights, by_class.shape[1]
        sizes, counts = (weights @ posteriors)[:, None], np.bincount(labels, weights, n_labels)
        chances = (sizes * by_class + (counts + 1e-9) / counts.sum()) / (sizes + 1)  # one more subject in each class
        columns, centre, scale = _standardised(_columns(sketch, chances, panel, roles, posteriors), weights)
        coefficients, intercepts = np.zeros((len(centre), n_labels)), np.where(counts > 0, 0.0, -np.inf)
        present, rows = np.flatnonzero(counts), weights > 0
        if len(present) > 1:
            kinds = ["classes"] * n_labels + sketch.kinds(panel, roles)
            slopes, constants = _penalised_logistic(columns[rows], labels[rows], weights[rows], kinds)
            own = present[-len(constants) :]  # of two labels, only the second has coefficients
            coefficients[:, own], intercepts[own] = slopes / scale[:, None], constants
        return cls(sketch, chances, coefficients, intercepts - centre @ coefficients)

    def linear(self, panel: Panel, roles: Roles, posteriors: Floats) -> Floats:
        return _columns(self.sketch, self.by_class, panel, roles, posteriors) @ self.coefficients + self.intercepts

    def chances(self, panel: Panel, roles: Roles, posteriors: Floats) -> Floats:
        return softmax(self.linear(panel, roles, posteriors), axis=1)


def means_by_class(posteriors: Floats, y: Floats, weights: Floats) -> Floats:
    """If y depends on the class alone, its mean given the data is the posteriors times these."""
    root = np.sqrt(weights)
    return np.linalg.lstsq(posteriors * root[:, None], y * root, rcond=1e-6)[0].astype(float)


def chances_by_class(posteriors: Floats, labels: Integers, weights: Floats) -> Floats:
    """Likewise the (classes, labels) chances that make the labels most likely, by EM."""
    rows = [labels == label for label in range(labels.max() + 1)]
    parts = [(posteriors[each], weights[each]) for each in rows]
    overall = np.bincount(labels, weights) / weights.sum()
    chances: Floats = np.tile(overall, (posteriors.shape[1], 1))
    for _ in range(500):
        pulls = [
            own / np.maximum(given @ chance, 1e-300) @ given
            for (given, own), chance in zip(parts, chances.T, strict=True)
        ]
        counts = chances * np.transpose(pulls) + 1e-300 * overall  # an empty class takes the overall frequencies
        before, chances = chances, counts / counts.sum(axis=1, keepdims=True)
        if np.abs(chances - before).max() < 1e-7:
            break
    return chances


def _columns(sketch: Sketch, by_class: Floats, panel: Panel, roles: Roles, posteriors: Floats) -> Floats:
    expected = posteriors @ by_class
    if by_class.shape[1] > 1:
        expected = np.log(expected)
        expected -= expected.sum(axis=1, keepdims=True) / by_class.shape[1]
    outlines = np.concatenate([sketch.of(part, roles) for part in panel.parts(PIECE)])
    return np.concatenate([expected, outlines], axis=1)


def _standardised(columns: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """With their centres and scales. A column that varies by rounding alone becomes zero."""
    centre, scale = centre_and_scale(columns[weights > 0], weights[weights > 0])
    scale = np.where(scale > 1e-9 * np.abs(centre), scale, np.inf)
    return (columns - centre) / scale, centre, scale


def _prior_variances(
    information: Floats, pull: Floats, kinds: list[str], variances: Floats
) -> tuple[Floats, Floats, float]:
    """One for each kind of column, to raise the marginal likelihood (MacKay 1992).

    With the coefficients and their effective number. The log-likelihood is taken to be quadratic, with the gradient
    `pull` at zero.
    """
    kind = np.unique(kinds, return_inverse=True)[1]
    for _ in range(STEPS):
        covariance = np.linalg.inv(information + np.diag(1 / variances))
        coefficients, determined = covariance @ pull, 1 - covariance.diagonal() / variances
        squares, counts = np.bincount(kind, (coefficients**2).mean(axis=1)), np.bincount(kind, determined)
        variances = np.clip(squares / np.maximum(counts, 1e-6), VARIANCES[0], VARIANCES[2])[kind]
    return variances, coefficients, float(determined.sum())


def _penalised_logistic(columns: Floats, labels: Integers, weights: Floats, kinds: list[str]) -> tuple[Floats, Floats]:
    """The slopes and the intercepts."""
    variances = np.full(len(kinds), VARIANCES[1])
    for _ in range(ROUNDS):
        sds = np.sqrt(variances)  # on columns that are scaled by these, the penalty is the same for all
        logistic = LogisticRegression(solver="newton-cholesky", tol=1e-9).fit(columns * sds, labels, weights)
        slopes, chances = (logistic.coef_ * sds).T, logistic.predict_proba(columns * sds)
        curvatures = weights * (chances * (1 - chances)).mean(axis=1)
        centred = columns - curvatures @ columns / curvatures.sum()
        information = centred.T * curvatures @ centred
        variances = _prior_variances(information, (information + np.diag(1 / variances)) @ slopes, kinds, variances)[0]
    return slopes, logistic.intercept_
