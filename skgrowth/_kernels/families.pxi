# The log-density of one observation, given its linear predictor eta and up to two more parameters, a and b. Terms that
# depend on the data alone are left out. Where a lane has no observation, its y, size and flag are zero. The caller also
# supplies exp(eta), as `power`, which on a grid of nodes costs only a multiplication.
#
#                        y            size        flag            a                   b
#     POISSON            count        1
#     BERNOULLI          0 or 1       1
#     BERNOULLI_PROBIT   0 or 1       1
#     BINOMIAL           successes    trials
#     ZERO_INFLATED      count        1                           logit of inflation
#     NEGATIVE_BINOMIAL  count        1                           dispersion
#     ZINB               count        1                           logit of inflation  dispersion
#     ORDINAL            has a lower  has an upper threshold      the lower           the upper
#     ORDINAL_PROBIT     the same
#     CENSORED           value        1           -1 or 1 if at   variance
#                                                 a bound
#     BETA               log y        1           log(1 - y)      dispersion
#     LOGARITHM                       weight                                          (size log eta, for Jacobians)

from skgrowth._kernels.likelihood cimport (
    BERNOULLI,
    BERNOULLI_PROBIT,
    BETA,
    BINOMIAL,
    CENSORED,
    LOGARITHM,
    NEGATIVE_BINOMIAL,
    ORDINAL,
    ORDINAL_PROBIT,
    POISSON,
    ZERO_INFLATED,
    ZINB,
)
from skgrowth._kernels.simd cimport log_gamma, log_one_plus, log_rising, magnitude, scaled_erfc

cdef double LEAST_DISPERSION = 1e-9  # added, so that no dispersion, the Poisson, is an ordinary point
cdef double LEAST_GAP = 1e-7         # between two probit thresholds; the chance of a level is a difference
cdef double NO_THRESHOLD = 1e6       # a probit's outer levels end this far from eta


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


cdef struct NormalCdf:
    vec value      # log Phi(x) is value + log(factor), and neither underflows
    vec factor
    vec hazard     # phi(x) / Phi(x)


cdef inline vec scaled_tail(vec x) noexcept nogil:
    """Phi(-|x|) exp(x^2 / 2)."""
    return scaled_erfc(magnitude(x) * 0.7071067811865476) * 0.5


cdef inline NormalCdf normal_cdf(vec x) noexcept nogil:
    cdef vec zero = splat(0.0), one = splat(1.0), exponent = x * x * -0.5
    cdef vec tail = scaled_tail(x), height = exp_negative(exponent)
    cdef vec factor = where_less(x, zero, tail, one - tail * height)
    cdef vec hazard = where_less(x, zero, one, height) * 0.3989422804014327 / factor
    return NormalCdf(where_less(x, zero, exponent, zero), factor, hazard)


cdef inline vec rate(vec eta) noexcept nogil:
    """exp(eta), capped so that a product of four is finite."""
    return exp_negative(smaller(splat(150.0), eta))


cdef inline bint is_binary(int family) noexcept nogil:
    return family == BERNOULLI or family == BERNOULLI_PROBIT


cdef inline bint is_ordinal(int family) noexcept nogil:
    return family == ORDINAL or family == ORDINAL_PROBIT


cdef inline bint is_inflated(int family) noexcept nogil:
    return family == ZERO_INFLATED or family == ZINB


cdef inline bint has_factor(int family) noexcept nogil:
    return is_binary(family) or is_ordinal(family) or is_inflated(family) or family == CENSORED


cdef inline bint has_extras(int family) noexcept nogil:
    return family != POISSON and not is_binary(family) and family != BINOMIAL and family != LOGARITHM


cdef inline bint has_b(int family) noexcept nogil:
    return is_ordinal(family) or family == ZINB


cdef inline bint reads_power(int family) noexcept nogil:
    return family != CENSORED and family != LOGARITHM and family != BERNOULLI_PROBIT and family != ORDINAL_PROBIT


cdef inline bint is_concave(int family) noexcept nogil:
    return not is_inflated(family) and family != BETA


cdef inline vec threshold_ratio(const Visit* visit) noexcept nogil:
    """exp(a - b) for an ordinal level that has both thresholds, and otherwise 0."""
    return visit.y * visit.size * exp_negative(smaller(visit.a - visit.b, splat(0.0)))


cdef inline vec prepare_dispersion(Visit* visit, vec* dispersion, vec* derivative) noexcept nogil:
    """A negative binomial's gamma functions, and their derivative. The visit keeps the dispersion's reciprocal."""
    cdef vec slope, value
    dispersion[0] = dispersion[0] + LEAST_DISPERSION
    visit.kept_too = splat(1.0) / dispersion[0]
    value = log_rising(visit.kept_too, visit.y, &slope)
    derivative[0] = -slope * visit.kept_too * visit.kept_too
    return value


cdef inline Density prepare(int family, Visit* visit) noexcept nogil:
    """The part that does not depend on eta."""
    cdef vec zero = splat(0.0), one = splat(1.0), first, second, third
    cdef Density out = Density(zero, one, zero, zero, zero, zero)
    cdef Logistic inflation
    if is_inflated(family):
        inflation = logistic(rate(visit.a))
        visit.kept = inflation.chance
        out.value = -visit.size * larger(visit.a, zero)
        out.factor = where_less(zero, visit.size, inflation.likelier, one)
        out.da = -visit.size * visit.kept
        if family == ZINB:
            out.value = out.value + prepare_dispersion(visit, &visit.b, &out.db)
    elif family == NEGATIVE_BINOMIAL:
        out.value = prepare_dispersion(visit, &visit.a, &out.da)
    elif family == ORDINAL_PROBIT:
        visit.b = where_less(zero, visit.y * visit.size, larger(visit.b, visit.a + LEAST_GAP), visit.b)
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
    cdef vec zero = splat(0.0), one = splat(1.0), y = visit.y, size = visit.size, mean = size * power, share
    cdef Density out = Density(zero, one, zero, zero, zero, zero)
    cdef Logistic first, second
    if family == POISSON:
        out = poisson(visit, eta, mean)
    elif family == BERNOULLI or family == BINOMIAL:
        first = logistic(mean if family == BERNOULLI else power)
        out.value = y * eta - size * larger(eta, zero)
        if family == BERNOULLI:
            out.factor, out.slope, out.bend = first.likelier, y - first.chance, -first.spread
        else:
            out.value = out.value + size * log_positive(first.likelier)
            out.slope, out.bend = y - size * first.chance, -size * first.spread
    elif family == BERNOULLI_PROBIT:
        out = binary_probit(visit, eta)
    elif family == ZERO_INFLATED:
        out = inflated(visit, poisson(visit, eta, mean))
    elif family == NEGATIVE_BINOMIAL:
        out = negative_binomial(visit, eta, mean, visit.a)
    elif family == ZINB:
        out = inflated(visit, negative_binomial(visit, eta, mean, visit.b))
    elif family == ORDINAL_PROBIT:
        out = ordinal_probit(visit, eta)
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


cdef inline Density poisson(const Visit* visit, vec eta, vec mean) noexcept nogil:
    return Density(visit.y * eta - mean, splat(1.0), visit.y - mean, -mean, splat(0.0), splat(0.0))


cdef inline Density negative_binomial(const Visit* visit, vec eta, vec mean, vec dispersion) noexcept nogil:
    """Its `da` is the derivative in the dispersion."""
    cdef vec y = visit.y, shape = visit.kept_too
    cdef vec spread = log_one_plus(dispersion * mean), share = splat(1.0) / (dispersion * mean + 1.0)
    cdef vec bend = -mean * (dispersion * y + 1.0) * share * share
    cdef vec da = (spread * shape - mean * share) * shape - y * mean * share
    # Where `rate` is capped, y eta would rise with nothing to balance it. A wall keeps a climb well short of there.
    cdef vec beyond = larger(eta - 100.0, splat(0.0))
    cdef vec value = y * (eta - beyond * beyond) - (y + shape) * spread
    return Density(value, splat(1.0), (y - mean) * share - y * beyond * 2.0, bend, da, splat(0.0))


cdef inline Density inflated(const Visit* visit, Density count) noexcept nogil:
    """Add extra zeros, of log odds a, to a count's density. The count's own parameter becomes b."""
    cdef vec zero = splat(0.0), one = splat(1.0), at_zero = where_less(zero, visit.y, zero, visit.size)
    cdef Logistic extra = logistic(rate(visit.a - count.value))  # that a zero is an extra one
    cdef vec counted = one - at_zero * extra.chance
    cdef vec value = where_less(zero, at_zero, larger(visit.a, count.value), count.value)
    cdef vec factor = where_less(zero, at_zero, one / extra.likelier, one)
    cdef vec bend = counted * count.bend + at_zero * extra.spread * count.slope * count.slope
    return Density(value, factor, counted * count.slope, bend, at_zero * extra.chance, counted * count.da)


cdef inline Density binary_probit(const Visit* visit, vec eta) noexcept nogil:
    cdef vec zero = splat(0.0), sign = visit.y * 2.0 - visit.size, x = sign * eta
    cdef NormalCdf chance = normal_cdf(x)
    cdef vec factor = where_less(zero, visit.size, chance.factor, splat(1.0))
    cdef vec bend = -visit.size * chance.hazard * (chance.hazard + x)
    return Density(chance.value, factor, sign * chance.hazard, bend, zero, zero)


cdef inline Density ordinal_probit(const Visit* visit, vec eta) noexcept nogil:
    """Phi(high) - Phi(low). The interval is reflected to lie mostly below 0, where the tails keep their digits."""
    cdef vec zero = splat(0.0), one = splat(1.0)
    cdef vec low = where_less(zero, visit.y, visit.a - eta, splat(-NO_THRESHOLD))
    cdef vec high = where_less(zero, visit.size, visit.b - eta, splat(NO_THRESHOLD))
    cdef vec near = smaller(high, -low), far = smaller(low, -high)
    cdef vec value = where_less(near, zero, near * near * -0.5, zero)
    cdef vec near_height = exp_negative(near * near * -0.5 - value), far_height = exp_negative(far * far * -0.5 - value)
    cdef vec tail = scaled_tail(near) * near_height
    cdef vec factor = where_less(near, zero, tail, one - tail) - scaled_tail(far) * far_height
    cdef vec scale = splat(0.3989422804014327) / factor
    cdef vec da = -where_less(high, -low, far_height, near_height) * scale
    cdef vec db = where_less(high, -low, near_height, far_height) * scale
    cdef vec slope = -da - db
    return Density(value, factor, slope, da * (slope - low) - db * (high - slope), da, db)


cdef inline Density censored(const Visit* visit, vec eta) noexcept nogil:
    cdef vec zero = splat(0.0), one = splat(1.0), precision = visit.kept * visit.kept
    cdef vec z = (visit.y - eta) * visit.kept * visit.size, x, hazard, bound
    cdef NormalCdf chance
    cdef vec half = z * z * 0.5
    cdef Density out = Density(-half, one, z * visit.kept, -precision * visit.size, half * precision, zero)
    if visit.any_flag:  # the probability is Phi(x)
        x, bound = -visit.flag * z, visit.flag * visit.flag
        chance = normal_cdf(x)
        hazard = chance.hazard
        out.value = where_less(zero, bound, chance.value, out.value)
        out.factor = where_less(zero, bound, chance.factor, one)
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


cdef inline vec dispersion_weight(vec mean, vec dispersion) noexcept nogil:
    cdef vec spread = mean / (dispersion * mean + 1.0)
    return spread * spread * 0.5 / (dispersion + 1.0)


cdef inline void working_weights(
    int family, const Visit* visit, const Density* at, vec eta, vec power, vec* out
) noexcept nogil:
    """Rough information along eta, a and b; for an ordinal, along eta - a, eta - b and a - b."""
    cdef vec spread, ratio, gap, counted
    out[0], out[1], out[2] = magnitude(at.bend), splat(0.0), splat(0.0)
    if is_inflated(family):
        counted = visit.size - at.da  # the chance that the value is no extra zero
        out[0], out[1] = counted * power, visit.size * visit.kept * (splat(1.0) - visit.kept)
        if family == ZINB:
            out[0], out[2] = out[0] / (visit.b * power + 1.0), counted * dispersion_weight(power, visit.b)
    elif family == NEGATIVE_BINOMIAL:
        out[1] = visit.size * dispersion_weight(power, visit.a)
    elif family == ORDINAL_PROBIT:
        out[0], out[1] = magnitude(at.da * (at.slope - visit.a + eta)), magnitude(at.db * (visit.b - eta - at.slope))
        out[2] = -at.da * at.db
    elif family == ORDINAL:
        spread, ratio = visit.y * logistic(power * visit.kept).spread, threshold_ratio(visit)
        gap = larger(splat(1.0) - ratio, splat(1e-150))
        out[0], out[1], out[2] = spread, magnitude(at.bend + spread), ratio / (gap * gap)
    elif family == CENSORED:
        out[1] = out[0] * visit.kept * visit.kept * 0.5
    elif family == BETA:
        out[0] = visit.size * (visit.kept * logistic(power).spread + 1.0)
        out[1] = visit.size * visit.kept * visit.kept * 0.5
