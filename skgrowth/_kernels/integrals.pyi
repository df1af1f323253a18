from collections.abc import Callable

from skgrowth._kernels.likelihood import Likelihood
from skgrowth._utils.typing import Floats, Integers

class Averaged(Likelihood):
    def __init__(
        self, copies: Likelihood, copy_weights: Floats, offsets: Integers, log_weights: Floats, weights: Floats
    ) -> None: ...

class AtNodes:
    def __init__(
        self,
        inner: Likelihood,
        inner_weights: Floats,
        weights: Floats,
        unit: Integers,
        targets: list[tuple[Floats, Integers, Integers]],
    ) -> None: ...
    def log_likelihoods(self, internal: Floats, nodes: Floats) -> tuple[Floats, float]: ...
    def subject_posteriors(self, internal: Floats, nodes: Floats, chances: Floats) -> Floats: ...
    def means(self, internal: Floats, nodes: Floats, chances: Floats, information: Floats | None) -> Floats: ...

class Delegated(Likelihood):
    def __init__(
        self, function: Callable[[Floats, bool], tuple[float, Floats, Floats, Floats | None, float]], like: Likelihood
    ) -> None: ...
