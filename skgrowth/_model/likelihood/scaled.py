"""The Gaussian series' term, where each subject has a scale of their own."""

from dataclasses import dataclass
from typing import Any

from skgrowth._kernels.packing import pack_counts
from skgrowth._model.likelihood.terms import Builder, Packer, Term
from skgrowth._model.model import Model
from skgrowth._model.scale import Scale


@dataclass(frozen=True)
class ScaledTerm:
    """The normal term's parameters begin with the factors' means, and are linear in them."""

    model: Model
    scale: Scale
    normal: Term

    @property
    def n_skews(self) -> int:
        return self.model.factors.n_varying * self.scale.skewed

    def parameters(self, cells: Any) -> list[Any]:
        layout, shifted = self.model.layout, cells.copy()
        shifted[:, layout.curve] = 0.0
        skews = self.scale.skews(cells)
        shifted[:, layout.curve.start : layout.curve.start + skews.shape[1]] = skews
        shifts = self.normal.parameters(shifted)[: self.n_skews] if self.n_skews else []
        return [*self.normal.parameters(cells), cells[0, self.scale.slots.start], *shifts]

    def pack(self, packer: Packer) -> Builder:
        build, copies = self.normal.pack(packer), 3 if self.n_skews else 1
        seen = packer.panel.observations
        counts = pack_counts(seen.where(self.model.gaussian[seen.wave]).counts, packer.kernels.lanes)
        return lambda n_classes, level: packer.kernels.Scaled(build(copies * n_classes, level), counts, self.n_skews)
