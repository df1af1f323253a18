"""The user's objects that say how subjects are nested, and which outcomes measure one factor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from skgrowth._utils.wording import Recipe


@dataclass(frozen=True, repr=False)
class Nested(Recipe):
    """Subjects within clusters that have random effects of their own, such as patients within therapists.

    Pass it as ``nested=``. The clusters' effects are normal, and the classes share their distribution.

    Parameters
    ----------
    column : column name or position
        Holds each subject's cluster.
    effects : list of str, default=("intercept",)
        The growth factors that differ between clusters, which get such parameters as ``var(intercept@therapist)``.
        With "membership", the odds of the classes differ too: ``membership~therapist`` is what one standard deviation
        between clusters adds to a class's log odds.

    See Also
    --------
    skgrowth.inference.cluster_errors : Errors that allow for clusters, in a model that ignores them.

    References
    ----------
    Asparouhov, T., and Muthén, B. (2008). Multilevel mixture models. In Hancock and Samuelsen (eds.), Advances in
    Latent Variable Mixture Models, 27-51.

    Vermunt, J. K. (2003). Multilevel latent class models. Sociological Methodology, 33, 213-239.

    Examples
    --------
    >>> from skgrowth import LatentGrowthCurve, Nested
    >>> model = LatentGrowthCurve(outcome="bdi", nested=Nested("therapist", effects=["intercept", "linear"]))
    """

    column: Any
    effects: str | Sequence[str] = ("intercept",)
