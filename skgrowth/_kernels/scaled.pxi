# The multivariate t and skew t, around any term that is normal.
#
# A subject's data are mu + delta (v - kappa) + e / sqrt(w), with e ~ N(0, Sigma), w ~ Gamma(nu / 2, nu / 2), and
# v = |z| / sqrt(w) for a standard normal z. kappa is the mean of v. The density (Azzalini and Capitanio 2003) depends
# on the data only through log|Sigma| and, with r = y - mu, through
#
#     D = r' inv(Sigma) r        b = delta' inv(Sigma) r        c = delta' inv(Sigma) delta
#
# The inner term gives these by having three classes for each: at mu, mu + delta and mu - delta. The scores are its own,
# under other weights. t_tail.py explains how the t distribution function is computed.

from skgrowth._kernels.t_tail import CENTRE, WIDEST, coefficients

cdef enum:
    # What depends only on nu and the number of observations. The two polynomials of t_tail.py follow.
    NORMALISER = 0, NORMALISER_SLOPE = 1, FREEDOM = 2, TAIL_INFORMATION = 3, ROOT = 4, HEIGHT = 5, POLYNOMIALS = 6
    TERMS = 16

cdef double LEAST_TAIL = 1e-12  # 1 / nu; a smaller one is the normal distribution too
cdef double SPREAD = 0.36       # the variance of v, if the tails are light


cdef struct Tails:
    double tail, nu, kappa, kappa_slope


cdef struct Skewed:
    # The steps to one block's skew t density. With b and D measured from the location mu - kappa delta:
    vec c, lean, whole           # c, b, and nu + D
    vec root, s                  # 1 / sqrt((1 + c) whole), and lean times that
    vec explained, rest, inverse  # lean^2 / (1 + c), what it leaves of the whole, and 1 / rest
    vec growth, fall             # log(rest / nu) and log(whole / rest)
    # The chance T of a t with m degrees of freedom, whose tail is (1 - s^2)^(m / 2) mills.
    vec mills, mills_slope, chance, hazard


@final
cdef class Scaled(Term):
    """A class's parameters: the inner term's, then 1 / nu, then what delta adds to the first few of those."""

    cdef Term inner
    cdef Py_ssize_t n_skews, copies, n_columns, n_counts, n_powers, last_gathered
    cdef double centre, widest
    cdef const double* coefficients
    cdef const vec* counts         # the distinct numbers of observations
    cdef const Py_ssize_t* places  # each subject's, among them
    cdef const Py_ssize_t* runs    # neighbouring blocks with the same counts have the same number
    cdef Py_ssize_t* owner         # the first class with the same nu
    cdef Tails* tails
    cdef double* internal          # the inner term's
    cdef vec* table                # (classes, columns, counts)
    cdef vec* gathered             # (classes, CHUNK, columns): a ring, as for the factorisations of `Gaussian`
    cdef vec* by_copy              # (classes, copies, CHUNK): log-densities, and then the weights of their distances
    cdef vec* tail_scores          # (classes, CHUNK)
    cdef vec* weights
    cdef vec* sums

    def __init__(self, Term inner, counts, Py_ssize_t n_skews):
        cdef Py_ssize_t copies = 3 if n_skews else 1, K = inner.n_classes // copies
        if counts.places.shape != (inner.n_blocks, LANES) or K * copies != inner.n_classes:
            raise ValueError("The counts do not suit this instruction set or this term.")
        table = coefficients(TERMS)
        self.inner, self.n_skews, self.copies, inner.split = inner, n_skews, copies, CHUNK
        self.n_blocks, self.n_classes, self.n_parameters = inner.n_blocks, K, inner.n_parameters + 1 + n_skews
        self.n_columns, self.n_counts = POLYNOMIALS + 2 * TERMS if n_skews else ROOT, len(counts.distinct)
        self.coefficients, self.n_powers, self.centre, self.widest = self.doubles(table), table.shape[1], CENTRE, WIDEST
        self.counts, self.places = self.vectors(counts.distinct), self.indices(counts.places.reshape(-1))
        self.runs, self.owner = self.indices(counts.runs), self.indices(np.empty(K, np.intp))
        self.tails = <Tails*> self.doubles(np.empty(4 * K))
        self.internal = self.doubles(np.empty(inner.n_classes * inner.n_parameters))
        self.table = self.scratch(K * self.n_columns * self.n_counts)
        self.gathered = self.scratch(K * CHUNK * self.n_columns)
        self.by_copy, self.tail_scores = self.scratch(K * copies * CHUNK), self.scratch(K * CHUNK)
        self.weights = self.scratch((2 + K * copies) * CHUNK)
        self.sums = self.zeros(inner.n_classes * inner.n_parameters)

    cdef void begin(self, const double* internal, Py_ssize_t stride) noexcept nogil:
        cdef Py_ssize_t P = self.inner.n_parameters, k, copy, j
        cdef double* own
        self.last_gathered = -1
        for k in range(self.n_classes):
            for copy in range(self.copies):
                own = self.internal + (k * self.copies + copy) * P
                memcpy(own, internal + k * stride, P * sizeof(double))
                for j in range(self.n_skews if copy else 0):
                    own[j] += internal[k * stride + P + 1 + j] * (1 if copy == 1 else -1)
            if k and internal[k * stride + P] == internal[(k - 1) * stride + P]:
                self.owner[k], self.tails[k] = self.owner[k - 1], self.tails[k - 1]
            else:
                self.owner[k] = k
                self.tabulate(k, max(internal[k * stride + P], LEAST_TAIL))
        self.inner.begin(self.internal, P)

    cdef void tabulate(self, Py_ssize_t k, double tail) noexcept nogil:
        cdef Py_ssize_t N = self.n_counts, at, j, power
        cdef double nu = 1 / tail, kappa = 0, kappa_slope = 0
        cdef vec* column
        cdef vec n, m, slope, position, total
        if self.n_skews:
            kappa = exp(-lane(log_rising(splat(0.5 * nu - 0.5), splat(0.5), &slope), 0))
            kappa *= sqrt(0.6366197723675814 / (1 - tail))  # 2 / pi
            kappa_slope = -0.5 * kappa * (tail / (nu - 1) + lane(slope, 0))
        self.tails[k] = Tails(tail, nu, kappa, kappa_slope)
        for at in range(N):
            column, n = self.table + k * self.n_columns * N + at, self.counts[at]
            m = n + nu
            column[NORMALISER * N] = log_rising(splat(0.5 * nu), n * 0.5, &slope)
            column[NORMALISER_SLOPE * N], column[FREEDOM * N] = slope * 0.5, m
            column[TAIL_INFORMATION * N] = n * (n + 6.0) * (0.5 * nu * nu) / (m * (m + 2.0))  # within a few per cent
            if not self.n_skews:
                continue
            column[ROOT * N] = square_root(m)
            total = exp_negative(log_rising(m * 0.5, splat(0.5), &slope))
            column[HEIGHT * N] = total * column[ROOT * N] * 0.3989422804014327  # 1 / B(m / 2, 1 / 2)
            position = splat(2 / self.widest) / column[ROOT * N] - 1.0
            for j in range(2 * TERMS):
                total = splat(0.0)
                for power in range(self.n_powers):
                    total = total * position + self.coefficients[j * self.n_powers + power]
                column[(POLYNOMIALS + j) * N] = total

    cdef inline vec* columns(self, Py_ssize_t k, Py_ssize_t block) noexcept nogil:
        return self.gathered + (self.owner[k] * CHUNK + (self.runs[block] & (CHUNK - 1))) * self.n_columns

    cdef void gather(self, Py_ssize_t k, Py_ssize_t block) noexcept nogil:
        cdef const double* table = <double*> (self.table + k * self.n_columns * self.n_counts)
        cdef double* out = <double*> self.columns(k, block)
        cdef Py_ssize_t j, index
        for j in range(self.n_columns):
            for index in range(LANES):
                out[j * LANES + index] = table[j * self.n_counts * LANES + self.places[block * LANES + index]]

    cdef double smallest_variance(self) noexcept nogil:
        return self.inner.smallest_variance()

    cdef void log_densities(self, Py_ssize_t first, Py_ssize_t count, vec* out) noexcept nogil:
        cdef Py_ssize_t start = first & (CHUNK - 1), k, b
        cdef vec determinants[CHUNK]
        cdef vec* by_copy
        cdef vec* tail_scores
        self.inner.log_densities(first, count, self.by_copy + start)
        for b in range(first, first + count):
            for k in range(self.n_classes if self.runs[b] != self.last_gathered else 0):
                if self.owner[k] == k:
                    self.gather(k, b)
            self.last_gathered = self.runs[b]
        for k in range(self.n_classes):
            self.inner.log_determinants(k * self.copies, first, count, determinants)
            by_copy, tail_scores = self.by_copy + k * self.copies * CHUNK + start, self.tail_scores + k * CHUNK + start
            for b in range(0 if self.n_skews else count):
                out[k * CHUNK + b] = student_t(
                    self.tails[k], self.columns(k, first + b), determinants[b], by_copy + b, tail_scores + b
                )
            if self.n_skews:
                self.skewed_densities(k, first, count, determinants, out + k * CHUNK)

    cdef void skewed_densities(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, const vec* determinants, vec* out
    ) noexcept nogil:
        """Each step waits for the one before, so it is taken for all the blocks, whose waits then overlap."""
        cdef Py_ssize_t start = first & (CHUNK - 1), b
        cdef vec* normal = self.by_copy + k * self.copies * CHUNK + start
        cdef vec* tail_scores = self.tail_scores + k * CHUNK + start
        cdef Tails tails = self.tails[k]
        cdef Skewed each[CHUNK]
        for b in range(count):
            measure_lean(each + b, tails, determinants[b], normal + b)
        for b in range(count):
            each[b].growth = log_one_plus((each[b].rest - tails.nu) * tails.tail)
            each[b].fall = log_one_plus(each[b].explained * each[b].inverse)
        for b in range(count):
            find_mills_ratio(each + b, self.columns(k, first + b), self.centre)
        for b in range(count):
            find_chance(each + b, self.columns(k, first + b)[FREEDOM])
        for b in range(count):
            out[b] = skew_t(each[b], tails, self.columns(k, first + b), determinants[b], normal + b, tail_scores + b)

    cdef void add_scores(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums
    ) noexcept nogil:
        cdef Py_ssize_t P = self.inner.n_parameters, start = first & (CHUNK - 1), copy, b
        cdef vec total = sums[P]
        for copy in range(k * self.copies, (k + 1) * self.copies):
            for b in range(count):
                self.weights[b] = weights[b] * self.by_copy[copy * CHUNK + start + b]
                self.weights[CHUNK + b] = weights[b] if copy == k * self.copies else splat(0.0)
            self.inner.add_scores(copy, first, count, self.weights, self.sums + copy * P)
        for b in range(count):
            total = total + weights[b] * self.tail_scores[k * CHUNK + start + b]
        sums[P] = total

    cdef void finish_scores(self, Py_ssize_t k, vec* sums) noexcept nogil:
        cdef Py_ssize_t P = self.inner.n_parameters, copy, j
        cdef vec* own = self.sums + k * self.copies * P
        for copy in range(self.copies):
            self.inner.finish_scores(k * self.copies + copy, own + copy * P)
            for j in range(P):
                sums[j] = sums[j] + own[copy * P + j]
        for j in range(self.n_skews):
            sums[P + 1 + j] = sums[P + 1 + j] + own[P + j] - own[2 * P + j]
        memset(own, 0, self.copies * P * sizeof(vec))

    cdef Py_ssize_t n_products(self) noexcept nogil:
        return self.n_classes + self.inner.n_products()

    cdef void add_information(self, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums) noexcept nogil:
        """That of the normal term stands in for all but nu's."""
        cdef Py_ssize_t k, b
        memset(self.weights, 0, self.inner.n_classes * CHUNK * sizeof(vec))
        for k in range(self.n_classes):
            for b in range(count):
                self.weights[k * self.copies * CHUNK + b] = weights[k * CHUNK + b]
                sums[k] = sums[k] + weights[k * CHUNK + b] * self.columns(k, first + b)[TAIL_INFORMATION]
        self.inner.add_information(first, count, self.weights, sums + self.n_classes)

    cdef void write_information(self, Py_ssize_t k, const vec* sums, double* out, Py_ssize_t stride) noexcept nogil:
        cdef Py_ssize_t P = self.inner.n_parameters, i, j
        self.inner.write_information(k * self.copies, sums + self.n_classes, out, stride)
        for i in range(P, self.n_parameters):
            for j in range(i + 1):
                out[i * stride + j] = SPREAD * out[(i - P - 1) * stride + j - P - 1] if j > P else 0
                out[j * stride + i] = out[i * stride + j]
        out[P * stride + P] = sum_lanes(sums[k])


cdef inline vec student_t(
    Tails tails, const vec* columns, vec determinant, vec* normal, vec* tail_score
) noexcept nogil:
    """The log-density. The normal one gives way to the weight of its distance, which is the mean of w."""
    cdef vec distance = larger(normal[0] * -2.0 - determinant, splat(0.0)), m = columns[FREEDOM]
    cdef vec ratio = distance * tails.tail, total = ratio + 1.0, inverse = splat(1.0) / total
    cdef vec growth = log_positive(total) + (ratio - (total - 1.0)) * inverse  # log(1 + ratio), to full precision
    normal[0] = m * tails.tail * inverse
    tail_score[0] = (columns[NORMALISER_SLOPE] + (normal[0] * ratio - growth) * 0.5) * (-tails.nu * tails.nu)
    return columns[NORMALISER] - (determinant + m * growth) * 0.5


cdef inline void measure_lean(Skewed* at, Tails tails, vec determinant, const vec* normal) noexcept nogil:
    """From the three normal densities."""
    cdef vec b = (normal[CHUNK] - normal[2 * CHUNK]) * 0.5
    at.c = normal[0] * 2.0 - normal[CHUNK] - normal[2 * CHUNK]
    at.lean = b + at.c * tails.kappa
    at.whole = larger(normal[0] * -2.0 - determinant + (b + at.lean) * tails.kappa, splat(0.0)) + tails.nu
    at.root = splat(1.0) / square_root((at.c + 1.0) * at.whole)
    at.s = at.lean * at.root
    at.explained = at.s * at.s * at.whole
    at.rest = larger(at.whole - at.explained, splat(tails.nu))
    at.inverse = splat(1.0) / at.rest


cdef inline void find_mills_ratio(Skewed* at, const vec* columns, double centre) noexcept nogil:
    cdef vec scale = splat(1.0) / (magnitude(at.s) * columns[ROOT] + centre)
    cdef vec position = magnitude(at.s) * (columns[ROOT] + centre) * scale * 2.0 - 1.0
    at.mills = polynomial(columns + POLYNOMIALS, position) * scale
    at.mills_slope = polynomial(columns + POLYNOMIALS + TERMS, position) / columns[FREEDOM]


cdef inline void find_chance(Skewed* at, vec m) noexcept nogil:
    cdef vec zero = splat(0.0), one = splat(1.0), height = exp_negative(m * at.fall * -0.5)
    at.chance = where_less(at.s, zero, at.mills, one - height * at.mills)
    at.hazard = where_less(at.s, zero, one, height) / at.chance


cdef inline vec skew_t(
    Skewed at, Tails tails, const vec* columns, vec determinant, vec* normal, vec* tail_score
) noexcept nogil:
    """As `student_t`, for the three normal densities. `along_x` is the derivative of the log-density in x."""
    cdef double nu = tails.nu, kappa = tails.kappa
    cdef vec zero = splat(0.0), m = columns[FREEDOM], c = at.c, lean = at.lean, whole = at.whole, root = at.root
    cdef vec s = at.s, shrinkage = root * root * whole, growth = at.growth
    cdef vec along_m = (at.mills_slope - at.fall * 0.5) * at.hazard * where_less(s, zero, at.mills, -at.mills)
    cdef vec along_s = columns[HEIGHT] * at.hazard * whole * at.inverse, weight = m * at.inverse
    cdef vec along_whole = along_s * s * (c + 1.0) * root * root * -0.5
    cdef vec along_distance = along_whole - weight * 0.5, along_lean = weight * lean * shrinkage + along_s * root
    cdef vec along_b = along_lean + along_distance * (2 * kappa)
    cdef vec along_c = (weight * at.explained + along_s * s + 1.0) * shrinkage * -0.5
    along_c = along_c + (along_lean + along_distance * kappa) * kappa
    cdef vec along_nu = columns[NORMALISER_SLOPE] + (weight * (at.rest - nu) * tails.tail - growth) * 0.5
    along_nu = along_nu + along_m + along_whole + (c * along_lean + lean * along_distance * 2.0) * tails.kappa_slope
    tail_score[0] = along_nu * (-nu * nu)
    normal[0] = (along_c - along_distance) * 2.0
    normal[CHUNK], normal[2 * CHUNK] = along_b * 0.5 - along_c, along_b * -0.5 - along_c
    growth = growth + where_less(s, zero, at.fall, zero)
    cdef vec leaning = log_positive(at.chance * at.chance * shrinkage * 4.0)
    return columns[NORMALISER] + (leaning - determinant - m * growth) * 0.5


cdef inline vec polynomial(const vec* coefficients, vec x) noexcept nogil:
    """From the highest power down, as two chains that overlap."""
    cdef vec square = x * x, odd = coefficients[0], even = coefficients[1]
    cdef Py_ssize_t j
    for j in range(2, TERMS, 2):
        odd, even = odd * square + coefficients[j], even * square + coefficients[j + 1]
    return odd * x + even
