"""Turn histories into columns that any model can use."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skgrowth._data.codes import refuse_codes, refuse_new_codes, rounded_range
from skgrowth._data.columns import text_label
from skgrowth._data.frames import as_frame, declared_codes, for_validation
from skgrowth._estimators.base import check_input_features
from skgrowth._estimators.parameters import KINDS
from skgrowth._features.marker import Marker
from skgrowth._features.reading import History, Landmark, Markers
from skgrowth._utils.options import COLUMNS, Kind, by_key, draw_seed, instance, is_list, number, optional, whole
from skgrowth._utils.typing import Floats, Table
from skgrowth._utils.wording import warn
from skgrowth._utils.workers import one_job

END = 0.95  # the quantile of the subjects' last visits that counts as the end of the window


class TrajectoryFeatures(TransformerMixin, BaseEstimator):
    """Features of each subject's histories: where each marker stands, where it is going, and how sure that is.

    Each marker gets a growth mixture model of its own, whose scale, shape and number of classes are chosen without y.
    No feature is ever missing: a subject without a marker gets what is expected of anyone, with a wide uncertainty.

    Parameters
    ----------
    markers : str, list of str or dict, optional
        Columns of lists, as `nest` makes them, or the stems of a wide table's columns. A dict gives each marker a name
        and its columns. By default all columns are the waves of one marker.
    time : str, list of float or dict, optional
        The column or stem that holds the visits' times, or the times that all subjects share. A dict has an entry for
        each marker. By default the numbers in the names of a wide table's columns.
    at : float, date or str, optional
        The landmark, or the column that holds each subject's. No visit after it is read. A number counts from
        `origin`, if that is given. By default each subject's last visit, of any marker.
    horizon : float or timedelta, optional
        How far beyond the landmark to forecast. By default the marker's median time between visits.
    origin : float, date, "first_visit" or str, optional
        Where time is zero, as in `to_wide`. By default the landmark, if `at` is given.
    unit : {"hours", "days", "weeks", "months", "years"}, optional
        What dates and durations are counted in; by default days.
    max_components : int, default=4
        The most classes for a marker.
    missing_values : value, list or dict, optional
        Codes that stand for a missing value: of all markers, or by marker. ``[]`` says that every value is real.
    random_state : int, RandomState or Generator, optional

    Attributes
    ----------
    estimators_ : dict
        Each marker's `LGMMClassifier`, or None if fewer than 10 subjects were seen to change. It reads the columns
        "time" and "value".
    log_scale_ : dict
        For each marker, whether its model describes the logarithms.
    n_features_in_ : int
    feature_names_in_ : ndarray

    See Also
    --------
    nest : Make X from a table with a row for each visit.
    LGMMClassifier : A model that you specify, whose ``transform`` gives its classes and growth factors.

    Notes
    -----
    The features are named ``<marker>_<feature>``:

    - ``level``, ``slope`` and ``forecast``, free of noise and in the marker's units, each with a rounded ``_sd``;
    - ``level_at_end``, without `at`: at the time by which 95% of the training subjects had their last visit;
    - ``log_level`` and ``log_slope``, if the model describes the logarithms;
    - ``class_0`` and so on, if there are several classes;
    - ``last_residual``, on the model's scale;
    - ``last``, ``mean``, and ``time_since`` the last visit. A marker without a model has only these.

    Examples
    --------
    >>> from skgrowth import TrajectoryFeatures, nest
    >>> from skgrowth.datasets import load_wages
    >>> X = nest(load_wages(long=True), id="id", time="year")
    >>> features = TrajectoryFeatures("log_wage", time="year", at=1985, horizon=2, random_state=0).fit(X)
    >>> features.get_feature_names_out()[:3].tolist()
    ['log_wage_level', 'log_wage_level_sd', 'log_wage_slope']
    """

    _kinds: ClassVar[dict[str, Kind]] = {
        "markers": optional(by_key(COLUMNS, "marker")),
        "at": optional(Kind("a time or a column", lambda at: not (is_list(at) or isinstance(at, Mapping) or at != at))),
        "horizon": optional(number(0) | instance("a duration", timedelta, np.timedelta64)),
        "max_components": whole(1, 10),
        **{name: optional(KINDS[name]) for name in ("origin", "unit", "missing_values", "random_state")},
    }

    def __init__(
        self,
        markers: Any = None,
        time: Any = None,
        *,
        at: Any = None,
        horizon: Any = None,
        origin: Any = None,
        unit: Literal["hours", "days", "weeks", "months", "years"] | None = None,
        max_components: int = 4,
        missing_values: Any = None,
        random_state: Any = None,
    ) -> None:
        self.markers = markers
        self.time = time
        self.at = at
        self.horizon = horizon
        self.origin = origin
        self.unit = unit
        self.max_components = max_components
        self.missing_values = missing_values
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_markers")

    def fit(self, X: Table, y: Any = None) -> Self:
        """Choose and fit a model of each marker.

        Parameters
        ----------
        X : DataFrame or array of shape (n_subjects, n_columns)
            One row per subject.
        y : array-like, optional
            Not used. A pipeline passes it on by position, so an index other than that of X is refused.

        Returns
        -------
        self
        """
        self._fit(X, y)
        return self

    def fit_transform(self, X: Table, y: Any = None) -> Floats:
        """Fit, then transform X."""
        return np.column_stack(list(self._features(*self._fit(X, y)).values()))

    def transform(self, X: Table) -> Floats:
        """The features, of shape (n_subjects, n_features)."""
        check_is_fitted(self)
        frame, named = as_frame(X)
        if self.markers is None or not named:
            validate_data(self, for_validation(frame, named), reset=False, skip_check_array=True)
        fitted = getattr(self, "feature_names_in_", frame.columns) if named else frame.columns
        markers, codes = self._read(frame, list(fitted))
        elapsed, later, now = self._landmark.read(markers)
        histories = markers.histories(elapsed, later, codes)
        variables = [history.variable(name) for name, history in histories.items()]
        refuse_new_codes(variables, frame.index, codes, {name: each.bounds for name, each in self._markers.items()})
        for name, marker in self._markers.items():
            warn(marker.far_times(histories[name]))
        return np.column_stack(list(self._features(histories, _present(histories, now, self._end)).values()))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` returns."""
        check_input_features(self, input_features)
        nobody = History(np.empty(0), np.empty(0), np.zeros(1, np.intp))
        return np.array(list(self._features(dict.fromkeys(self._markers, nobody), np.zeros(1))), dtype=object)

    @property
    def estimators_(self) -> dict[str, Any]:
        return {name: marker.estimator for name, marker in self._markers.items()}

    @property
    def log_scale_(self) -> dict[str, bool]:
        return {name: marker.floor is not None for name, marker in self._markers.items()}

    def _fit(self, X: Table, y: Any) -> tuple[dict[str, History], Floats]:
        for name, kind in self._kinds.items():
            kind.check(name, getattr(self, name))
        _refuse_other_order(y, X)
        frame, named = as_frame(X)
        markers, codes = self._read(frame, list(frame.columns))
        markers.refuse_overlooked_waves()
        if not markers.listed:
            raise ValueError(
                f"'{markers.times.name}' holds one time in each row, but X must have a row for each subject. If it has "
                "a row for each visit, use nest first."
            )
        landmark = Landmark.settle(markers, self.at, self.origin, self.unit, screen=self.missing_values is None)
        elapsed, later, now = landmark.read(markers)
        histories = markers.histories(elapsed, later, codes)
        if not any(len(history.values) for history in histories.values()):
            raise ValueError(f"No subject has a value of any marker{'' if now is None else f' up to at={self.at!r}'}.")
        variables = {name: history.variable(name)._replace(heavy_tails=True) for name, history in histories.items()}
        refuse_codes(list(variables.values()), frame.index, codes)
        if isinstance(self.horizon, timedelta | np.timedelta64) and landmark.clock.kind == "f":
            raise ValueError(f"'{markers.times.name}' holds numbers, so horizon must be a number in their unit too.")
        horizon = None if self.horizon is None else float(landmark.clock.in_units(pd.Series([self.horizon]))[0])
        seed = draw_seed(self.random_state)
        end = float(np.nanquantile(_last_visits(histories), END)) if now is None else None
        now = _present(histories, now, end)
        with one_job():
            learnt = {
                name: Marker.learn(history, now, rounded_range(variables[name]), horizon, self.max_components, seed)
                for name, history in histories.items()
            }
        validate_data(self, for_validation(frame, named), skip_check_array=True)
        self._landmark, self._end, self._markers = landmark, end, learnt
        return histories, now

    def _read(self, frame: pd.DataFrame, fitted: list[str]) -> tuple[Markers, dict[str, list[Any]]]:
        """With the declared codes, by marker."""
        if self.markers is None:
            wanted = {"x": list(frame.columns)}
        elif isinstance(self.markers, Mapping):
            wanted = {text_label(name): columns for name, columns in self.markers.items()}
        else:
            wanted = {text_label(each): each for each in (self.markers if is_list(self.markers) else [self.markers])}
        if not wanted:
            raise ValueError("markers names no column.")
        return Markers(frame, wanted, self.time, fitted), declared_codes(frame, list(wanted), self.missing_values)

    def _features(self, histories: dict[str, History], now: Floats) -> dict[str, Floats]:
        return {
            f"{name}_{feature}": values
            for name, marker in self._markers.items()
            for feature, values in marker.features(histories[name], now, self._end).items()
        }


def _refuse_other_order(y: Any, X: Table) -> None:
    if isinstance(y, pd.Series | pd.DataFrame) and isinstance(X, pd.DataFrame) and not y.index.equals(X.index):
        raise ValueError(
            "y has another index than X, and scikit-learn pairs their rows by position. Pass y.loc[X.index]. Only if "
            "the order is known to be right, pass y as an array."
        )


def _present(histories: dict[str, History], landmarks: Floats | None, end: float | None) -> Floats:
    """Without landmarks, each subject's last visit; or the end of the window, if they have had none."""
    return np.nan_to_num(_last_visits(histories), nan=end or 0.0) if landmarks is None else landmarks


def _last_visits(histories: dict[str, History]) -> Floats:
    return np.fmax.reduce([history.last(history.times, np.nan) for history in histories.values()])
