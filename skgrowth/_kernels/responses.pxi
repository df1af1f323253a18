# The density and scores of observations that are independent given eta = offset + X (coefficients + b), b ~ N(0, Psi).
#
# With b = R z and R R' = Psi, a Quadrature integrates over the standard normal z.

cdef enum:
    OFFSET = 3  # a row is y, size, flag and offset; then X; then the features of a and of any b


cdef struct Root:
    # Cholesky's factor of Psi, with a column for each random effect that varies.
    double at[MAX_RANDOM][MAX_RANK]
    Py_ssize_t pivots[MAX_RANK]  # the row at which each column begins


@final
cdef class Responses(Term):
    """A class's parameters: the coefficients (covariates x columns), Psi's lower triangle, then those of a and b.

    Each search for a mode begins where that subject's last one ended, so the last digits depend on earlier passes.
    """

    cdef int family
    cdef bint begun
    cdef Py_ssize_t n_columns, n_covariates, n_random, n_extras, rank, width, stride
    cdef const double* internal
    cdef Py_ssize_t* row_start
    cdef vec* data
    cdef vec* covariates
    cdef Quadrature quadrature
    cdef const double* mirror  # NULL, or the unit normal of a plane in which z is reflected
    cdef Root* roots        # by class
    cdef vec* modes         # (blocks, classes, rank)
    cdef Row* rows
    cdef vec* scores        # (classes, CHUNK, parameters)
    cdef vec* work
    cdef vec* smallest

    def __init__(self, packed, int family, Py_ssize_t n_classes, Py_ssize_t n_random, rule):
        """`rule` is None without random effects."""
        self.family, self.n_classes, self.n_random = family, n_classes, n_random
        self.n_blocks, self.n_covariates = packed.covariates.shape[:2]
        self.n_columns, self.width = packed.n_columns, packed.data.shape[1]
        self.n_extras = max(self.width - OFFSET - 1 - self.n_columns, 0) // (1 + has_b(family))
        if n_random:
            self.quadrature = Quadrature(family, rule, packed.most_rows)
            self.rank = self.quadrature.grid.rank
            if rule.mirror is not None:
                self.mirror = self.doubles(rule.mirror)
        width = OFFSET + 1 + self.n_columns + self.n_extras * (1 + has_b(family))
        if packed.data.shape[1:] != (width, LANES) or not self.rank <= n_random <= min(self.n_columns, MAX_RANDOM):
            raise ValueError("The responses do not suit this instruction set, family or quadrature.")
        self.n_parameters = self.n_covariates * self.n_columns + triangular(n_random) + self.n_extras
        self.row_start = self.indices(packed.row_start)
        self.data, self.covariates = self.vectors(packed.data), self.vectors(packed.covariates)
        self.roots = <Root*> self.scratch(n_classes * (sizeof(Root) // sizeof(vec) + 1))
        self.modes = self.zeros(self.n_blocks * n_classes * self.rank)
        self.rows = <Row*> self.zeros(packed.most_rows * (sizeof(Row) // sizeof(vec) + 1))
        self.scores = self.scratch(n_classes * CHUNK * self.n_parameters)
        self.work = self.scratch((self.n_columns + self.n_extras + 1) ** 2)
        self.smallest = self.scratch(1)

    cdef void begin(self, const double* internal, Py_ssize_t stride) noexcept nogil:
        cdef Py_ssize_t k, psi = self.n_covariates * self.n_columns
        self.internal, self.stride = internal, stride
        self.smallest[0] = splat(1.0)
        if not self.rank:
            return
        self.quadrature.warm, self.begun = self.begun, True
        for k in range(self.n_classes):
            take_root(internal + k * stride + psi, self.n_random, self.rank, self.roots + k)

    cdef double smallest_variance(self) noexcept nogil:
        return least_lane(self.smallest[0])

    cdef inline Py_ssize_t n_rows(self, Py_ssize_t block) noexcept nogil:
        return self.row_start[block + 1] - self.row_start[block]

    cdef inline vec* mode_of(self, Py_ssize_t k, Py_ssize_t block) noexcept nogil:
        return self.modes + (block * self.n_classes + k) * self.rank

    cdef void log_densities(self, Py_ssize_t first, Py_ssize_t count, vec* out) noexcept nogil:
        cdef Py_ssize_t k, block, t
        cdef vec value
        cdef Row* row
        for block in range(first, first + count):
            for k in range(self.n_classes):
                value = self.load(k, block)
                if self.rank:
                    value = value + self.quadrature.integrate(self.rows, self.n_rows(block), self.mode_of(k, block))
                else:
                    value = value + sweep(self.family, AT_CENTRES, self.rows, self.n_rows(block), NULL)
                    for t in range(self.n_rows(block)):
                        row = self.rows + t
                        row.d_eta, row.d_a, row.d_b = row.at.slope, row.d_a + row.at.da, row.d_b + row.at.db
                out[k * CHUNK + block - first] = value
                self.write_scores(k, block, self.scores + (k * CHUNK + (block & (CHUNK - 1))) * self.n_parameters)

    cdef vec load(self, Py_ssize_t k, Py_ssize_t block) noexcept nogil:
        """Set up a block's rows for a class, and return what their log-density has that eta does not affect."""
        cdef Py_ssize_t w = self.n_columns, C = self.n_covariates, m = self.n_extras, t, i, j
        cdef const double* coefficients = self.internal + k * self.stride
        cdef const double* extras = coefficients + self.n_parameters - m
        cdef const Root* root = self.roots + k
        cdef vec* own = self.work
        cdef const vec* x
        cdef Row* row
        cdef Density constant
        cdef vec eta, a, b, total = splat(0.0), product = splat(1.0)
        for j in range(w):
            own[j] = splat(coefficients[j])
            for i in range(1, C):
                own[j] = own[j] + self.covariates[block * C + i] * coefficients[i * w + j]
        for t in range(self.n_rows(block)):
            x, row = self.data + (self.row_start[block] + t) * self.width, self.rows + t
            row.visit.y, row.visit.size, row.visit.flag, eta = x[0], x[1], x[2], x[OFFSET]
            x += OFFSET + 1
            for j in range(w):
                eta = eta + x[j] * own[j]
            row.visit.eta, row.centre = eta, eta
            for j in range(self.rank):
                eta = splat(0.0)
                for i in range(root.pivots[j], self.n_random):
                    eta = eta + x[i] * root.at[i][j]
                row.reach[j] = eta
            if self.mirror:
                reflect(row.reach, self.mirror, self.rank)
            if has_extras(self.family):
                a, b = splat(0.0), splat(0.0)
                for j in range(m):
                    a = a + x[w + j] * extras[j]
                for j in range(m if has_b(self.family) else 0):
                    b = b + x[w + m + j] * extras[j]
                row.visit.a, row.visit.b = a, b
                constant = prepare(self.family, &row.visit)
                total, row.d_a, row.d_b = total + constant.value, constant.da, constant.db
                product = product * constant.factor
                if t & 7 == 7:  # before the product can leave the range of a double
                    total, product = total + log_positive(product), splat(1.0)
                if self.family == CENSORED or self.family == BETA:
                    self.smallest[0] = smaller(self.smallest[0], row.visit.a)
        return total + log_positive(product) if has_extras(self.family) else total

    cdef void write_scores(self, Py_ssize_t k, Py_ssize_t block, vec* scores) noexcept nogil:
        cdef Py_ssize_t w = self.n_columns, C = self.n_covariates, q = self.n_random, m = self.n_extras, t, i, j
        cdef Py_ssize_t rows = self.n_rows(block), width = self.width
        cdef const vec* x = self.data + self.row_start[block] * width + OFFSET + 1
        cdef vec d_root[MAX_RANDOM][MAX_RANK]
        cdef vec total
        for t in range(rows if self.mirror else 0):
            reflect(self.rows[t].d_reach, self.mirror, self.rank)
        for j in range(w):
            total = splat(0.0)
            for t in range(rows):
                total = total + self.rows[t].d_eta * x[t * width + j]
            scores[j] = total
            for i in range(1, C):
                scores[i * w + j] = total * self.covariates[block * C + i]
        for j in range(self.rank):
            for i in range(self.roots[k].pivots[j], q):
                total = splat(0.0)
                for t in range(rows):
                    total = total + self.rows[t].d_reach[j] * x[t * width + i]
                d_root[i][j] = total
        through_root(self.roots + k, q, self.rank, d_root, scores + C * w)
        for j in range(m):
            total = splat(0.0)
            for t in range(rows):
                total = total + self.rows[t].d_a * x[t * width + w + j]
            for t in range(rows if has_b(self.family) else 0):
                total = total + self.rows[t].d_b * x[t * width + w + m + j]
            scores[self.n_parameters - m + j] = total

    cdef void add_scores(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums
    ) noexcept nogil:
        add_weighted(self.scores, self.n_parameters, k, first, count, weights, sums)

    cdef void add_information(self, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums) noexcept nogil:
        cdef Py_ssize_t size = triangular(self.n_parameters), k, b
        for k in range(self.n_classes):
            for b in range(count):
                self.add_block_information(k, first + b, weights[k * CHUNK + b], sums + k * size)

    cdef void add_block_information(self, Py_ssize_t k, Py_ssize_t block, vec weight, vec* sums) noexcept nogil:
        """That of the normal model whose residual precisions are the working weights at the mode."""
        cdef Py_ssize_t w = self.n_columns, C = self.n_covariates, q = self.n_random, m = self.n_extras, i, j, c, d
        cdef Py_ssize_t size = w + m, extras = self.n_parameters - m
        cdef const vec* covariates = self.covariates + block * C
        cdef vec* own = self.work  # (size, size): the information on the subject's own coefficients, and on the extras
        cdef vec* out
        self.conditional_information(k, block, own)
        self.take_out_effects(k, own)
        for c in range(C):
            for i in range(w):
                out = sums + triangular(c * w + i)
                for d in range(c + 1):
                    for j in range(i + 1 if c == d else w):
                        out[d * w + j] = out[d * w + j] + weight * covariates[c] * covariates[d] * own[i * size + j]
        for i in range(m):
            out = sums + triangular(extras + i)
            for c in range(C):
                for j in range(w):
                    out[c * w + j] = out[c * w + j] + weight * covariates[c] * own[(w + i) * size + j]
            for j in range(i + 1):
                out[extras + j] = out[extras + j] + weight * own[(w + i) * size + w + j]
        add_psi_information(sums, C * w, own, size, q, weight)

    cdef void conditional_information(self, Py_ssize_t k, Py_ssize_t block, vec* own) noexcept nogil:
        """Given the random effects."""
        cdef Py_ssize_t w = self.n_columns, m = self.n_extras, size = w + m, rows = self.n_rows(block), t, i, j
        cdef const vec* design = self.data + self.row_start[block] * self.width + OFFSET + 1
        cdef const vec* mode = self.mode_of(k, block)
        cdef const vec* x
        cdef vec* along
        cdef bint ordinal = is_ordinal(self.family), with_b = has_b(self.family)
        cdef Row* row
        cdef vec working[3]
        cdef vec total
        self.load(k, block)
        for t in range(rows):
            for j in range(self.rank):
                self.rows[t].centre = self.rows[t].centre + self.rows[t].reach[j] * mode[j]
        sweep(self.family, AT_CENTRES, self.rows, rows, NULL)
        memset(own, 0, size * size * sizeof(vec))
        for t in range(rows):
            x, row = design + t * self.width, self.rows + t
            working_weights(self.family, &row.visit, &row.at, row.centre, row.power, working)
            row.d_eta = working[0] + working[1] if ordinal else working[0]
            for i in range(m):
                if not any_less(splat(0.0), magnitude(x[w + i]) + magnitude(x[w + i + m * with_b])):
                    continue
                along = own + (w + i) * size
                if ordinal:
                    for j in range(w):
                        along[j] = along[j] - (working[0] * x[w + i] + working[1] * x[w + m + i]) * x[j]
                for j in range(w, w + i + 1):
                    total = working[not ordinal] * x[w + i] * x[j]
                    if with_b:
                        total = total + working[1 if ordinal else 2] * x[w + m + i] * x[m + j]
                    if ordinal:
                        total = total + working[2] * (x[w + i] - x[w + m + i]) * (x[j] - x[m + j])
                    along[j] = along[j] + total
        for i in range(size):
            for j in range(i + 1):
                total = own[i * size + j]
                for t in range(rows if i < w else 0):
                    total = total + self.rows[t].d_eta * design[t * self.width + i] * design[t * self.width + j]
                own[i * size + j], own[j * size + i] = total, total

    cdef void take_out_effects(self, Py_ssize_t k, vec* own) noexcept nogil:
        """Integrate out one standard normal z after another. Each moves the coefficients along a column of R."""
        cdef Py_ssize_t size = self.n_columns + self.n_extras, column, i, j
        cdef const Root* root = self.roots + k
        cdef vec* shared = own + size * size
        cdef vec precision
        for column in range(self.rank):
            precision = splat(1.0)
            for i in range(size):
                shared[i] = splat(0.0)
                for j in range(root.pivots[column], self.n_random):
                    shared[i] = shared[i] + own[i * size + j] * root.at[j][column]
            for j in range(root.pivots[column], self.n_random):
                precision = precision + shared[j] * root.at[j][column]
            precision = splat(1.0) / precision
            for i in range(size):
                for j in range(size):
                    own[i * size + j] = own[i * size + j] - shared[i] * precision * shared[j]


cdef inline void reflect(vec* values, const double* mirror, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t j
    cdef vec across = splat(0.0)
    for j in range(size):
        across = across + values[j] * (2 * mirror[j])
    for j in range(size):
        values[j] = values[j] - across * mirror[j]


cdef void take_root(const double* psi, Py_ssize_t size, Py_ssize_t rank, Root* root) noexcept nogil:
    """Pivots of zero are skipped while rows can be spared. After that they get a floor, to keep Psi's derivatives."""
    cdef Py_ssize_t found = 0, i, j, n
    cdef double entry, pivot = 1, floor = 1e-14
    for j in range(size):
        floor += 1e-13 * psi[triangular(j) + j]
    for j in range(size):
        for i in range(j, size if found < rank else j):
            entry = psi[triangular(i) + j]
            for n in range(found):
                entry -= root.at[i][n] * root.at[j][n]
            if i == j:
                if not entry > floor and size - j > rank - found:
                    break
                entry = max(entry, floor)
                pivot, root.pivots[found] = sqrt(entry), j
            root.at[i][found] = entry / pivot
            found += i == size - 1


cdef void through_root(
    const Root* root, Py_ssize_t size, Py_ssize_t rank, vec[MAX_RANK]* d_root, vec* d_psi
) noexcept nogil:
    """Carry derivatives back through `take_root`, which uses up `d_root`."""
    cdef Py_ssize_t column, i, j, n
    cdef double inverse
    cdef vec d_entry
    for i in range(triangular(size)):
        d_psi[i] = splat(0.0)
    for column in range(rank - 1, -1, -1):
        j = root.pivots[column]
        inverse = 1 / root.at[j][column]
        for i in range(size - 1, j - 1, -1):
            d_entry = d_root[i][column] * (inverse if i > j else 0.5 * inverse)
            d_root[j][column] = d_root[j][column] - d_entry * root.at[i][column]
            d_psi[triangular(i) + j] = d_entry
            for n in range(column):
                d_root[i][n] = d_root[i][n] - d_entry * root.at[j][n]
                d_root[j][n] = d_root[j][n] - d_entry * root.at[i][n]
