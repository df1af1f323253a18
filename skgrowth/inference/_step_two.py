"""Two-step estimators (Bakk and Kuha 2018): each class's density of the trajectories stays as it was fitted."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from skgrowth._utils.typing import Floats
from skgrowth.inference._stacking import Block, Evidence, Problem, Scores, Terms, maximum

NODES, NODE_WEIGHTS = hermegauss(9)
NODE_WEIGHTS = NODE_WEIGHTS / NODE_WEIGHTS.sum()


def mixed(log_joint: Floats) -> tuple[Floats, Floats]:
    """Each subject's log-likelihood, and the (classes, subjects) posteriors, which overwrite the argument."""
    top = log_joint.max(axis=0)
    log_joint -= top
    joint = np.exp(log_joint, out=log_joint)
    total = joint.sum(axis=0)
    joint *= 1 / total
    return top + np.log(total), joint


def standardised(values: Floats) -> tuple[Floats, Floats]:
    """(subjects, columns) values, with their scales. A constant column becomes zero."""
    values = np.asfortranarray(values)
    scale = values.std(axis=0)
    scale = np.where(scale > 1e-9 * np.abs(values).max(axis=0, initial=0), scale, np.inf)
    return (values - values.mean(axis=0)) / scale, scale


class Logit(NamedTuple):
    """Of the class. Without columns it has no parameter, and stands for the model's own shares.

    Otherwise it leaves those out: the covariates that they follow would confound an outcome not adjusted for them.
    """

    columns: Floats  # (columns, subjects)
    scale: Floats
    n_classes: int

    @classmethod
    def on(cls, values: Floats, n_classes: int, *, constant: bool = True) -> "Logit":
        columns, scale = standardised(values)
        return cls(np.vstack([np.ones((int(constant), len(values))), columns.T]), scale, n_classes)

    @property
    def size(self) -> int:
        return (self.n_classes - 1) * len(self.columns)

    def logits(self, at: Floats) -> Floats:
        return self._coefficients(at) @ self.columns

    def scores(self, pull: Floats) -> Block:
        """From those of the (classes, subjects) logits."""
        return Block(pull[:-1], self.columns)

    def slopes(self, at: Floats) -> Floats:
        return self._coefficients(at)[:, 1:] / self.scale

    def given(self, at: Floats, log_densities: Floats) -> tuple[Floats, Scores, Floats]:
        """The log-likelihoods of the trajectories, their scores, and the posteriors."""
        logits = self.logits(at)
        values, posteriors = mixed(logits + log_densities)
        total, priors = mixed(logits)
        return values - total, [self.scores(posteriors - priors)], posteriors

    def _coefficients(self, at: Floats) -> Floats:
        count = len(self.columns)
        return np.concatenate([at, np.zeros(count)]).reshape(self.n_classes, count)


def predictors(values: Floats, weights: Floats, evidence: Evidence) -> Problem:
    """Reports the (classes, terms) slopes against the last class."""
    logit = Logit.on(values, len(evidence.posteriors))
    estimate = maximum(lambda at: logit.given(at, evidence.log_densities)[:2], np.zeros(logit.size), weights)
    return Problem(estimate, lambda at, given: Terms(logit.given(at, given.log_densities)[1], logit.slopes(at).ravel()))


class Averages:
    """The subjects' means of f(offset + slopes @ x), for several offsets; and, to first order, near those."""

    def __init__(
        self,
        function: Callable[[Floats], tuple[Floats, Floats]],
        offsets: Floats,
        slopes: Floats,
        x: Floats,
        weights: Floats,
    ) -> None:
        """The function gives its values and its derivatives."""
        shares, self.offsets, self.slopes = weights / weights.sum(), offsets, slopes
        values, derivatives = function(offsets[:, None] + slopes @ x)
        self.means, self.by_offset, self.by_slope = values @ shares, derivatives @ shares, derivatives @ (shares * x).T
        self.influence = (values - self.means[:, None]) / weights.sum()

    def near(self, offsets: Floats, slopes: Floats) -> Floats:
        return self.means + self.by_offset * (offsets - self.offsets) + self.by_slope @ (slopes - self.slopes)


class _State(NamedTuple):
    """An outcome's model, at some parameters and some evidence."""

    scores: Scores
    coefficients: Floats  # (classes + covariates + effects, predictors)
    posteriors: Floats
    means: Floats  # (columns, classes, subjects)
    effects: Floats  # (predictors, classes, subjects): what the subjects' own effects add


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
        self.z = np.ascontiguousarray((values.T - self.centre) / self.unit)
        x, self.scale = standardised(covariates)
        self.x, self.n_predictors = x.T, max(values.shape[1] - 1, 1)
        n_fixed = logit.n_classes + len(self.x)
        #: The coefficients of the classes, of the covariates, and of the own effects.
        self.parts = slice(logit.n_classes), slice(logit.n_classes, n_fixed), slice(n_fixed, None)

    def by_class(self, evidence: Evidence) -> Problem:
        """Reports the (classes, columns) means, each over the covariates that its own members have."""
        estimate, state_at = self._fitted(evidence)

        def means(state: _State) -> Floats:
            return (state.means * state.posteriors) @ self.weights / (state.posteriors @ self.weights)

        def terms(at: Floats, given: Evidence) -> Terms:
            state = state_at(at, given)
            return Terms(state.scores, self.centre + self.unit * means(state).T.ravel())

        fitted = state_at(estimate, evidence)
        shares = fitted.posteriors / (fitted.posteriors @ self.weights)[:, None]
        direct = self.unit * shares * (fitted.means - means(fitted)[..., None])
        return Problem(estimate, terms, direct.swapaxes(0, 1).reshape(-1, len(self.weights)))

    def adjusted(self, evidence: Evidence) -> Problem:
        """Reports the classes' coefficients, the covariates', and the classes' means over everyone's covariates."""
        estimate, state_at = self._fitted(evidence)
        n_classes, weights = self.logit.n_classes, self.weights
        nodes, node_weights = (np.zeros(1), np.ones(1)) if self.family == "gaussian" else (NODES, NODE_WEIGHTS)

        def predictors(state: _State) -> tuple[Floats, Floats]:
            """The offsets, for each class at nodes along its own effects; and the covariates' slopes."""
            levels, slopes, _ = (state.coefficients[part, 0] for part in self.parts)
            squares = (state.posteriors * state.effects[0] ** 2) @ weights
            sds = np.sqrt(squares / np.maximum(state.posteriors @ weights, 1e-300))
            return (levels[:, None] + np.outer(sds, nodes)).ravel(), slopes

        averages = Averages(self._last_mean, *predictors(state_at(estimate, evidence)), self.x, weights)

        def terms(at: Floats, given: Evidence) -> Terms:
            state = state_at(at, given)
            levels, slopes, _ = (state.coefficients[part, 0] for part in self.parts)
            effects = np.concatenate([levels, slopes / self.scale]) * (self.unit if self.family == "gaussian" else 1)
            means = averages.near(*predictors(state)).reshape(n_classes, -1) @ node_weights
            return Terms(state.scores, np.concatenate([effects, self.centre + self.unit * means]))

        direct = node_weights @ averages.influence.reshape(n_classes, len(nodes), -1)
        return Problem(estimate, terms, self.unit * direct)

    def _fitted(self, evidence: Evidence) -> tuple[Floats, Callable[[Floats, Evidence], _State]]:
        """The estimates: those of the logit, and then the coefficients."""
        logit, weights = self.logit, self.weights

        def classes(at: Floats, given: Evidence) -> tuple[Floats, Scores, Floats]:
            if not logit.size:
                return np.zeros(0), [], given.posteriors
            return logit.given(at, given.log_densities)

        shares = maximum(lambda at: classes(at, evidence)[:2], np.zeros(logit.size), weights)
        fitted_classes = classes(shares, evidence)
        axes = _whitening(evidence.own, fitted_classes[2] * weights)
        own = _combined(axes, evidence.own)

        def quasi_likelihood(at: Floats) -> tuple[Floats, Scores]:
            state, expected = self._state(at, own, fitted_classes[2])
            if self.family == "gaussian":
                return -((self.z[0] - expected[0]) ** 2) / 2, state.scores
            return (self.z * np.log(expected) - expected).sum(axis=0), state.scores

        def state_at(at: Floats, given: Evidence) -> _State:
            unmoved = given is evidence and np.array_equal(at[: logit.size], shares)
            _, scores, posteriors = fitted_classes if unmoved else classes(at[: logit.size], given)
            effects = own if given is evidence else _combined(axes, given.own)
            state, _ = self._state(at[logit.size :], effects, posteriors)
            return state._replace(scores=scores + state.scores)

        start = np.zeros((self.parts[-1].start + len(own)) * self.n_predictors)
        return np.r_[shares, maximum(quasi_likelihood, start, weights)], state_at

    def _state(self, at: Floats, own: Floats, posteriors: Floats) -> tuple[_State, Floats]:
        """With the (columns, subjects) expected values."""
        coefficients = at.reshape(-1, self.n_predictors)
        levels, slopes, of_own = (coefficients[part] for part in self.parts)
        effects = _combined(of_own, own)
        linear = effects + levels.T[:, :, None]
        if len(slopes):
            linear += (slopes.T @ self.x)[:, None]
        means = self._means(linear)
        expected = np.einsum("kn,lkn->ln", posteriors, means)
        if self.family == "gaussian":
            pull = posteriors * (self.z - expected)[:, None]
        else:
            expected = np.maximum(expected, 1e-300)
            misses = self.z / expected - 1
            if self.family == "poisson":
                pull = misses[:, None] * means
            else:
                pull = misses[1:, None] - np.einsum("ln,lkn->kn", misses, means)
                pull *= means[1:]
            pull *= posteriors
        n_subjects = posteriors.shape[1]
        scores = [
            Block(pull.swapaxes(0, 1).reshape(-1, n_subjects)),
            Block(self.x, pull.sum(axis=1)),
            Block(np.einsum("ekn,lkn->eln", own, pull).reshape(-1, n_subjects)),
        ]
        return _State(scores, coefficients, posteriors, means, effects), expected

    def _means(self, linear: Floats) -> Floats:
        """The levels of a categorical outcome go down the first axis, and the first has no linear predictor."""
        if self.family == "gaussian":
            return linear
        if self.family == "poisson":
            return np.exp(np.minimum(linear, 200))
        chances = np.empty((1 + len(linear), *linear.shape[1:]))
        odds = np.exp(np.minimum(linear, 200, out=chances[1:]), out=chances[1:])
        np.reciprocal(sum(odds, np.ones(1)), out=chances[0])
        odds *= chances[0]
        return chances

    def _last_mean(self, linear: Floats) -> tuple[Floats, Floats]:
        """Of one linear predictor, with its derivative."""
        means = self._means(linear[None])
        return means[-1], np.ones(linear.shape) if self.family == "gaussian" else means.prod(axis=0)


def _combined(matrix: Floats, own: Floats) -> Floats:
    """The (effects, classes, subjects) own effects, combined by each column of a matrix."""
    return (matrix.T @ own.reshape(len(own), own.shape[1] * own.shape[2])).reshape(matrix.shape[1], *own.shape[1:])


def _whitening(own: Floats, weights: Floats) -> Floats:
    """The axes along which subjects' own effects vary, scaled to a variance of 1."""
    spectrum, vectors = np.linalg.eigh(np.tensordot(own * weights, own, ((1, 2), (1, 2))) / weights.sum())
    kept = spectrum > max(1e-4 * spectrum.max(initial=0), 1e-8)
    return vectors[:, kept] / np.sqrt(spectrum[kept])
