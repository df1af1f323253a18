"""Widen the sandwich's intervals where a few clusters carry an estimate.

A cluster that holds a share h of an estimate's information draws the estimate towards itself. Leaving it out would move
the estimate by its score over 1 - h, and those moves give a jackknife (MacKinnon, Nielsen and Webb 2023). The estimate
rests on 1 / sum(h^2) clusters in effect (Carter, Schnepel and Steigerwald 2017). With G equal clusters, this is the
usual sandwich, with G - 1 degrees of freedom.
"""

from dataclasses import dataclass

import numpy as np

from skgrowth._utils.typing import Floats, Integers

MOST_LEADING = 100  # clusters whose own shares are followed; the others count as equal


def cluster_sums(scores: Floats, weights: Floats, clusters: Integers) -> Floats:
    """Of (subjects, directions) scores, within the clusters 0, 1, ..."""
    sums = np.zeros((clusters.max() + 1, scores.shape[1]))
    np.add.at(sums, clusters, scores * weights[:, None])
    return sums


@dataclass(frozen=True)
class ClusterScores:
    count: int
    sums: Floats  # (leading clusters, directions)
    products: Floats  # (leading clusters, directions, directions): of their subjects' scores, as their information
    total: Floats  # those of all the subjects
    others: Floats  # a root of the products of the other clusters' sums

    @classmethod
    def of(cls, scores: Floats, weights: Floats, power: int, clusters: Integers) -> "ClusterScores":
        """As `cluster_sums`. Sampling weights have a power of 2."""
        sums = cluster_sums(scores, weights, clusters)
        scaled = scores * weights[:, None] ** (power / 2)
        total = scaled.T @ scaled
        sizes = np.bincount(clusters, scaled**2 @ (1 / np.maximum(np.diag(total), 1e-300)))
        leading, others = np.split(np.argsort(-sizes, kind="stable"), [MOST_LEADING])
        products = np.array([own.T @ own for own in (scaled[clusters == each] for each in leading)])
        return cls(len(sums), sums[leading], products, total, np.linalg.qr(sums[others]).R)

    def corrected(self, slopes: Floats) -> tuple[Floats, Floats]:
        """A root of the covariance of estimates with (directions, estimates) slopes, and their degrees of freedom."""
        whole = np.maximum((self.total @ slopes * slopes).sum(axis=0), 1e-300)
        shares = np.array([(each @ slopes * slopes).sum(axis=0) for each in self.products]) / whole
        n_others = self.count - len(shares)
        each_other = (1 - shares.sum(axis=0)) / n_others if n_others else 0.0
        moves = [self.sums @ slopes / np.maximum(1 - shares, 1e-3), self.others @ slopes / (1 - each_other)]
        squares = np.maximum((shares**2).sum(axis=0) + n_others * each_other**2, 1 / self.count)
        return np.vstack(moves) * np.sqrt(1 - 1 / self.count), np.maximum(1 / squares - 1, 1)
