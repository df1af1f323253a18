"""Families by name."""

from collections.abc import Mapping
from typing import Any

from skgrowth._utils.wording import quoted
from skgrowth.families._base import Family, Gaussian
from skgrowth.families._bounded import Beta
from skgrowth.families._categories import Bernoulli, Ordinal
from skgrowth.families._counts import NegativeBinomial, Poisson, ZeroInflatedNegativeBinomial, ZeroInflatedPoisson
from skgrowth.families._scaled import SkewT, StudentT

NAMED = {
    "gaussian": Gaussian(),
    "student_t": StudentT(),
    "skew_t": SkewT(),
    "bernoulli": Bernoulli(),
    "poisson": Poisson(),
    "zip": ZeroInflatedPoisson(),
    "negative_binomial": NegativeBinomial(),
    "zinb": ZeroInflatedNegativeBinomial(),
    "ordinal": Ordinal(),
    "beta": Beta(),
}


def as_families(family: Any) -> Any:
    """A Family, or a dict of them."""
    if isinstance(family, Mapping):
        return {name: as_families(each) for name, each in family.items()}
    if isinstance(family, Family):
        return family
    if not isinstance(family, str) or family not in NAMED:
        raise ValueError(
            f"family must be one of {quoted(NAMED, 20)}, or an object from skgrowth.families such as "
            f"CensoredNormal(0, 30) or Binomial(10), but is {family!r}."
        )
    return NAMED[family]
