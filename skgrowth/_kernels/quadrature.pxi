# The log of the integral of exp(h(z)), with h(z) the log-density of one block's rows less |z|^2 / 2, and its gradient.
#
# Row t has the linear predictor eta_t + reach_t' z. The rule is adaptive Gauss-Hermite: its nodes are
# z = m + inv(L') x, where m is the mode of h, and L L' = I + sum(max(-bend_t, 0) reach_t reach_t') at the mode.
#
# The gradient is that of the rule, not of the integral: it follows m and L as they move with the parameters. That adds
# nothing if the rule is exact. With few nodes, it is what lets an optimiser converge.

cdef enum:
    MODE_STEPS = 60

# A search for the mode ends within this squared distance of it, in posterior standard deviations. It can be rough in
# an optimiser's later passes: each takes Newton's method a step further, so the error vanishes as they converge.
cdef double AT_MODE = 1e-10, NEAR_MODE = 1e-2


cdef struct Triangle:
    vec at[MAX_RANK][MAX_RANK]  # a lower Cholesky factor, with its diagonal inverted


cdef struct Mode:
    vec value
    vec z[MAX_RANK]
    vec gradient[MAX_RANK]  # what is left of it
    vec step[MAX_RANK]      # Newton's next
    Triangle curvature      # of -h


cdef struct NodeSums:
    # Over the nodes, weighted.
    vec total
    vec x[MAX_RANK]
    vec xx[MAX_RANK][MAX_RANK]


@final
cdef class Quadrature(Buffers):
    cdef int family
    cdef Py_ssize_t n_lines
    cdef const Py_ssize_t* lines
    cdef const double* log_weights  # plus half the point's square
    cdef vec* weighted_points
    cdef Grid grid
    cdef bint warm  # whether an earlier pass has left modes to start from

    def __init__(self, int family, rule, Py_ssize_t most_rows):
        cdef Py_ssize_t n = len(rule.points), rank = rule.lines.shape[1]
        if rank > MAX_RANK:
            raise ValueError("There are too many random effects for quadrature.")
        self.family, self.n_lines, self.lines = family, len(rule.lines), self.indices(rule.lines.reshape(-1))
        self.log_weights = self.doubles(rule.log_weights)
        self.grid.rank, self.grid.count, self.grid.points = rank, n, self.doubles(rule.points)
        self.grid.values = self.scratch(n * (3 + most_rows * (rank + 3)))
        self.grid.factors, self.weighted_points = self.grid.values + n, self.grid.values + 2 * n
        self.grid.powers = self.grid.values + 3 * n
        self.grid.slopes = self.grid.powers + most_rows * rank * n

    cdef vec integrate(self, Row* rows, Py_ssize_t count, vec* start) noexcept nogil:
        """Set the rows' d_eta and d_reach, and add to their d_a and d_b. `start` guesses the mode, and gets it."""
        if self.grid.rank == 1:
            return self.integrate_in(1, rows, count, start)
        if self.grid.rank == 2:
            return self.integrate_in(2, rows, count, start)
        return self.integrate_in(self.grid.rank, rows, count, start)

    cdef inline vec integrate_in(self, Py_ssize_t r, Row* rows, Py_ssize_t count, vec* start) noexcept nogil:
        cdef Mode mode
        cdef Triangle lower
        cdef NodeSums sums
        cdef vec volume = splat(1.0)
        cdef Py_ssize_t j
        find_mode(self.family, r, rows, count, start, NEAR_MODE if self.warm else AT_MODE, &mode)
        lower = mode.curvature
        if not is_concave(self.family):
            measure_curvature(r, rows, count, True, &lower)
        sweep(self.family, BESIDE_CENTRES, rows, count, NULL)
        self.place_grid(r, rows, count, &lower)
        if self.grid.count == 1:
            self.take_last_step(r, rows, count, &mode, &sums)
        else:
            self.sum_nodes(r, rows, count, &mode, &lower, &sums)
        for j in range(r):
            volume = volume * lower.at[j][j]
        return mode.value + log_positive(sums.total * volume) + self.follow_grid(r, rows, count, &mode, &lower, &sums)

    cdef inline void place_grid(self, Py_ssize_t r, Row* rows, Py_ssize_t count, const Triangle* lower) noexcept nogil:
        cdef Py_ssize_t n = self.grid.count, t, i, j
        cdef vec scaled[MAX_RANK]
        cdef vec power
        cdef vec* powers
        for t in range(count):
            for j in range(r):
                scaled[j] = rows[t].reach[j]
            solve_lower(lower, r, scaled)
            for j in range(r):
                rows[t].scaled[j], rows[t].d_reach[j] = scaled[j], splat(0.0)
            if n == 1:
                continue
            rows[t].d_eta = splat(0.0)
            for j in range(r):
                powers = self.grid.powers + (t * r + j) * n
                powers[n >> 1] = splat(1.0)
                for i in range(n >> 1 if reads_power(self.family) else 0):  # the points are symmetric about 0
                    power = rate(larger(scaled[j] * self.grid.points[i], splat(-150.0)))
                    powers[i], powers[n - 1 - i] = power, splat(1.0) / power
            if has_extras(self.family):
                rows[t].da_sum, rows[t].db_sum = splat(0.0), splat(0.0)

    cdef inline void take_last_step(
        self, Py_ssize_t r, Row* rows, Py_ssize_t count, Mode* mode, NodeSums* sums
    ) noexcept nogil:
        """`sum_nodes` for Laplace's rule, whose one node is the mode itself, as Newton's method predicts it."""
        cdef Py_ssize_t t, j
        cdef vec change
        memset(sums, 0, sizeof(NodeSums))
        sums.total = splat(1.0)
        for j in range(r):
            mode.value = mode.value + mode.gradient[j] * mode.step[j] * 0.5
            mode.z[j] = mode.z[j] + mode.step[j]
        for t in range(count):
            change = splat(0.0)
            for j in range(r):
                change = change + rows[t].reach[j] * mode.step[j]
            rows[t].d_eta = rows[t].at.slope + rows[t].at.bend * change
            if has_extras(self.family):
                rows[t].da_sum = rows[t].at.da + rows[t].da_slope * change
                rows[t].db_sum = rows[t].at.db + rows[t].db_slope * change

    cdef inline void sum_nodes(
        self, Py_ssize_t r, Row* rows, Py_ssize_t count, const Mode* mode, const Triangle* lower, NodeSums* sums
    ) noexcept nogil:
        """Leave in each row's d_eta and d_reach the weighted sums of its slope, and of its slope times x."""
        cdef Py_ssize_t n = self.grid.count, last = r - 1, line, first, i, j
        cdef const double* points = self.grid.points
        cdef vec* weights = self.grid.values
        cdef double x[MAX_RANK]
        cdef vec z[MAX_RANK]
        cdef vec along[MAX_RANK]
        cdef vec level, tilt, bow = splat(0.0), total, moment, square
        memset(sums, 0, sizeof(NodeSums))
        for j in range(r):
            along[j] = splat(j == last)
        solve_upper(lower, r, along)
        for j in range(r):
            bow = bow - along[j] * along[j] * 0.5
        for line in range(self.n_lines):
            self.grid.line = self.lines + line * r
            first, level, tilt = self.grid.line[last], -mode.value, splat(0.0)
            for j in range(last):
                x[j] = points[self.grid.line[j]]
                z[j], level = splat(x[j]), level + self.log_weights[self.grid.line[j]]
            z[last] = splat(0.0)
            solve_upper(lower, r, z)
            for j in range(r):
                z[j] = z[j] + mode.z[j]
                level, tilt = level - z[j] * z[j] * 0.5, tilt - z[j] * along[j]
            for i in range(first, n - first):  # along a line, -|z|^2 / 2 is a parabola
                weights[i] = level + self.log_weights[i] + (tilt + bow * points[i]) * points[i]
                self.grid.factors[i] = splat(1.0)
            sweep(self.family, ALONG_LINE, rows, count, &self.grid)

            total, moment, square = splat(0.0), splat(0.0), splat(0.0)
            for i in range(first, n - first):
                weights[i] = smaller(exponential(weights[i]) * self.grid.factors[i], splat(1e130))
                self.weighted_points[i] = weights[i] * points[i]
                total, moment = total + weights[i], moment + self.weighted_points[i]
                square = square + self.weighted_points[i] * points[i]
            sums.total, sums.x[last] = sums.total + total, sums.x[last] + moment
            sums.xx[last][last] = sums.xx[last][last] + square
            for j in range(last):
                sums.x[j], sums.xx[last][j] = sums.x[j] + total * x[j], sums.xx[last][j] + moment * x[j]
                for i in range(j + 1):
                    sums.xx[j][i] = sums.xx[j][i] + total * (x[j] * x[i])
            if has_extras(self.family):
                self.sum_slopes(r, rows, count, x, 3)
            else:
                self.sum_slopes(r, rows, count, x, 1)
        sums.total = larger(sums.total, splat(1e-200))

    cdef inline void sum_slopes(
        self, Py_ssize_t r, Row* rows, Py_ssize_t count, const double* x, Py_ssize_t width
    ) noexcept nogil:
        cdef Py_ssize_t n = self.grid.count, first = self.grid.line[r - 1], t, i, j
        cdef const vec* weights = self.grid.values
        cdef const vec* weighted_points = self.weighted_points
        cdef const vec* slopes
        cdef vec total, moment, da, db
        cdef bint with_b = has_b(self.family)
        cdef Row* row
        for t in range(count):
            row, slopes = rows + t, self.grid.slopes + t * n * width
            total, moment, da, db = splat(0.0), row.d_reach[r - 1], splat(0.0), splat(0.0)
            for i in range(first, n - first):
                total = total + weights[i] * slopes[i * width]
                moment = moment + weighted_points[i] * slopes[i * width]
                if width > 1:
                    da = da + weights[i] * slopes[i * width + 1]
                if width > 1 and with_b:
                    db = db + weights[i] * slopes[i * width + 2]
            row.d_eta, row.d_reach[r - 1] = row.d_eta + total, moment
            for j in range(r - 1):
                row.d_reach[j] = row.d_reach[j] + total * x[j]
            if width > 1:
                row.da_sum, row.db_sum = row.da_sum + da, row.db_sum + db

    cdef inline vec follow_grid(
        self, Py_ssize_t r, Row* rows, Py_ssize_t count, const Mode* mode, const Triangle* lower, const NodeSums* sums
    ) noexcept nogil:
        """Turn the rows' sums into derivatives. Return what the rest of the way to the mode would add to the value.

        With g the gradient of h, an exact rule has E[g] = 0 and inv(L) E[g x'] + I = 0. What is left of the first,
        `shift`, is the derivative in m. What is left of the second, `stretch`, gives that in L.
        """
        cdef Py_ssize_t t, i, j
        cdef vec scale = splat(1.0) / sums.total, gain = splat(0.0), on_bend, on_slope, d_eta
        cdef vec stretch[MAX_RANK][MAX_RANK]
        cdef vec shift[MAX_RANK]
        cdef vec column[MAX_RANK]
        cdef Row* row
        for j in range(r):
            for i in range(r):
                column[i] = sums.xx[max(i, j)][min(i, j)]
            solve_upper(lower, r, column)
            for i in range(r):
                column[i] = column[i] + mode.z[i] * sums.x[j]
            solve_lower(lower, r, column)
            for i in range(j + 1):
                stretch[j][i] = -column[i]
            shift[j] = -sums.x[j]
        solve_upper(lower, r, shift)
        for t in range(count if self.grid.count > 1 else 0):
            for j in range(r):
                for i in range(j + 1):
                    stretch[j][i] = stretch[j][i] + rows[t].scaled[i] * rows[t].d_reach[j]
        for j in range(r):
            shift[j] = shift[j] * scale - mode.z[j]
            for i in range(j + 1):
                stretch[j][i] = stretch[j][i] * scale + <double> (i == j)
                stretch[i][j] = stretch[j][i]

        # L moves with each row's bend, and with its reach.
        for t in range(count):
            row, on_bend = rows + t, splat(0.0)
            for i in range(r):
                column[i] = splat(0.0)
                for j in range(r):
                    column[i] = column[i] + stretch[i][j] * row.scaled[j]
                on_bend = on_bend + column[i] * row.scaled[i]
            on_bend = where_less(row.at.bend, splat(0.0), on_bend * 0.5, splat(0.0))
            d_eta = row.d_eta * scale + on_bend * row.twist
            row.d_eta = d_eta
            for j in range(r):
                row.d_reach[j] = row.d_reach[j] * scale + column[j] * smaller(row.at.bend, splat(0.0))
                shift[j] = shift[j] + d_eta * row.reach[j]
            if has_extras(self.family):
                row.d_a = row.d_a + row.da_sum * scale + on_bend * row.da_bend
                row.d_b = row.d_b + row.db_sum * scale + on_bend * row.db_bend

        # m moves so as to keep the gradient of h at zero.
        solve_lower(&mode.curvature, r, shift)
        solve_upper(&mode.curvature, r, shift)
        for t in range(count):
            row, on_slope = rows + t, splat(0.0)
            for j in range(r):
                on_slope, column[j] = on_slope + shift[j] * row.reach[j], row.d_reach[j]
            d_eta = row.d_eta + on_slope * row.at.bend
            row.d_eta = d_eta
            solve_upper(lower, r, column)
            for j in range(r):
                row.d_reach[j] = column[j] + d_eta * mode.z[j] + row.at.slope * shift[j]
            if has_extras(self.family):
                row.d_a, row.d_b = row.d_a + on_slope * row.da_slope, row.d_b + on_slope * row.db_slope
        for j in range(r):
            gain = gain + shift[j] * mode.gradient[j]
        return gain


cdef inline void find_mode(
    int family, Py_ssize_t r, Row* rows, Py_ssize_t count, vec* start, double tolerance, Mode* mode
) noexcept nogil:
    """Newton's method. A lane whose step lost ground goes back, and tries a shorter one. The rows end at the mode."""
    cdef Py_ssize_t t, j, _
    cdef vec step[MAX_RANK]
    cdef vec newton[MAX_RANK]
    cdef vec best[MAX_RANK]
    cdef vec best_value = splat(-INFINITY), value, eta, longest, distance, bar
    for j in range(r):
        best[j], step[j] = start[j], splat(0.0)
    for _ in range(MODE_STEPS):
        value = splat(0.0)
        for j in range(r):
            mode.z[j] = best[j] + step[j]
            value, newton[j] = value - mode.z[j] * mode.z[j] * 0.5, -mode.z[j]
        for t in range(count):
            eta = rows[t].visit.eta
            for j in range(r):
                eta = eta + rows[t].reach[j] * mode.z[j]
            rows[t].centre = eta
        mode.value = value + sweep(family, AT_CENTRES, rows, count, NULL)
        for t in range(count):
            for j in range(r):
                newton[j] = newton[j] + rows[t].at.slope * rows[t].reach[j]
        for j in range(r):
            mode.gradient[j] = newton[j]
        measure_curvature(r, rows, count, False, &mode.curvature)
        distance = solve_lower(&mode.curvature, r, newton)
        bar = best_value - magnitude(mode.value) * 1e-13 - 1e-13
        solve_upper(&mode.curvature, r, newton)
        if not any_less(splat(tolerance), where_less(mode.value, bar, splat(1.0), distance)):
            break
        longest = splat(3.0)  # no step moves any eta by more
        for t in range(count):
            eta = splat(0.0)
            for j in range(r):
                eta = eta + rows[t].reach[j] * newton[j]
            longest = larger(longest, magnitude(eta))
        for j in range(r):
            best[j] = where_less(mode.value, bar, best[j], mode.z[j])
            step[j] = where_less(mode.value, bar, step[j] * 0.3, newton[j] * (splat(3.0) / longest))
        best_value = where_less(mode.value, bar, best_value, mode.value)
    for j in range(r):  # in a lane that did not get near, Newton's method is no guide
        mode.gradient[j] = where_less(distance, splat(0.1), mode.gradient[j], splat(0.0))
        mode.step[j] = where_less(distance, splat(0.1), newton[j], splat(0.0))
        start[j] = where_less(distance, splat(0.1), mode.z[j] + newton[j], splat(0.0))


cdef inline void measure_curvature(
    Py_ssize_t r, const Row* rows, Py_ssize_t count, bint concave_only, Triangle* out
) noexcept nogil:
    """That of -h; if `concave_only`, without the rows whose density bends upwards."""
    cdef Py_ssize_t t, i, j
    cdef Triangle matrix
    cdef vec weighted
    for i in range(r):
        for j in range(i + 1):
            matrix.at[i][j] = splat(i == j)
    for t in range(count):
        for i in range(r):
            weighted = (smaller(rows[t].at.bend, splat(0.0)) if concave_only else rows[t].at.bend) * rows[t].reach[i]
            for j in range(i + 1):
                matrix.at[i][j] = matrix.at[i][j] - weighted * rows[t].reach[j]
    factorise(&matrix, r, out)


cdef inline void factorise(const Triangle* matrix, Py_ssize_t size, Triangle* out) noexcept nogil:
    """The pivots have a floor, for a density that is not concave. Otherwise none is under 1 but by rounding."""
    cdef Py_ssize_t i, j, n
    cdef vec total
    for i in range(size):
        for j in range(i + 1):
            total = matrix.at[i][j]
            for n in range(j):
                total = total - out.at[i][n] * out.at[j][n]
            if j < i:
                out.at[i][j] = total * out.at[j][j]
            else:
                out.at[i][i] = splat(1.0) / square_root(larger(total, splat(0.05)))


cdef inline vec solve_lower(const Triangle* lower, Py_ssize_t size, vec* values) noexcept nogil:
    """In place; return the result's squared length."""
    cdef Py_ssize_t i, j
    cdef vec length = splat(0.0)
    for i in range(size):
        for j in range(i):
            values[i] = values[i] - lower.at[i][j] * values[j]
        values[i] = values[i] * lower.at[i][i]
        length = length + values[i] * values[i]
    return length


cdef inline void solve_upper(const Triangle* lower, Py_ssize_t size, vec* values) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            values[i] = values[i] - lower.at[j][i] * values[j]
        values[i] = values[i] * lower.at[i][i]
