# The density and scores of y ~ N(mu, Sigma), where a recorded program computes mu and Sigma from the parameters and
# from each lane's times and covariates. With r the residuals, P = inv(Sigma) and u = P r, the scores are
#
#     mu: u        Sigma: (u u' - P) / 2
#
# and running the program backwards carries them to the parameters. The program has three stages, each run no more
# often than its inputs change: once per pass, once per design (times, group and gaps), and once per block.

cdef struct Rows:
    vec* y
    vec* mask
    vec* design
    vec* covariates
    Py_ssize_t* design_number
    Py_ssize_t* alike  # how many blocks from each one on have its design


cdef struct Inverse:
    Py_ssize_t size       # rows that some lane has observed
    Py_ssize_t* active    # which
    vec* precision        # (size, size), zero in lanes that lack either row; then log|Sigma|


@final
cdef class Moments(Term):
    """A class's parameters are the program's first leaves."""

    cdef Py_ssize_t n_rows, n_nodes, n_design, n_covariates, design_at, covariates_at, n_typical, last_inverted
    cdef Py_ssize_t* nodes
    cdef double* constants
    cdef Py_ssize_t* means
    cdef Py_ssize_t* covariances
    cdef Rows data, typical
    cdef vec* typical_weights
    cdef vec* values           # (classes, nodes)
    cdef vec* adjoints         # likewise
    cdef Py_ssize_t* loaded    # the design that each class's values are at
    cdef Py_ssize_t* owner     # (classes, CHUNK): the class whose inverse serves that slot
    cdef Py_ssize_t* active    # (CHUNK + 1, 1 + rows); the last is for the information
    cdef vec* inverses         # (classes, CHUNK, rows * rows + 1)
    cdef vec* solved           # (classes, rows, CHUNK): u
    cdef vec* shares
    cdef vec* smallest
    cdef vec* work
    cdef vec* changes          # per parameter: the slope of mu, then the nonzero slopes of Sigma
    cdef Py_ssize_t* changed   # per parameter: how many of those there are, and their rows and columns

    def __init__(self, program, rows, typical, Py_ssize_t n_classes):
        """The information is that of the `typical` rows, which stand in for all."""
        cdef Py_ssize_t D = rows.y.shape[1], K = n_classes, square = D * D + 1
        self.n_blocks, self.n_typical, self.n_classes, self.n_rows = len(rows.y), len(typical.y), K, D
        self.n_parameters, self.n_nodes = program.n_parameters, len(program.nodes)
        self.n_design, self.design_at = program.n_design, program.design_at
        self.n_covariates, self.covariates_at = program.n_covariates, program.covariates_at
        self.nodes = self.indices(program.nodes.reshape(-1))
        self.constants = self.doubles(program.constants)
        if len(program.outputs) != D + triangular(D):
            raise ValueError("The program does not give the means, and then the covariances' lower triangle.")
        self.means = self.indices(program.outputs)
        self.covariances = self.means + D
        self.data, self.typical = self.hold(rows), self.hold(typical)
        self.typical_weights = self.vectors(typical.weights)
        self.values, self.adjoints = self.scratch(K * self.n_nodes), self.scratch(K * self.n_nodes)
        self.loaded, self.owner = self.indices(np.empty(K, np.intp)), self.indices(np.empty(K * CHUNK, np.intp))
        self.active = self.indices(np.empty((CHUNK + 1) * (1 + D), np.intp))
        self.inverses, self.solved = self.scratch(K * CHUNK * square), self.scratch(K * D * CHUNK)
        self.shares = self.scratch(K + 1)
        self.smallest = self.shares + K
        self.work = self.scratch(3 * square + (2 + CHUNK) * D + self.n_nodes)
        self.changes = self.scratch(self.n_parameters * (D + triangular(D)))
        self.changed = self.indices(np.empty(self.n_parameters * (1 + 2 * triangular(D)), np.intp))

    cdef Rows hold(self, rows):
        widths = self.n_rows, self.n_rows, self.n_design, self.n_covariates
        if [array.shape for array in rows[:4]] != [(len(rows.design_number), width, LANES) for width in widths]:
            raise ValueError("The rows do not suit this instruction set or this program.")
        return Rows(
            self.vectors(rows.y),
            self.vectors(rows.mask),
            self.vectors(rows.design),
            self.vectors(rows.covariates),
            self.indices(rows.design_number),
            self.indices(rows.alike),
        )

    cdef void begin(self, const double* internal, Py_ssize_t stride) noexcept nogil:
        cdef Py_ssize_t k, j
        cdef vec* values
        self.last_inverted = -1
        self.smallest[0] = splat(1.0)
        memset(self.adjoints, 0, self.n_classes * self.n_nodes * sizeof(vec))
        for k in range(self.n_classes):
            values = self.values + k * self.n_nodes
            for j in range(self.n_parameters):
                values[j] = splat(internal[k * stride + j])
            run_forward(self.nodes, self.constants, values, self.n_parameters, self.design_at)
            self.loaded[k] = -1
            self.shares[k] = splat(0.0)

    cdef double smallest_variance(self) noexcept nogil:
        return least_lane(self.smallest[0])

    cdef inline void load_design(self, vec* values, Rows* rows, Py_ssize_t block) noexcept nogil:
        memcpy(values + self.design_at, rows.design + block * self.n_design, self.n_design * sizeof(vec))
        run_forward(self.nodes, self.constants, values, self.design_at + self.n_design, self.covariates_at)

    cdef inline void load_covariates(self, vec* values, Rows* rows, Py_ssize_t block) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.n_covariates):
            values[self.covariates_at + j] = rows.covariates[block * self.n_covariates + j]
        run_forward(self.nodes, self.constants, values, self.covariates_at + self.n_covariates, self.n_nodes)

    cdef inline void move_to(self, Py_ssize_t k, Py_ssize_t block) noexcept nogil:
        if self.loaded[k] != self.data.design_number[block]:
            self.loaded[k] = self.data.design_number[block]
            self.load_design(self.values + k * self.n_nodes, &self.data, block)

    cdef inline Inverse inverse(self, Py_ssize_t k, Py_ssize_t block) noexcept nogil:
        """Designs are numbered in order, so those of one chunk never meet in a ring of CHUNK inverses."""
        cdef Py_ssize_t D = self.n_rows, slot = self.data.design_number[block] & (CHUNK - 1)
        cdef Py_ssize_t* active = self.active + slot * (1 + D)
        cdef vec* precision = self.inverses + (self.owner[k * CHUNK + slot] * CHUNK + slot) * (D * D + 1)
        return Inverse(active[0], active + 1, precision)

    cdef Py_ssize_t find_active(self, const vec* mask, Py_ssize_t* active) noexcept nogil:
        cdef Py_ssize_t t, size = 0
        for t in range(self.n_rows):
            if sum_lanes(mask[t]) > 0:
                size += 1
                active[size] = t
        active[0] = size
        return size

    cdef void invert_design(self, Py_ssize_t block) noexcept nogil:
        """Invert each class's covariance, unless it is that of the class before."""
        cdef Py_ssize_t D = self.n_rows, slot = self.data.design_number[block] & (CHUNK - 1), k, j
        cdef vec* values
        self.find_active(self.data.mask + block * D, self.active + slot * (1 + D))
        for k in range(self.n_classes):
            self.move_to(k, block)
            values, j = self.values + k * self.n_nodes, 0
            while k and j < triangular(D) and not memcmp(
                values + self.covariances[j], values - self.n_nodes + self.covariances[j], sizeof(vec)
            ):
                j += 1
            if j == triangular(D):
                self.owner[k * CHUNK + slot] = self.owner[(k - 1) * CHUNK + slot]
            else:
                self.owner[k * CHUNK + slot] = k
                self.smallest[0] = smaller(
                    self.smallest[0], self.invert(values, self.data.mask + block * D, self.inverse(k, block))
                )

    cdef vec invert(self, const vec* values, const vec* mask, Inverse out) noexcept nogil:
        """By the sweep operator. Return the smallest variance of a row, given the earlier ones or all the others."""
        cdef Py_ssize_t m = out.size, s, t, j
        cdef vec* matrix = out.precision
        cdef vec* column = self.work
        cdef vec pivot, inverse, ratio, product = splat(1.0), log_determinant = splat(0.0), smallest = splat(1.0)
        cdef vec tightest = smallest
        for s in range(m):
            for t in range(s + 1):
                ratio = mask[out.active[s]] * mask[out.active[t]]
                matrix[s * m + t] = ratio * values[self.covariances[triangular(out.active[s]) + out.active[t]]]
            matrix[s * m + s] = matrix[s * m + s] + (splat(1.0) - mask[out.active[s]])
        for j in range(m):
            for s in range(m):
                column[s] = matrix[s * m + j if s > j else j * m + s]
            pivot = column[j]
            inverse = splat(1.0) / pivot
            smallest = smaller(smallest, pivot)
            for s in range(m):
                ratio = column[s] * inverse
                for t in range(s + 1):
                    matrix[s * m + t] = matrix[s * m + t] - ratio * column[t]
            for s in range(m):
                matrix[s * m + j if s > j else j * m + s] = column[s] * inverse
            matrix[j * m + j] = -inverse
            product = product * pivot
            if j & 7 == 7:  # before the product can leave the range of a double
                log_determinant = log_determinant + log_positive(product)
                product = splat(1.0)
        for s in range(m):
            for t in range(s + 1):
                matrix[s * m + t] = -matrix[s * m + t] * mask[out.active[s]]
                matrix[t * m + s] = matrix[s * m + t]
            tightest = larger(tightest, matrix[s * m + s])
        matrix[m * m] = log_determinant + log_positive(product)
        return smaller(smallest, splat(1.0) / tightest)

    cdef void log_densities(self, Py_ssize_t first, Py_ssize_t count, vec* out) noexcept nogil:
        cdef Py_ssize_t start = 0, length, k
        while start < count:
            length = min(self.data.alike[first + start], count - start)
            if self.data.design_number[first + start] != self.last_inverted:
                self.last_inverted = self.data.design_number[first + start]
                self.invert_design(first + start)
            for k in range(self.n_classes):
                self.design_densities(k, first + start, length, out + k * CHUNK + start)
            start += length

    cdef void design_densities(self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, vec* out) noexcept nogil:
        cdef Inverse inverse = self.inverse(k, first)
        cdef Py_ssize_t D = self.n_rows, m = inverse.size, b, s
        cdef vec* values = self.values + k * self.n_nodes
        cdef vec* solved = self.solved + k * D * CHUNK + (first & (CHUNK - 1))
        cdef vec* errors = self.work
        cdef const vec* y
        cdef vec mean
        self.move_to(k, first)
        for b in range(count if self.n_covariates else 0):
            self.load_covariates(values, &self.data, first + b)
            for s in range(m):
                errors[s * CHUNK + b] = (
                    self.data.y[(first + b) * D + inverse.active[s]] - values[self.means[inverse.active[s]]]
                )
        for s in range(0 if self.n_covariates else m):
            mean, y = values[self.means[inverse.active[s]]], self.data.y + first * D + inverse.active[s]
            for b in range(count):
                errors[s * CHUNK + b] = y[b * D] - mean
        b = 0
        while b + 4 <= count:
            solve(inverse.precision, m, errors + b, solved + b, out + b, 4)
            b += 4
        while b < count:
            solve(inverse.precision, m, errors + b, solved + b, out + b, 1)
            b += 1

    cdef void log_determinants(self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, vec* out) noexcept nogil:
        cdef Inverse inverse
        cdef Py_ssize_t b
        for b in range(count):
            inverse = self.inverse(k, first + b)
            out[b] = inverse.precision[inverse.size * inverse.size]

    cdef void add_scores(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums
    ) noexcept nogil:
        cdef Py_ssize_t start = 0, length
        while start < count:
            length = min(self.data.alike[first + start], count - start)
            self.add_design_scores(k, first + start, length, weights + start)
            start += length

    cdef void add_design_scores(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, const vec* weights
    ) noexcept nogil:
        cdef Inverse inverse = self.inverse(k, first)
        cdef Py_ssize_t m = inverse.size, b, s, t, at, width
        cdef vec* values = self.values + k * self.n_nodes
        cdef vec* adjoints = self.adjoints + k * self.n_nodes
        cdef vec* solved = self.solved + k * self.n_rows * CHUNK + (first & (CHUNK - 1))
        cdef const Py_ssize_t* covariances
        cdef vec products[4]
        cdef vec mean, total = splat(0.0)
        self.move_to(k, first)
        for b in range(count):
            total = total + weights[self.split + b]
        for s in range(m):
            covariances, t = self.covariances + triangular(inverse.active[s]), 0
            while t <= s:
                width = min(4, s + 1 - t)
                if width == 4:
                    mean = weighted_products(weights, solved + s * CHUNK, solved + t * CHUNK, count, products, 4)
                elif width == 3:
                    mean = weighted_products(weights, solved + s * CHUNK, solved + t * CHUNK, count, products, 3)
                elif width == 2:
                    mean = weighted_products(weights, solved + s * CHUNK, solved + t * CHUNK, count, products, 2)
                else:
                    mean = weighted_products(weights, solved + s * CHUNK, solved + t * CHUNK, count, products, 1)
                for b in range(width):
                    at = covariances[inverse.active[t + b]]
                    products[b] = products[b] - total * inverse.precision[s * m + t + b]
                    adjoints[at] = adjoints[at] + products[b] * (0.5 if s == t + b else 1.0)
                t += width
            if not self.n_covariates:
                at = self.means[inverse.active[s]]
                adjoints[at] = adjoints[at] + mean
        for b in range(count if self.n_covariates else 0):
            self.load_covariates(values, &self.data, first + b)
            for s in range(m):
                at = self.means[inverse.active[s]]
                adjoints[at] = adjoints[at] + weights[b] * solved[s * CHUNK + b]
            run_backward(self.nodes, self.constants, values, adjoints, self.covariates_at, self.n_nodes)
        run_backward(self.nodes, self.constants, values, adjoints, self.design_at, self.covariates_at)

    cdef void finish_scores(self, Py_ssize_t k, vec* sums) noexcept nogil:
        cdef vec* values = self.values + k * self.n_nodes
        cdef vec* adjoints = self.adjoints + k * self.n_nodes
        cdef Py_ssize_t j
        run_backward(self.nodes, self.constants, values, adjoints, self.n_parameters, self.design_at)
        for j in range(self.n_parameters):
            sums[j] = sums[j] + adjoints[j]
            adjoints[j] = splat(0.0)

    cdef void add_information(self, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums) noexcept nogil:
        cdef Py_ssize_t k, b
        cdef vec weight
        for k in range(self.n_classes):
            for b in range(count):
                self.shares[k] = self.shares[k] + weights[k * CHUNK + b]
            for b in range(self.n_typical if first + count == self.n_blocks else 0):
                weight = self.typical_weights[b] * sum_lanes(self.shares[k])
                self.add_block_information(k, b, weight, sums + k * triangular(self.n_parameters))

    cdef void add_block_information(self, Py_ssize_t k, Py_ssize_t block, vec weight, vec* sums) noexcept nogil:
        """a' P b for changes a and b in mu, plus tr(P A P B) / 2 for changes A and B in Sigma."""
        cdef Py_ssize_t D = self.n_rows, square = D * D + 1, width = D + triangular(D), p, q, s, t, j, m
        cdef Py_ssize_t* active = self.active + CHUNK * (1 + D)
        cdef Py_ssize_t* changed
        cdef vec* values = self.values + k * self.n_nodes
        cdef vec* pulled = self.work + D
        cdef vec* precision = pulled + D
        cdef vec* half = precision + square
        cdef vec* whole = half + square
        cdef vec* slopes = whole + square
        cdef vec* change
        cdef vec total
        self.loaded[k] = -1
        self.load_design(values, &self.typical, block)
        self.load_covariates(values, &self.typical, block)
        m = self.find_active(self.typical.mask + block * D, active)
        active += 1
        self.invert(values, self.typical.mask + block * D, Inverse(m, active, precision))
        memset(slopes, 0, self.n_nodes * sizeof(vec))
        for p in range(self.n_parameters):
            slopes[p] = splat(1.0)
            run_tangent(self.nodes, self.constants, values, slopes, self.n_parameters, self.n_nodes)
            change, changed = self.changes + p * width, self.changed + p * (1 + 2 * triangular(D))
            changed[0] = 0
            for s in range(m):
                change[s] = slopes[self.means[active[s]]]
                for t in range(s + 1):
                    total = slopes[self.covariances[triangular(active[s]) + active[t]]]
                    if sum_lanes(total * total) != 0:
                        change[D + changed[0]] = total * (0.5 if s == t else 1.0)
                        changed[1 + 2 * changed[0]], changed[2 + 2 * changed[0]] = s, t
                        changed[0] += 1
            slopes[p] = splat(0.0)
            for s in range(m):
                total = splat(0.0)
                for t in range(m):
                    total = total + precision[s * m + t] * change[t]
                pulled[s] = total
            sandwich(precision, m, change + D, changed, half, whole)
            for q in range(p + 1):
                change, changed = self.changes + q * width, self.changed + q * (1 + 2 * triangular(D))
                total = splat(0.0)
                for s in range(m):
                    total = total + pulled[s] * change[s]
                for j in range(changed[0]):
                    total = total + change[D + j] * whole[changed[1 + 2 * j] * m + changed[2 + 2 * j]]
                sums[triangular(p) + q] = sums[triangular(p) + q] + weight * total


cdef inline void solve(
    const vec* precision, Py_ssize_t m, const vec* errors, vec* solved, vec* out, Py_ssize_t width
) noexcept nogil:
    """u = P r and the log-density, for `width` blocks at once. It is a constant, so their sums stay in registers."""
    cdef Py_ssize_t s, t, b
    cdef vec u[4]
    cdef vec deviance[4]
    for b in range(width):
        deviance[b] = precision[m * m]
    for s in range(m):
        for b in range(width):
            u[b] = precision[s * m] * errors[b]
        for t in range(1, m):
            for b in range(width):
                u[b] = u[b] + precision[s * m + t] * errors[t * CHUNK + b]
        for b in range(width):
            deviance[b] = deviance[b] + u[b] * errors[s * CHUNK + b]
            solved[s * CHUNK + b] = u[b]
    for b in range(width):
        out[b] = deviance[b] * -0.5


cdef inline vec weighted_products(
    const vec* weights, const vec* row, const vec* others, Py_ssize_t count, vec* products, Py_ssize_t width
) noexcept nogil:
    """Over some blocks, the weighted sums of a row's products with `width` others. Return that of the row itself."""
    cdef Py_ssize_t b, j
    cdef vec sums[4]
    cdef vec weighted, total = splat(0.0)
    for j in range(width):
        sums[j] = splat(0.0)
    for b in range(count):
        weighted = weights[b] * row[b]
        total = total + weighted
        for j in range(width):
            sums[j] = sums[j] + weighted * others[j * CHUNK + b]
    for j in range(width):
        products[j] = sums[j]
    return total


cdef void sandwich(
    const vec* precision, Py_ssize_t m, const vec* entries, const Py_ssize_t* where, vec* half, vec* whole
) noexcept nogil:
    """The lower triangle of P (A + A') P, for an A with where[0] entries at the rows and columns that follow it."""
    cdef Py_ssize_t j, s, t, row, column, lowest = m, highest = -1
    cdef vec total
    memset(half, 0, m * m * sizeof(vec))
    for j in range(where[0]):
        row, column = where[1 + 2 * j], where[2 + 2 * j]
        lowest, highest = min(lowest, row), max(highest, row)
        for t in range(m):
            half[row * m + t] = half[row * m + t] + entries[j] * precision[column * m + t]
    for s in range(m):
        for t in range(s + 1):
            total = splat(0.0)
            for j in range(lowest, highest + 1):
                total = total + precision[j * m + s] * half[j * m + t] + precision[j * m + t] * half[j * m + s]
            whole[s * m + t] = total
