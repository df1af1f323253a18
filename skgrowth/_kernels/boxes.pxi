# The chance that a normal, t or skew t vector lies in a box, by the simulator of Geweke, Hajivassiliou and Keane: each
# wave is drawn within its side, given those before, and a draw's weight is the product of their chances.
#
# A box is (waves, 2) around the mean, with the waves in this order: those with two finite ends, those with one, and
# those with none. Here a lane holds a draw, and not a subject.

cdef double NARROWEST = 1e-4  # in SDs; over a shorter side the density is constant
cdef double ENDLESS = 1e7     # in SDs; stands for an end at infinity


cdef struct Draws:
    # In each draw the box is stretched, and then moved by some distance along the skew.
    vec log_weight, stretch, distance


@final
cdef class Boxes(Buffers):
    """Every array has a row for each vector. `roots` are the Cholesky factors of the scale matrices."""

    cdef const double[:, :, ::1] roots
    cdef const double[:, :, ::1] uniform
    cdef const double[:, ::1] skews
    cdef const double[::1] tails, kappas
    cdef bint scaled
    cdef Py_ssize_t n_waves, n_sets  # of LANES draws
    cdef Draws* draws
    cdef vec* normal                 # (waves, sets): the independent parts of what was drawn
    cdef double* solved

    def __init__(self, roots, uniform, skews=None, tails=None, kappas=None):
        """`uniform` is (rows, 2 + waves, draws). With `tails`, 1 / nu, the vectors are as in scaled.pxi."""
        self.roots, self.uniform, self.scaled = roots, uniform, tails is not None
        self.n_waves, self.n_sets = roots.shape[1], uniform.shape[2] // LANES
        if uniform.shape != (len(roots), 2 + self.n_waves, self.n_sets * LANES):
            raise ValueError("The uniform numbers do not suit this instruction set or these vectors.")
        self.skews = skews if self.scaled else np.zeros(roots.shape[:2])
        if self.scaled:
            self.tails, self.kappas = tails, kappas
        self.draws = <Draws*> self.scratch(3 * self.n_sets)
        self.normal = self.scratch(self.n_waves * self.n_sets)
        self.solved = self.doubles(np.empty(2 * self.n_waves))

    def log_chances(self, const double[:, :, ::1] boxes):
        """Of (rows, waves, 2) boxes."""
        cdef double[::1] found = np.empty(len(self.roots))
        cdef Py_ssize_t row, wave, at
        if (boxes.shape[0], boxes.shape[1], boxes.shape[2]) != (len(self.roots), self.n_waves, 2):
            raise ValueError("Every vector needs a box.")
        with nogil:
            for row in range(found.shape[0]):
                for at in range(self.n_sets):
                    self.draws[at] = Draws(splat(0.0), splat(1.0), splat(0.0))
                if self.scaled:
                    self.draw_scales(row, &boxes[row, 0, 0])
                for wave in range(self.n_waves):
                    self.draw_wave(row, wave, boxes[row, wave, 0], boxes[row, wave, 1])
                found[row] = self.log_mean_weight()
        return found.base

    cdef void draw_scales(self, Py_ssize_t row, const double* box) noexcept nogil:
        """Draw w and z to suit the middles of the closed sides, whose D, b and c are those of scaled.pxi."""
        cdef double* errors = self.solved
        cdef double* leans = self.solved + self.n_waves
        cdef double nu = 1 / self.tails[row], kappa = self.kappas[row], D = 0, b = 0, c = 0
        cdef Py_ssize_t n = 0, before, at
        while n < self.n_waves and isfinite(box[2 * n + 1] - box[2 * n]):
            errors[n] = (box[2 * n] + box[2 * n + 1]) / 2 + kappa * self.skews[row, n]
            leans[n] = self.skews[row, n]
            for before in range(n):
                errors[n] -= self.roots[row, n, before] * errors[before]
                leans[n] -= self.roots[row, n, before] * leans[before]
            errors[n] /= self.roots[row, n, n]
            leans[n] /= self.roots[row, n, n]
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
            log_weight = log_weight + inside + (standard * standard - z * z) * 0.5
            self.draws[at] = Draws(log_weight, root_w, z - root_w * kappa)

    cdef void draw_wave(self, Py_ssize_t row, Py_ssize_t wave, double low, double high) noexcept nogil:
        cdef const double* root = &self.roots[row, wave, 0]
        cdef double per_sd = 1 / root[wave]
        cdef Py_ssize_t at, before
        cdef Draws* draws
        cdef vec* drawn
        cdef vec expected, log_chance, u
        if not (isfinite(low) or isfinite(high)):
            return
        low = low * per_sd if isfinite(low) else min(high * per_sd, 0.0) - ENDLESS
        high = high * per_sd if isfinite(high) else max(low, 0.0) + ENDLESS
        for at in range(self.n_sets):
            draws, drawn = self.draws + at, self.normal + wave * self.n_sets + at
            expected = draws.distance * self.skews[row, wave]
            for before in range(wave):
                expected = expected + self.normal[before * self.n_sets + at] * root[before]
            expected = expected * per_sd
            if high - low < NARROWEST:
                drawn[0] = draws.stretch * ((low + high) / 2) - expected
                log_chance = log_positive(draws.stretch * ((high - low) * 0.3989422804014327))
                log_chance = log_chance - drawn[0] * drawn[0] * 0.5
            else:
                u = unaligned(&self.uniform[row, 2 + wave, at * LANES])
                log_chance = draw_between(draws.stretch * low - expected, draws.stretch * high - expected, u, drawn)
            draws.log_weight = draws.log_weight + log_chance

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


cdef inline vec draw_between(vec low, vec high, vec chances, vec* drawn) noexcept nogil:
    """Draw a standard normal between two ends, and return the logarithm of their chance."""
    cdef vec one = splat(1.0), sign = where_less(-high, low, -one, one)  # the lower tail keeps its digits
    low, high = smaller(low, -high), smaller(high, -low)
    cdef NormalCdf below = normal_cdf(low), up_to = normal_cdf(high)
    cdef vec ratio = exp_negative(below.value - up_to.value) * below.factor / up_to.factor
    cdef vec within = larger(one - ratio, splat(1e-16))
    cdef vec share = ratio + within * (sign * (chances - 0.5) + 0.5)
    drawn[0] = sign * smaller(larger(normal_quantile(up_to.value + log_positive(up_to.factor * share)), low), high)
    return up_to.value + log_positive(up_to.factor * within)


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
