# The chance that a normal, t or skew t vector lies in a box, by the simulator of Geweke, Hajivassiliou and Keane: each
# wave is drawn within its side, given those before, and a draw's weight is the product of their chances.
#
# A box is (waves, 2) around the mean. The waves with two finite ends are drawn first, as they say the most. Here a lane
# holds a draw, and not a subject.

cdef double NARROWEST = 1e-4  # in SDs; over a shorter side the density is constant
cdef double ENDLESS = 1e7     # in SDs; stands for an end at infinity


cdef struct Draws:
    # In each draw the box is stretched, and then moved by some distance along the skew.
    vec log_weight, stretch, distance
    # The current side, as a standard normal sees it. `sign` mirrors it into the lower tail, which keeps its digits.
    vec low, high, sign
    vec log_below  # the chance of lying under the draw


@final
cdef class Boxes(Buffers):
    """Every array has a row for each vector."""

    cdef const double[:, :, ::1] matrices
    cdef const double[:, :, ::1] uniform
    cdef const double[:, ::1] all_skews
    cdef const double[::1] tails, kappas
    cdef bint scaled
    cdef Py_ssize_t n_waves, n_sets  # of LANES draws
    cdef Draws* draws
    cdef vec* normal                 # (waves, sets): the independent parts of what was drawn
    # Those of the current vector, in the order in which its waves are drawn:
    cdef Py_ssize_t[::1] order
    cdef double[:, ::1] root         # the Cholesky factor of its scale matrix
    cdef double[:, ::1] blurred      # that of its closed sides' middles, which err by the sides' widths too
    cdef double[:, ::1] box
    cdef double[::1] skews, errors, leans

    def __init__(self, matrices, uniform, skews=None, tails=None, kappas=None):
        """`uniform` is (rows, 2 + waves, draws). With `tails`, 1 / nu, the vectors are as in scaled.pxi."""
        cdef Py_ssize_t n_waves = matrices.shape[1]
        self.matrices, self.uniform, self.scaled = matrices, uniform, tails is not None
        self.n_waves, self.n_sets = n_waves, uniform.shape[2] // LANES
        if uniform.shape != (len(matrices), 2 + n_waves, self.n_sets * LANES):
            raise ValueError("The uniform numbers do not suit this instruction set or these vectors.")
        self.all_skews = skews if self.scaled else np.zeros(matrices.shape[:2])
        if self.scaled:
            self.tails, self.kappas = tails, kappas
        self.draws = <Draws*> self.scratch(sizeof(Draws) // sizeof(vec) * self.n_sets)
        self.normal = self.scratch(n_waves * self.n_sets)
        self.order = np.empty(n_waves, np.intp)
        self.root, self.blurred = np.empty((2, n_waves, n_waves))
        self.box = np.empty((n_waves, 2))
        self.skews, self.errors, self.leans = np.empty((3, n_waves))

    def log_chances(self, const double[:, :, :, :] boxes):
        """Of (kinds, rows, waves, 2) boxes. A row's share their draws, and the order that suits the last."""
        cdef double[:, ::1] found = np.empty((len(boxes), len(self.matrices)))
        cdef Py_ssize_t kind, row, wave
        if (boxes.shape[1], boxes.shape[2], boxes.shape[3]) != (len(self.matrices), self.n_waves, 2):
            raise ValueError("Every vector needs a box.")
        with nogil:
            for row in range(found.shape[1]):
                self.choose_order(boxes[boxes.shape[0] - 1, row])
                for wave in range(self.n_waves):
                    self.skews[wave] = self.all_skews[row, self.order[wave]]
                    self.factorise(&self.root[0, 0], row, wave, 0.0)
                for kind in range(found.shape[0]):
                    for wave in range(self.n_waves):
                        self.box[wave, 0] = boxes[kind, row, self.order[wave], 0]
                        self.box[wave, 1] = boxes[kind, row, self.order[wave], 1]
                    found[kind, row] = self.log_chance(row)
        return found.base

    cdef void choose_order(self, const double[:, :] box) noexcept nogil:
        cdef Py_ssize_t n_ends, wave, count = 0
        for n_ends in range(2, -1, -1):
            for wave in range(self.n_waves):
                if (isfinite(box[wave, 0]) != 0) + (isfinite(box[wave, 1]) != 0) == n_ends:
                    self.order[count] = wave
                    count += 1

    cdef void factorise(self, double* root, Py_ssize_t row, Py_ssize_t i, double more_variance) noexcept nogil:
        """Add wave i to a Cholesky factor."""
        cdef Py_ssize_t N = self.n_waves, j, k
        cdef double rest
        for j in range(i + 1):
            rest = self.matrices[row, self.order[i], self.order[j]]
            for k in range(j):
                rest -= root[i * N + k] * root[j * N + k]
            root[i * N + j] = sqrt(rest + more_variance) if i == j else rest / root[j * N + j]

    cdef double log_chance(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t at, wave
        cdef vec zero = splat(0.0)
        for at in range(self.n_sets):
            self.draws[at].log_weight, self.draws[at].stretch, self.draws[at].distance = zero, splat(1.0), zero
        if self.scaled:
            self.draw_scales(row)
        for wave in range(self.n_waves):
            self.draw_wave(row, wave)
        return self.log_mean_weight()

    cdef void draw_scales(self, Py_ssize_t row) noexcept nogil:
        """Draw w and z to suit the middles of the closed sides, whose D, b and c are those of scaled.pxi.

        A middle is not exact. Taken as such, it would leave z too little room where the skew is nearly all the spread.
        """
        cdef double* errors = &self.errors[0]
        cdef double* leans = &self.leans[0]
        cdef double nu = 1 / self.tails[row], kappa = self.kappas[row], D = 0, b = 0, c = 0
        cdef Py_ssize_t n = 0, before, at
        while n < self.n_waves and isfinite(self.box[n, 1] - self.box[n, 0]):
            self.factorise(&self.blurred[0, 0], row, n, (self.box[n, 1] - self.box[n, 0]) ** 2 / 12)
            errors[n] = (self.box[n, 0] + self.box[n, 1]) / 2 + kappa * self.skews[n]
            leans[n] = self.skews[n]
            for before in range(n):
                errors[n] -= self.blurred[n, before] * errors[before]
                leans[n] -= self.blurred[n, before] * leans[before]
            errors[n] /= self.blurred[n, n]
            leans[n] /= self.blurred[n, n]
            D, b, c = D + errors[n] * errors[n], b + errors[n] * leans[n], c + leans[n] * leans[n]
            n += 1

        # Given those, w is nearly a gamma. Its logarithm is drawn from a logistic, which has heavier tails.
        cdef double shape = (nu + n) / 2, spread = 0.7 / sqrt(shape - 0.4), precision = sqrt(1 + c)
        cdef vec digamma, unused, u, log_w, root_w, cut, inside, standard, z, log_weight
        cdef vec normaliser = splat(nu / 2 * log(nu / 2)) - log_gamma(splat(nu / 2), &digamma, &unused)
        log_gamma(splat(shape), &digamma, &unused)
        cdef vec centre = digamma - log((nu + D - b * b / (1 + c)) / 2)
        for at in range(self.n_sets):
            u = unaligned(&self.uniform[row, 0, at * LANES])
            log_w = centre + log_positive(u / (splat(1.0) - u)) * spread
            root_w = exp_negative(log_w * 0.5)
            log_weight = normaliser + (log_w - root_w * root_w) * (nu / 2)
            log_weight = log_weight - log_positive(u * (splat(1.0) - u) * (precision / (2 * spread)))

            # Given w too, z is a normal that is cut off at 0.
            cut = root_w * (b / precision)
            inside = log_normal_cdf(cut)
            u = unaligned(&self.uniform[row, 1, at * LANES])
            standard = -normal_quantile(inside + log_positive(u))
            z = (cut + standard) * (1 / precision)
            self.draws[at].log_weight = log_weight + inside + (standard * standard - z * z) * 0.5
            self.draws[at].stretch, self.draws[at].distance = root_w, z - root_w * kappa

    cdef void draw_wave(self, Py_ssize_t row, Py_ssize_t wave) noexcept nogil:
        """Each step waits for the one before, so it is taken for all the sets, whose waits then overlap."""
        cdef const double* root = &self.root[wave, 0]
        cdef double per_sd = 1 / root[wave], low = self.box[wave, 0], high = self.box[wave, 1]
        cdef Py_ssize_t at, before, n_sets = self.n_sets
        cdef Draws* draws = self.draws
        cdef vec* drawn = self.normal + wave * n_sets
        cdef vec expected, log_chance
        if not (isfinite(low) or isfinite(high)):
            return
        low = low * per_sd if isfinite(low) else min(high * per_sd, 0.0) - ENDLESS
        high = high * per_sd if isfinite(high) else max(low, 0.0) + ENDLESS
        for at in range(n_sets):
            expected = draws[at].distance * self.skews[wave]
            for before in range(wave):
                expected = expected + self.normal[before * n_sets + at] * root[before]
            draws[at].low = draws[at].stretch * low - expected * per_sd
            draws[at].high = draws[at].stretch * high - expected * per_sd
        if high - low < NARROWEST:
            for at in range(n_sets):
                drawn[at] = (draws[at].low + draws[at].high) * 0.5
                log_chance = log_positive(draws[at].stretch * ((high - low) * 0.3989422804014327))
                draws[at].log_weight = draws[at].log_weight + log_chance - drawn[at] * drawn[at] * 0.5
            return
        for at in range(n_sets):
            weigh_side(draws + at, unaligned(&self.uniform[row, 2 + wave, at * LANES]))
        for at in range(n_sets if wave < self.n_waves - 1 else 0):
            drawn[at] = normal_quantile(draws[at].log_below)
            drawn[at] = draws[at].sign * smaller(larger(drawn[at], draws[at].low), draws[at].high)

    cdef double log_mean_weight(self) noexcept nogil:
        cdef vec top = self.draws[0].log_weight, total = splat(0.0)
        cdef Py_ssize_t at
        for at in range(self.n_sets):
            top = larger(top, self.draws[at].log_weight)
        top = splat(-least_lane(-top))
        for at in range(self.n_sets):
            total = total + exp_negative(self.draws[at].log_weight - top)
        return lane(top, 0) + log(sum_lanes(total) / (self.n_sets * LANES))


cdef inline vec unaligned(const double* first) noexcept nogil:
    cdef vec values
    memcpy(&values, first, sizeof(vec))
    return values


cdef inline void weigh_side(Draws* draws, vec uniform) noexcept nogil:
    """Take the side's chance into the weight, and settle where in it the draw falls."""
    cdef vec one = splat(1.0), low = draws.low, high = draws.high
    draws.sign = where_less(-high, low, -one, one)
    draws.low, draws.high = smaller(low, -high), smaller(high, -low)
    cdef NormalCdf below = normal_cdf(draws.low), up_to = normal_cdf(draws.high)
    cdef vec ratio = exp_negative(below.value - up_to.value) * below.factor / up_to.factor
    cdef vec within = larger(one - ratio, splat(1e-16))
    cdef vec share = ratio + within * (draws.sign * (uniform - 0.5) + 0.5)
    draws.log_below = up_to.value + log_positive(up_to.factor * share)
    draws.log_weight = draws.log_weight + up_to.value + log_positive(up_to.factor * within)


cdef inline vec log_normal_cdf(vec x) noexcept nogil:
    cdef NormalCdf chance = normal_cdf(x)
    return chance.value + log_positive(chance.factor)


cdef inline vec normal_quantile(vec log_chance) noexcept nogil:
    """To about 1e-7: Hastings's approximation (Abramowitz and Stegun, 26.2.23), and one step of Newton's method."""
    cdef vec one = splat(1.0), half = splat(-0.6931471805599453)
    cdef vec above = log_positive(larger(one - exp_negative(log_chance), splat(1e-16)))
    cdef vec log_tail = where_less(log_chance, half, log_chance, above), t = square_root(log_tail * -2.0)
    cdef vec x = (t * (t * 0.010328 + 0.802853) + 2.515517) / (t * (t * (t * 0.001308 + 0.189269) + 1.432788) + 1.0) - t
    cdef NormalCdf reached = normal_cdf(x)
    x = x + (log_tail - reached.value - log_positive(reached.factor)) / reached.hazard
    return where_less(log_chance, half, x, -x)
