"""The prior probabilities of the classes: a multinomial logit, against the last class."""

from collections.abc import Iterator

from skgrowth._auxiliary import ParameterKind
from skgrowth._data.roles import terms_of
from skgrowth._model.components.base import Component
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameter import Parameter
from skgrowth._model.specification import Specification
from skgrowth._utils.wording import listed

MEMBERSHIP = ParameterKind("membership", always_differs=True, relative=True)


class Membership(Component):
    """The mixture kernel itself turns its logits into priors, so it has no term."""

    name, rank, block = "membership", 99, "logits"

    def declare(self) -> Iterator[Parameter]:
        layout, standardiser = self.model.layout, self.model.scaling.membership
        yield Parameter("membership", MEMBERSHIP, layout.loading(self.slots, standardiser.loading(None)))
        for index, (covariate, term) in enumerate(terms_of(self.model.roles.membership)):
            loading, alias = layout.loading(self.slots, standardiser.loading(index)), f"membership~{covariate.name}"
            yield Parameter(f"membership~{term}", MEMBERSHIP, loading, (alias,), covariate=covariate, term=index)

    @classmethod
    def optional_names(cls, model: Model) -> Iterator[str]:
        if model.roles.group:
            yield f"membership~{model.roles.group.name}"

    def describe(self, specification: Specification) -> Iterator[str]:
        if self.model.roles.membership and specification.n_classes > 1:
            predictors = listed(covariate.name for covariate in self.model.roles.membership)
            yield f"membership: predicted by {predictors}, as log odds against the last class"
