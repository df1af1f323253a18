"""The result of an analysis that compares the classes, and the tables in it."""

from dataclasses import dataclass
from itertools import combinations, compress
from typing import Any

import numpy as np
import pandas as pd

from skgrowth._optimize.errors import UNBOUNDED, Columns, Support, wald_columns, wald_statistic
from skgrowth._optimize.small_samples import corrected
from skgrowth._results.naming import class_title
from skgrowth._utils.typing import Booleans, Floats, Integers
from skgrowth._utils.wording import counted, quoted, warn
from skgrowth.exceptions import IdentificationWarning
from skgrowth.inference._stacking import Estimates, Sample

RATIOS = "hazard_ratio", "odds_ratio", "rate_ratio"
TITLES = {"two_step": "Two-step", "bch": "Three-step BCH", "ml": "Three-step ML"}


@dataclass(frozen=True, repr=False)
class ThreeStep:
    """The result of an analysis that relates the classes to other variables, in two steps or three.

    Attributes
    ----------
    method : str
    estimates : DataFrame
        By term and class: means or shares of a distal outcome, or odds ratios of predictors. Of a regression: each
        class against the reference, and the covariates. ``df`` are those behind each interval.
    pairwise : DataFrame
        For each term, ``class`` against ``versus``: a difference, or a ratio. No p-value is adjusted. A regression's
        ``estimate`` is on the scale of its linear predictor, here and in `estimates`, with any ratio beside it.
    overall : DataFrame
        For each variable, the Wald test that the classes do not differ.
    n_subjects, n_missing : int
        The rows used, and those left out because a variable was missing.
    n_clusters : int or None
        Those that the errors allow for.
    class_sizes : Series
        How many of the subjects used are assigned to each class.
    class_shares : ndarray
        Those of the model, by which a report knows that the analysis is of its classes.
    alpha : float
    description : str
        What the estimates are.
    standardised : DataFrame or None
        Of a regression: each class's mean, or survival by time, if it had the covariates of all the subjects.
    origin : float
        The time from which that survival counts.

    See Also
    --------
    distal_outcome : Compare the classes on a later outcome.
    distal_survival : Compare them on a time to an event.
    membership_predictors : Predict the classes from other variables.
    skgrowth.plots.ForestDisplay : Draw the estimates.
    """

    method: str
    estimates: pd.DataFrame
    pairwise: pd.DataFrame
    overall: pd.DataFrame
    n_subjects: int
    n_missing: int
    n_clusters: int | None
    class_sizes: pd.Series
    class_shares: Floats
    alpha: float
    description: str
    standardised: pd.DataFrame | None = None
    origin: float = 0.0

    @property
    def method_text(self) -> str:
        """The method and the subjects, in a phrase."""
        clustered = f", with errors that allow for {counted(self.n_clusters, 'cluster')}" if self.n_clusters else ""
        left_out = f", and {self.n_missing:,} left out for missing values" if self.n_missing else ""
        return f"{TITLES[self.method]}: {counted(self.n_subjects, 'subject')}{left_out}{clustered}"

    @property
    def heading(self) -> str:
        """That, and what the estimates are."""
        return f"{self.method_text}. {self.description}"

    def __repr__(self) -> str:
        tables = {"Estimates": self.estimates, "Pairwise": self.pairwise, "Overall": self.overall}
        if self.standardised is not None:
            tables[f"Standardised, from time {self.origin:g} on" if self.origin else "Standardised"] = self.standardised
        texts = (f"{name}\n{each.to_string(float_format='{:.4g}'.format)}" for name, each in tables.items())
        return "\n\n".join([self.heading, *texts])


class Tests:
    """Wald tests on results that begin with (classes, terms) estimates."""

    def __init__(self, estimates: Estimates, sample: Sample, names: list[str], alpha: float) -> None:
        self.estimates, self.names, self.alpha, self.n_classes = estimates, names, alpha, sample.fit.n_classes
        sizes = np.bincount(sample.assigned[sample.rows], sample.headcounts, self.n_classes).astype(float)
        self.classes = sample.fit.classes()
        self.n_clusters = None if sample.clusters is None else len(np.unique(sample.clusters[sample.rows]))
        counts = int(sample.rows.sum()), int((~sample.rows).sum()), self.n_clusters, pd.Series(sizes, self.classes)
        self.facts = *counts, sample.fit.solution.shares, alpha  # as a result has them
        self.units = np.eye(len(estimates.values))  # the contrast that picks each result

    def by_class(self, support: Support) -> pd.DataFrame:
        index = pd.MultiIndex.from_product([self.names, self.classes], names=["term", "class"])
        term, number = np.indices((len(self.names), self.n_classes)).reshape(2, -1)
        return self._levels(self._units(term, number), index, support)

    def pairwise(self, pairs: list[tuple[int, int]] | None = None, ratio: str | None = None) -> pd.DataFrame:
        """Each term's differences between pairs of classes; by default, all pairs."""
        pairs = pairs or list(combinations(range(self.n_classes), 2))
        rows = [(j, *pair) for j in range(len(self.names)) for pair in pairs]
        term, one, other = np.transpose(rows)
        levels = [[self.names[j] for j in term], self.classes[one], self.classes[other]]
        index = pd.MultiIndex.from_arrays(levels, names=["term", "class", "versus"])
        return pd.DataFrame(with_ratios(self._columns(self._differences(rows)), ratio), index)

    def overall(self, terms: dict[str, list[str]]) -> pd.DataFrame:
        """For each variable, the test that none of its terms differs between classes."""
        others = range(1, self.n_classes)
        tests = {
            variable: self._test(self._differences([(self.names.index(n), k, 0) for n in names for k in others]))
            for variable, names in terms.items()
        }
        return pd.DataFrame(list(tests.values()), pd.Index(tests, name="variable"), dtype=float)

    def regression(
        self,
        terms: list[str],
        alone: Booleans,
        reference: int,
        ratio: str | None,
        standardised: pd.Index,
        support: Support,
    ) -> ThreeStep:
        """The results are the classes' coefficients, those of the terms, and the standardised values.

        A term that is `alone` rests on one subject, or on one cluster.
        """
        others, stop = [k for k in range(self.n_classes) if k != reference], self.n_classes + len(terms)
        contrasts = np.hstack(
            [self._differences([(0, k, reference) for k in others]), self.units[:, self.n_classes : stop]]
        )
        index = pd.Index([*(versus(self.classes[k], self.classes[reference]) for k in others), *terms], name="term")
        columns = self._columns(contrasts)
        warn_of_loose(index[np.isnan(columns["std_error"])], "the outcome")
        if alone.any():
            unit = "cluster" if self.n_clusters else "subject"
            warn([IdentificationWarning(f"The effect of {quoted(compress(terms, alone))} rests on one {unit}.")])
            for name in columns.keys() - {"estimate"}:
                columns[name][len(others) :][alone] = np.nan
        estimates = pd.DataFrame(with_ratios(columns, ratio), index)
        overall = self.overall({self.names[0]: self.names})
        description = f"{(ratio or 'difference').replace('_', ' ').capitalize()}s for '{self.names[0]}'"
        means = self._levels(self.units[:, stop:], standardised, support)
        return ThreeStep("two_step", estimates, self.pairwise(ratio=ratio), overall, *self.facts, description, means)

    def _levels(self, contrasts: Floats, index: pd.Index, support: Support) -> pd.DataFrame:
        """Estimates that nobody would test against zero."""
        columns = self._columns(contrasts, support)
        del columns["p_value"]
        return pd.DataFrame(columns, index)

    def _columns(self, contrasts: Floats, support: Support = UNBOUNDED) -> Columns:
        root, wider, df = self._roots(contrasts)
        estimates = self.estimates.values @ contrasts
        columns = wald_columns(estimates, np.linalg.norm(wider, axis=0), self.alpha, df, support)
        return columns | {"std_error": np.linalg.norm(root, axis=0), "df": df}

    def _units(self, term: Integers, number: Integers) -> Floats:
        return self.units[:, number * len(self.names) + term]

    def _differences(self, rows: list[tuple[int, int, int]]) -> Floats:
        """(results, rows) contrasts, for (term, class, other class) rows."""
        term, one, other = np.transpose(rows)
        return self._units(term, one) - self._units(term, other)

    def _roots(self, contrasts: Floats) -> tuple[Floats, Floats, Floats]:
        """Those of the plain and the corrected covariance, NaN for what is not identified; the degrees of freedom."""
        root = self.estimates.root @ contrasts
        if self.estimates.clusters is None:
            wider, df = corrected(root, contrasts, self.estimates.strata)
        else:
            of_clusters, df = self.estimates.clusters.corrected(contrasts)
            root = wider = np.vstack([root, of_clusters])
        drift, reach = (
            np.linalg.norm(each @ contrasts, axis=0) for each in (self.estimates.loose, self.estimates.reach)
        )
        root[:, drift > 0.01 * reach] = wider[:, drift > 0.01 * reach] = np.nan
        return root, wider, df

    def _test(self, contrasts: Floats) -> dict[str, float]:
        """That all the contrasts are zero."""
        _, wider, df = self._roots(contrasts)
        return wald_statistic(self.estimates.values @ contrasts, wider.T @ wider, df.min())


def versus(first: Any, *others: Any) -> str:
    """'class 0 vs 2', or 'rising vs stable'."""
    return " vs ".join([class_title(first), *map(str, others)])


def warn_of_loose(terms: Any, separated: str) -> None:
    if len(terms):
        message = f"The effect of {quoted(terms)} is not identified: it separates {separated}, or terms are collinear."
        warn([IdentificationWarning(message)])


def with_ratios(columns: Columns, ratio: str | None) -> Columns:
    if ratio is None:
        return columns
    logarithms = {ratio: columns["estimate"], "ratio_lower": columns["lower"], "ratio_upper": columns["upper"]}
    with np.errstate(over="ignore"):
        return columns | {name: np.exp(values) for name, values in logarithms.items()}
