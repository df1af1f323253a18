"""Distributions for the outcome. Pass one, or its name, as ``family=``; for several outcomes, a dict of them."""

from skgrowth.families._base import Family, Gaussian
from skgrowth.families._bounded import Beta, CensoredNormal
from skgrowth.families._categories import Bernoulli, Binomial, Ordinal
from skgrowth.families._counts import NegativeBinomial, Poisson, ZeroInflatedNegativeBinomial, ZeroInflatedPoisson
from skgrowth.families._latent import LatentProcess
from skgrowth.families._scaled import SkewT, StudentT

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "CensoredNormal",
    "Family",
    "Gaussian",
    "LatentProcess",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "SkewT",
    "StudentT",
    "ZeroInflatedNegativeBinomial",
    "ZeroInflatedPoisson",
]
