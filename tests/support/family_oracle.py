"""The density of a model of any family, event or dropout, written plainly with scipy from the named estimates alone."""

from itertools import product

import numpy as np
from scipy import stats
from scipy.interpolate import BSpline
from scipy.special import expit, log_expit, log_softmax, logsumexp

from skgrowth import families
from skgrowth._estimators.base import model_settings

FACTORS = ["intercept", "linear", "quadratic"]


def block(X, stem):
    return X.filter(regex=f"^{stem}_").to_numpy(float)


def of_outcome(setting, name):
    return setting.get(name) if isinstance(setting, dict) else setting


def link(family, value, y):
    """The latent value of each y, which is 0 at the median, and the derivative there."""
    between = np.unique(y[(y != family.floor) & (y != family.ceiling) & ~np.isnan(y)])
    cuts = 1.5 * between[[0, -1]] - 0.5 * between[[1, -2]]
    y = np.select([y == family.floor, y == family.ceiling], cuts, y)
    low, high, at = np.nanmin(y), np.nanmax(y), np.append(y, np.median(y[np.isin(y, between)]))
    if family.link == "linear":
        latent, slope = value("link_slope") * at, np.full(len(at), value("link_slope"))
    elif family.link == "beta":
        margin = (high - low) / 100
        curve = stats.beta(value("link_a"), value("link_b"), low - margin, high - low + 2 * margin)
        scale = value("link_slope") / curve.pdf((low + high) / 2)
        latent, slope = scale * curve.cdf(at), scale * curve.pdf(at)
    else:  # quadratic M-splines integrate to 1
        knots = np.r_[[family.knots[0]] * 2, family.knots, [family.knots[-1]] * 2]
        rises = [3 * value(f"link{j + 1}") / (knots[j + 3] - knots[j]) for j in range(len(knots) - 3)]
        spline = BSpline(knots, rises, 2)
        latent, slope = spline.antiderivative()(at), spline(at)
    return (latent[:-1] - latent[-1]).reshape(y.shape), slope[:-1].reshape(y.shape)


def log_density(family, value, y, eta, t, n, sd):
    """Of each observation, given its linear predictor."""
    sizes = n if isinstance(family.sizes, str) else family.sizes or 1
    match family:
        case families.Bernoulli(link="probit"):
            return stats.norm.logcdf((2 * y - 1) * eta)
        case families.Bernoulli() | families.Binomial():  # scipy is exact for whichever result is the rarer
            return stats.binom.logpmf(np.where(eta > 0, sizes - y, y), sizes, expit(-np.abs(eta)))
        case families.ZeroInflatedPoisson() | families.ZeroInflatedNegativeBinomial():
            kind = families.Poisson if isinstance(family, families.ZeroInflatedPoisson) else families.NegativeBinomial
            logit = value("zero_inflation") + value("zero_inflation.linear") * t
            count = log_expit(-logit) + log_density(kind(family.exposure), value, y, eta, t, n, sd)
            return np.where(y == 0, np.logaddexp(log_expit(logit), np.nan_to_num(count)), count)
        case families.NegativeBinomial():  # a binomial term in odds, which loses no digits at a tiny mean
            r = 1 / (value("dispersion") + 1e-9)  # by which the kernel makes the Poisson an ordinary point
            odds = eta + np.log(sizes / r)
            return stats.nbinom.logpmf(y, r, 0.5) + (r + y) * np.log(2) + y * log_expit(odds) + r * log_expit(-odds)
        case families.Poisson():
            return stats.poisson.logpmf(y, sizes * np.exp(eta))
        case families.Ordinal():
            levels = np.unique(y[~np.isnan(y)])
            code = np.searchsorted(levels, np.nan_to_num(y))
            cuts = np.array([-np.inf, 0, *(value(f"threshold{j}") for j in range(2, len(levels))), np.inf])
            low, high = cuts[code] - eta, cuts[code + 1] - eta
            if family.link == "probit":
                low, high = stats.norm.logcdf(np.where(low > 0, [-high, -low], [low, high]))
                return high + np.log1p(-np.exp(low - high))
            return np.log(np.where(low > 0, expit(-low) - expit(-high), expit(high) - expit(low)))
        case families.CensoredNormal():
            normal = stats.norm(eta, sd)
            bounds = [y == family.floor, y == family.ceiling]
            return np.select(bounds, [normal.logcdf(y), normal.logsf(y)], normal.logpdf(y))
        case families.Beta():
            shapes = expit(eta) / value("dispersion"), expit(-eta) / value("dispersion")
            return stats.beta.logpdf(y, *shapes, family.floor, family.ceiling - family.floor)
        case families.LatentProcess():
            latent, slope = link(family, value, y)
            beyond = [stats.norm.logcdf(latent, eta), stats.norm.logsf(latent, eta)]
            return np.select(
                [y == family.floor, y == family.ceiling], beyond, stats.norm.logpdf(latent, eta) + np.log(slope)
            )
    return stats.norm.logpdf(y, eta, sd)


def grid(psi, step):
    """Random effects at evenly spaced points, and the logs of their weights: the trapezoidal rule."""
    spectrum, vectors = np.linalg.eigh(psi)
    root = (vectors * np.sqrt(np.abs(spectrum)))[:, spectrum > 1e-12]
    z = np.array(list(product(np.arange(-9, 9.01, step), repeat=root.shape[1])))
    return z @ root.T, (stats.norm.logpdf(z) + np.log(step)).sum(axis=1)


def log_series(model, X, name, value, step):
    """Each subject's log-density of one outcome."""
    prefix = f"{name}." if isinstance(model.outcome, dict) else ""
    y, family = block(X, name), of_outcome(model_settings(model)["family"], name)
    times = of_outcome(model.times, name)
    t = block(X, "t") if model.time_columns else np.arange(y.shape[1]) if times is None else np.array(times)

    def own(parameter):
        return value(prefix + parameter)

    powers = np.array([np.broadcast_to(t, y.shape) ** j for j in range(3)])
    eta = sum((own(f) + own(f"{f}~x") * X[["x"]].to_numpy()) * power for f, power in zip(FACTORS, powers, strict=True))
    if model.time_varying:
        eta = eta + value("outcome~n") * block(X, "n")
    names = [prefix + factor for factor in FACTORS]
    psi = [
        [value(f"var({a})") if a == b else value(f"cov({a},{b})") + value(f"cov({b},{a})") for a in names]
        for b in names
    ]
    effects, weights = grid(np.array(psi), step)
    sd = np.sqrt([value(f"var({prefix}residual)") + value(f"var(residual@{name}_{j})") for j in range(y.shape[1])])
    each = log_density(family, own, y, eta + np.tensordot(effects, powers, 1), t, block(X, "n"), sd)
    return logsumexp(np.where(np.isnan(y), 0, each).sum(axis=2) + weights[:, None], axis=0)


def hazards(model, X, value, time, reference):
    """The log hazard and the cumulative hazard. A Weibull's `hazard` refers to the time `reference`."""
    level = value("hazard") + value("hazard~x") * X["x"].to_numpy()
    if model.baseline_hazard == "weibull":
        shape = value("hazard_shape")
        weibull = stats.weibull_min(shape, scale=reference * np.exp(-level / shape))
        return weibull.logpdf(time) - weibull.logsf(time), -weibull.logsf(time)
    onset = X["entry"].min() if "entry" in model.event else 0
    log_hazard, cumulative, starts = np.zeros(len(X)), np.zeros(len(X)), [onset, *model.baseline_hazard]
    for start, stop in zip(starts, [*starts[1:], np.inf], strict=True):
        log_hazard = np.where(time > start, level + value(f"hazard@{start}"), log_hazard)
        cumulative += np.exp(level + value(f"hazard@{start}")) * (np.clip(time, start, stop) - start)
    return log_hazard, cumulative


def log_dropout(X, value, event):
    def one(y, end):
        seen, total = np.flatnonzero(~np.isnan(y)), 0.0
        for wave in range(seen[0] + 1, min(seen[-1] + 2, len(y))) if len(seen) else ():
            if wave >= end:  # the waves are at 0, 1, 2, ...
                break
            logit = value("dropout") + value(f"dropout@y_{wave}") + value("dropout~last") * y[seen[seen < wave][-1]]
            total += log_expit(logit if wave > seen[-1] else -logit)
        return total

    ends = X["time"].where(X["died"] == 1, np.inf) if event else np.full(len(X), np.inf)
    return np.array(list(map(one, block(X, "y"), ends)))


def lookup(estimates, k, group=None):
    """A parameter's value in one class and group; 0 if the model lacks it."""

    def value(name):
        labels = f"{name}{{g={group}}}[{k}]", f"{name}{{g={group}}}", f"{name}[{k}]", name
        return next((estimates[label] for label in labels if label in estimates), 0.0)

    return value


def log_joint(model, X, estimates=None, *, history=False, step=0.25, reference=1.0):
    """log P(class, data | alive at entry), (subjects, classes). A `history` leaves out the event and dropout."""
    estimates = dict(model.parameters(None)["estimate"] if estimates is None else estimates)
    outcomes = list(model.outcome) if isinstance(model.outcome, dict) else ["y"]
    if isinstance(model.n_components, dict):
        classes = list(product(*map(range, model.n_components.values())))
    else:
        classes = [(k,) * len(outcomes) for k in range(model.n_components)]
    logits, densities, entered = np.zeros((3, len(X), len(classes)))
    for (k, numbers), group in product(enumerate(classes), [0, 1] if model.group else [None]):
        rows = slice(None) if group is None else (X["g"] == group).to_numpy()
        value = lookup(estimates, k, group)
        logits[rows, k] = (value("membership") + value("membership~x") * X["x"] + value(f"membership~g={group}"))[rows]
        total = sum(
            log_series(model, X, name, lookup(estimates, number, group), step)
            for name, number in zip(outcomes, numbers, strict=True)
        )
        if model.dropout and not history:
            total += log_dropout(X, value, model.event)
        if model.event and not history:
            log_hazard, cumulative = hazards(model, X, value, X["time"].to_numpy(), reference)
            total += np.nan_to_num(X["died"] * log_hazard - cumulative)
            if len(model.event) == 3:
                entered[rows, k] = -hazards(model, X, value, X["entry"].fillna(0).to_numpy() + 1e-300, reference)[1][
                    rows
                ]
        densities[rows, k] = total[rows]
    priors = log_softmax(logits, axis=1)
    return priors + densities - logsumexp(priors + entered, axis=1, keepdims=True)
