"""The estimators that go through assignments. Each reports (classes, terms) results, one class after another.

Subjects have been assigned to classes, and D[c, s] is the chance that a member of class c is assigned to s. The BCH
method weights subject i into class c by inv(D)[s_i, c]. The ML method fits a latent class model in which the
assignment is an indicator with the error rates D. A `link` is the (subjects, classes) matrix of either.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from skgrowth._utils.typing import Floats, Integers
from skgrowth.inference._stacking import Evidence, Problem, Terms, floored_log, maximum
from skgrowth.inference._step_two import Logit, mixed


class Estimator(NamedTuple):
    start: Floats
    model: Callable[[Floats, Floats], tuple[Floats, Floats]]  # from parameters and a link: values and their scores
    report: Callable[[Floats], Floats]


def through_assignments(
    estimator: Estimator, assigned: Integers, weights: Floats, method: str, evidence: Evidence
) -> Problem:
    """D is estimated too. It is that of these subjects, as those who lack a variable are misclassified more often."""
    n_classes, size = evidence.posteriors.shape[1], len(estimator.start)
    chosen = np.eye(n_classes)[assigned]

    def link(rates: Floats) -> Floats:
        return np.asarray(np.linalg.inv(rates) if method == "bch" else rates.T)[assigned]

    def terms(at: Floats, given: Evidence) -> Terms:
        rates = at[size:].reshape(n_classes, n_classes)
        misses = given.posteriors[:, :, None] * (chosen[:, None] - rates)
        scores = np.hstack([estimator.model(at[:size], link(rates))[1], misses.reshape(len(chosen), -1)])
        return Terms(scores, estimator.report(at[:size]).ravel())

    joint = evidence.posteriors.T * weights @ chosen
    rates = joint / joint.sum(axis=1, keepdims=True)
    fixed = link(rates)
    estimate = maximum(lambda at: estimator.model(at, fixed), estimator.start, weights)
    return Problem(np.r_[estimate, rates.ravel()], terms)


def bch_means(values: Floats, n_classes: int) -> Estimator:
    """Weighted means or shares (Bolck, Croon and Hagenaars, 2004; Vermunt, 2010)."""
    centre, scale = values.mean(axis=0), values.std(axis=0)
    z = (values - centre) / scale

    def model(means: Floats, link: Floats) -> tuple[Floats, Floats]:
        errors = z[:, None] - means.reshape(n_classes, -1)
        scores = link[:, :, None] * errors
        return -(scores * errors).sum(axis=(1, 2)) / 2, scores.reshape(len(z), -1)

    return Estimator(np.zeros(n_classes * z.shape[1]), model, lambda at: centre + scale * at.reshape(n_classes, -1))


def ml_means(values: Floats, n_classes: int) -> Estimator:
    """A normal outcome, with a mean and a variance for each class."""
    K, centre, scale = n_classes, values.mean(), values.std()
    z = (values - centre) / scale

    def model(theta: Floats, link: Floats) -> tuple[Floats, Floats]:
        logits, means, log_sds = np.r_[theta[: K - 1], 0], theta[K - 1 : 2 * K - 1], theta[2 * K - 1 :]
        standard = (z - means) * np.exp(-log_sds)
        value, t = mixed(log_softmax(logits) - log_sds - standard**2 / 2 + floored_log(link))
        return value, np.hstack([(t - softmax(logits))[:, :-1], t * standard * np.exp(-log_sds), t * (standard**2 - 1)])

    return Estimator(np.zeros(3 * K - 1), model, lambda theta: centre + scale * theta[K - 1 : 2 * K - 1])


def ml_shares(values: Floats, n_classes: int) -> Estimator:
    """A categorical outcome, given as an indicator for each level."""
    K = n_classes

    def log_shares(theta: Floats) -> Floats:
        return log_softmax(np.column_stack([theta[K - 1 :].reshape(K, -1), np.zeros(K)]), axis=1)

    def model(theta: Floats, link: Floats) -> tuple[Floats, Floats]:
        logits, levels = np.r_[theta[: K - 1], 0], log_shares(theta)
        value, t = mixed(log_softmax(logits) + values @ levels.T + floored_log(link))
        by_level = t[:, :, None] * (values[:, None] - np.exp(levels))[:, :, :-1]
        return value, np.hstack([(t - softmax(logits))[:, :-1], by_level.reshape(len(t), -1)])

    return Estimator(np.zeros(K - 1 + K * (values.shape[1] - 1)), model, lambda theta: np.exp(log_shares(theta)))


def logit_slopes(values: Floats, n_classes: int, method: str) -> Estimator:
    """A multinomial logit of the class on predictors. The slopes are those against the last class."""
    logit = Logit.on(values, n_classes)

    def model(theta: Floats, link: Floats) -> tuple[Floats, Floats]:
        log_priors = logit.log_priors(theta, 0)
        value, t = mixed(log_priors + floored_log(link)) if method == "ml" else ((link * log_priors).sum(axis=1), link)
        return value, logit.scores(t - np.exp(log_priors))

    return Estimator(np.zeros(logit.size), model, logit.slopes)
