# The density and scores of y ~ N(mu, Sigma), where a recorded program computes mu and Sigma from the parameters and
# from each lane's times and covariates. With r the residuals, P = inv(Sigma) and u = P r, the scores are
#
#     mu: u        Sigma: (u u' - P) / 2
#
# and running the program backwards carries them to the parameters. The program has three stages, each run no more
# often than its inputs change: once per pass, once per design (times, group and gaps), and once per block.

cdef enum:
    FEW_ROWS = 8
    FEW_PAIRS = 36  # in their lower triangle


cdef struct Size:
    # Passed as constants to inlined functions, which makes the compiler specialise them.
    Py_ssize_t rows
    bint few  # at most FEW_ROWS, and no covariates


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
    vec* precision        # a lower triangle, zero in lanes that lack either row; then log|Sigma|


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
    cdef vec* inverses         # (classes, CHUNK, pairs of rows + 1)
    cdef vec* held             # (classes, 1 + rows + pairs): a long design's weight, and its sums so far
    cdef Py_ssize_t* holding   # whether a class is part of the way through one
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
        self.inverses = self.scratch(K * CHUNK * (triangular(D) + 1))
        self.held, self.holding = self.scratch(K * (1 + D + triangular(D))), self.indices(np.empty(K, np.intp))
        self.shares = self.scratch(K + 1)
        self.smallest = self.shares + K
        self.work = self.scratch(4 * square + TOGETHER * D + self.n_nodes)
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
            self.loaded[k], self.holding[k] = -1, False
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

    cdef inline Py_ssize_t* active_rows(self, Py_ssize_t block) noexcept nogil:
        """How many rows some lane of the block has observed, and then which."""
        return self.active + (self.data.design_number[block] & (CHUNK - 1)) * (1 + self.n_rows)

    cdef inline Inverse inverse(self, Py_ssize_t k, Py_ssize_t block) noexcept nogil:
        """Designs are numbered in order, so those of one chunk never meet in a ring of CHUNK inverses."""
        cdef Py_ssize_t D = self.n_rows, slot = self.data.design_number[block] & (CHUNK - 1)
        cdef Py_ssize_t* active = self.active_rows(block)
        cdef vec* precision = self.inverses + (self.owner[k * CHUNK + slot] * CHUNK + slot) * (triangular(D) + 1)
        return Inverse(active[0], active + 1, precision)

    cdef Py_ssize_t find_active(self, const vec* mask, Py_ssize_t* active) noexcept nogil:
        cdef Py_ssize_t t, size = 0
        for t in range(self.n_rows):
            if any_less(splat(0.0), mask[t]):
                size += 1
                active[size] = t
        active[0] = size
        return size

    cdef void log_densities(self, Py_ssize_t first, Py_ssize_t count, vec* out) noexcept nogil:
        cdef Py_ssize_t start = 0, length, block
        while start < count:
            block = first + start
            length = min(self.data.alike[block], count - start)
            if self.data.design_number[block] != self.last_inverted:
                self.find_active(self.data.mask + block * self.n_rows, self.active_rows(block))
            self.dispatch(Request(DENSITIES, 0, block, length, NULL, out + start))
            start += length

    cdef void add_scores(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums
    ) noexcept nogil:
        cdef Py_ssize_t start = 0, length
        while start < count:
            length = min(self.data.alike[first + start], count - start)
            self.dispatch(Request(SCORES, k, first + start, length, weights + start, NULL))
            start += length

    cdef void dispatch(self, Request request) noexcept nogil:
        """Serve some blocks of one design. With few rows the loops are unrolled, and a matrix stays in registers."""
        cdef Py_ssize_t m = self.active_rows(request.first)[0]
        if self.n_covariates or not 0 < m <= FEW_ROWS:
            self.serve(request, Size(m, False))
        elif m == 1:
            self.serve(request, Size(1, True))
        elif m == 2:
            self.serve(request, Size(2, True))
        elif m == 3:
            self.serve(request, Size(3, True))
        elif m == 4:
            self.serve(request, Size(4, True))
        elif m == 5:
            self.serve(request, Size(5, True))
        elif m == 6:
            self.serve(request, Size(6, True))
        elif m == 7:
            self.serve(request, Size(7, True))
        else:
            self.serve(request, Size(FEW_ROWS, True))

    cdef inline void serve(self, Request request, Size size) noexcept nogil:
        cdef Py_ssize_t k
        if request.task == SCORES:
            self.add_design_scores(request, size)
            return
        if self.data.design_number[request.first] != self.last_inverted:
            self.last_inverted = self.data.design_number[request.first]
            self.invert_design(request.first, size)
        for k in range(self.n_classes):
            self.design_densities(k, request, size)

    cdef inline void invert_design(self, Py_ssize_t block, Size size) noexcept nogil:
        """Invert each class's covariance, unless it is that of the class before."""
        cdef Py_ssize_t slot = self.data.design_number[block] & (CHUNK - 1), k
        cdef const vec* mask = self.data.mask + block * self.n_rows
        cdef vec least
        for k in range(self.n_classes):
            self.move_to(k, block)
            if k and self.has_covariance_before(k):
                self.owner[k * CHUNK + slot] = self.owner[(k - 1) * CHUNK + slot]
            else:
                self.owner[k * CHUNK + slot] = k
                least = self.invert(self.values + k * self.n_nodes, mask, self.inverse(k, block), size)
                self.smallest[0] = smaller(self.smallest[0], least)

    cdef inline bint has_covariance_before(self, Py_ssize_t k) noexcept nogil:
        cdef const vec* values = self.values + k * self.n_nodes
        cdef Py_ssize_t j
        for j in range(triangular(self.n_rows)):
            if memcmp(values + self.covariances[j], values - self.n_nodes + self.covariances[j], sizeof(vec)):
                return False
        return True

    cdef inline vec invert(self, const vec* values, const vec* mask, Inverse out, Size size) noexcept nogil:
        """By the sweep operator. Return the smallest variance of a row, given the earlier ones or all the others."""
        cdef Py_ssize_t m = size.rows, s, t, j
        cdef vec few_matrix[FEW_PAIRS]
        cdef vec few_column[FEW_ROWS]
        cdef vec* matrix = &few_matrix[0] if size.few else out.precision
        cdef vec* column = &few_column[0] if size.few else self.work
        cdef const Py_ssize_t* covariances
        cdef vec entry, product = splat(1.0), log_determinant = splat(0.0), smallest = splat(1.0), tightest = smallest
        for s in range(m):
            covariances = self.covariances + triangular(out.active[s])
            for t in range(s + 1):
                entry = values[covariances[out.active[t]]] * (mask[out.active[s]] * mask[out.active[t]])
                matrix[triangular(s) + t] = entry
            matrix[triangular(s) + s] = entry + (splat(1.0) - mask[out.active[s]])
        for j in range(m):
            smallest, product = smaller(smallest, matrix[0]), product * matrix[0]
            sweep_first_row(matrix, column, m)
            if j & 7 == 7:  # before the product can leave the range of a double
                log_determinant = log_determinant + log_positive(product)
                product = splat(1.0)
        for s in range(m):
            for t in range(s + 1):
                entry = -matrix[triangular(s) + t] * mask[out.active[s]]
                out.precision[triangular(s) + t] = entry
            tightest = larger(tightest, entry)
        out.precision[triangular(m)] = log_determinant + log_positive(product)
        return smaller(smallest, splat(1.0) / tightest)

    cdef inline void find_errors(
        self, Py_ssize_t k, Inverse inverse, Py_ssize_t block, vec* errors, Size size, Py_ssize_t width
    ) noexcept nogil:
        """(rows, width), for blocks that have one mean. With covariates, that is a single block."""
        cdef vec* values = self.values + k * self.n_nodes
        cdef const vec* y = self.data.y + block * self.n_rows
        cdef Py_ssize_t s, t, b
        cdef vec mean
        if not size.few and self.n_covariates:
            self.load_covariates(values, &self.data, block)
        for s in range(size.rows):
            t = inverse.active[s]
            mean = values[self.means[t]]
            for b in range(width):
                errors[s * width + b] = y[b * self.n_rows + t] - mean

    cdef inline void design_densities(self, Py_ssize_t k, Request request, Size size) noexcept nogil:
        cdef Inverse inverse = self.inverse(k, request.first)
        cdef Py_ssize_t m = size.rows, b = 0
        cdef vec few_errors[FEW_ROWS]
        cdef vec found[CHUNK]  # unlike a pointer's target it is known not to overlap P, which so stays in registers
        cdef vec* errors = &few_errors[0] if size.few else self.work
        self.move_to(k, request.first)
        while not (size.few or self.n_covariates) and b + TOGETHER <= request.count:
            self.find_errors(k, inverse, request.first + b, errors, size, TOGETHER)
            normal_densities(inverse.precision, errors, found + b, m, TOGETHER)
            b += TOGETHER
        for b in range(b, request.count):
            self.find_errors(k, inverse, request.first + b, errors, size, 1)
            normal_densities(inverse.precision, errors, found + b, m, 1)
        for b in range(request.count):
            request.out[k * CHUNK + b] = found[b]

    cdef void log_determinants(self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, vec* out) noexcept nogil:
        cdef Inverse inverse
        cdef Py_ssize_t b
        for b in range(count):
            inverse = self.inverse(k, first + b)
            out[b] = inverse.precision[triangular(inverse.size)]

    cdef inline void add_design_scores(self, Request request, Size size) noexcept nogil:
        """They need weighted sums of u and u u'. A long design sums r and r r', and multiplies by P at its end."""
        cdef Py_ssize_t k = request.k, m = size.rows, left = self.data.alike[request.first], b
        cdef Inverse inverse = self.inverse(k, request.first)
        cdef vec few_sums[FEW_ROWS + FEW_PAIRS]
        cdef vec* held = self.held + k * (1 + self.n_rows + triangular(self.n_rows))
        cdef vec* sums = &few_sums[0] if size.few else held + 1
        cdef vec total = held[0] if self.holding[k] else splat(0.0)
        cdef bint is_long = left > 2 * m and request.count > 1 and not self.n_covariates
        self.move_to(k, request.first)
        copy_sums(sums, held + 1 if self.holding[k] else NULL, m)
        for b in range(request.count):
            total = total + request.weights[self.split + b]
        if is_long or self.holding[k]:
            self.sum_errors(request, inverse, sums, size)
            copy_sums(held + 1, sums, m)
            held[0], self.holding[k] = total, request.count < left
            if not self.holding[k]:
                pull_sums(inverse.precision, held + 1, self.work, m)
                self.hand_on(k, inverse, total, held + 1, m)
        else:
            self.sum_solved(request, inverse, sums, size)
            self.hand_on(k, inverse, total, sums, m)

    cdef inline void sum_errors(self, Request request, Inverse inverse, vec* sums, Size size) noexcept nogil:
        cdef Py_ssize_t m = size.rows, b = 0
        cdef vec few_errors[FEW_ROWS]
        cdef vec* errors = &few_errors[0] if size.few else self.work
        while not size.few and b + TOGETHER <= request.count:
            self.find_errors(request.k, inverse, request.first + b, errors, size, TOGETHER)
            add_products(sums, errors, request.weights + b, m, TOGETHER)
            b += TOGETHER
        for b in range(b, request.count):
            self.find_errors(request.k, inverse, request.first + b, errors, size, 1)
            add_products(sums, errors, request.weights + b, m, 1)

    cdef inline void sum_solved(self, Request request, Inverse inverse, vec* sums, Size size) noexcept nogil:
        """A mean that depends on covariates takes its score block by block, and none from the sums."""
        cdef Py_ssize_t k = request.k, m = size.rows, b, s, at
        cdef vec few_rows[2 * FEW_ROWS]
        cdef vec* errors = &few_rows[0] if size.few else self.work
        cdef vec* solved = errors + m
        cdef vec* adjoints = self.adjoints + k * self.n_nodes
        for b in range(request.count):
            self.find_errors(k, inverse, request.first + b, errors, size, 1)
            multiply(inverse.precision, errors, solved, m)
            add_products(sums, solved, request.weights + b, m, 1)
            if not size.few and self.n_covariates:
                for s in range(m):
                    at = self.means[inverse.active[s]]
                    adjoints[at], sums[s] = adjoints[at] + sums[s], splat(0.0)
                self.run_back(k, self.covariates_at, self.n_nodes)

    cdef inline void hand_on(
        self, Py_ssize_t k, Inverse inverse, vec total, const vec* sums, Py_ssize_t m
    ) noexcept nogil:
        """Carry a design's scores for mu and Sigma back through its stage of the program."""
        cdef vec* adjoints = self.adjoints + k * self.n_nodes
        cdef const Py_ssize_t* covariances
        cdef Py_ssize_t s, t, at
        cdef vec score
        for s in range(m):
            at, covariances = self.means[inverse.active[s]], self.covariances + triangular(inverse.active[s])
            adjoints[at] = adjoints[at] + sums[s]
            for t in range(s + 1):
                at = covariances[inverse.active[t]]
                score = sums[m + triangular(s) + t] - total * inverse.precision[triangular(s) + t]
                adjoints[at] = adjoints[at] + score * (0.5 if s == t else 1.0)
        self.run_back(k, self.design_at, self.covariates_at)

    cdef inline void run_back(self, Py_ssize_t k, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t at = k * self.n_nodes
        run_backward(self.nodes, self.constants, self.values + at, self.adjoints + at, start, stop)

    cdef void finish_scores(self, Py_ssize_t k, vec* sums) noexcept nogil:
        cdef vec* adjoints = self.adjoints + k * self.n_nodes
        cdef Py_ssize_t j
        self.run_back(k, self.n_parameters, self.design_at)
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
        cdef vec* unfolded = precision + square
        cdef vec* half = unfolded + square
        cdef vec* whole = half + square
        cdef vec* slopes = whole + square
        cdef vec* change
        cdef vec total
        self.loaded[k] = -1
        self.load_design(values, &self.typical, block)
        self.load_covariates(values, &self.typical, block)
        m = self.find_active(self.typical.mask + block * D, active)
        active += 1
        self.invert(values, self.typical.mask + block * D, Inverse(m, active, precision), Size(m, False))
        unfold(precision, unfolded, m)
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
            multiply(precision, change, pulled, m)
            sandwich(unfolded, m, change + D, changed, half, whole)
            for q in range(p + 1):
                change, changed = self.changes + q * width, self.changed + q * (1 + 2 * triangular(D))
                total = splat(0.0)
                for s in range(m):
                    total = total + pulled[s] * change[s]
                for j in range(changed[0]):
                    total = total + change[D + j] * whole[changed[1 + 2 * j] * m + changed[2 + 2 * j]]
                sums[triangular(p) + q] = sums[triangular(p) + q] + weight * total


cdef inline void sweep_first_row(vec* matrix, vec* column, Py_ssize_t m) noexcept nogil:
    """Sweep a lower triangle on its first row, which then goes last. After m such steps it holds minus the inverse."""
    cdef Py_ssize_t s, t
    cdef vec inverse = splat(1.0) / matrix[0], ratio
    for s in range(1, m):
        column[s] = matrix[triangular(s)]
    for s in range(1, m):
        ratio = column[s] * inverse
        for t in range(1, s + 1):
            matrix[triangular(s - 1) + t - 1] = matrix[triangular(s) + t] - ratio * column[t]
    for s in range(1, m):
        matrix[triangular(m - 1) + s - 1] = column[s] * inverse
    matrix[triangular(m) - 1] = -inverse


cdef inline void normal_densities(
    const vec* precision, const vec* errors, vec* out, Py_ssize_t m, Py_ssize_t width
) noexcept nogil:
    """Of `width` blocks at once. That is a constant, so their sums stay in registers."""
    cdef Py_ssize_t s, t, b
    cdef vec pulled[TOGETHER]
    cdef vec densities[TOGETHER]
    for b in range(width):
        densities[b] = precision[triangular(m)] * -0.5
    for s in range(m):
        for b in range(width):
            pulled[b] = precision[triangular(s) + s] * 0.5 * errors[s * width + b]
        for t in range(s):
            for b in range(width):
                pulled[b] = pulled[b] + precision[triangular(s) + t] * errors[t * width + b]
        for b in range(width):
            densities[b] = densities[b] - pulled[b] * errors[s * width + b]
    for b in range(width):
        out[b] = densities[b]


cdef inline void multiply(const vec* matrix, const vec* vector, vec* out, Py_ssize_t m) noexcept nogil:
    """By a symmetric matrix, given its lower triangle."""
    cdef Py_ssize_t s, t
    cdef vec total
    for s in range(m):
        total = matrix[triangular(s) + s] * vector[s]
        for t in range(s):
            total = total + matrix[triangular(s) + t] * vector[t]
            out[t] = out[t] + matrix[triangular(s) + t] * vector[s]
        out[s] = total


cdef inline void unfold(const vec* triangle, vec* square, Py_ssize_t m) noexcept nogil:
    cdef Py_ssize_t s, t
    for s in range(m):
        for t in range(s + 1):
            square[s * m + t] = triangle[triangular(s) + t]
            square[t * m + s] = triangle[triangular(s) + t]


# "Sums" below are those of a vector, and then the lower triangle of those of its products.

cdef inline void copy_sums(vec* out, const vec* sums, Py_ssize_t m) noexcept nogil:
    """Zeros, if there are none. The compiler unrolls two short loops where it would not unroll one long one."""
    cdef Py_ssize_t s, t
    for s in range(m):
        out[s] = sums[s] if sums else splat(0.0)
        for t in range(s + 1):
            out[m + triangular(s) + t] = sums[m + triangular(s) + t] if sums else splat(0.0)


cdef inline void add_products(
    vec* sums, const vec* rows, const vec* weights, Py_ssize_t m, Py_ssize_t width
) noexcept nogil:
    """Add `width` blocks' weighted vectors, (m, width), to the sums."""
    cdef Py_ssize_t s, t, b
    cdef vec weighted[TOGETHER]
    cdef vec total
    for s in range(m):
        for b in range(width):
            weighted[b] = weights[b] * rows[s * width + b]
            sums[s] = sums[s] + weighted[b]
        for t in range(s + 1):
            total = sums[m + triangular(s) + t]
            for b in range(width):
                total = total + weighted[b] * rows[t * width + b]
            sums[m + triangular(s) + t] = total


cdef inline void pull_sums(const vec* precision, vec* sums, vec* work, Py_ssize_t m) noexcept nogil:
    """Turn the sums of r into those of P r."""
    cdef Py_ssize_t s, t, j
    cdef vec* products = sums + m
    cdef vec* square = work + m * m
    cdef vec total
    multiply(precision, sums, work, m)
    for s in range(m):
        sums[s] = work[s]
    unfold(precision, square, m)
    for s in range(m):
        multiply(products, square + s * m, work + s * m, m)
    for s in range(m):
        for t in range(s + 1):
            total = splat(0.0)
            for j in range(m):
                total = total + work[s * m + j] * square[t * m + j]
            products[triangular(s) + t] = total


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
