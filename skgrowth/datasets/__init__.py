"""Real cohorts that load offline, and simulated trajectories with known classes."""

from skgrowth.datasets._bilirubin import load_bilirubin
from skgrowth.datasets._simulate import make_trajectories
from skgrowth.datasets._wages import load_wages

__all__ = ["load_bilirubin", "load_wages", "make_trajectories"]
