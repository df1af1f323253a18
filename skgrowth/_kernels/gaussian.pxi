# The density and scores of y ~ N(X eta, Z Psi Z' + diag(s)), less the constant in 2 pi. Z is X's first q columns.
#
# Observations are taken one at a time, each conditioned on those before it: a Kalman filter whose state, the random
# effects, stands still, followed by the disturbance smoother. That is a Cholesky factorisation of the covariance in
# O(rows q^2). Unlike the Woodbury identity it inverts neither Psi nor s, so it stays exact when Psi is singular or a
# residual variance is zero. With r the residuals and u = inv(Sigma) r, the scores are
#
#     eta: X'u        Psi: (Z'u u'Z - Z' inv(Sigma) Z) / 2        s: (u^2 - diag(inv(Sigma))) / 2
#
# What does not depend on y is kept while blocks share a design, and shared by classes that share a covariance.

cdef enum:
    MAX_RANDOM = 12   # random effects; sizes the filter's state on the stack
    FEW = 4           # up to this many columns or rows, loops are unrolled and the state stays in registers

cdef struct Shape:
    # Passed as constants to inlined functions, which makes the compiler specialise them.
    Py_ssize_t columns
    Py_ssize_t random
    bint square       # one residual variance, and as many rows as columns in every block
    bint unrolled     # the sizes are constants

cdef struct Batch:
    # Neighbouring blocks of one design, in one class.
    Py_ssize_t k, block, count, rows
    const vec* design
    const vec* factor
    vec* states        # (blocks, columns)
    vec* innovations   # (blocks, stride)
    Py_ssize_t stride

cdef struct Totals:
    # Sums of scores that stay in registers over a chunk.
    vec means[FEW]
    vec psi[MAX_RANDOM * MAX_RANDOM]
    vec variance


@final
cdef class Gaussian(Term):
    """A class's parameters: eta's coefficients (covariates x columns), Psi's lower triangle by rows, then s."""

    cdef Py_ssize_t n_columns, n_covariates, n_random, n_variances, most_rows, stride, factor_size, last_factorised
    cdef Py_ssize_t last_inverted
    cdef Py_ssize_t n_pooled  # variances that can have surplus rows
    cdef bint reduced         # there is one variance
    cdef bint may_pool        # blocks that share a design
    cdef const double* internal
    cdef Py_ssize_t* row_start
    cdef Py_ssize_t* design_start
    cdef Py_ssize_t* design_number
    cdef Py_ssize_t* alike   # how many blocks from each one on have its design
    cdef Py_ssize_t* row_variance
    cdef Py_ssize_t* has_surplus
    cdef Py_ssize_t* owner   # the first class with the same covariance
    cdef vec* y
    cdef vec* design
    cdef vec* surplus
    cdef vec* covariates
    cdef vec* factors        # per class and design: log|Sigma|, Z' inv(Sigma) Z; per row 1 / f, precision, gain
    cdef vec* pooled         # per class and variance: log s and 1 / s, for the surplus rows
    cdef vec* innovations    # per class and row of the chunk: the filter's error over its variance
    cdef vec* wide_state
    cdef vec* smallest
    cdef vec* solved         # per row: that row of inv(Sigma) X, then of inv(Sigma); then X' inv(Sigma) X

    def __init__(self, visits, Py_ssize_t n_classes, Py_ssize_t n_random, bint by_subject):
        """With `by_subject`, not even the last digit of a subject's density depends on their neighbours."""
        cdef Py_ssize_t w = visits.design.shape[1] - 1, rows = visits.most_rows
        if visits.design.shape[2] != LANES or not 0 <= n_random <= min(<Py_ssize_t> MAX_RANDOM, w):
            raise ValueError("The visits do not suit this instruction set or this number of random effects.")
        self.n_blocks, self.n_covariates = visits.covariates.shape[:2]
        self.n_classes, self.n_columns, self.n_random, self.most_rows = n_classes, w, n_random, rows
        self.n_variances = visits.n_variances
        self.reduced, self.may_pool = visits.n_variances == 1, self.n_covariates == 1 and not by_subject
        self.has_surplus = self.indices(visits.has_surplus.astype(np.intp))
        self.n_parameters = self.n_covariates * w + triangular(n_random) + self.n_variances
        self.factor_size = 1 + triangular(n_random) + rows * (2 + n_random)
        self.row_start = self.indices(visits.row_start)
        self.design_start = self.indices(visits.design_start)
        self.design_number = self.indices(visits.design_number)
        self.alike = self.indices(visits.alike)
        self.row_variance = self.indices(visits.row_variance)
        self.owner = self.indices(np.empty(n_classes, np.intp))
        self.y = self.vectors(visits.y)
        self.design = self.vectors(visits.design)
        self.surplus = self.vectors(visits.surplus)
        self.covariates = self.vectors(visits.covariates)
        self.factors = self.scratch(n_classes * CHUNK * self.factor_size)
        self.n_pooled = self.n_variances if self.reduced or visits.has_surplus.any() else 0
        self.pooled = self.zeros(2 * n_classes * max(self.n_pooled, 1))
        self.innovations = self.scratch(n_classes * CHUNK * rows + w + 1 + rows * (w + rows) + w * w)
        self.wide_state = self.innovations + n_classes * CHUNK * rows
        self.smallest = self.wide_state + w
        self.solved = self.smallest + 1

    cdef void begin(self, const double* internal, Py_ssize_t stride) noexcept nogil:
        cdef Py_ssize_t first = self.n_covariates * self.n_columns, size = self.n_parameters - first, k, other, v
        cdef double variance
        self.internal = internal
        self.stride = stride
        self.last_factorised, self.last_inverted = -1, -1
        self.smallest[0] = splat(1.0)
        for k in range(self.n_classes):
            other = 0
            while memcmp(internal + other * stride + first, internal + k * stride + first, size * sizeof(double)):
                other += 1
            self.owner[k] = other
            for v in range(self.n_pooled):
                variance = internal[k * stride + self.n_parameters - self.n_pooled + v]
                self.pooled[2 * (k * self.n_pooled + v)] = splat(log(variance) if variance > 0 else 0.0)
                self.pooled[2 * (k * self.n_pooled + v) + 1] = splat(1.0 / variance if variance > 0 else 0.0)
                if self.has_surplus[v]:
                    self.smallest[0] = smaller(self.smallest[0], splat(variance))

    cdef double smallest_variance(self) noexcept nogil:
        return least_lane(self.smallest[0])

    cdef void log_densities(self, Py_ssize_t first, Py_ssize_t count, vec* out) noexcept nogil:
        self.dispatch(Request(DENSITIES, 0, first, count, NULL, out))

    cdef void log_determinants(self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, vec* out) noexcept nogil:
        cdef const vec* factors = self.factors + self.owner[k] * CHUNK * self.factor_size
        cdef Py_ssize_t V = self.n_pooled, b, v
        for b in range(count):
            out[b] = factors[self.slot(first + b)]
            for v in range(V):
                out[b] = out[b] + self.surplus[2 * ((first + b) * V + v)] * self.pooled[2 * (k * V + v)]

    cdef void add_scores(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums
    ) noexcept nogil:
        self.dispatch(Request(SCORES, k, first, count, weights, sums))

    cdef void dispatch(self, Request request) noexcept nogil:
        cdef Py_ssize_t w = self.n_columns, q = self.n_random
        cdef bint square = self.reduced and self.most_rows == w
        if w == 2 and q == 0:
            self.serve_small(request, 2, 0, square)
        elif w == 2 and q == 1:
            self.serve_small(request, 2, 1, square)
        elif w == 2:
            self.serve_small(request, 2, 2, square)
        elif w == 3 and q == 0:
            self.serve_small(request, 3, 0, square)
        elif w == 3 and q == 1:
            self.serve_small(request, 3, 1, square)
        elif w == 3 and q == 2:
            self.serve_small(request, 3, 2, square)
        elif w == 3:
            self.serve_small(request, 3, 3, square)
        elif w == 4 and q == 0:
            self.serve_small(request, 4, 0, square)
        elif q == 0:
            self.serve(request, Shape(w, 0, False, False))
        elif q == 2:
            self.serve(request, Shape(w, 2, False, False))
        else:
            self.serve(request, Shape(w, q, False, False))

    cdef inline void serve_small(self, Request request, Py_ssize_t w, Py_ssize_t q, bint square) noexcept nogil:
        if square:
            self.serve(request, Shape(w, q, True, True))
        else:
            self.serve(request, Shape(w, q, False, True))

    cdef inline void serve(self, Request request, Shape shape) noexcept nogil:
        cdef Py_ssize_t block = request.first, k
        if request.task == INFORMATION:
            self.inform(request, shape)
            return
        if request.task == SCORES:
            self.sweep(SCORES, request.k, request, shape)
            return
        while block < request.first + request.count:
            if self.design_number[block] != self.last_factorised:
                self.last_factorised = self.design_number[block]
                for k in range(self.n_classes):
                    if self.owner[k] == k:
                        self.factorise(block, k, shape)
            block += self.alike[block]
        for k in range(self.n_classes):
            self.sweep(DENSITIES, k, request, shape)

    cdef inline Py_ssize_t rows(self, Py_ssize_t block, Shape shape) noexcept nogil:
        return shape.columns if shape.square else self.row_start[block + 1] - self.row_start[block]

    cdef inline Py_ssize_t slot(self, Py_ssize_t block) noexcept nogil:
        """Designs are numbered in order, so those of one chunk never meet in a ring of CHUNK factorisations."""
        return (self.design_number[block] & (CHUNK - 1)) * self.factor_size

    cdef inline void factorise(self, Py_ssize_t block, Py_ssize_t k, Shape shape) noexcept nogil:
        cdef Py_ssize_t w = shape.columns, q = shape.random, rows = self.rows(block, shape), triangle = triangular(q)
        cdef Py_ssize_t t, i, j
        cdef const Py_ssize_t* row_variance = self.row_variance + self.row_start[block]
        cdef const double* psi = self.internal + k * self.stride + self.n_covariates * w
        cdef vec* design = self.design + self.design_start[block] * (w + 1)
        cdef vec* factor = self.factors + k * CHUNK * self.factor_size + self.slot(block)
        cdef vec* row
        cdef vec* z
        cdef vec matrix[MAX_RANDOM][MAX_RANDOM]
        cdef vec along[MAX_RANDOM]
        cdef vec f, inverse, gain, precision
        cdef vec product = splat(1.0), log_determinant = splat(0.0), smallest = self.smallest[0]

        # Forwards: matrix is the covariance of the random effects, given the rows so far.
        for i in range(q):
            for j in range(i + 1):
                matrix[i][j] = splat(psi[triangular(i) + j])
                matrix[j][i] = matrix[i][j]
        for t in range(rows):
            z = design + t * (w + 1)
            row = factor + 1 + triangle + t * (2 + q)
            f = z[w] * psi[triangle + row_variance[t]] + (splat(1.0) - z[w])  # z[w] is 1 in lanes that have this row
            for i in range(q):
                along[i] = matrix[i][0] * z[0]
                for j in range(1, q):
                    along[i] = along[i] + matrix[i][j] * z[j]
                f = f + along[i] * z[i]
            smallest = smaller(smallest, f)
            inverse = splat(1.0) / f
            row[0] = inverse
            for i in range(q):
                gain = along[i] * inverse
                row[2 + i] = gain
                for j in range(i + 1):
                    matrix[i][j] = matrix[i][j] - gain * along[j]
                    matrix[j][i] = matrix[i][j]
            product = product * f
            if t & 7 == 7:  # before the product can leave the range of a double
                log_determinant = log_determinant + log_positive(product)
                product = splat(1.0)
        factor[0] = log_determinant + log_positive(product)
        self.smallest[0] = smallest

        # Backwards: matrix is Z' inv(Sigma) Z, over the rows from t on.
        for i in range(q):
            for j in range(q):
                matrix[i][j] = splat(0.0)
        for t in range(rows - 1, -1, -1):
            z = design + t * (w + 1)
            row = factor + 1 + triangle + t * (2 + q)
            precision = row[0] * z[w]
            for i in range(q):
                along[i] = matrix[i][0] * row[2]
                for j in range(1, q):
                    along[i] = along[i] + matrix[i][j] * row[2 + j]
                precision = precision + along[i] * row[2 + i]
            row[1] = precision
            for i in range(q):
                for j in range(i + 1):
                    matrix[i][j] = matrix[i][j] + z[i] * (z[j] * precision - along[j]) - along[i] * z[j]
                    matrix[j][i] = matrix[i][j]
        for i in range(q):
            for j in range(i + 1):
                factor[1 + triangular(i) + j] = matrix[i][j]

    cdef inline void sweep(self, Task task, Py_ssize_t k, Request request, Shape shape) noexcept nogil:
        """Filter one class over some blocks for its densities, or smooth for its scores."""
        cdef Py_ssize_t w = shape.columns, q = shape.random, psi = self.n_covariates * w, b = 0, block, alike, i, j, at
        cdef vec* out = request.out
        cdef Totals totals
        for j in range(w if w <= FEW else 0):
            totals.means[j] = splat(0.0)
        for j in range(triangular(q)):
            totals.psi[j] = splat(0.0)
        totals.variance = splat(0.0)
        while b < request.count:
            block = request.first + b
            alike = min(self.alike[block], request.count - b)
            if shape.square and self.may_pool and alike >= TOGETHER:
                if task == DENSITIES:
                    self.square_errors(k, block, alike, shape, out + k * CHUNK + b)
                else:
                    self.pool_errors(k, block, alike, shape, request.weights + b, &totals)
                b += alike
            elif shape.unrolled and alike >= TOGETHER:
                b += self.sweep_blocks(task, k, request, shape, b, TOGETHER, &totals)
            else:
                b += self.sweep_blocks(task, k, request, shape, b, 1, &totals)
        if task == DENSITIES:
            return
        for j in range(w if w <= FEW else 0):
            out[j] = out[j] + totals.means[j]
        for i in range(q):
            for j in range(i + 1):
                at = triangular(i) + j
                out[psi + at] = out[psi + at] + totals.psi[at] * (0.5 if i == j else 1.0)
        out[psi + triangular(q)] = out[psi + triangular(q)] + totals.variance * 0.5

    cdef inline void shared_means(self, Py_ssize_t k, Py_ssize_t block, Py_ssize_t w, vec* means) noexcept nogil:
        cdef const vec* design = self.design + self.design_start[block] * (w + 1)
        cdef Py_ssize_t t, j
        for t in range(w):
            means[t] = splat(0.0)
            for j in range(w):
                means[t] = means[t] + design[t * (w + 1) + j] * self.internal[k * self.stride + j]

    cdef inline void square_errors(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, Shape shape, vec* log_densities
    ) noexcept nogil:
        """`filter`, for blocks with one mean and so few rows that inv(Sigma) is the shorter way."""
        cdef Py_ssize_t w = shape.columns, b, s, t
        cdef const vec* y = self.y + first * w
        cdef const vec* surplus = self.surplus + 2 * first
        cdef vec level = self.factors[self.owner[k] * CHUNK * self.factor_size + self.slot(first)] * -0.5
        cdef vec per_row = self.pooled[2 * k] * -0.5, per_square = self.pooled[2 * k + 1] * -0.5, total, pulled
        cdef vec means[FEW]
        cdef vec errors[FEW]
        cdef vec form[FEW][FEW]
        self.shared_means(k, first, w, means)
        self.invert(first, self.owner[k], shape)
        for t in range(w):
            for s in range(t + 1):
                form[t][s] = self.solved[t * 2 * w + w + s] * (-0.5 if s == t else -1.0)
        for b in range(count):
            total = level + surplus[2 * b] * per_row + surplus[2 * b + 1] * per_square
            for t in range(w):
                errors[t] = y[b * w + t] - means[t]
                pulled = form[t][t] * errors[t]
                for s in range(t if shape.random else 0):
                    pulled = pulled + form[t][s] * errors[s]
                total = total + pulled * errors[t]
            log_densities[b] = total

    cdef inline void pool_errors(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, Shape shape, const vec* weights, Totals* totals
    ) noexcept nogil:
        """`smooth`, for the same blocks. Their scores follow from the weighted sums of their errors and products."""
        cdef Py_ssize_t w = shape.columns, q = shape.random, b, s, t, i, j
        cdef const vec* y = self.y + first * w
        cdef const vec* surplus = self.surplus + 2 * first
        cdef const vec* solved = self.solved
        cdef vec weight = splat(0.0), rows = weight, squares = weight, precision = self.pooled[2 * k + 1], weighted
        cdef vec means[FEW]
        cdef vec errors[FEW]
        cdef vec sums[FEW]
        cdef vec products[FEW][FEW]
        self.shared_means(k, first, w, means)
        for t in range(w):
            sums[t] = splat(0.0)
            for s in range(w):
                products[t][s] = splat(0.0)
        for b in range(count):
            weight, rows = weight + weights[self.split + b], rows + weights[self.split + b] * surplus[2 * b]
            squares = squares + weights[b] * surplus[2 * b + 1]
            for t in range(w):
                errors[t] = y[b * w + t] - means[t]
                weighted = weights[b] * errors[t]
                sums[t] = sums[t] + weighted
                for s in range(0 if q else t, t + 1):
                    products[t][s] = products[t][s] + weighted * errors[s]

        self.invert(first, self.owner[k], shape)
        totals.variance = totals.variance + (squares * precision - rows) * precision
        for t in range(w):
            weighted = between(products, solved + w + t, solved + w + t, shape)
            totals.variance = totals.variance + weighted - weight * solved[t * 2 * w + w + t]
            for j in range(w):
                totals.means[j] = totals.means[j] + sums[t] * solved[t * 2 * w + j]
        for i in range(q):
            for j in range(i + 1):
                weighted = between(products, solved + i, solved + j, shape) - weight * solved[2 * w * w + i * w + j]
                totals.psi[triangular(i) + j] = totals.psi[triangular(i) + j] + weighted

    cdef inline Py_ssize_t sweep_blocks(
        self, Task task, Py_ssize_t k, Request request, Shape shape, Py_ssize_t b, Py_ssize_t count, Totals* totals
    ) noexcept nogil:
        """Take `count` blocks of one design side by side, so that they share its loads and hide each other's latency.

        With few rows, filtering a second time is cheaper than storing the innovations in between.
        """
        cdef Py_ssize_t block = request.first + b
        cdef vec narrow_states[TOGETHER * FEW]
        cdef vec few_innovations[TOGETHER * FEW]
        cdef vec deviances[TOGETHER]
        cdef Batch batch
        batch.k, batch.block, batch.count, batch.rows = k, block, count, self.rows(block, shape)
        batch.design = self.design + self.design_start[block] * (shape.columns + 1)
        batch.factor = self.factors + self.owner[k] * CHUNK * self.factor_size + self.slot(block)
        batch.states = &narrow_states[0] if shape.columns <= FEW else self.wide_state
        if shape.square:
            batch.innovations, batch.stride = &few_innovations[0], FEW
        else:
            batch.innovations = self.innovations + (k * CHUNK + (block & (CHUNK - 1))) * self.most_rows
            batch.stride = self.most_rows
        if task == DENSITIES:
            self.filter(batch, shape, request.out + k * CHUNK + b)
            return count
        if shape.square:
            self.filter(batch, shape, deviances)
        self.smooth(batch, shape, request.weights + b, totals, request.out)
        return count

    cdef inline void filter(self, Batch batch, Shape shape, vec* log_densities) noexcept nogil:
        """Forwards: a block's state is eta, plus the expected random effects given the rows so far."""
        cdef Py_ssize_t w = shape.columns, q = shape.random, C = self.n_covariates, n, t, j, c
        cdef Py_ssize_t V = 1 if shape.square else self.n_pooled
        cdef const double* coefficients = self.internal + batch.k * self.stride
        cdef const vec* y = self.y + (batch.block * w if shape.square else self.row_start[batch.block])
        cdef const vec* covariates = self.covariates + batch.block * C
        cdef const vec* surplus = self.surplus + 2 * batch.block * V
        cdef const vec* pooled = self.pooled + 2 * batch.k * V
        cdef const vec* x
        cdef const vec* row
        cdef vec* states = batch.states
        cdef vec deviances[TOGETHER]
        cdef vec errors[TOGETHER]
        cdef vec u
        for n in range(batch.count):
            deviances[n] = batch.factor[0]
            for j in range(w):
                states[n * w + j] = splat(coefficients[j])
        for c in range(1, C):
            for n in range(batch.count):
                for j in range(w):
                    states[n * w + j] = states[n * w + j] + covariates[n * C + c] * coefficients[c * w + j]
        for t in range(batch.rows):
            x, row = batch.design + t * (w + 1), batch.factor + 1 + triangular(q) + t * (2 + q)
            for n in range(batch.count):
                errors[n] = y[n * batch.rows + t]
                for j in range(w):
                    errors[n] = errors[n] - x[j] * states[n * w + j]
                for j in range(q):
                    states[n * w + j] = states[n * w + j] + row[2 + j] * errors[n]
                u = errors[n] * row[0]
                deviances[n], errors[n] = deviances[n] + u * errors[n], u
            for n in range(batch.count):
                batch.innovations[n * batch.stride + t] = errors[n]
        for j in range(2 * V):
            for n in range(batch.count):
                deviances[n] = deviances[n] + surplus[2 * n * V + j] * pooled[j]
        for n in range(batch.count):
            log_densities[n] = deviances[n] * -0.5

    cdef inline void smooth(
        self, Batch batch, Shape shape, const vec* weights, Totals* totals, vec* sums
    ) noexcept nogil:
        """Backwards: a block's state is X'u, over the rows from t on."""
        cdef Py_ssize_t w = shape.columns, q = shape.random, C = self.n_covariates, n, t, i, j, c
        cdef bint reduced = shape.square or self.reduced
        cdef Py_ssize_t V = 1 if reduced else self.n_pooled
        cdef const Py_ssize_t* row_variance = self.row_variance + self.row_start[batch.block]
        cdef const vec* covariates = self.covariates + batch.block * C
        cdef const vec* surplus = self.surplus + 2 * batch.block * V
        cdef const vec* pooled = self.pooled + 2 * batch.k * V
        cdef const vec* x
        cdef const vec* row
        cdef vec* states = batch.states
        cdef vec* mean_sums = &totals.means[0] if w <= FEW else sums
        cdef vec* variance_sums = sums + C * w + triangular(q)
        cdef vec u, spread, squares, weighted, weight = splat(0.0)
        for n in range(batch.count):
            weight = weight + weights[self.split + n]
            for j in range(w):
                states[n * w + j] = splat(0.0)
        for t in range(batch.rows - 1, -1, -1):
            x, row = batch.design + t * (w + 1), batch.factor + 1 + triangular(q) + t * (2 + q)
            spread = -weight * row[1]
            for n in range(batch.count):
                u = batch.innovations[n * batch.stride + t]
                for j in range(q):
                    u = u - row[2 + j] * states[n * w + j]
                for j in range(w):
                    states[n * w + j] = states[n * w + j] + x[j] * u
                spread = spread + weights[n] * u * u
            if reduced:
                totals.variance = totals.variance + spread
            else:
                variance_sums[row_variance[t]] = variance_sums[row_variance[t]] + spread * 0.5
        for j in range(V):
            spread, squares = splat(0.0), splat(0.0)
            for n in range(batch.count):
                spread = spread + weights[self.split + n] * surplus[2 * (n * V + j)]
                squares = squares + weights[n] * surplus[2 * (n * V + j) + 1]
            spread = (squares * pooled[2 * j + 1] - spread) * pooled[2 * j + 1]
            if reduced:
                totals.variance = totals.variance + spread
            else:
                variance_sums[j] = variance_sums[j] + spread * 0.5
        for j in range(triangular(q)):
            totals.psi[j] = totals.psi[j] - weight * batch.factor[1 + j]
        for n in range(batch.count):
            for i in range(w):
                weighted = weights[n] * states[n * w + i]
                mean_sums[i] = mean_sums[i] + weighted
                for j in range(i + 1 if i < q else 0):
                    totals.psi[triangular(i) + j] = totals.psi[triangular(i) + j] + weighted * states[n * w + j]
        for c in range(1, C):
            for n in range(batch.count):
                for j in range(w):
                    sums[c * w + j] = sums[c * w + j] + weights[n] * covariates[n * C + c] * states[n * w + j]

    cdef void add_information(self, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums) noexcept nogil:
        self.dispatch(Request(INFORMATION, 0, first, count, weights, sums))

    cdef inline void inform(self, Request request, Shape shape) noexcept nogil:
        """Once for each run of blocks that have the same design."""
        cdef Py_ssize_t size = triangular(self.n_parameters), first = request.first, start = 0, stop, k
        while start < request.count:
            stop = min(start + self.alike[first + start], request.count)
            for k in range(self.n_classes):
                self.invert(first + start, self.owner[k], shape)
                self.add_class_information(
                    k, first + start, stop - start, request.weights + k * CHUNK + start, request.out + k * size, shape
                )
            start = stop

    cdef inline void invert(self, Py_ssize_t block, Py_ssize_t k, Shape shape) noexcept nogil:
        """Fill `solved` by filtering and smoothing each unit vector, unless it holds that design and class."""
        cdef Py_ssize_t w = shape.columns, q = shape.random, rows = self.rows(block, shape)
        cdef Py_ssize_t s, t, i, j
        cdef vec* design = self.design + self.design_start[block] * (w + 1)
        cdef vec* by_row = self.factors + k * CHUNK * self.factor_size + self.slot(block) + 1 + triangular(q)
        cdef vec* solved = self.solved
        cdef vec* column
        cdef vec state[MAX_RANDOM]
        cdef vec total
        if self.last_inverted == self.design_number[block] * self.n_classes + k:
            return
        self.last_inverted = self.design_number[block] * self.n_classes + k
        for s in range(rows):
            column = solved + s * (w + rows) + w
            for j in range(q):
                state[j] = splat(0.0)
            for t in range(s):
                column[t] = splat(0.0)
            for t in range(s, rows):
                total = design[t * (w + 1) + w] if t == s else splat(0.0)
                for j in range(q):
                    total = total - design[t * (w + 1) + j] * state[j]
                for j in range(q):
                    state[j] = state[j] + by_row[t * (2 + q) + 2 + j] * total
                column[t] = total * by_row[t * (2 + q)]
            for j in range(q):
                state[j] = splat(0.0)
            for t in range(rows - 1 if q else -1, -1, -1):
                total = column[t]
                for j in range(q):
                    total = total - by_row[t * (2 + q) + 2 + j] * state[j]
                for j in range(q):
                    state[j] = state[j] + design[t * (w + 1) + j] * total
                column[t] = total
            for j in range(w):
                total = splat(0.0)
                for t in range(rows):
                    total = total + column[t] * design[t * (w + 1) + j]
                solved[s * (w + rows) + j] = total
        for i in range(w):
            for j in range(i + 1):
                total = splat(0.0)
                for s in range(rows):
                    total = total + solved[s * (w + rows) + i] * design[s * (w + 1) + j]
                solved[rows * (w + rows) + i * w + j] = total
                solved[rows * (w + rows) + j * w + i] = total

    cdef inline void add_class_information(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums, Shape shape
    ) noexcept nogil:
        """X' inv(Sigma) X for the means, and tr(inv(Sigma) A inv(Sigma) B) / 2 for changes A and B in Sigma."""
        cdef Py_ssize_t w = shape.columns, q = shape.random, C = self.n_covariates
        cdef Py_ssize_t rows = self.rows(first, shape), width = w + rows
        cdef Py_ssize_t psi = C * w, variances = psi + triangular(q), b, c, d, i, j, s, t, at
        cdef const Py_ssize_t* row_variance = self.row_variance + self.row_start[first]
        cdef vec* covariates = self.covariates + first * C
        cdef vec* solved = self.solved
        cdef vec* xx = solved + rows * width
        cdef vec* out
        cdef vec weight, pair, total = splat(0.0), surplus, precision
        for c in range(C):
            for d in range(c + 1):
                weight = splat(0.0)
                for b in range(count):
                    weight = weight + weights[b] * covariates[b * C + c] * covariates[b * C + d]
                for i in range(w):
                    out = sums + triangular(c * w + i) + d * w
                    for j in range(i + 1 if c == d else w):
                        out[j] = out[j] + weight * xx[i * w + j]
        for b in range(count):
            total = total + weights[b]
        add_psi_information(sums, psi, xx, w, q, total)
        for i in range(q):
            for j in range(i + 1):
                at = triangular(i) + j
                weight = total * (0.5 if i == j else 1.0)
                for s in range(rows):
                    out = sums + triangular(variances + row_variance[s]) + psi + at
                    out[0] = out[0] + weight * solved[s * width + i] * solved[s * width + j]
        for s in range(rows):
            for t in range(s + 1):
                out = sums + triangular(variances + row_variance[s]) + variances + row_variance[t]
                pair = solved[s * width + w + t]
                out[0] = out[0] + total * pair * pair * (1.0 if t < s and row_variance[t] == row_variance[s] else 0.5)
        for j in range(self.n_pooled):
            surplus, precision = splat(0.0), self.pooled[2 * (k * self.n_pooled + j) + 1]
            for b in range(count):
                surplus = surplus + weights[b] * self.surplus[2 * ((first + b) * self.n_pooled + j)]
            out = sums + triangular(variances + j) + variances + j
            out[0] = out[0] + surplus * precision * precision * 0.5


cdef inline vec between(vec[FEW]* products, const vec* left, const vec* right, Shape shape) noexcept nogil:
    """left' S right, for two columns of `solved` and the lower triangle of S. Independent rows need its diagonal."""
    cdef Py_ssize_t w = shape.columns, s, t
    cdef vec total = splat(0.0), pulled
    for t in range(w):
        pulled = splat(0.0)
        for s in range(0 if shape.random else t, w if shape.random else t + 1):
            pulled = pulled + products[max(s, t)][min(s, t)] * right[s * 2 * w]
        total = total + left[t * 2 * w] * pulled
    return total
