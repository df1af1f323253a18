"""Subjects, each copied once for every value that something unknown about them may have had."""

from typing import NamedTuple

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._utils.typing import Floats, Integers


class Copies(NamedTuple):
    panel: Panel
    subject: Integers  # of each copy, in rising order; every subject has one or more
    log_chances: Floats  # among the copies of its subject

    @property
    def offsets(self) -> Integers:
        """Where each subject's copies begin, and then their number."""
        return np.append(_firsts(self.subject), len(self.subject))

    def mean(self, values: Floats) -> Floats:
        """(subjects, ...) from (copies, ...)."""
        chances = np.exp(self.log_chances).reshape(-1, *[1] * (values.ndim - 1))
        return np.add.reduceat(np.where(chances > 0, chances * values, 0), _firsts(self.subject))

    def given(self, log_likelihoods: Floats) -> "Copies":
        """With their chances after seeing data that have these likelihoods."""
        return self._replace(log_chances=normalised(self.subject, self.log_chances + log_likelihoods)[0])

    def drawn(self, rng: np.random.Generator) -> Panel:
        """One copy of each subject, by its chance."""
        offsets = self.offsets
        places = (
            np.exp(self.log_chances).cumsum().searchsorted(np.arange(len(offsets) - 1) + rng.random(len(offsets) - 1))
        )
        return self.panel.take(places.clip(offsets[:-1], offsets[1:] - 1))


def normalised(subject: Integers, log_weights: Floats) -> tuple[Floats, Floats]:
    """The log shares of the copies within their subjects, and the logarithm of each subject's total."""
    firsts = _firsts(subject)
    top = np.maximum.reduceat(log_weights, firsts)
    totals = top + np.log(np.add.reduceat(np.exp(log_weights - top[subject]), firsts))
    return log_weights - totals[subject], totals


def _firsts(subject: Integers) -> Integers:
    return np.flatnonzero(np.diff(subject, prepend=-1))
