# The log-density of one observation, given its linear predictor eta and up to two more parameters, a and b. Terms that
# depend on the data alone are left out. Where a lane has no observation, its y, size and flag are zero. The caller also
# supplies exp(eta), as `power`, which on a grid of nodes costs only a multiplication.
#
#                        y            size        flag            a                   b
#     POISSON            count        1
#     BERNOULLI          0 or 1       1
#     BINOMIAL           successes    trials
#     ZERO_INFLATED      count        1                           logit of inflation
#     NEGATIVE_BINOMIAL  count        1                           dispersion
#     ORDINAL            has a lower  has an upper threshold      the lower           the upper
#     CENSORED           value        1           -1 or 1 if at   variance
#                                                 a bound
#     BETA               log y        1           log(1 - y)      dispersion
#     LOGARITHM                       weight                                          (size log eta, for Jacobians)

from skgrowth._kernels.likelihood cimport (
    BERNOULLI,
    BETA,
    BINOMIAL,
    CENSORED,
    LOGARITHM,
    NEGATIVE_BINOMIAL,
    ORDINAL,
    POISSON,
    ZERO_INFLATED,
)
from skgrowth._kernels.simd cimport log_gamma, log_one_plus, log_rising, magnitude, scaled_erfc


cdef struct Visit:
    vec y, size, flag, eta, a, b
    vec kept, kept_too   # what `prepare` has worked out
    bint any_flag


cdef struct Density:
    vec value      # the log-density is value + log(factor); many factors share one logarithm
    vec factor
    vec slope      # the derivatives in eta
    vec bend
    vec da
    vec db


cdef struct Logistic:
    vec chance     # odds / (1 + odds)
    vec rest       # 1 - chance
    vec spread     # their product, which is the derivative in the log odds
    vec likelier   # the larger of the two; log(rest) is log(likelier) - max(log odds, 0)


cdef inline Logistic logistic(vec odds) noexcept nogil:
    cdef vec rest = splat(1.0) / (odds + 1.0), chance = odds * rest
    return Logistic(chance, rest, chance * rest, larger(chance, rest))


cdef inline vec rate(vec eta) noexcept nogil:
    """exp(eta), capped so that a product of four is finite."""
    return exp_negative(smaller(splat(150.0), eta))


cdef inline bint has_factor(int family) noexcept nogil:
    return family == BERNOULLI or family == ORDINAL or family == ZERO_INFLATED or family == CENSORED


cdef inline bint has_extras(int family) noexcept nogil:
    return family != POISSON and family != BERNOULLI and family != BINOMIAL and family != LOGARITHM


cdef inline bint is_concave(int family) noexcept nogil:
    return family != ZERO_INFLATED and family != BETA


cdef inline vec threshold_ratio(const Visit* visit) noexcept nogil:
    """exp(a - b) for an ordinal level that has both thresholds, and otherwise 0."""
    return visit.y * visit.size * exp_negative(smaller(visit.a - visit.b, splat(0.0)))


cdef inline Density prepare(int family, Visit* visit) noexcept nogil:
    """The part that does not depend on eta."""
    cdef vec zero = splat(0.0), one = splat(1.0), first, second, third
    cdef Density out = Density(zero, one, zero, zero, zero, zero)
    cdef Logistic inflation
    if family == ZERO_INFLATED:
        inflation = logistic(rate(visit.a))
        visit.kept = inflation.chance
        out.value = -visit.size * larger(visit.a, zero)
        out.factor = where_less(zero, visit.size, inflation.likelier, one)
        out.da = -visit.size * visit.kept
    elif family == NEGATIVE_BINOMIAL:
        visit.a = visit.a + 1e-9  # so that no dispersion, the Poisson, is an ordinary point
        visit.kept = one / visit.a
        out.value = log_rising(visit.kept, visit.y, &first)
        out.da = -first * visit.kept * visit.kept
    elif family == ORDINAL:
        first = threshold_ratio(visit)
        second = larger(one - first, splat(1e-30))
        out.factor, out.db = second, first / second
        out.da = -out.db
        visit.kept, visit.kept_too = rate(-visit.a), rate(-visit.b)
    elif family == CENSORED:
        visit.a = where_less(zero, visit.size, visit.a, one)
        visit.kept = one / square_root(visit.a)
        first = visit.size - visit.flag * visit.flag
        out.factor, out.da = where_less(zero, first, visit.kept, one), first * visit.kept * visit.kept * -0.5
        visit.any_flag = any_less(zero, visit.flag * visit.flag)
    elif family == BETA:
        visit.a = where_less(zero, visit.size, visit.a, one)
        visit.kept = one / visit.a
        third = log_gamma(visit.kept, &first, &second)
        out.value, out.da = visit.size * third, -visit.size * first * visit.kept * visit.kept
    return out


cdef inline Density density(int family, const Visit* visit, vec eta, vec power) noexcept nogil:
    cdef vec zero = splat(0.0), one = splat(1.0), y = visit.y, size = visit.size, mean = size * power, spread, share
    cdef Density out = Density(zero, one, zero, zero, zero, zero)
    cdef Logistic first, second
    if family == POISSON:
        out.value, out.slope, out.bend = y * eta - mean, y - mean, -mean
    elif family == BERNOULLI or family == BINOMIAL:
        first = logistic(mean if family == BERNOULLI else power)
        out.value = y * eta - size * larger(eta, zero)
        if family == BERNOULLI:
            out.factor, out.slope, out.bend = first.likelier, y - first.chance, -first.spread
        else:
            out.value = out.value + size * log_positive(first.likelier)
            out.slope, out.bend = y - size * first.chance, -size * first.spread
    elif family == ZERO_INFLATED:
        share = where_less(zero, y, zero, size)  # 1 at a zero
        first = logistic(rate(visit.a + mean))
        out.da = share * first.chance  # that the zero is a structural one
        out.value = where_less(zero, share, larger(visit.a, -mean), y * eta - mean)
        out.factor = where_less(zero, share, one / first.likelier, one)
        out.slope = y - mean * (one - out.da)
        out.bend = mean * (share * mean * first.spread - (one - out.da))
    elif family == NEGATIVE_BINOMIAL:
        spread, share = log_one_plus(visit.a * mean), one / (visit.a * mean + 1.0)
        out.value = y * eta - (y + visit.kept) * spread
        out.slope, out.bend = (y - mean) * share, -mean * (visit.a * y + 1.0) * share * share
        out.da = (spread * visit.kept - mean * share) * visit.kept - y * mean * share
    elif family == ORDINAL:
        first, second = logistic(power * visit.kept), logistic(mean * visit.kept_too)  # of passing each threshold
        out.da, out.db = -y * first.rest, second.chance
        out.value = -y * larger(visit.a - eta, zero) - size * larger(eta - visit.b, zero)
        out.factor = where_less(zero, y, first.likelier, one) * second.likelier
        out.slope, out.bend = -out.da - out.db, -y * first.spread - second.spread
    elif family == CENSORED:
        out = censored(visit, eta)
    elif family == BETA:
        out = beta(visit, power)
    elif family == LOGARITHM:
        share = where_less(splat(1e-150), eta, eta, one)
        out.value = size * where_less(splat(1e-150), eta, log_positive(share), splat(-1e100))
        out.slope, out.bend = size / share, -size / (share * share)
    return out


cdef inline Density censored(const Visit* visit, vec eta) noexcept nogil:
    cdef vec zero = splat(0.0), one = splat(1.0), precision = visit.kept * visit.kept
    cdef vec z = (visit.y - eta) * visit.kept * visit.size, x, tail, height, hazard, bound
    cdef vec half = z * z * 0.5
    cdef Density out = Density(-half, one, z * visit.kept, -precision * visit.size, half * precision, zero)
    if visit.any_flag:  # the probability is Phi(x), and hazard is phi(x) / Phi(x)
        x, bound = -visit.flag * z, visit.flag * visit.flag
        tail, height = scaled_erfc(magnitude(x) * 0.7071067811865476) * 0.5, exp_negative(x * x * -0.5)
        tail = where_less(x, zero, tail, one - tail * height)
        hazard = where_less(x, zero, one, height) * 0.3989422804014327 / tail
        out.value = where_less(zero, bound, where_less(x, zero, out.value, zero), out.value)
        out.factor = where_less(zero, bound, tail, one)
        out.slope = where_less(zero, bound, hazard * visit.flag * visit.kept, out.slope)
        out.bend = where_less(zero, bound, -hazard * (hazard + x) * precision, out.bend)
        out.da = where_less(zero, bound, hazard * x * precision * -0.5, out.da)
    return out


cdef inline Density beta(const Visit* visit, vec power) noexcept nogil:
    """With the shapes mean * phi and (1 - mean) * phi, where phi is 1 / dispersion."""
    cdef vec phi = visit.kept, odds = smaller(splat(1e43), larger(splat(1e-43), power))
    cdef vec rest = splat(1.0) / (odds + 1.0), mean = odds * rest, speed = phi * mean * rest
    cdef vec first, first_bend, second, second_bend
    cdef vec value = phi * (mean * visit.y + rest * visit.flag) - log_gamma(phi * mean, &first, &first_bend)
    value = value - log_gamma(phi * rest, &second, &second_bend)
    first, second = visit.y - first, visit.flag - second
    cdef vec slope = visit.size * speed * (first - second)
    cdef vec bend = slope * (rest - mean) - visit.size * speed * speed * (first_bend + second_bend)
    cdef vec da = -visit.size * phi * phi * (mean * first + rest * second)
    return Density(visit.size * value, splat(1.0), slope, bend, da, splat(0.0))


cdef inline void working_weights(int family, const Visit* visit, const Density* at, vec power, vec* out) noexcept nogil:
    """Rough information along eta and a; for ORDINAL, along eta - a, eta - b and a - b."""
    cdef vec spread, ratio, gap
    out[0], out[1], out[2] = magnitude(at.bend), splat(0.0), splat(0.0)
    if family == ZERO_INFLATED:
        out[0], out[1] = visit.y - at.slope, visit.size * visit.kept * (splat(1.0) - visit.kept)
    elif family == NEGATIVE_BINOMIAL:
        spread = visit.size * power / (visit.a * power + 1.0)
        out[1] = spread * spread * 0.5 / (visit.a + 1.0)
    elif family == ORDINAL:
        spread, ratio = visit.y * logistic(power * visit.kept).spread, threshold_ratio(visit)
        gap = larger(splat(1.0) - ratio, splat(1e-150))
        out[0], out[1], out[2] = spread, magnitude(at.bend + spread), ratio / (gap * gap)
    elif family == CENSORED:
        out[1] = out[0] * visit.kept * visit.kept * 0.5
    elif family == BETA:
        out[0] = visit.size * (visit.kept * logistic(power).spread + 1.0)
        out[1] = visit.size * visit.kept * visit.kept * 0.5
