"""The user's objects that say how subjects are nested, and how several outcomes belong together."""

from collections.abc import Iterator, Mapping, Sequence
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


@dataclass(frozen=True, repr=False)
class Indicators(Recipe, Mapping[str, Any]):
    """Several repeated measures of one factor, such as the tests of a cognitive battery. The factor grows.

    Pass it as ``outcome=``. The factor has the origin and unit of the first indicator. Each later one has a loading
    and an intercept, such as ``fluency.loading``, which are the same at all times and in all classes. As with any dict
    of outcomes, each may have its own ``family``, and its own ``times`` or ``time_columns``.

    Parameters
    ----------
    columns : dict
        From each indicator's name to its columns in wave order, their stem, or its column of lists.
    occasion_variance : bool, default=True
        At each occasion the factor departs from the subject's curve, with variance ``var(occasion)``, and so moves all
        indicators together. It needs Gaussian indicators that are measured at the same times.
    marker_effects : bool, default=False
        Each subject has a random level of their own on each indicator, with a variance such as ``var(fluency.marker)``.

    See Also
    --------
    skgrowth.inference.invariance_tests : Whether the loadings and intercepts are the same at all times.

    References
    ----------
    McArdle, J. J. (1988). Dynamic but structural equation modeling of repeated measures data. In Nesselroade and
    Cattell (eds.), Handbook of Multivariate Experimental Psychology, 561-614.

    Proust-Lima, C., Philipps, V., and Liquet, B. (2017). Estimation of extended mixed models using latent classes and
    latent processes: The R package lcmm. Journal of Statistical Software, 78(2), 1-56.

    Examples
    --------
    >>> from skgrowth import Indicators, LGMMClassifier
    >>> model = LGMMClassifier(2, outcome=Indicators({"memory": "recall", "fluency": "words"}))
    """

    columns: Mapping[str, Any]
    occasion_variance: bool = True
    marker_effects: bool = False

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)


@dataclass(frozen=True, repr=False)
class TwoPart(Recipe, Mapping[str, Any]):
    """A continuous outcome with many zeros, such as drinking or costs, as two outcomes with correlated random effects.

    Pass it as ``outcome=``. The outcome "any" is whether a value is above zero, by a logit. "amount" is the logarithm
    of a value that is, and is Gaussian. Each has its own curves, and ``degree``, ``basis`` and ``random_effects`` may
    be dicts with those two keys.

    Parameters
    ----------
    columns : list of columns, or str
        The columns in wave order, their stem, or a column of lists.

    See Also
    --------
    skgrowth.families.CensoredNormal : If one curve sets both whether and how much.
    skgrowth.families.ZeroInflatedPoisson : For counts.

    References
    ----------
    Olsen, M. K., and Schafer, J. L. (2001). A two-part random-effects model for semicontinuous longitudinal data.
    Journal of the American Statistical Association, 96, 730-745.

    Examples
    --------
    >>> from skgrowth import LatentGrowthCurve, TwoPart
    >>> model = LatentGrowthCurve(outcome=TwoPart("drinks"), random_effects={"any": ["intercept"]})
    """

    columns: Any

    def __getitem__(self, name: str) -> Any:
        return dict.fromkeys(self, self.columns)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(["any", "amount"])

    def __len__(self) -> int:
        return 2
