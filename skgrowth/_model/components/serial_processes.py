"""Residuals that correlate over time."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from skgrowth._autodiff.expression import Value, exp, log, sin, sqrt
from skgrowth._autodiff.recorder import Recorder
from skgrowth._auxiliary import POSITIVE, AuxiliaryParameter, ParameterKind
from skgrowth._data.panel import Panel
from skgrowth._data.summaries import Summaries
from skgrowth._model.components.growth_factors import FAR
from skgrowth._model.components.residual_correlations import CORRELATIONS, NEARLY_ONE, ResidualCorrelation
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameter import Guesses, Parameter, Transform
from skgrowth._model.process import Process
from skgrowth._model.serial import Serial, Steps
from skgrowth._model.specification import Specification
from skgrowth._utils.typing import Booleans, Floats, Integers
from skgrowth._utils.wording import counted

STEEP, RATES = 45.0, (1e-7, 70.0)  # of AR(1), for each step
OFF_THE_HALF = 0.0123457  # of a step. A subject who began half a step late must not be rounded now up and now down.
_MIDDLE, _REACH = np.log(RATES).mean(), np.ptp(np.log(RATES)) / 2  # of the rates' logarithms


def _perturb_positive(values: Floats, noise: Floats) -> Floats:
    return (values.clip(0, 10) + 0.01) * np.exp(0.7 * noise)


SERIAL_VARIANCES = ParameterKind(
    "serial_variances",
    "serial variances",
    "equal residual variances",
    is_spread=True,
    bound_words="zero",
    runs_off=False,
    perturb=_perturb_positive,
)
SERIAL_RATES = ParameterKind(
    "serial_rates",
    "serial rates",
    "equal residual variances",
    bound_words="zero",
    nonlinear=True,
    runs_off=False,
    perturb=_perturb_positive,
)


class SerialProcess(ResidualCorrelation, Serial):
    """Each repeated measure has one of its own."""

    def __init__(self, model: Model, process: Process, summaries: Summaries[Panel]) -> None:
        super().__init__(model, process.number)
        self.series, self.prefix = process, model.factors.prefix(process)

    @classmethod
    def of(cls, model: Model, summaries: Summaries[Panel]) -> Iterator[Self]:
        if model.specification.options["residual_correlation"] == cls.name:
            yield from (cls(model, process, summaries) for process in model.repeated)

    def gaps(self, times: Any, other_times: Any) -> Any:
        """In its unit, without their signs."""
        return _magnitude((times - other_times) * (1 / self.unit))


class Autoregression(SerialProcess):
    """Residuals d steps apart correlate by rho to the power d. It can be negative only if every d is whole.

    Otherwise rho is exp(-rate). Even a rho of 1e-20 then links visits that are close, so that a rho of 0 could not be
    reached. Past a rate of `STEEP`, the rate therefore grows faster than rho implies, and the least rho stands for 0.
    """

    name = "ar1"

    def __init__(self, model: Model, process: Process, summaries: Summaries[Panel]) -> None:
        super().__init__(model, process, summaries)
        self.unit, self.whole_steps = summaries.learn(process.name, partial(_step, process))
        self.phase = process.time_range[0] + (0 if process.shared else OFF_THE_HALF * self.unit)
        bounds = -NEARLY_ONE if self.whole_steps else 0.0, NEARLY_ONE
        self.auxiliaries = [AuxiliaryParameter(f"{self.prefix}ar1", CORRELATIONS, 0.2, bounds=bounds)]

    def transform(self, curved: list[Parameter], specification: Specification) -> Transform:
        bounded = super().transform(curved, specification)  # which also refuses fixed values out of range
        return bounded if self.whole_steps else _ByRate(curved)

    def recoded(self, values: Any) -> Any:
        """Without whole steps, the logarithm of the rate."""
        if self.whole_steps:
            return values
        rate = -1.0 * log(values)
        return log(rate + exp(rate - STEEP))

    def check_new_data(self, panel: Panel) -> None:
        if not self.series.shared:
            _distinct_gaps(self.series, panel)

    def split(self, variances: Any) -> tuple[Any, Any]:
        return sqrt(variances), 0 * variances

    def transition(self, parameters: Any, steps: Steps) -> tuple[Any, Any]:
        kept = self._power(parameters[0], steps.gap, steps.odd) * steps.later
        return kept, 1 - kept * kept

    def covariance(self, parameters: Any, times: Any, other_times: Any) -> Any:
        odd = self.odd(times.astype(float), other_times.astype(float)) if self.whole_steps else 0
        return self._power(parameters[0], self.gaps(times, other_times), odd)

    def _power(self, parameter: Any, gaps: Any, odd: Any) -> Any:
        if not self.whole_steps:
            return exp(gaps * (-1.0 * exp(parameter)))
        return exp((gaps - odd) * (0.5 * log(parameter * parameter + 1e-200))) * (1 + odd * (parameter - 1))

    def least_share(self, parameters: Floats) -> Floats:
        least_gap = np.diff(np.sort(self.series.filled_times())).min(initial=1e3 * self.unit)
        closest = self._power(np.abs(parameters[0]) if self.whole_steps else parameters[0], least_gap / self.unit, 0)
        return (1 - closest) / (1 + closest)

    def start(self, starts: Floats, between: Floats, rng: np.random.Generator) -> None:
        """It gets what the factors leave of the likeness of waves."""
        super().start(starts, between, rng)
        starts[1:, :, self.slots] = 0.9 * (1 - between[1:])
        if not self.whole_steps:  # close visits can make a maximum of their own near independence
            starts[3::4, :, self.slots] = np.exp(-rng.uniform(0.2, 0.9, starts[3::4, :, self.slots].shape) * RATES[1])

    def describe(self, specification: Specification) -> Iterator[str]:
        yield f"{self.auxiliaries[0].name}: the correlation of residuals whose times differ by {self.unit:.6g}"


class _ByRate(NamedTuple):
    """A correlation exp(-rate), whose rate's logarithm goes with a sine between those of `RATES`."""

    parameters: Sequence[Parameter]

    def record(self, recorder: Recorder, cells: list[list[Value]]) -> None:
        for parameter in self.parameters:
            if parameter.fixed is None:
                rho = exp(-1.0 * exp(sin(recorder.input(parameter.key)) * _REACH + _MIDDLE))
            else:
                rho = max(parameter.fixed, np.exp(-RATES[1]))
            for cell in parameter.cells:
                cells[cell][parameter.slot] = rho

    def guesses(self, cells: Floats) -> Guesses:
        for parameter in (each for each in self.parameters if each.fixed is None):
            rates = -log(cells[:, parameter.cells, parameter.slot])
            sines = (np.log(rates.clip(*RATES)) - _MIDDLE) / _REACH
            yield parameter.key, np.arcsin(sines.clip(-1, 1)).mean(axis=1)


class OrnsteinUhlenbeck(SerialProcess):
    """A stationary process beside the independent residuals. Its correlation is exp(-rate * gap)."""

    name = "ou"

    def __init__(self, model: Model, process: Process, summaries: Summaries[Panel]) -> None:
        super().__init__(model, process, summaries)
        self.unit = summaries.learn(process.name, partial(_typical_gap, process))
        self.auxiliaries = [
            AuxiliaryParameter(f"var({self.prefix}serial)", SERIAL_VARIANCES, 0.25, process.unit**2, POSITIVE),
            AuxiliaryParameter(f"{self.prefix}serial_rate", SERIAL_RATES, 0.5, 1 / self.unit, POSITIVE),
        ]

    def transition(self, parameters: Any, steps: Steps) -> tuple[Any, Any]:
        variance, rate = parameters
        kept = exp(steps.gap * (-1.0 * rate)) * steps.later
        return kept, (1 - kept * kept) * variance

    def covariance(self, parameters: Any, times: Any, other_times: Any) -> Any:
        variance, rate = parameters
        return variance * exp(self.gaps(times, other_times) * (-1.0 * rate))

    def start(self, starts: Floats, between: Floats, rng: np.random.Generator) -> None:
        """Its memory ranges from a fraction of a gap to the whole study."""
        super().start(starts, between, rng)
        span = max(np.ptp(self.series.time_range) / self.unit, 1)
        starts[1:, 0, self.slots.start + 1] = np.exp(rng.uniform(-np.log(span), 1, len(starts) - 1))

    def describe(self, specification: Specification) -> Iterator[str]:
        variance, rate = (each.name for each in self.auxiliaries)
        yield f"{variance}: of a process in the residuals, whose correlation over a time d is exp(-{rate} d)"


class Brownian(SerialProcess):
    """A random walk beside the independent residuals. It starts at time zero or, failing that, at the first visit."""

    name = "brownian"

    def __init__(self, model: Model, process: Process, summaries: Summaries[Panel]) -> None:
        super().__init__(model, process, summaries)
        first, last = process.time_range
        self.origin = 0.0 if 0 <= first <= FAR * (last - first) else first
        self.unit = (last - self.origin) or 1.0
        scale = process.unit**2 / self.unit
        self.auxiliaries = [AuxiliaryParameter(f"var({self.prefix}serial)", SERIAL_VARIANCES, 0.25, scale, POSITIVE)]

    def transition(self, parameters: Any, steps: Steps) -> tuple[Any, Any]:
        return steps.later, steps.gap * parameters[0]

    def steps(self, times: Floats, first: Booleans) -> Steps:
        return super().steps(np.maximum(times, self.origin), first)

    def covariance(self, parameters: Any, times: Any, other_times: Any) -> Any:
        """The variance times the smaller of the two ages, which are 0 before the origin."""
        ages = [(each - self.origin) * (1 / self.unit) for each in (times, other_times)]
        one, other = (0.5 * (age + _magnitude(age)) for age in ages)
        return parameters[0] * (0.5 * (one + other - _magnitude(one - other)))

    def describe(self, specification: Specification) -> Iterator[str]:
        name = self.auxiliaries[0].name
        yield f"{name}: for each unit of time, of a random walk in the residuals that starts at {self.origin:.10g}"


def _magnitude(values: Any) -> Any:
    """Of numbers or expressions."""
    return sqrt(values * values)


def _gaps(process: Process, panel: Panel) -> tuple[Floats, Integers]:
    """Between neighbouring visits; and whose they are."""
    subject, times = np.repeat(0, len(process.labels)), process.wave_times
    if not process.shared:
        seen = panel.observations.waves(process.waves)
        subject, times = seen.subject, seen.times
    within = np.diff(subject) == 0
    gaps = np.diff(times)[within]
    if (gaps < 0).any():
        gaps = np.diff(times[np.lexsort((times, subject))])[within]
    return gaps, subject[1:][within]


def _typical_gap(process: Process, panel: Panel) -> float:
    gaps = _gaps(process, panel)[0]
    return float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0


def _distinct_gaps(process: Process, panel: Panel) -> Floats:
    gaps, subject = _gaps(process, panel)
    if not gaps.all():
        n_subjects = len(np.unique(subject[gaps == 0]))
        where = "two waves have" if process.shared else f"{counted(n_subjects, 'subject')} have two visits at"
        raise ValueError(
            f"AR(1) residuals need distinct times, but in '{process.name}' {where} the same time. "
            "residual_correlation='ou' allows that."
        )
    return gaps


def _step(process: Process, panel: Panel) -> tuple[float, bool]:
    """The gap in time that rho refers to, and whether every gap is a multiple of it."""
    gaps = _distinct_gaps(process, panel)
    if not len(gaps):
        return 1.0, process.shared
    unit = float(gaps.min() if process.shared else 10 ** np.rint(np.log10(np.median(gaps))))
    steps, tolerance = gaps / unit, 1e-3 if process.shared else 1e-6  # given times may be in single precision
    is_whole = np.allclose(steps, np.rint(steps), rtol=0, atol=tolerance) and np.rint(steps.min()) == 1
    return unit, bool(is_whole and steps.mean() < 1000)
