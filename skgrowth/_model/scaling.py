"""The centres and scales that bring the data to order one, so that no result depends on their units."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._data.summaries import Summaries
from skgrowth._utils.typing import Floats

if TYPE_CHECKING:
    from skgrowth._model.process import Process


class Standardiser(NamedTuple):
    centre: Floats
    scale: Floats

    def __call__(self, values: Floats) -> Floats:
        return (values - self.centre) / self.scale

    def with_constant(self, values: Floats) -> Floats:
        """A gap is at the centre, and so are the last columns if `values` lacks them."""
        columns, count = np.zeros((len(values), 1 + len(self.centre))), values.shape[1]
        columns[:, 0] = 1
        if count:
            np.copyto(
                columns[:, 1 : 1 + count], (values - self.centre[:count]) / self.scale[:count], where=~np.isnan(values)
            )
        return columns

    def widened(self, count: int) -> "Standardiser":
        """With further columns that are standard already."""
        return (
            Standardiser(np.append(self.centre, [0.0] * count), np.append(self.scale, [1.0] * count)) if count else self
        )

    def loading(self, term: int | None) -> Floats:
        """The combination of `with_constant`'s columns that gives back one raw column, or the constant."""
        loading = np.zeros(1 + len(self.centre))
        loading[0] = 1.0 if term is None else self.centre[term]
        if term is not None:
            loading[1 + term] = self.scale[term]
        return loading


def centre_and_scale(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Of those of (rows, columns) values that are known. A constant column becomes zero."""
    if not values.shape[1]:
        return np.empty(0), np.empty(0)
    known = ~np.isnan(values)
    if not known.all():
        each = [
            centre_and_scale(column[own, None], weights[own]) for column, own in zip(values.T, known.T, strict=True)
        ]
        centre, scale = np.hstack(each)
        return centre, scale
    centre = weights @ values / weights.sum()
    scale = np.sqrt(weights @ (values - centre) ** 2 / weights.sum())
    constant = np.ptp(values, axis=0) == 0
    return np.where(constant, values[0], centre), np.where(constant, np.abs(centre) + 1, scale)


class Scaling:
    """Those of the waves and of the three kinds of covariate; and the values that count as typical."""

    def __init__(self, processes: Sequence["Process"], summaries: Summaries[Panel], centre_varying: bool) -> None:
        counts = [len(process.labels) for process in processes]
        self.centres, self.units = np.repeat([(each.centre, each.unit) for each in processes], counts, axis=0).T
        self.wave_times = np.concatenate([process.filled_times() for process in processes])
        repeated = slice(max(each.waves.stop for each in processes if each.series.role == "growth"))
        learnt = summaries.learn("covariates", lambda panel: describe_covariates(panel, repeated, centre_varying))
        self.growth, self.membership = Standardiser(*learnt["growth"]), Standardiser(*learnt["membership"])
        self.varying = Standardiser(*learnt["varying"])
        #: The time-varying covariates as they stand in the columns.
        self.varying_columns = Standardiser(learnt["varying origin"], self.varying.scale)
        self.varying_means: Floats = learnt["varying means"]  # (waves, terms)
        if len(self.varying_means) != len(self.wave_times):  # the model has been resized for other data
            self.varying_means = np.tile(self.varying.centre, (len(self.wave_times), 1))
        self.group_shares: Floats = learnt["group shares"]

    def add_latent(self, n_growth: int, n_membership: int) -> None:
        """Let so many standard normal variables follow the growth and the membership covariates."""
        self.growth, self.membership = self.growth.widened(n_growth), self.membership.widened(n_membership)

    def standardised(self, y: Floats) -> Floats:
        """Of (..., waves) outcomes."""
        return (y - self.centres) / self.units


def describe_covariates(panel: Panel, repeated: slice, centre_varying: bool) -> dict:
    own = panel.waves(repeated)
    varying = centre_and_scale(own.observations.cells.varying, own.visit_weights())
    filled = np.where(np.isnan(panel.observations.cells.varying), varying[0], panel.observations.cells.varying)
    means = [panel.wave_means(term) for term in filled.T]
    by_wave = np.reshape(means, (-1, panel.visits.n_waves)).T
    sizes = np.ones(1) if panel.group is None else np.bincount(panel.group, panel.weights)
    return {
        "growth": centre_and_scale(panel.growth, panel.weights),
        "membership": centre_and_scale(panel.membership, panel.weights),
        "varying": varying,
        "varying origin": varying[0] * centre_varying,
        "varying means": np.where(np.isnan(by_wave), varying[0], by_wave),
        "group shares": sizes / sizes.sum(),
    }
