"""The estimators that go through assignments. Each reports (classes, terms) results, one class after another.

Subjects have been assigned to classes, and D[c, s] is the chance that a member of class c is assigned to s. The BCH
method weights subject i into class c by inv(D)[s_i, c]. The ML method fits a latent class model in which the
assignment is an indicator with the error rates D. A `link` is (classes, subjects): those weights, or the logarithms
of those rates.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from skgrowth._utils.typing import Floats, Integers
from skgrowth.inference._stacking import Block, Evidence, Problem, Scores, Terms, floored_log, maximum
from skgrowth.inference._step_two import Logit, mixed


class Estimator(NamedTuple):
    start: Floats
    model: Callable[[Floats, Floats], tuple[Floats, Scores]]  # from parameters and a link: values and their scores
    report: Callable[[Floats], Floats]


def through_assignments(
    estimator: Estimator, assigned: Integers, weights: Floats, method: str, evidence: Evidence
) -> Problem:
    """D is estimated too. It is that of these subjects, as those who lack a variable are misclassified more often."""
    n_classes, size = len(evidence.posteriors), len(estimator.start)
    chosen = np.eye(n_classes).take(assigned, axis=1)

    def link(rates: Floats) -> Floats:
        by_assignment = np.asarray(np.linalg.inv(rates)).T if method == "bch" else floored_log(rates)
        return np.take(by_assignment, assigned, axis=1).astype(float, copy=False)

    joint = evidence.posteriors * weights @ chosen.T
    fitted_rates = joint / joint.sum(axis=1, keepdims=True)
    fixed = link(fitted_rates)
    estimate = np.r_[maximum(lambda at: estimator.model(at, fixed), estimator.start, weights), fitted_rates.ravel()]
    fitted_scores = estimator.model(estimate[:size], fixed)[1]

    def terms(at: Floats, given: Evidence) -> Terms:
        rates = at[size:].reshape(n_classes, n_classes)
        scores = fitted_scores if np.array_equal(at, estimate) else estimator.model(at[:size], link(rates))[1]
        misses = [Block(given.posteriors[k : k + 1], chosen - own[:, None]) for k, own in enumerate(rates)]
        return Terms(scores + misses, estimator.report(at[:size]).ravel())

    return Problem(estimate, terms)


def bch_means(values: Floats, n_classes: int) -> Estimator:
    """Weighted means or shares (Bolck, Croon and Hagenaars, 2004; Vermunt, 2010)."""
    centre, scale = values.mean(axis=0), values.std(axis=0)
    z = np.ascontiguousarray(((values - centre) / scale).T)

    def model(means: Floats, link: Floats) -> tuple[Floats, Scores]:
        errors = z - means.reshape(n_classes, -1, 1)
        scores = link[:, None] * errors
        return -(scores * errors).sum(axis=(0, 1)) / 2, [Block(scores.reshape(len(means), -1))]

    return Estimator(np.zeros(n_classes * len(z)), model, lambda at: centre + scale * at.reshape(n_classes, -1))


def ml_means(values: Floats, n_classes: int) -> Estimator:
    """A normal outcome, with a mean and a variance for each class."""
    K, centre, scale = n_classes, values.mean(), values.std()
    z = (values[:, 0] - centre) / scale

    def model(theta: Floats, link: Floats) -> tuple[Floats, Scores]:
        logits, means, log_sds = np.insert(theta, K - 1, 0).reshape(3, K, 1)
        standard = (z - means) * np.exp(-log_sds)
        value, t = mixed(log_softmax(logits) - log_sds - standard**2 / 2 + link)
        scores = (t - softmax(logits))[:-1], t * standard * np.exp(-log_sds), t * (standard**2 - 1)
        return value, list(map(Block, scores))

    return Estimator(np.zeros(3 * K - 1), model, lambda theta: centre + scale * theta[K - 1 : 2 * K - 1])


def ml_shares(values: Floats, n_classes: int) -> Estimator:
    """A categorical outcome, given as an indicator for each level."""
    K, indicators = n_classes, np.ascontiguousarray(values.T)

    def log_shares(theta: Floats) -> Floats:
        return log_softmax(np.column_stack([theta[K - 1 :].reshape(K, -1), np.zeros(K)]), axis=1)

    def model(theta: Floats, link: Floats) -> tuple[Floats, Scores]:
        logits, levels = np.r_[theta[: K - 1], 0][:, None], log_shares(theta)
        value, t = mixed(log_softmax(logits) + levels @ indicators + link)
        by_level = [Block(t[k : k + 1], (indicators - np.exp(own)[:, None])[:-1]) for k, own in enumerate(levels)]
        return value, [Block((t - softmax(logits))[:-1]), *by_level]

    return Estimator(np.zeros(K - 1 + K * (len(indicators) - 1)), model, lambda theta: np.exp(log_shares(theta)))


def logit_slopes(values: Floats, n_classes: int, method: str) -> Estimator:
    """A multinomial logit of the class on predictors. The slopes are those against the last class."""
    logit = Logit.on(values, n_classes)

    def model(theta: Floats, link: Floats) -> tuple[Floats, Scores]:
        if method == "ml":
            return logit.given(theta, link)[:2]
        logits = logit.logits(theta)
        total, priors = mixed(logits.copy())
        return (link * (logits - total)).sum(axis=0), [logit.scores(link - priors)]

    return Estimator(np.zeros(logit.size), model, logit.slopes)
