"""The parts of the estimators' docstrings that they have in common."""

import inspect
import textwrap
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_PARTS = {
    "classes": """\
    n_components : int or dict, default=2
        The number of classes. A dict gives each of several outcomes its own set: the classes are then all their
        combinations, with the first outcome's varying slowest.
    membership_covariates : list of columns, optional
        Predict the class, by multinomial logit against the last class.""",
    "data": """\
    outcome : list of columns, or str, dict, Indicators or TwoPart, optional
        The repeated measure: its columns in wave order, by name or position, or their stem (``"bdi"`` for ``bdi_0``,
        ``bdi_3``, ...); or one column of lists, as `nest` makes. By default all columns; required once any other
        column is named. For several outcomes, a dict from a name to these; the parameters about times and shapes may
        then be dicts too. `Indicators` are outcomes that measure one factor.
    times : list of float, optional
        The time of each wave, shared by all subjects. Growth factors refer to time zero. Waves that have no names, or
        are numbered consecutively, can go without, and are then at 0, 1, 2, ...
    missing_values : list, or dict of lists, optional
        Codes or labels that mean missing, in every column or by column or stem. By default, values that lie beyond a
        gap from all the rest stop the fit; ``[]`` says that every value is real.
    growth_covariates : list of columns, or dict, optional
        Predict every growth factor; ``{"linear": ["treated"]}`` names the factors one by one. ``"a:b"`` is an
        interaction. Text, boolean and categorical covariates are dummy-coded against their first level.
    time_varying : dict, optional
        ``{name: columns, their stem, or a column of lists}``: covariates with a value at each wave.
    group : column, optional
        An observed grouping. Each group has its own mean curves, named as in ``linear{sex=f}``, and class shares.""",
    "curves": """\
    time_columns : list of columns, or str, optional
        Each subject's own times: one column per wave, or their stem; or one column of lists, which may hold dates.
    origin : "first_visit", column name, number or date, optional
        Time zero, for times in lists, as in `to_wide`. The fitted model keeps it.
    unit : {"hours", "days", "weeks", "months", "years"}, optional
        The unit that dates and durations in lists are turned into; by default days.
    degree : int or list of int, default=1
        The degree of a polynomial mean curve, from 0 to 6, for all classes or for each.
    basis : object from skgrowth.basis, or a list of them, optional
        Another shape, for all classes or for each.
    residual_correlation : {"ar1", "ou", "brownian", "same_wave"}, optional
        With "ar1", residuals correlate over time, less with every step. "ou" adds such a process to the independent
        residuals, and "brownian" a random walk. With "same_wave", those of different outcomes correlate at each wave.
    lagged : {"own", "cross"}, optional
        An autoregressive latent trajectory model: each wave depends on the outcome's own last wave, or on that of every
        outcome. The first wave becomes a factor of its own, ``initial``.
    mediators : list of columns, optional
        Numbers that the growth covariates predict, and that predict the growth factors. They may have gaps.
    distal_outcomes : list of columns, optional
        Later numbers, predicted by the class, the random growth factors, mediators and growth covariates. They are part
        of the likelihood, but predictions and `transform` neither need nor read them. For one that is binary, ordinal
        or a count, pass ``family={name: ...}``.
    regressions : dict, optional
        From a growth factor, mediator or distal outcome to those that predict it: ``{"read.linear":
        ["anti.intercept"]}``. They replace the default paths from that mediator, or to that distal outcome.
    family : str or object from skgrowth.families, or a dict of them, default="gaussian"
        "student_t", "skew_t", "bernoulli", "poisson", "zip", "negative_binomial", "zinb", "ordinal", "beta", or such
        as ``CensoredNormal(0, 30)``.
    dropout : bool, default=False
        Model leaving for good as well, by a logit that depends on the class, the wave and the (first) outcome's last
        value.
    event : (time, status) or (time, status, entry) columns, optional
        An event that is modelled jointly; status is 1 for the event and 0 for censoring. Predictions and `transform`
        neither need nor read these columns, and they ignore dropout too. For competing causes, give a status for each:
        ``("followed", {"death": "died", "transplant": "transplanted"})``.
    event_covariates : list of columns, optional
        Act proportionally on the hazard.
    baseline_hazard : {"weibull", "piecewise"} or list of float, default="weibull"
        "piecewise" is constant between the rounded quartiles of the events' times; a list gives other cuts.
    proportional_hazards : bool, default=False
        Let the classes' hazards differ by a constant ratio only. By default each has wholly its own.
    event_association : {"level", "slope"}, a list of both, or a dict of those by outcome, optional
        Let the hazard also depend on the current level or slope of the subject's own curve. The outcomes must be
        Gaussian.
    nested : Nested, optional
        Subjects within clusters, such as therapists or schools, that have random effects of their own.""",
    "random": """\
    random_effects : list of str, optional
        The growth factors that vary within a class, such as "intercept" and "linear". By default all that every class
        has. A class whose basis lacks one of them goes without it. Also a time-varying covariate's effect, as in
        "outcome~union", or an estimated shape, such as "rate" or "knot1".
    allow_improper : bool, default=False
        Let variances be negative and correlations pass 1, as structural equation programs do.
    n_nodes : "auto" or int, default="auto"
        Quadrature nodes along each random effect of an outcome that is not Gaussian. "auto" adds nodes until the
        log-likelihood is good to 0.01.""",
    "labels": """\
    classes_ : ndarray
        What `predict` returns: the latent classes, by number or name, or, after ``fit(X, y)``, the labels of y.
    y_by_class_ : ndarray of shape (n_components, n_labels)
        After ``fit(X, y)``: the probability of each label in each class, allowing for uncertain classes.""",
    "constraints": """\
    wave_specific : list of str, optional
        What differs between waves: "residual_variances" (as in Mplus by default), "time_varying_effects",
        "lagged_effects", or same-wave "residual_correlations"; of `Indicators`, "loadings", "indicator_intercepts" or
        "occasion_variances".
    group_specific : list of str, optional
        What differs between groups besides the mean curve: "factor_variances", "factor_covariances",
        "residual_variances", "growth_effects", any other kind that can differ by class, or one parameter's name.
    fixed : dict, optional
        ``{parameter name: value}``, everywhere (``"linear"``), in one class (``"linear[0]"``) or in one group.
    equal : list, optional
        A parameter's name makes it equal across the classes. A list of names makes those equal to one another, as in
        ``["intercept", ["linear[0]", "linear[1]"]]``.
    free : list of str, optional
        Single parameters to add, named as in ``inference.modification_indices``: a wave's ``intercept@``,
        ``loading(factor)@``, ``var(residual@)`` or ``wave~x``, or ``cov(residual@,residual@)``. With
        "factor_covariances", the random effects of outcomes of different families correlate too.
    weight_type : {"frequency", "sampling"}, optional
        What ``sample_weight`` holds. The estimates do not depend on it; criteria and tests need it.""",
    "search": """\
    n_init : "auto" or int, default="auto"
        "auto" searches until the best maximum is well replicated. A number is that many starts, each run to the end.
    start : dict, optional
        ``{parameter name: value}`` for one more start. Other parameters start at the fit of one class.
    max_iter : int, default=2000
        The most iterations that one start may take.
    tol : float, default=1e-10
        A start has converged once its gains in mean log-likelihood per subject stay below this.
    random_state : int, RandomState or Generator, optional
        Seeds the starts.
    n_jobs : int, optional
        Threads for the starts or, on large data, for each pass. The result does not depend on it.
    verbose : int, default=0
        If positive, print how the search went.""",
    "attributes": """\
    log_likelihood_ : float
        The total, with every constant.
    n_parameters_ : int
        Free parameters, less any that the data do not identify.
    n_subjects_ : int
        Those with an observation; with frequency weights, the sum of their weights.
    weights_ : ndarray of shape (n_components,)
        The class shares. Classes are numbered by rising mean level, unless the model fixes their order or
        `name_classes` has changed it.
    sample_shares_ : ndarray of shape (n_components,)
        The shares among the subjects studied. They differ from ``weights_``, which are at time 0, with delayed entry.
    means_ : ndarray of shape (n_components, n_waves)
        With covariates at their means, averaged over any groups; mediators and distal outcomes follow the waves. Only
        on shared times.
    covariances_ : ndarray of shape (n_components, n_waves, n_waves)
        Given the covariates. Only on shared times, and if the outcomes are Gaussian.
    entropy_ : float
        From 0 to 1, where every subject is classified with certainty; NaN for one class.
    converged_, n_iter_ : bool, int
        Of the start that won.
    degenerate_ : bool
        True if no proper solution was found.
    starts_ : DataFrame
        Every start: its ``origin``, ``log_likelihood``, ``n_iter``, ``converged``, ``status`` and ``replicates_best``.
    n_replications_ : int
        How many starts reached the best maximum, not counting those made from it.
    cautions_ : list of str
        What the fit warned about.""",
}


def with_common_parts(cls: Class) -> Class:
    """Fill the {placeholders} of a class's docstring."""
    if cls.__doc__:
        parts = {name: textwrap.dedent(text) for name, text in _PARTS.items()}
        cls.__doc__ = inspect.cleandoc(cls.__doc__).format(**parts)
    return cls
