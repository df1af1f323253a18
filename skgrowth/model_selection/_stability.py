"""How far the specifications that fit nearly as well agree with the chosen one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skgrowth._data.panel import Panel
from skgrowth._model.mixture import FittedMixture
from skgrowth._utils.typing import Floats, Integers
from skgrowth.basis._base import quantiles

RECURS = 0.75  # the Jaccard overlap from which a class counts as found again (Hennig 2007)


def stability(
    rows: pd.DataFrame, mixtures: Sequence[FittedMixture], assigned: Sequence[Integers], panel: Panel
) -> Bunch:
    """From each specification's row of the results, its fit, and its subjects' classes. The first is the chosen one."""
    weights = panel.weights / min(panel.weights.min(), 1)
    sizes = [len(mixture.internal) for mixture in mixtures]
    tables = [crossed(assigned[0], each, weights, (sizes[0], size)) for each, size in zip(assigned, sizes, strict=True)]
    overlaps = [_jaccard(table) for table in tables]
    best = np.array([each.max(axis=1) for each in overlaps])
    specifications = rows.assign(agreement=list(map(_adjusted_rand, tables)))
    others = specifications["agreement"].iloc[1:]
    classes = {"recurrence": (best > RECURS).mean(axis=0), "overlap": best.mean(axis=0)}
    return Bunch(
        specifications=specifications,
        choices=rows["n_components"].value_counts(normalize=True).sort_index().rename("share"),
        agreement=float(others.mean()) if len(others) else 1.0,
        classes=pd.DataFrame(classes).rename_axis("class"),
        curves=_curves(rows.index, mixtures, assigned, overlaps, panel),
    )


def reordered(found: Bunch, order: Integers, classes: pd.Index) -> Bunch:
    """The stability of the same chosen classes, of which class k was ``order[k]``."""
    curves, new_number = found.curves.copy(), np.append(np.argsort(order), -1)  # a match of -1 is none
    chosen = curves["specification"] == found.specifications.index[0]
    curves["matches"] = new_number[curves["matches"]]
    curves.loc[chosen, "class"] = new_number[curves.loc[chosen, "class"]]
    curves = curves.sort_values(["specification", "class"], kind="stable", ignore_index=True)
    return Bunch(**{**found, "classes": found.classes.iloc[order].set_axis(classes), "curves": curves})


def crossed(one: Integers, other: Integers, weights: Floats, shape: tuple[int, int]) -> Floats:
    """How many subjects are in each pair of classes."""
    return np.bincount(one * shape[1] + other, weights, shape[0] * shape[1]).reshape(shape).astype(float)


def _jaccard(table: Floats) -> Floats:
    return table / np.maximum(table.sum(axis=1, keepdims=True) + table.sum(axis=0) - table, 1e-300)


def _adjusted_rand(table: Floats) -> float:
    """Hubert and Arabie's (1985) index. Unlike scikit-learn's, it takes weights."""
    counts = table, table.sum(axis=1), table.sum(axis=0), table.sum()
    both, one, other, total = (np.sum(each * (each - 1)) for each in counts)
    chance, most = one * other / total, (one + other) / 2
    return 1.0 if np.isclose(most, chance) else float((both - chance) / (most - chance))


def _curves(
    names: pd.Index,
    mixtures: Sequence[FittedMixture],
    assigned: Sequence[Integers],
    overlaps: list[Floats],
    panel: Panel,
) -> pd.DataFrame:
    """Those of the first outcome, with the number of a class's subjects who were seen both by then and from then on.

    Individual times are cut at their outer fortieths, which few subjects reach.
    """
    process = mixtures[0].model.repeated[0]
    own = panel.waves(process.waves)
    ends = process.time_range if process.shared else quantiles(own.observations.times, own.visit_weights(), 39)
    times, parts = np.linspace(ends[0], ends[-1], 25), []
    first, last = np.full(len(own), np.inf), np.full(len(own), -np.inf)
    np.minimum.at(first, own.observations.subject, own.observations.times)
    np.maximum.at(last, own.observations.subject, own.observations.times)
    heads = np.ones(len(own)) if (own.weights % 1).any() else own.weights  # sampling weights count nobody
    for name, mixture, classes, overlap in zip(names, mixtures, assigned, overlaps, strict=True):
        members = heads * (classes == np.arange(len(mixture.internal))[:, None])
        counts = np.minimum(members @ (first[:, None] <= times), members @ (last[:, None] >= times))
        matches = np.where(overlap.max(axis=0) > RECURS, overlap.argmax(axis=0), -1)
        columns = {
            "specification": name,
            "class": np.arange(len(counts)).repeat(len(times)),
            "matches": matches.repeat(len(times)),
            "time": np.tile(times, len(counts)),
            "mean": mixture.curves(times, None, process.name).ravel(),
            "n_subjects": counts.ravel(),
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)
