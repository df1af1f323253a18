# Terms that are made of other terms.

from skgrowth._autodiff.tape cimport Tape


@final
cdef class Sum(Term):
    """Terms that are independent given the class. A tape maps a class's parameters to all of theirs, in order."""

    cdef list terms
    cdef Tape tape
    cdef Py_ssize_t n_terms
    cdef void** pointers
    cdef Py_ssize_t* starts     # of each term's parameters; then of its information
    cdef double* inner          # (classes, the terms' parameters)
    cdef double* nodes
    cdef double* slopes         # each class's, as the tape lays them out
    cdef double* bends
    cdef vec* densities
    cdef vec* sums
    cdef vec* products

    def __init__(self, list terms, Tape tape):
        cdef Py_ssize_t K = terms[0].n_classes, at
        sizes = np.array([0] + [term.n_parameters for term in terms], np.intp)
        if sizes.sum() != tape.n_outputs or len({(term.n_blocks, term.n_classes) for term in terms}) > 1:
            raise ValueError("The terms do not suit the tape or each other.")
        self.terms, self.tape, self.n_terms = terms, tape, len(terms)
        self.n_blocks, self.n_classes, self.n_parameters = terms[0].n_blocks, K, tape.n_inputs
        self.pointers = <void**> self.indices(np.empty(len(terms), np.intp))
        for at in range(self.n_terms):
            self.pointers[at] = <void*> terms[at]
        self.starts = self.indices(np.concatenate([sizes.cumsum(), (K * sizes * (sizes + 1) // 2).cumsum()]))
        self.inner = self.doubles(np.zeros(K * tape.n_outputs))
        self.nodes = self.doubles(np.zeros(tape.n_nodes))
        self.slopes = self.doubles(np.zeros(K * tape.n_slopes))
        self.bends = self.doubles(np.zeros(tape.n_slopes))
        self.densities, self.sums = self.scratch(K * CHUNK), self.scratch(K * tape.n_outputs)
        self.products = self.scratch(self.starts[2 * self.n_terms + 1])

    cdef void begin(self, const double* internal, Py_ssize_t stride) noexcept nogil:
        cdef Py_ssize_t size = self.tape.n_outputs, k, at
        for k in range(self.n_classes):
            self.tape.forward(internal + k * stride, self.nodes, self.inner + k * size)
            self.tape.directions(self.nodes, self.slopes + k * self.tape.n_slopes, self.bends)
        memset(self.sums, 0, self.n_classes * size * sizeof(vec))
        for at in range(self.n_terms):
            (<Term> self.pointers[at]).begin(self.inner + self.starts[at], size)

    cdef double smallest_variance(self) noexcept nogil:
        cdef double least = INFINITY
        cdef Py_ssize_t at
        for at in range(self.n_terms):
            least = min(least, (<Term> self.pointers[at]).smallest_variance())
        return least

    cdef void log_densities(self, Py_ssize_t first, Py_ssize_t count, vec* out) noexcept nogil:
        cdef Py_ssize_t at, k, b
        for at in range(self.n_terms):
            (<Term> self.pointers[at]).log_densities(first, count, self.densities if at else out)
            for k in range(self.n_classes if at else 0):
                for b in range(k * CHUNK, k * CHUNK + count):
                    out[b] = out[b] + self.densities[b]

    cdef void add_scores(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums
    ) noexcept nogil:
        cdef Py_ssize_t at
        cdef vec* inner = self.sums + k * self.tape.n_outputs
        for at in range(self.n_terms):
            (<Term> self.pointers[at]).add_scores(k, first, count, weights, inner + self.starts[at])

    cdef inline const double* slopes_of(self, Py_ssize_t k, Py_ssize_t output) noexcept nogil:
        return self.slopes + k * self.tape.n_slopes + self.tape.offset[self.tape.outputs[output]]

    cdef void finish_scores(self, Py_ssize_t k, vec* sums) noexcept nogil:
        cdef Py_ssize_t at, i, j
        cdef vec* inner = self.sums + k * self.tape.n_outputs
        for at in range(self.n_terms):
            (<Term> self.pointers[at]).finish_scores(k, inner + self.starts[at])
        for i in range(self.tape.n_outputs):
            for j in range(self.tape.reach[self.tape.outputs[i], 0], self.tape.reach[self.tape.outputs[i], 1]):
                sums[j] = sums[j] + inner[i] * self.slopes_of(k, i)[j]
            inner[i] = splat(0.0)

    cdef void add_information(self, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums) noexcept nogil:
        cdef Py_ssize_t* products = self.starts + self.n_terms + 1
        cdef Py_ssize_t at, k, size
        if first == 0:
            memset(self.products, 0, products[self.n_terms] * sizeof(vec))
        for at in range(self.n_terms):
            (<Term> self.pointers[at]).add_information(first, count, weights, self.products + products[at])
            size = self.starts[at + 1] - self.starts[at]
            for k in range(self.n_classes if first + count == self.n_blocks else 0):
                self.chain(k, at, self.products + products[at] + k * triangular(size), sums)

    cdef void chain(self, Py_ssize_t k, Py_ssize_t at, const vec* inner, vec* sums) noexcept nogil:
        """Add J' I J for one term."""
        cdef Py_ssize_t start = self.starts[at], size = self.starts[at + 1] - start, i, j, p, q, row, column
        cdef double entry
        sums += k * triangular(self.n_parameters)
        for i in range(size):
            row = self.tape.outputs[start + i]
            for j in range(size):
                column = self.tape.outputs[start + j]
                for p in range(self.tape.reach[row, 0], self.tape.reach[row, 1]):
                    entry = self.slopes_of(k, start + i)[p]
                    for q in range(self.tape.reach[column, 0], min(self.tape.reach[column, 1], p + 1) if entry else 0):
                        sums[triangular(p) + q] = sums[triangular(p) + q] + (
                            inner[triangular(max(i, j)) + min(i, j)] * (entry * self.slopes_of(k, start + j)[q])
                        )


@final
cdef class Window(Term):
    """A term that concerns only some neighbouring chunks, as that of one group does when the subjects are sorted."""

    cdef Term inner
    cdef Py_ssize_t start, stop  # blocks

    def __init__(self, Term inner, Py_ssize_t start, Py_ssize_t n_blocks):
        self.inner, self.start, self.stop = inner, start, start + inner.n_blocks
        if start % CHUNK or self.stop > n_blocks or (self.stop % CHUNK and self.stop != n_blocks):
            raise ValueError("A window must cover whole chunks.")
        self.n_blocks, self.n_classes, self.n_parameters = n_blocks, inner.n_classes, inner.n_parameters

    cdef void begin(self, const double* internal, Py_ssize_t stride) noexcept nogil:
        self.inner.begin(internal, stride)

    cdef double smallest_variance(self) noexcept nogil:
        return self.inner.smallest_variance()

    cdef void log_densities(self, Py_ssize_t first, Py_ssize_t count, vec* out) noexcept nogil:
        if self.start <= first < self.stop:
            self.inner.log_densities(first - self.start, count, out)
        else:
            memset(out, 0, self.n_classes * CHUNK * sizeof(vec))

    cdef void add_scores(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums
    ) noexcept nogil:
        if self.start <= first < self.stop:
            self.inner.add_scores(k, first - self.start, count, weights, sums)

    cdef void finish_scores(self, Py_ssize_t k, vec* sums) noexcept nogil:
        self.inner.finish_scores(k, sums)

    cdef void add_information(self, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums) noexcept nogil:
        if self.start <= first < self.stop:
            self.inner.add_information(first - self.start, count, weights, sums)


@final
cdef class Cells(Term):
    """Independent observations of which many are alike, as counts at shared times are.

    The inner term has each distinct observation as a subject of its own. Here the lanes run over the classes, and a
    subject's density is a sum of rows of a table. This gives no subject's own scores.
    """

    cdef Term inner
    cdef Py_ssize_t groups      # vectors that hold a value for each class
    cdef Py_ssize_t* start      # of each subject's cells, for whole blocks
    cdef Py_ssize_t* cells
    cdef vec* table             # (cells, groups): log-densities
    cdef vec* weights           # likewise
    cdef vec* by_subject        # (subjects of a chunk, groups)
    cdef vec* by_class          # (classes, CHUNK)
    cdef vec* sums

    def __init__(self, Term inner, start, cells):
        if (len(start) - 1) % LANES or start[len(start) - 1] != len(cells) or cells.max() >= inner.n_blocks * LANES:
            raise ValueError("The cells do not suit this instruction set or this term.")
        self.inner, self.n_classes, self.n_parameters = inner, inner.n_classes, inner.n_parameters
        self.n_blocks, self.groups = (len(start) - 1) // LANES, (inner.n_classes + LANES - 1) // LANES
        self.start, self.cells = self.indices(start), self.indices(cells)
        self.table = self.scratch(inner.n_blocks * LANES * self.groups)
        self.weights = self.scratch(inner.n_blocks * LANES * self.groups)
        self.by_subject, self.by_class = self.scratch(CHUNK * LANES * self.groups), self.scratch(self.n_classes * CHUNK)
        self.sums = self.scratch(self.n_classes * self.n_parameters)
        memset(self.table, 0, inner.n_blocks * LANES * self.groups * sizeof(vec))
        memset(self.by_subject, 0, CHUNK * LANES * self.groups * sizeof(vec))

    cdef inline void from_class(self, const vec* blocks, Py_ssize_t k, Py_ssize_t count, vec* rows) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count * LANES):
            (<double*> rows)[i * self.groups * LANES + k] = (<const double*> blocks)[i]

    cdef inline void to_classes(self, const vec* rows, Py_ssize_t count, vec* blocks) noexcept nogil:
        cdef Py_ssize_t i, k
        for k in range(self.n_classes):
            for i in range(count * LANES):
                (<double*> blocks)[k * CHUNK * LANES + i] = (<const double*> rows)[i * self.groups * LANES + k]

    cdef void begin(self, const double* internal, Py_ssize_t stride) noexcept nogil:
        cdef Py_ssize_t first = 0, count, k
        self.inner.begin(internal, stride)
        memset(self.weights, 0, self.inner.n_blocks * LANES * self.groups * sizeof(vec))
        while first < self.inner.n_blocks:
            count = min(<Py_ssize_t> CHUNK, self.inner.n_blocks - first)
            self.inner.log_densities(first, count, self.by_class)
            for k in range(self.n_classes):
                self.from_class(self.by_class + k * CHUNK, k, count, self.table + first * LANES * self.groups)
            first += count

    cdef double smallest_variance(self) noexcept nogil:
        return self.inner.smallest_variance()

    cdef void log_densities(self, Py_ssize_t first, Py_ssize_t count, vec* out) noexcept nogil:
        cdef const Py_ssize_t* start = self.start + first * LANES
        cdef Py_ssize_t G = self.groups, i, g, at
        cdef vec total, other
        for i in range(count * LANES):
            for g in range(G):
                total, other, at = splat(0.0), splat(0.0), start[i]
                while at + 1 < start[i + 1]:
                    total = total + self.table[self.cells[at] * G + g]
                    other = other + self.table[self.cells[at + 1] * G + g]
                    at += 2
                if at < start[i + 1]:
                    total = total + self.table[self.cells[at] * G + g]
                self.by_subject[i * G + g] = total + other
        self.to_classes(self.by_subject, count, out)

    cdef void add_scores(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums
    ) noexcept nogil:
        cdef const Py_ssize_t* start = self.start + first * LANES
        cdef const Py_ssize_t* cells = self.cells
        cdef Py_ssize_t G = self.groups, i, g, at
        cdef vec* totals
        cdef vec weight
        self.from_class(weights, k, count, self.by_subject)
        for i in range(count * LANES if k == self.n_classes - 1 else 0):
            for g in range(G):
                weight, totals = self.by_subject[i * G + g], self.weights + g
                for at in range(start[i], start[i + 1]):
                    totals[cells[at] * G] = totals[cells[at] * G] + weight

    cdef void finish_scores(self, Py_ssize_t k, vec* sums) noexcept nogil:
        cdef Py_ssize_t P = self.n_parameters, first = 0, count, j
        if k == 0:
            memset(self.sums, 0, self.n_classes * P * sizeof(vec))
        while k == 0 and first < self.inner.n_blocks:
            count = min(<Py_ssize_t> CHUNK, self.inner.n_blocks - first)
            if self.inner.n_blocks > CHUNK:  # otherwise its one chunk is still the current one
                self.inner.log_densities(first, count, self.by_class)
            self.to_classes(self.weights + first * LANES * self.groups, count, self.by_class)
            for j in range(self.n_classes):
                self.inner.add_scores(j, first, count, self.by_class + j * CHUNK, self.sums + j * P)
            first += count
        for j in range(P):
            sums[j] = sums[j] + self.sums[k * P + j]

    cdef void add_information(self, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums) noexcept nogil:
        cdef Py_ssize_t at = 0, size
        while first + count == self.n_blocks and at < self.inner.n_blocks:
            size = min(<Py_ssize_t> CHUNK, self.inner.n_blocks - at)
            self.to_classes(self.weights + at * LANES * self.groups, size, self.by_class)
            self.inner.add_information(at, size, self.by_class, sums)
            at += size
