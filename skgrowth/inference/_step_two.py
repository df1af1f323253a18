"""Two-step estimators (Bakk and Kuha 2018): each class's density of the trajectories stays as it was fitted."""

from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from skgrowth._utils.typing import Floats
from skgrowth.inference._stacking import Evidence, Problem, Terms, maximum

NODES, NODE_WEIGHTS = hermegauss(9)


def mixed(log_joint: Floats) -> tuple[Floats, Floats]:
    """Each subject's log-likelihood and posteriors."""
    top = np.maximum.reduce(np.ascontiguousarray(log_joint.T))  # numpy is slow to reduce a short last axis
    joint = np.exp(log_joint - top[:, None])
    total = joint @ np.ones(joint.shape[1])
    return top + np.log(total), joint / total[:, None]


def standardised(values: Floats) -> tuple[Floats, Floats]:
    """With their scales. A constant column becomes zero."""
    scale = values.std(axis=0)
    scale = np.where(scale > 1e-9 * np.abs(values).max(axis=0, initial=0), scale, np.inf)
    return (values - values.mean(axis=0)) / scale, scale


class Logit(NamedTuple):
    """Of the class. Without columns, it has no parameter."""

    columns: Floats
    scale: Floats
    n_classes: int

    @classmethod
    def on(cls, values: Floats, n_classes: int, *, constant: bool = True) -> "Logit":
        columns, scale = standardised(values)
        return cls(np.hstack([np.ones((len(values), int(constant))), columns]), scale, n_classes)

    @property
    def size(self) -> int:
        return (self.n_classes - 1) * self.columns.shape[1]

    def log_priors(self, at: Floats, offset: Any) -> Floats:
        logits = offset + self.columns @ self._coefficients(at).T
        return logits - mixed(logits)[0][:, None]

    def scores(self, pull: Floats) -> Floats:
        """From those of the (subjects, classes) logits."""
        return (pull[:, :-1, None] * self.columns[:, None]).reshape(len(pull), self.size)

    def slopes(self, at: Floats) -> Floats:
        return self._coefficients(at)[:, 1:] / self.scale

    def given(self, at: Floats, offset: Any, evidence: Evidence) -> tuple[Floats, Floats, Floats]:
        """The log-likelihoods of the trajectories, their scores, and the posteriors."""
        log_priors = self.log_priors(at, offset)
        values, posteriors = mixed(log_priors + evidence.log_densities)
        return values, self.scores(posteriors - np.exp(log_priors)), posteriors

    def _coefficients(self, at: Floats) -> Floats:
        count = self.columns.shape[1]
        return np.concatenate([at, np.zeros(count)]).reshape(self.n_classes, count)


def predictors(values: Floats, weights: Floats, evidence: Evidence) -> Problem:
    """Reports the (classes, terms) slopes against the last class."""
    logit = Logit.on(values, evidence.posteriors.shape[1])
    estimate = maximum(lambda at: logit.given(at, 0, evidence)[:2], np.zeros(logit.size), weights)
    return Problem(estimate, lambda at, given: Terms(logit.given(at, 0, given)[1], logit.slopes(at).ravel()))


class Outcome:
    """A later outcome, whose mean depends on the class, on covariates, and on the subject's own random effects.

    Only that mean is modelled. Given the trajectory it is a mixture over the classes, which is fitted by
    quasi-likelihood, so that a skewed outcome cannot pull subjects into other classes.
    """

    def __init__(self, family: str, values: Floats, covariates: Floats, logit: Logit, weights: Floats) -> None:
        """`values` has one column or, for "bernoulli", an indicator for each level."""
        self.family, self.logit, self.weights = family, logit, weights
        self.centre = values.mean() if family == "gaussian" else 0.0
        self.unit = {"gaussian": values.std(), "poisson": values.mean()}.get(family, 1.0)
        self.z = (values - self.centre) / self.unit
        self.x, self.scale = standardised(covariates)
        self.n_predictors = max(values.shape[1] - 1, 1)

    def by_class(self, evidence: Evidence) -> Problem:
        """Reports the (classes, columns) means, each over the covariates that its own members have."""

        def report(design: Floats, coefficients: Floats, posteriors: Floats) -> tuple[Floats, Floats]:
            means = self.centre + self.unit * self._means(design @ coefficients)
            return means.reshape(len(means), -1), posteriors.repeat(means.shape[2], axis=1)

        return self._problem(evidence, report)

    def adjusted(self, evidence: Evidence) -> Problem:
        """Reports the classes' coefficients, the covariates', and the classes' means over everyone's covariates."""
        n_classes, weights = self.logit.n_classes, self.weights
        own = slice(n_classes + self.x.shape[1], None)

        def report(design: Floats, coefficients: Floats, posteriors: Floats) -> tuple[Floats, float]:
            levels, slopes = coefficients[:n_classes, 0], coefficients[n_classes : own.start, 0]
            effects = design[..., own] @ coefficients[own, 0]
            sds = np.sqrt(weights @ (posteriors * effects**2) / np.maximum(weights @ posteriors, 1e-300))
            linear = (self.x @ slopes)[:, None, None] + levels[:, None] + np.outer(sds, NODES)
            means = self._means(linear[..., None])[..., -1] @ NODE_WEIGHTS / NODE_WEIGHTS.sum()
            effects = np.r_[levels, slopes / self.scale] * (self.unit if self.family == "gaussian" else 1)
            return np.hstack([np.tile(effects, (len(means), 1)), self.centre + self.unit * means]), 1.0

        return self._problem(evidence, report)

    def _problem(self, evidence: Evidence, report: Any) -> Problem:
        logit, weights = self.logit, self.weights
        shares = maximum(lambda at: logit.given(at, evidence.log_priors, evidence)[:2], np.zeros(logit.size), weights)
        posteriors = logit.given(shares, evidence.log_priors, evidence)[2]
        axes = _whitening(evidence.own, posteriors * weights[:, None])
        design = self._design(evidence.own @ axes)
        start = np.zeros(design.shape[2] * self.n_predictors)
        estimate = maximum(lambda at: self._quasi_likelihood(at, design, posteriors), start, weights)

        def terms(at: Floats, given: Evidence) -> Terms:
            _, scores, posteriors = logit.given(at[: logit.size], given.log_priors, given)
            columns, own = design if given is evidence else self._design(given.own @ axes), at[logit.size :]
            scores = np.hstack([scores, self._quasi_likelihood(own, columns, posteriors)[1]])
            return Terms(scores, *report(columns, own.reshape(-1, self.n_predictors), posteriors))

        return Problem(np.r_[shares, estimate], terms)

    def _design(self, own: Floats) -> Floats:
        """(subjects, classes, columns)."""
        n_subjects, n_classes, _ = own.shape
        classes = np.broadcast_to(np.eye(n_classes), (n_subjects, n_classes, n_classes))
        return np.concatenate([classes, self.x[:, None].repeat(n_classes, axis=1), own], axis=2)

    def _means(self, linear: Floats) -> Floats:
        if self.family == "gaussian":
            return linear
        values = np.exp(np.minimum(linear, 200))
        if self.family == "poisson":
            return values
        values = np.concatenate([np.ones((*values.shape[:-1], 1)), values], axis=-1)
        return values / (values @ np.ones((values.shape[-1], 1)))

    def _quasi_likelihood(self, at: Floats, design: Floats, posteriors: Floats) -> tuple[Floats, Floats]:
        n_subjects, n_classes, n_columns = design.shape
        linear = design.reshape(-1, n_columns) @ at.reshape(n_columns, -1)
        means = self._means(linear.reshape(n_subjects, n_classes, -1))
        expected = np.einsum("nk,nkl->nl", posteriors, means)
        if self.family == "gaussian":
            values, pull = -((self.z - expected) ** 2) / 2, (self.z - expected)[:, None]
        else:
            expected = np.maximum(expected, 1e-300)
            values, pull = self.z * np.log(expected) - expected, (self.z / expected - 1)[:, None] * means
        if self.family == "bernoulli":
            pull = (pull - means * pull.sum(axis=2, keepdims=True))[..., 1:]
        scores = np.einsum("nkc,nkl->ncl", design, posteriors[:, :, None] * pull)
        return values.sum(axis=1), scores.reshape(n_subjects, -1)


def _whitening(own: Floats, weights: Floats) -> Floats:
    """The axes along which subjects' own effects vary, scaled to a variance of 1."""
    spectrum, vectors = np.linalg.eigh(np.einsum("nk,nki,nkj->ij", weights, own, own) / weights.sum())
    kept = spectrum > max(1e-4 * spectrum.max(initial=0), 1e-8)
    return vectors[:, kept] / np.sqrt(spectrum[kept])
