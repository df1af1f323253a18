"""Describe and test the gaps in the data."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2

from skgrowth._data.cells import holds_lists
from skgrowth._data.codes import Variable, refuse_codes, refuse_codes_in
from skgrowth._data.columns import refuse_overlooked_waves, select
from skgrowth._data.frames import read_table
from skgrowth._data.panel import patterns_of
from skgrowth._data.values import number_block
from skgrowth._model.mixture.core import precisions
from skgrowth._optimize.saturated import NoMaximumError, fit_saturated
from skgrowth._utils.typing import Table
from skgrowth._utils.wording import quoted


def missing_patterns(X: Table, columns: Any = None, *, missing_values: Any = None) -> pd.DataFrame:
    """The patterns of gaps, most common first.

    Parameters
    ----------
    X : DataFrame or array of shape (n_subjects, n_columns)
    columns : list of columns, or their stem, optional
        By default all.
    missing_values : list, or dict of lists, optional
        As for the estimators.

    Returns
    -------
    DataFrame
        True in each of the columns where it is observed; then ``n_subjects``, ``share``, and ``monotone``, which is
        True if nothing is observed after a gap.

    See Also
    --------
    little_test : Test that values are missing completely at random.
    dropout_sensitivity : Estimates with and without a model of dropout.
    """
    frame, labels = _chosen(X, columns, missing_values)
    patterns, members = patterns_of(frame[labels].notna().to_numpy())
    counts = np.bincount(members)
    order = np.lexsort((-patterns.sum(axis=1), -counts))
    patterns, counts = patterns[order], counts[order]
    monotone = (patterns[:, 1:] <= patterns[:, :-1]).all(axis=1)
    totals = pd.DataFrame({"n_subjects": counts, "share": counts / counts.sum(), "monotone": monotone})
    return pd.concat([pd.DataFrame(patterns, columns=labels), totals], axis="columns").rename_axis("pattern")


def little_test(X: Table, columns: Any = None, *, missing_values: Any = None) -> pd.Series:
    """Little's test that values are missing completely at random.

    It compares each pattern's means with the maximum-likelihood means of a multivariate normal. A rejection does not
    count against the models here, which assume only that values are missing at random; no test can confirm that.

    Parameters
    ----------
    X : DataFrame or array of shape (n_subjects, n_columns)
    columns : list of columns, or their stem, optional
        Numeric; by default all.
    missing_values : list, or dict of lists, optional
        As for the estimators.

    Returns
    -------
    Series
        ``statistic``, ``df``, ``p_value`` and ``n_patterns``.

    See Also
    --------
    missing_patterns : The patterns of gaps.
    dropout_sensitivity : Estimates with and without a model of dropout.

    References
    ----------
    Little, R. J. A. (1988). A test of missing completely at random for multivariate data with missing values. Journal
    of the American Statistical Association, 83.
    """
    frame, labels = _chosen(X, columns, missing_values)
    values = number_block(frame, labels)
    idle = np.array(labels)[~(np.fmin.reduce(values) < np.fmax.reduce(values))].tolist()
    if idle:
        raise ValueError(f"{quoted(idle)} is empty or constant. Leave it out of the test.")
    values = ((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))[~np.isnan(values).all(axis=1)]
    patterns, members = patterns_of(~np.isnan(values))
    df = int(patterns.sum()) - len(labels)
    if df <= 0:
        raise ValueError("No column is observed in more than one pattern of gaps, so there is nothing to test.")
    try:
        normal = fit_saturated(values, np.empty((len(values), 0)), np.ones(len(values)))
    except NoMaximumError:
        raise ValueError(
            "The columns' covariance is singular: some are collinear, or observed for too few subjects."
        ) from None
    gaps = pd.DataFrame(values - normal.means).groupby(members).sum().to_numpy()
    # Little's (1988) d squared, from the sums of each pattern's deviations.
    weights = 1 / np.bincount(members)
    statistic = np.einsum("p,pi,pij,pj", weights, gaps, precisions(normal.covariance, patterns), gaps)
    return pd.Series({"statistic": statistic, "df": df, "p_value": chi2.sf(statistic, df), "n_patterns": len(patterns)})


def _chosen(X: Table, columns: Any, missing_values: Any) -> tuple[pd.DataFrame, list[str]]:
    """X as a frame and the labels of the chosen columns, which must hold no undeclared code."""
    frame, _, codes = read_table(X, missing_values)
    labels = list(frame.columns)
    chosen = labels if columns is None else select(labels, columns, "columns", waves=True)
    lists = [label for label in chosen if holds_lists(frame[label])]
    if lists:
        raise ValueError(f"{quoted(lists)} holds lists, but patterns of gaps need a column for each wave. Use to_wide.")
    if isinstance(columns, str) and columns not in labels:
        refuse_overlooked_waves(columns, chosen, sorted(set(labels) - set(chosen)))
        if all(dtype.kind in "iuf" for dtype in frame.dtypes[chosen]):
            waves = Variable.of_columns(chosen, "outcome", number_block(frame, chosen))
            refuse_codes([waves], frame.index, codes)
    else:
        refuse_codes_in(frame[chosen], codes)
    return frame, chosen
