# The density and scores of y_t = x_t' (eta + b) + c_t s_t + e_t, less the constant in 2 pi. The random effects
# b ~ N(0, Psi) cover the first q columns, e_t ~ N(0, h_t), and the serial process is s_t = phi_t s_(t-1) + N(0, Q_t).
#
# A recorded program computes x_t, c_t, h_t, phi_t and Q_t, called a row's entries, and their derivatives in the
# parameters. The state is (b, s_t), and z_t is its loadings. The Kalman filter gives the gain K_t, and the state's
# covariance P_t after row t. The smoother (Durbin and Koopman 2012, chapter 4) goes back with r and N, the gradient and
# curvature of the later rows' log-density in the state. With u = inv(Sigma) (y - mean), D = diag(inv(Sigma)), and a_t
# the smoothed state, the scores are
#
#     h_t: (u_t^2 - D_t) / 2        z_t: u_t a_t - (K_t - P_t N K_t)
#     Q_t: (r_s^2 - N_ss) / 2       phi_t: r_s a_(t-1),s - (N diag(1, phi_t) P_(t-1))_ss
#     Psi: (r_b r_b' - N_bb) / 2
#
# Each is a product of two things that depend on y, less an `expected` part that classes can share.

cdef enum:
    # The entries that follow the columns; and the data that precede a row's leaves.
    LOADING = 0, NOISE = 1, KEPT = 2, ADDED = 3
    OUTCOME = 0, PRESENT = 1, VARIANCE = 2, LEAVES = 3

cdef double STEP = 1e-7  # in a parameter, for the information


cdef struct Blocks:
    Py_ssize_t* row_start
    vec* data
    vec* covariates


@final
cdef class StateSpace(Term):
    """A class's parameters: eta's coefficients (covariates x columns), Psi's lower triangle, the program's, and then
    any variances from which each row picks one, as the program's first leaf.
    """

    cdef Py_ssize_t n_columns, n_covariates, n_random, n_globals, n_variances, n_nodes, n_slopes, n_typical
    cdef Py_ssize_t width, most_rows, stride, leaves_at
    cdef bint serial, shaped
    cdef const double* internal
    cdef const Py_ssize_t* nodes
    cdef const double* constants
    cdef const Py_ssize_t* outputs  # the entries' nodes, then those of the slopes
    cdef const Py_ssize_t* slopes   # (slopes, 2): of which entry, and along which parameter; -1 for the row's variance
    cdef Blocks blocks, typical
    cdef vec* typical_weights
    cdef Series* values             # by node
    cdef vec* invariant             # (classes + 1, nodes that are the same in all rows)
    cdef vec* filtered              # by row: 1 / f, K, then P
    cdef vec* expected              # (entries, rows)
    cdef vec* curvature             # N before the first row
    cdef vec* smoothed              # (3, 1 + rows): u, the serial state and r_s
    cdef vec* state                 # eta + b
    cdef vec* scores                # (classes, CHUNK, parameters)
    cdef vec* baseline              # likewise, with a `split`: the scores of -log|Sigma| / 2
    cdef vec* determinants          # (classes, CHUNK)
    cdef Py_ssize_t* owner          # the first of the neighbouring classes that have the same covariance
    cdef vec* shares
    cdef vec* smallest
    cdef vec* changes               # (1 + parameters, 2, rows)
    cdef double* moved

    def __init__(self, program, packed, typical, typical_weights, Py_ssize_t n_classes, Py_ssize_t n_random):
        """The information is that of the `typical` subjects, whose outcomes are standard normal draws."""
        cdef Py_ssize_t w = packed.n_columns, rows = max(packed.most_rows, typical.most_rows), n = n_random + 1, i
        self.n_blocks, self.n_covariates = packed.covariates.shape[:2]
        self.n_classes, self.n_columns, self.n_random, self.most_rows = n_classes, w, n_random, rows
        self.n_globals, self.n_variances, self.n_nodes = program.n_parameters, packed.n_extras, len(program.nodes)
        self.n_slopes, self.n_typical = len(program.slopes), len(typical.covariates)
        self.width, self.leaves_at = LEAVES + program.n_design - (self.n_variances > 0), program.design_at
        if {packed.data.shape[1:], typical.data.shape[1:]} != {(self.width, LANES)} or n_random > min(w, MAX_RANDOM):
            raise ValueError("The visits do not suit this instruction set or this program.")
        self.serial, self.shaped = program.serial, (program.slopes[:, 0] < n_random).any()
        self.n_parameters = self.n_covariates * w + triangular(n_random) + self.n_globals + self.n_variances
        self.nodes, self.constants = self.indices(program.nodes.reshape(-1)), self.doubles(program.constants)
        self.outputs, self.slopes = self.indices(program.outputs), self.indices(program.slopes.reshape(-1))
        self.blocks, self.typical = self.hold(packed), self.hold(typical)
        self.typical_weights = self.vectors(typical_weights)
        self.values = <Series*> self.indices(np.zeros(2 * self.n_nodes, np.intp))
        cdef vec* by_row = self.scratch((self.n_nodes - self.leaves_at) * rows)
        for i in range(self.leaves_at, self.n_nodes):
            self.values[i] = Series(by_row + (i - self.leaves_at) * rows, 1)
        self.invariant = self.scratch((n_classes + 1) * self.leaves_at)
        self.filtered, self.expected = self.scratch(rows * (1 + n + n * n)), self.zeros((w + 4) * rows)
        self.curvature, self.smoothed, self.state = self.scratch(n * n), self.zeros(3 * (1 + rows)), self.scratch(w)
        self.scores = self.scratch(n_classes * CHUNK * self.n_parameters)
        self.baseline = self.scratch(n_classes * CHUNK * self.n_parameters)
        self.determinants, self.owner = self.scratch(n_classes * CHUNK), self.indices(np.zeros(n_classes, np.intp))
        self.shares, self.smallest = self.scratch(n_classes), self.scratch(1)
        self.changes = self.scratch((1 + self.n_parameters) * 2 * typical.most_rows)
        self.moved = self.doubles(np.empty(self.n_parameters))

    cdef Blocks hold(self, packed):
        return Blocks(self.indices(packed.row_start), self.vectors(packed.data), self.vectors(packed.covariates))

    cdef void begin(self, const double* internal, Py_ssize_t stride) noexcept nogil:
        cdef Py_ssize_t psi = self.n_covariates * self.n_columns, size = (self.n_parameters - psi) * sizeof(double), k
        self.internal, self.stride = internal, stride
        self.smallest[0] = splat(1.0)
        for k in range(self.n_classes):
            self.set_invariant(k, internal + k * stride)
            self.shares[k] = splat(0.0)
            self.owner[k] = k
            if k and not memcmp(internal + k * stride + psi, internal + (k - 1) * stride + psi, size):
                self.owner[k] = self.owner[k - 1]

    cdef void set_invariant(self, Py_ssize_t slot, const double* parameters) noexcept nogil:
        cdef vec* values = self.invariant + slot * self.leaves_at
        cdef Py_ssize_t j
        for j in range(self.n_globals):
            values[j] = splat(parameters[self.n_parameters - self.n_variances - self.n_globals + j])
        run_forward(self.nodes, self.constants, values, self.n_globals, self.leaves_at)

    cdef double smallest_variance(self) noexcept nogil:
        return least_lane(self.smallest[0])

    cdef inline Series entry(self, Py_ssize_t which) noexcept nogil:
        return self.values[self.outputs[which]]

    cdef void set_entries(self, Py_ssize_t slot, const double* parameters, vec* data, Py_ssize_t rows) noexcept nogil:
        cdef const double* variances = parameters + self.n_parameters - self.n_variances
        cdef double* picked = <double*> self.values[self.leaves_at].first
        cdef Py_ssize_t first = self.leaves_at + (self.n_variances > 0), n_leaves = self.width - LEAVES, i, t
        for i in range(self.leaves_at):
            self.values[i].first = self.invariant + slot * self.leaves_at + i
        for t in range(rows if self.n_variances else 0):
            for i in range(LANES):
                picked[t * LANES + i] = variances[<Py_ssize_t> lane(data[t * self.width + VARIANCE], i)]
        for i in range(n_leaves):
            self.values[first + i] = Series(data + LEAVES + i, self.width)
        run_over_rows(self.nodes, self.constants, self.values, first + n_leaves, self.n_nodes, rows)

    cdef void log_densities(self, Py_ssize_t first, Py_ssize_t count, vec* out) noexcept nogil:
        cdef Py_ssize_t q = self.n_random, block
        for block in range(first, first + count):
            if q == 0 and self.serial:
                self.serve(0, True, block, out + block - first)
            elif q == 1 and self.serial:
                self.serve(1, True, block, out + block - first)
            elif q == 2 and self.serial:
                self.serve(2, True, block, out + block - first)
            elif q == 2:
                self.serve(2, False, block, out + block - first)
            elif q == 4 and not self.serial:
                self.serve(4, False, block, out + block - first)
            else:
                self.serve(q, self.serial, block, out + block - first)

    cdef inline void serve(self, Py_ssize_t q, bint serial, Py_ssize_t block, vec* out) noexcept nogil:
        cdef Py_ssize_t rows = self.blocks.row_start[block + 1] - self.blocks.row_start[block], k
        cdef Py_ssize_t psi = self.n_covariates * self.n_columns, at
        cdef vec* data = self.blocks.data + self.blocks.row_start[block] * self.width
        cdef const vec* covariates = self.blocks.covariates + block * self.n_covariates
        cdef const double* parameters
        cdef vec* scores
        cdef vec log_determinant = splat(0.0)
        for k in range(self.n_classes):
            parameters, at = self.internal + k * self.stride, k * CHUNK + (block & (CHUNK - 1))
            if self.owner[k] == k:
                self.set_entries(k, parameters, data, rows)
                log_determinant = self.filter_covariance(q, serial, parameters + psi, data, rows)
                self.smooth_covariance(q, serial, rows)
                if self.split:
                    self.determinants[at] = log_determinant
                    self.write_baseline(covariates, data, rows, self.baseline + at * self.n_parameters)
            scores = self.scores + at * self.n_parameters
            self.set_residuals(parameters, covariates, Series(data + OUTCOME, self.width), rows)
            out[k * CHUNK] = (log_determinant + self.filter_state(q, serial, rows)) * -0.5
            self.smooth_state(q, serial, rows, scores + psi)
            self.write_scores(covariates, data, rows, scores)

    cdef void write_baseline(self, const vec* covariates, const vec* data, Py_ssize_t rows, vec* scores) noexcept nogil:
        """They are the scores of a subject whose residuals are all zero."""
        cdef vec* psi_scores = scores + self.n_covariates * self.n_columns
        cdef Py_ssize_t i, j
        memset(self.smoothed, 0, 3 * (1 + self.most_rows) * sizeof(vec))
        memset(self.state, 0, self.n_columns * sizeof(vec))
        for i in range(self.n_random):
            for j in range(i + 1):
                psi_scores[triangular(i) + j] = self.curvature[triangular(i) + j] * (-0.5 if i == j else -1.0)
        self.write_scores(covariates, data, rows, scores)

    cdef void log_determinants(self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, vec* out) noexcept nogil:
        memcpy(out, self.determinants + self.owner[k] * CHUNK + (first & (CHUNK - 1)), count * sizeof(vec))

    cdef inline void loadings(self, Py_ssize_t q, bint serial, Series* z) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(q + serial):
            z[i] = self.entry(i if i < q else self.n_columns + LOADING)

    cdef inline vec filter_covariance(
        self, Py_ssize_t q, bint serial, const double* psi, const vec* data, Py_ssize_t rows
    ) noexcept nogil:
        """Return log|Sigma|."""
        cdef Py_ssize_t n = q + serial, w = self.n_columns, width = self.width, t, i, j
        cdef Py_ssize_t first_kept = 0 if self.shaped else q  # of the rows of P that the smoother needs
        cdef Series noise = self.entry(w + NOISE), kept = self.entry(w + KEPT), added = self.entry(w + ADDED)
        cdef Series z[MAX_RANDOM + 1]
        cdef vec matrix[MAX_RANDOM + 1][MAX_RANDOM + 1]
        cdef vec along[MAX_RANDOM + 1]
        cdef vec* row = self.filtered
        cdef vec f, present, inverse, gain, product = splat(1.0), total = splat(0.0), smallest = self.smallest[0]
        self.loadings(q, serial, z)
        for i in range(n):
            for j in range(i + 1):
                matrix[i][j] = splat(psi[triangular(i) + j] if i < q else 0.0)
        for t in range(rows):
            if serial:
                for j in range(q):
                    matrix[q][j] = matrix[q][j] * at_row(kept, t)
                matrix[q][q] = matrix[q][q] * (at_row(kept, t) * at_row(kept, t)) + at_row(added, t)
            f, present = at_row(noise, t), data[t * width + PRESENT]
            for i in range(n):
                along[i] = matrix[i][0] * at_row(z[0], t)
                for j in range(1, n):
                    along[i] = along[i] + matrix[max(i, j)][min(i, j)] * at_row(z[j], t)
                f = f + along[i] * at_row(z[i], t)
            f = where_less(splat(0.0), present, f, splat(1.0))
            smallest = smaller(smallest, f)
            # Rounding can leave no variance where a subject's own shape is absurd. Their density is then next to none.
            f = where_less(splat(0.0), f, f, splat(1e30))
            inverse, product = present / f, product * f
            row[0] = inverse
            for i in range(n):
                gain = along[i] * inverse
                row[1 + i] = gain
                for j in range(i + 1):
                    matrix[i][j] = matrix[i][j] - gain * along[j]
            for i in range(n):
                for j in range(n if i >= first_kept else 0):
                    row[1 + n + i * n + j] = matrix[max(i, j)][min(i, j)]
            row += 1 + n + n * n
            if t & 7 == 7:  # before the product can leave the range of a double
                total, product = total + log_positive(product), splat(1.0)
        self.smallest[0] = smallest
        return total + log_positive(product)

    cdef inline void smooth_covariance(self, Py_ssize_t q, bint serial, Py_ssize_t rows) noexcept nogil:
        """Fill `expected` and `curvature`."""
        cdef Py_ssize_t n = q + serial, w = self.n_columns, most = self.most_rows, size = 1 + n + n * n, t, i, j
        cdef Py_ssize_t first_kept = 0 if self.shaped else q
        cdef Series kept = self.entry(w + KEPT)
        cdef Series z[MAX_RANDOM + 1]
        cdef vec matrix[MAX_RANDOM + 1][MAX_RANDOM + 1]
        cdef vec along[MAX_RANDOM + 1]
        cdef vec* expected = self.expected
        cdef const vec* row
        cdef vec precision, total
        self.loadings(q, serial, z)
        for i in range(n):
            for j in range(i + 1):
                matrix[i][j] = splat(0.0)
        for t in range(rows - 1, -1, -1):
            row = self.filtered + t * size
            precision = row[0]
            for i in range(n):
                along[i] = matrix[i][0] * row[1]
                for j in range(1, n):
                    along[i] = along[i] + matrix[max(i, j)][min(i, j)] * row[1 + j]
                precision = precision + along[i] * row[1 + i]
            expected[(w + NOISE) * most + t] = precision
            for i in range(n):
                if i >= first_kept:
                    total = row[1 + i]
                    for j in range(n):
                        total = total - row[1 + n + i * n + j] * along[j]
                    expected[(i if i < q else w + LOADING) * most + t] = total
                for j in range(i + 1):
                    total = at_row(z[j], t) * precision - along[j]
                    matrix[i][j] = matrix[i][j] + at_row(z[i], t) * total - along[i] * at_row(z[j], t)
            if serial:
                expected[(w + ADDED) * most + t] = matrix[q][q]
                matrix[q][q], total = matrix[q][q] * at_row(kept, t), splat(0.0)
                for j in range(n):
                    if t:
                        total = total + matrix[q][j] * (row - size)[1 + n + q * n + j]
                    matrix[q][j] = matrix[q][j] * at_row(kept, t)
                expected[(w + KEPT) * most + t] = total
        for i in range(q):
            for j in range(i + 1):
                self.curvature[triangular(i) + j] = matrix[i][j]

    cdef void set_residuals(
        self, const double* parameters, const vec* covariates, Series y, Py_ssize_t rows
    ) noexcept nogil:
        """From the mean of the class, in the place of u."""
        cdef Py_ssize_t w = self.n_columns, t, j, c
        cdef vec* residuals = self.smoothed + 1
        cdef vec coefficient
        cdef Series column
        for j in range(w):
            coefficient, column = splat(parameters[j]), self.entry(j)
            for c in range(1, self.n_covariates):
                coefficient = coefficient + covariates[c] * parameters[c * w + j]
            self.state[j] = coefficient
            for t in range(rows):
                residuals[t] = at_row(y, t) - at_row(column, t) * coefficient
            y = Series(residuals, 1)

    cdef inline vec filter_state(self, Py_ssize_t q, bint serial, Py_ssize_t rows) noexcept nogil:
        """Turn the residuals into the filter's errors over their variances. Return the squared distance."""
        cdef Py_ssize_t n = q + serial, t, i
        cdef Series kept = self.entry(self.n_columns + KEPT)
        cdef Series z[MAX_RANDOM + 1]
        cdef vec state[MAX_RANDOM + 1]
        cdef vec* errors = self.smoothed + 1
        cdef vec* process = errors + 1 + self.most_rows
        cdef const vec* row = self.filtered
        cdef vec error, total = splat(0.0)
        self.loadings(q, serial, z)
        for i in range(n):
            state[i] = splat(0.0)
        for t in range(rows):
            error = errors[t]
            if serial:
                state[q] = state[q] * at_row(kept, t)
            for i in range(n):
                error = error - at_row(z[i], t) * state[i]
            for i in range(n):
                state[i] = state[i] + row[1 + i] * error
            if serial:
                process[t] = state[q]
            errors[t], total = error * row[0], total + error * row[0] * error
            row += 1 + n + n * n
        for i in range(q):
            self.state[i] = self.state[i] + state[i]
        return total

    cdef inline void smooth_state(self, Py_ssize_t q, bint serial, Py_ssize_t rows, vec* psi_scores) noexcept nogil:
        """Fill `smoothed`."""
        cdef Py_ssize_t n = q + serial, t, i, j
        cdef Series kept = self.entry(self.n_columns + KEPT)
        cdef Series z[MAX_RANDOM + 1]
        cdef vec r[MAX_RANDOM + 1]
        cdef vec* errors = self.smoothed + 1
        cdef vec* process = errors + 1 + self.most_rows
        cdef vec* pulls = process + 1 + self.most_rows
        cdef const vec* row
        cdef vec u, level
        self.loadings(q, serial, z)
        for i in range(n):
            r[i] = splat(0.0)
        for t in range(rows - 1, -1, -1):
            row, u = self.filtered + t * (1 + n + n * n), errors[t]
            for i in range(n):
                u = u - row[1 + i] * r[i]
            if serial:
                level = process[t]
                for i in range(n):
                    level = level + row[1 + n + q * n + i] * r[i]
                process[t] = level
            for i in range(n):
                r[i] = r[i] + at_row(z[i], t) * u
            errors[t] = u
            if serial:
                pulls[t], r[q] = r[q], r[q] * at_row(kept, t)
        for i in range(q):
            for j in range(i + 1):
                level = r[i] * r[j] - self.curvature[triangular(i) + j]
                psi_scores[triangular(i) + j] = level * (0.5 if i == j else 1.0)

    cdef void write_scores(self, const vec* covariates, const vec* data, Py_ssize_t rows, vec* scores) noexcept nogil:
        """All but those of Psi."""
        cdef Py_ssize_t w = self.n_columns, t, i, j, which, parameter
        cdef vec* variances = scores + self.n_parameters - self.n_variances
        cdef vec* own = variances - self.n_globals
        cdef vec* u = self.smoothed + 1
        cdef vec* process = u + 1 + self.most_rows
        cdef vec* pulls = process + 1 + self.most_rows
        cdef const vec* left
        cdef const vec* expected
        cdef Series right, slope
        cdef vec total
        cdef double half
        for j in range(w):
            total, right = splat(0.0), self.entry(j)
            for t in range(rows):
                total = total + u[t] * at_row(right, t)
            scores[j] = total
            for i in range(1, self.n_covariates):
                scores[i * w + j] = total * covariates[i]
        for j in range(self.n_globals + self.n_variances):
            own[j] = splat(0.0)
        for j in range(self.n_slopes):
            which, parameter, slope = self.slopes[2 * j], self.slopes[2 * j + 1], self.entry(w + 4 + j)
            left, expected, half = u if which < w + KEPT else pulls, self.expected + which * self.most_rows, 1
            if which < w:
                right = Series(self.state + which, 0)
            elif which == w + LOADING or which == w + KEPT:
                right = Series(process - (which == w + KEPT), 1)
            else:
                right, half = Series(<vec*> left, 1), 0.5
            if parameter >= 0:
                total = splat(0.0)
                for t in range(rows):
                    total = total + (left[t] * at_row(right, t) - expected[t]) * at_row(slope, t)
                own[parameter] = own[parameter] + total * half
                continue
            for t in range(rows):
                total = (left[t] * at_row(right, t) - expected[t]) * at_row(slope, t) * half
                for i in range(LANES):
                    parameter = <Py_ssize_t> lane(data[t * self.width + VARIANCE], i)
                    (<double*> variances)[parameter * LANES + i] += lane(total, i)

    cdef void add_scores(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums
    ) noexcept nogil:
        cdef vec excess[CHUNK]
        cdef Py_ssize_t b
        add_weighted(self.scores, self.n_parameters, k, first, count, weights, sums)
        if self.split:
            for b in range(count):
                excess[b] = weights[self.split + b] - weights[b]
            add_weighted(self.baseline, self.n_parameters, self.owner[k], first, count, excess, sums)

    cdef void add_information(self, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums) noexcept nogil:
        cdef Py_ssize_t k, b, row
        cdef vec has_visits, smallest = self.smallest[0]
        for k in range(self.n_classes):
            for b in range(count):
                row = self.blocks.row_start[first + b]
                if row < self.blocks.row_start[first + b + 1]:
                    has_visits = self.blocks.data[row * self.width + PRESENT]
                    self.shares[k] = self.shares[k] + weights[k * CHUNK + b] * has_visits
            for b in range(self.n_typical if first + count == self.n_blocks else 0):
                self.add_block_information(k, b, sums + k * triangular(self.n_parameters))
        self.smallest[0] = smallest

    cdef void add_block_information(self, Py_ssize_t k, Py_ssize_t block, vec* sums) noexcept nogil:
        """The sum of de de' / f + df df' / (2 f^2) over the filter's errors e and their variances f (Harvey 1989).

        Its mean over data from the model is the expected information, so the outcomes are drawn from the class.
        """
        cdef Py_ssize_t rows = self.typical.row_start[block + 1] - self.typical.row_start[block], p, other, t
        cdef Py_ssize_t q = self.n_random, n = q + self.serial, psi = self.n_covariates * self.n_columns
        cdef vec* data = self.typical.data + self.typical.row_start[block] * self.width
        cdef const vec* covariates = self.typical.covariates + block * self.n_covariates
        cdef const double* parameters = self.internal + k * self.stride
        cdef const vec* errors = self.smoothed + 1
        cdef vec* y = self.changes
        cdef vec* roots = y + rows  # of 1 / f
        cdef vec* change
        cdef vec weight = self.typical_weights[block] * (sum_lanes(self.shares[k]) / (STEP * STEP)), total, f
        self.set_entries(k, parameters, data, rows)
        self.filter_any_covariance(parameters + psi, data, rows)
        self.draw(parameters, covariates, data, rows, y, roots)
        memcpy(self.moved, parameters, self.n_parameters * sizeof(double))
        for p in range(self.n_parameters):
            self.moved[p] += STEP
            if p >= psi + triangular(q):
                self.set_invariant(self.n_classes, self.moved)
                self.set_entries(self.n_classes, self.moved, data, rows)
            if p >= psi:
                self.filter_any_covariance(self.moved + psi, data, rows)
            self.set_residuals(self.moved, covariates, Series(y, 1), rows)
            self.filter_any_state(rows)
            self.moved[p] = parameters[p]
            change = y + (1 + p) * 2 * rows
            for t in range(rows):
                f = splat(1.0) / larger(self.filtered[t * (1 + n + n * n)], splat(1e-100))
                change[t] = errors[t] * f * roots[t] - data[t * self.width + OUTCOME]
                change[rows + t] = (f * roots[t] * roots[t] - data[t * self.width + PRESENT]) * sqrt(0.5)
            for other in range(p + 1):
                total = splat(0.0)
                for t in range(2 * rows):
                    total = total + change[t] * y[(1 + other) * 2 * rows + t]
                sums[triangular(p) + other] = sums[triangular(p) + other] + weight * total

    cdef void draw(
        self, const double* parameters, const vec* covariates, const vec* data, Py_ssize_t rows, vec* y, vec* roots
    ) noexcept nogil:
        """The outcomes whose standardised errors in the filter are those of the data."""
        cdef Py_ssize_t q = self.n_random, n = q + self.serial, t, i
        cdef Series z[MAX_RANDOM + 1]
        cdef vec state[MAX_RANDOM + 1]
        cdef vec error, zero = splat(0.0)
        cdef const vec* row
        self.set_residuals(parameters, covariates, Series(&zero, 0), rows)
        self.loadings(q, self.serial, z)
        for i in range(n):
            state[i] = zero
        for t in range(rows):
            row = self.filtered + t * (1 + n + n * n)
            roots[t] = square_root(row[0])
            error = data[t * self.width + OUTCOME] / larger(roots[t], splat(1e-100))
            y[t] = error - self.smoothed[1 + t]
            if self.serial:
                state[q] = state[q] * at_row(self.entry(self.n_columns + KEPT), t)
            for i in range(n):
                y[t], state[i] = y[t] + at_row(z[i], t) * state[i], state[i] + row[1 + i] * error

    cdef void filter_any_covariance(self, const double* psi, const vec* data, Py_ssize_t rows) noexcept nogil:
        self.filter_covariance(self.n_random, self.serial, psi, data, rows)

    cdef void filter_any_state(self, Py_ssize_t rows) noexcept nogil:
        self.filter_state(self.n_random, self.serial, rows)
