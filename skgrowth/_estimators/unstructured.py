"""Mixtures that assume no shape."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from skgrowth._estimators import parameters
from skgrowth._estimators.classifier import TrajectoryClassifier
from skgrowth._estimators.docstrings import with_common_parts
from skgrowth._model.specification import PSI_KINDS
from skgrowth._utils.options import is_list
from skgrowth.basis import Waves
from skgrowth.families import Family


@with_common_parts
@dataclass(repr=False, eq=False)
class UnstructuredMixture(parameters.Classes, TrajectoryClassifier):
    """A mixture with a free mean at each wave and a free covariance. y is neither the repeated measure nor the class.

    It finds classes without assuming any shape. Unlike ``GaussianMixture`` it takes missing waves and covariates.
    Each wave is a growth factor, so the parameters are named as in ``bdi_0[1]``, ``var(bdi_0)`` and ``bdi_3~treated``.
    There can be 40 waves at most, and all subjects share their times.

    Parameters
    ----------
    {classes}
    class_specific : list of str, optional
        What differs between classes besides the means: "covariances" (the whole matrix), "factor_scale" (proportional
        matrices), "growth_effects", "time_varying_effects", "df", "skew", or one parameter's name. By default nothing.
    family : {{"gaussian", "student_t", "skew_t"}}, default="gaussian"
    {data}
    {constraints}
    {search}

    Attributes
    ----------
    {attributes}
    {labels}

    See Also
    --------
    LGMMClassifier : Classes within which each subject has a curve of their own.
    skgrowth.basis.LatentBasis : An estimated shape with fewer parameters.
    ClassEnumerator : Choose the number of classes.

    References
    ----------
    McLachlan, G. J., and Peel, D. (2000). Finite Mixture Models. Wiley.

    Examples
    --------
    >>> from skgrowth import UnstructuredMixture
    >>> from skgrowth.datasets import make_trajectories
    >>> UnstructuredMixture(3, random_state=0).fit(make_trajectories(random_state=0)[0]).means_.shape
    (3, 6)
    """

    family: str | Family = field(default="gaussian", kw_only=True)

    _implied: ClassVar = {"basis": Waves()}

    def _translated(self, settings: dict[str, Any]) -> dict[str, Any]:
        for name in ("class_specific", "group_specific"):
            wanted = list(settings[name]) if is_list(settings[name]) else [settings[name]]
            if "covariances" in wanted:
                settings[name] = [*(each for each in wanted if each != "covariances"), *PSI_KINDS]
        return settings
