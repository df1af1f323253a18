"""Figures, as scikit-learn Display objects. Drawing needs matplotlib, which the ``plot`` extra installs."""

from skgrowth.plots._clusters import ClusterEffectsDisplay
from skgrowth.plots._comparison import ComparisonDisplay
from skgrowth.plots._criteria import CriteriaDisplay
from skgrowth.plots._forest import ForestDisplay
from skgrowth.plots._link import LinkDisplay
from skgrowth.plots._moderation import SignificanceRegionsDisplay, SimpleTrajectoriesDisplay
from skgrowth.plots._posteriors import PosteriorDisplay
from skgrowth.plots._residuals import ResidualDisplay
from skgrowth.plots._stability import StabilityDisplay
from skgrowth.plots._starts import StartsDisplay
from skgrowth.plots._subjects import SubjectsDisplay
from skgrowth.plots._survival import SurvivalDisplay
from skgrowth.plots._trajectories import TrajectoryDisplay

__all__ = [
    "ClusterEffectsDisplay",
    "ComparisonDisplay",
    "CriteriaDisplay",
    "ForestDisplay",
    "LinkDisplay",
    "PosteriorDisplay",
    "ResidualDisplay",
    "SignificanceRegionsDisplay",
    "SimpleTrajectoriesDisplay",
    "StabilityDisplay",
    "StartsDisplay",
    "SubjectsDisplay",
    "SurvivalDisplay",
    "TrajectoryDisplay",
]
