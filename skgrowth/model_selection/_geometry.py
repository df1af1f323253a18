"""How far apart a mixture's classes lie, and whether they lie along one line."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag, eigh, orth

from skgrowth._model import outcomes
from skgrowth._model.model import Model
from skgrowth._model.moments import Inputs, at_waves
from skgrowth._model.process import Process
from skgrowth._optimize.search import Search
from skgrowth._optimize.spikes import MOST_WAVES
from skgrowth._utils.typing import Booleans, Floats, Integers
from skgrowth.basis import Polynomial

NO_PEAK, ONE_WAVE = "a class has no peak of its own", "a small class differs at one wave only"
ZIGZAG = "two classes differ only by a zigzag from wave to wave"
LEAST_WITHOUT_A_WAVE = 1.5  # in SDs
OUTLYING = 0.15  # a larger share of the subjects are no outliers
FEWEST_WAVES = 4  # with fewer, one wave may well carry a change
SMOOTH_DEGREE = 3  # a curve of this degree is no zigzag, however few the waves
STEP = 1e-4  # in a linear predictor, for the slope of a mean


@dataclass(frozen=True)
class Geometry:
    """The classes' moments at typical times and covariates, on the outcome's normal scale if it has one."""

    shares: Floats
    means: Floats  # (classes, groups, waves)
    covariances: Floats
    smooth: Floats  # (waves, columns) that span the curves which do not zigzag

    @classmethod
    def of(cls, model: Model, internal: Floats, shares: Floats, others: Sequence[Process] = ()) -> "Geometry":
        """Of the trajectories alone, unless some mediators or distal outcomes are given as `others`."""
        cells = model.layout.by_group(internal)
        cells = model.scale.core(cells) if model.scale else cells
        parts = at_waves(model, cells, Inputs.at(model, model.typical))
        n_waves = model.n_repeated_waves
        waves = np.r_[: n_waves : -(-n_waves // MOST_WAVES), *(process.waves for process in others)]
        means, covariances = parts.mean()[..., waves], parts.covariance(waves)
        discrete = np.array([not each.distribution.has_residual for each in model.processes])[model.owners[waves]]
        if discrete.any():  # on the outcome's own scale, with the random effects taken as linear
            at, further = (
                np.array(outcomes.wave_moments(model, cells, parts.mean() + step, parts.variance(), None))[..., waves]
                for step in (0, STEP)
            )
            slopes = np.where(discrete, (further[0] - at[0]) / STEP, 1)
            means, covariances = (
                np.where(discrete, at[0], means),
                covariances * slopes[..., None] * slopes[..., None, :],
            )
            own = np.flatnonzero(discrete)
            covariances[..., own, own] = np.maximum(at[1][..., own], covariances[..., own, own])
        return cls(shares, means, covariances + 1e-10 * np.eye(len(waves)), _smooth_curves(model, waves))

    def squared_distances(self) -> tuple[Floats, Floats]:
        """Mahalanobis's, for (classes, classes): at all waves, and without the pair's most telling one.

        The group counts that parts the pair best.
        """
        gaps, precisions, pulls = self._pairs
        squares, by_wave = (gaps * pulls).sum(axis=-1), pulls**2 / np.diagonal(precisions, axis1=-2, axis2=-1)
        return squares.max(axis=-1), (squares - by_wave.max(axis=-1)).max(axis=-1)

    def squared_smooth_distances(self) -> Floats:
        """Those between the smooth curves that come nearest to the classes' own."""
        _, precisions, pulls = self._pairs
        along = pulls @ self.smooth
        coefficients = np.linalg.solve(self.smooth.T @ precisions @ self.smooth, along[..., None])[..., 0]
        return (along * coefficients).sum(axis=-1).max(axis=-1)

    @cached_property
    def _pairs(self) -> tuple[Floats, Floats, Floats]:
        """The gaps between means, the inverses of the mean covariances, and their products."""
        gaps = self.means[:, None] - self.means
        precisions = np.linalg.inv((self.covariances[:, None] + self.covariances) / 2).astype(float)
        return gaps, precisions, (precisions @ gaps[..., None])[..., 0]

    def has_two_peaks(self, squared_distances: Floats) -> Booleans:
        """For each pair, as normal classes with one covariance (Robertson and Fryer 1969). It takes at least 2 SDs."""
        half, logs = np.sqrt(np.maximum(squared_distances / 4, 1)), np.log(self.shares + 1e-300)
        return np.abs(logs[:, None] - logs) < 2 * (half * np.sqrt(half**2 - 1) - np.arccosh(half))

    def artefact(self) -> str:
        """Why some two classes are not distinct; empty if all are."""
        pairs, (whole, without_a_wave) = np.triu_indices(len(self.shares), 1), self.squared_distances()
        if not self.has_two_peaks(whole)[pairs].all():
            return NO_PEAK
        by_one_wave = (without_a_wave < LEAST_WITHOUT_A_WAVE**2) & (
            np.minimum.outer(self.shares, self.shares) < OUTLYING
        )
        if self.means.shape[-1] >= FEWEST_WAVES and by_one_wave[pairs].any():
            return ONE_WAVE
        return "" if self.has_two_peaks(self.squared_smooth_distances())[pairs].all() else ZIGZAG

    def line(self) -> tuple[float, bool]:
        """The share of the classes' differences along Fisher's first discriminant, and whether there is a gap on it."""
        centred, within = self.means - self.means.mean(axis=0), np.tensordot(self.shares, self.covariances, axes=1)
        centred, within = centred.mean(axis=1), within.mean(axis=0)
        spectrum, vectors = eigh(centred.T @ centred, within)
        order = np.argsort(centred @ vectors[:, -1])
        has_gap = self.has_two_peaks(self.squared_distances()[0])[order[:-1], order[1:]].any()
        return float(spectrum[-1] / max(spectrum.sum(), 1e-300)), bool(has_gap)


def _smooth_curves(model: Model, waves: Integers) -> Floats:
    """A polynomial with a coefficient for over half of the waves can follow their noise. No other basis is limited."""
    blocks = []
    for process in model.repeated:
        times = model.scaling.wave_times[waves[model.owners[waves] == process.number]]
        degree = max(SMOOTH_DEGREE, (len(times) - 1) // 2)
        bases = model.specification.bases[process.name]
        if any(isinstance(basis, Polynomial) and basis.power > degree for basis in bases):
            blocks.append(orth(np.vander((times - times.mean()) / np.ptp(times), degree + 1)))
        else:
            blocks.append(np.eye(len(times)))
    n_others = len(waves) - sum(map(len, blocks))
    return block_diag(*blocks, np.eye(n_others))


def pass_over_artefacts(search: Search) -> None:
    """Leave as the best maximum one whose classes are all distinct. The others get the reason as their status."""
    model = search.parameterization.model
    if not all(process.distribution.has_residual for process in model.repeated):
        return  # more than the means and covariances of the waves tells these classes apart
    while search.parameterization.n_classes > 1 and len(search.maxima()):
        row = search.maxima()[0]
        reason = Geometry.of(model, search.runs.internal[row], search.runs.shares[row]).artefact()
        if not reason:
            return
        search.runs.status[search.reaching_best()] = reason
