"""A model with values for its parameters. Each file adds one kind of thing that follows from them."""

from skgrowth._model.mixture.fitted import FittedMixture

__all__ = ["FittedMixture"]
