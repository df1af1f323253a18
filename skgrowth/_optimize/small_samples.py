"""Widen the sandwich's intervals where it rests on few subjects.

The sandwich adds up the scatter of the scores within each class. In a class of n subjects that spends q degrees of
freedom on its means, that part is too small by (n - q) / n, and is itself as noisy as a variance on n - q degrees of
freedom. Each estimate's degrees of freedom follow from its parts by Satterthwaite's (1946) formula, as in Welch's test.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skgrowth._utils.typing import Floats

SMALL = 200  # subjects; in a larger class the correction is under 1%


@dataclass(frozen=True)
class Stratum:
    """A small class, or a class in one group."""

    size: float
    df: float
    root: Floats  # (rank, directions): its square is the stratum's part of the sandwich


def stratum_sums(scores: Floats, members: Floats, weights: Floats, power: int) -> Floats:
    """(strata, 1 + scores, 1 + scores): the products of a one and the scores, over (subjects, strata) members."""
    rows = np.column_stack([np.ones(len(scores)), scores])
    sums = np.empty((members.shape[1], rows.shape[1], rows.shape[1]))
    for products, shares in zip(sums, members.T, strict=True):
        own = np.flatnonzero(shares)  # the other groups' subjects have none
        products[:] = rows[own].T * (shares * weights**power)[own] @ rows[own]
    return sums


def make_strata(sums: Floats, total_weights: Floats, spent: int, power: int) -> tuple[Stratum, ...]:
    """From `stratum_sums`. Under sampling weights, whose power is 2, the size is Kish's effective one."""
    strata = []
    for products, total in zip(sums, total_weights, strict=True):
        if products[0, 0] > 0:
            size = total**2 / products[0, 0] if power == 2 else total
            spectrum, vectors = np.linalg.eigh(products[1:, 1:] - np.outer(*products[[0, 0], 1:]) / products[0, 0])
            kept = spectrum > 1e-8 * spectrum.max(initial=0)
            strata.append(Stratum(float(size), float(size - spent), (vectors[:, kept] * np.sqrt(spectrum[kept])).T))
    return tuple(strata)


def corrected(root: Floats, slopes: Floats, strata: Sequence[Stratum]) -> tuple[Floats, Floats]:
    """A root of the estimates' corrected covariance, from that of the plain one; and each one's degrees of freedom.

    `slopes` are the estimates' changes along the strata's directions.
    """
    rows, noise = [root], np.zeros(root.shape[1])
    for stratum in strata:
        df = max(stratum.df, 1.0)
        inflation, part = max(stratum.size / df, 1.0), stratum.root @ slopes
        rows.append(np.sqrt(inflation - 1) * part)
        noise += (inflation * (part**2).sum(axis=0)) ** 2 / df
    wider = np.vstack(rows)
    with np.errstate(divide="ignore", invalid="ignore"):
        return wider, np.where(noise > 0, (wider**2).sum(axis=0) ** 2 / noise, np.inf)
