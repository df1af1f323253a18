"""A model for any number of classes: a list of components, settled on a panel."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from skgrowth._data.panel import Panel
from skgrowth._data.roles import Roles
from skgrowth._data.summaries import Summaries
from skgrowth._model.covariate_distribution import CovariateDistribution
from skgrowth._model.factors import Factors
from skgrowth._model.process import Process
from skgrowth._model.profiles import Profile, coded_profile
from skgrowth._model.scale import Scale
from skgrowth._model.scaling import Scaling
from skgrowth._model.serial import Serial
from skgrowth._model.shared_effects import SharedEffects
from skgrowth._model.specification import Specification
from skgrowth._utils.typing import Floats
from skgrowth._utils.wording import quoted

if TYPE_CHECKING:
    from skgrowth._model.components.base import Component
    from skgrowth._model.likelihood.plan import KernelPlan
    from skgrowth._model.parameters.layout import ParameterLayout

Wanted = TypeVar("Wanted")


class Model:
    """It holds no subject's data and no estimates. `assembly.assemble` makes one."""

    components: list["Component"]
    layout: "ParameterLayout"
    plan: "KernelPlan"
    rescaled: "Model | None" = None  # the same likelihood, in terms that are easier to climb in; see `Rescaling`

    def __init__(self, roles: Roles, specification: Specification, summaries: Summaries[Panel]) -> None:
        self.roles, self.specification, self.summaries = roles, specification, summaries.values
        self.processes: list[Process] = []
        for series in roles.series:
            self.processes.append(Process(roles, series, specification, summaries, next(iter(self.processes), None)))
        self.repeated = self.processes[: len(roles.repeated)]  # without mediators and distal outcomes
        self.n_repeated_waves = self.repeated[-1].waves.stop
        self.fewest_waves = min(len(process.labels) for process in self.repeated)
        # Centring a time-varying covariate moves a part of its effect into the intercept. The basis could not absorb a
        # different part at each wave, and a regression or a freed loading would pass it on.
        related = specification.regressions or specification.indicators or len(roles.series) > len(roles.repeated)
        by_wave = "time_varying_effects" in specification.wave_specific
        self.scaling = Scaling(self.processes, summaries, not (by_wave or related or specification.freed))
        self.factors = Factors(self.processes, specification, self.scaling.varying_columns)
        self.scaling.add_latent(self.factors.n_latent, "membership" in specification.nested_effects)
        #: Of the covariates, if some had gaps.
        self.covariates = None
        if roles.incomplete:
            self.covariates = CovariateDistribution(roles, summaries.within("gaps in covariates", lambda panel: panel))
        self.n_waves = len(roles.outcome)
        #: For each wave: the number of its process, and whether that is Gaussian.
        self.owners = np.repeat(np.arange(len(self.processes)), [len(each.labels) for each in self.processes])
        self.gaussian = np.array([process.gaussian for process in self.processes])[self.owners]

    def process(self, outcome: str | None = None) -> Process:
        """A repeated measure by its name, which one alone does not need. Of indicators, by default the first."""
        names = [process.name for process in self.repeated]
        if outcome not in names and (outcome is not None or (len(names) > 1 and not self.specification.indicators)):
            raise ValueError(f"outcome must be one of the model's outcomes, {quoted(names)}, but is {outcome!r}.")
        return self.repeated[0 if outcome is None else names.index(outcome)]

    def find(self, kind: type[Wanted]) -> list[Wanted]:
        """Its components of one class."""
        return [component for component in self.components if isinstance(component, kind)]

    @cached_property
    def serial(self) -> dict[int, Serial]:
        """The serial processes, by the number of their series."""
        return {each.process or 0: each for each in self.components if isinstance(each, Serial)}

    @cached_property
    def stacked(self) -> list[Process]:
        """The series that can share a term of the likelihood: the Gaussian ones, and some with a link."""
        in_one_filter = self.specification.in_one_filter
        return [
            each for each in self.processes if each.gaussian or in_one_filter(each.family) or each.number in self.serial
        ]

    @cached_property
    def own_shapes(self) -> dict[int, int]:
        """For each factor that is a subject's departure from an estimated shape, the slot of that shape."""
        extras, owners = self.factors.extras, self.factors.owners
        slots = {j: self.layout.slots("shape", self.processes[owners[j]]) for j in extras}
        return {j: slots[j].start + extra.shape for j, extra in extras.items() if extra.shape is not None}

    @cached_property
    def scale(self) -> Scale | None:
        """The subjects' own, if the Gaussian series are t or skew t."""
        return next(iter(self.find(Scale)), None)

    @cached_property
    def shared(self) -> SharedEffects | None:
        """The effects that subjects, or terms of the likelihood, have in common."""
        return next(iter(self.find(SharedEffects)), None)

    def effects_given(self, panel: Panel) -> bool:
        """Whether the panel holds values for the shared effects on the growth factors."""
        return bool(self.factors.n_latent) and panel.growth.shape[1] == len(self.scaling.growth.centre)

    @cached_property
    def links_waves(self) -> bool:
        """Whether a component, such as lagged effects, links the waves in a way that the Kalman filter cannot."""
        return any(component.needs_moments for component in self.components)

    @property
    def other_outcomes(self) -> list[str]:
        """What it describes besides the series, such as 'event'."""
        return [component.name for component in self.components if component.is_outcome]

    @property
    def has_moments(self) -> bool:
        """Whether means and covariances say all that there is to say of a class's data."""
        return bool(self.gaussian.all()) and not (self.other_outcomes or self.scale or self.shared)

    def lacks_covariates(self, panel: Panel) -> bool:
        """Whether some subject has a gap that the likelihood integrates over."""
        return self.covariates is not None and bool(self.covariates.gaps(panel).any())

    @cached_property
    def has_many_maxima(self) -> bool:
        """Even with one class."""
        return any(each.kind.nonlinear for component in self.components for each in component.templates)

    def personalised(self, cells: Floats, growth: Floats) -> Floats:
        """(..., subjects or 1, size) cells with what subjects' covariates add to the families' own parameters."""
        for component in self.components if self.roles.inflation else ():
            cells = component.personalised(cells, self.scaling.growth.with_constant(growth))
        return cells

    def profile(self, values: Mapping[str, Any] | None = None) -> Profile:
        """The covariates at the values given, and otherwise at their means."""
        sets = [(self.roles.growth, self.scaling.growth.centre[None]), (self.roles.varying, self.scaling.varying_means)]
        (growth, varying), groups = coded_profile(self.roles, self.scaling.group_shares, values, sets)
        return Profile(growth[0], varying, groups)

    @cached_property
    def typical(self) -> Profile:
        return self.profile()
