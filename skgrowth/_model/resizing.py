"""The same fitted model, for a table with another number of visits."""

from weakref import WeakKeyDictionary

from skgrowth._data.summaries import Summaries
from skgrowth._data.widths import with_widths
from skgrowth._model.assembly import assemble
from skgrowth._model.components.dropout import Dropout
from skgrowth._model.likelihood.plan import refuse_too_large
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameterization import Parameterization

MOST_KEPT = 64  # sizes of one model; subjects who come one at a time would otherwise each cost an assembly

_kept = WeakKeyDictionary[Parameterization, dict[tuple[int, ...], Parameterization]]()


def by_wave(model: Model) -> list[str]:
    """The options that give it parameters for each wave, and so tie it to their number."""
    found = sorted(model.specification.wave_specific)
    found += ["dropout" for each in model.find(Dropout) if each.occasions.are_waves]
    found += ["gaps in a time-varying covariate"] * bool(model.roles.waves_beside)
    return found + ["same_wave, free or an occasion variance"] * model.links_waves


def resized(mixture: FittedMixture, widths: tuple[int, ...]) -> FittedMixture:
    """With so many waves for each series."""
    sizes = _kept.setdefault(mixture.parameterization, {})
    found = sizes.get(widths) or _assembled(mixture.parameterization, widths)
    if len(sizes) < MOST_KEPT:
        sizes[widths] = found
    found.model.plan.levels = mixture.model.plan.levels
    return FittedMixture(found, mixture.internal)


def _assembled(parameterization: Parameterization, widths: tuple[int, ...]) -> Parameterization:
    model = parameterization.model
    if options := by_wave(model):
        raise ValueError(
            f"X has more visits than any subject of the fit had, and with {options[0]} the model has parameters for "
            "each visit. Leave the later visits out, or fit a model without that."
        )
    other = assemble(with_widths(model.roles, widths), model.specification, Summaries(model.summaries))
    refuse_too_large(other)
    return Parameterization(other, parameterization.specification)
