"""The same fitted model, for a table with another number of visits."""

from skgrowth._data.roles import Roles
from skgrowth._data.summaries import Summaries
from skgrowth._model.assembly import assemble
from skgrowth._model.likelihood.plan import refuse_too_large
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.parameters.parameterization import Parameterization


def resized(mixture: FittedMixture, roles: Roles) -> FittedMixture:
    model, specification = mixture.model, mixture.model.specification
    by_wave = sorted(specification.wave_specific) + ["dropout"] * bool(specification.options["dropout"])
    by_wave += ["same_wave"] * model.links_waves
    if by_wave:
        raise ValueError(
            f"X has more visits than any subject of the fit had, and with {by_wave[0]} the model has parameters for "
            "each visit. Leave the later visits out, or fit a model without that."
        )
    other = assemble(roles, specification, Summaries(model.summaries))
    other.plan.level = model.plan.level
    refuse_too_large(other)
    return FittedMixture(Parameterization(other, mixture.parameterization.specification), mixture.internal)
