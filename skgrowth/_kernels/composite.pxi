# Terms that are made of other terms.

from skgrowth._autodiff.tape cimport Tape


cdef struct Part:
    void* term
    Py_ssize_t start        # of its parameters among the tape's outputs
    Py_ssize_t products     # where its sums for the information begin
    Py_ssize_t offset, first_block, stop_block


@final
cdef class Sum(Term):
    """Terms that are independent given the class. A tape maps a class's parameters to all of theirs, in order.

    A term may concern only some neighbouring blocks, as that of one group does when the subjects are sorted.
    """

    cdef list terms
    cdef Tape tape
    cdef Py_ssize_t n_terms, n_inner_products
    cdef Part* parts
    cdef Py_ssize_t* entries       # of the tape's Jacobian, as `Tape.pattern` lists them
    cdef Py_ssize_t* entry_start   # by output
    cdef double* inner             # (classes, the terms' parameters)
    cdef double* nodes
    cdef double* slopes            # each class's, as the tape lays them out
    cdef double* bends
    cdef double* information       # one term's
    cdef vec* densities
    cdef vec* sums

    def __init__(self, list terms, Tape tape, Py_ssize_t n_blocks):
        cdef Py_ssize_t K = terms[0].n_classes, start = 0, most = 0, at
        cdef Term term
        self.terms, self.tape, self.n_terms = terms, tape, len(terms)
        self.n_blocks, self.n_classes, self.n_parameters = n_blocks, K, tape.n_inputs
        self.parts = <Part*> self.indices(np.empty(len(terms) * sizeof(Part) // sizeof(Py_ssize_t), np.intp))
        for at, term in enumerate(terms):
            if term.n_classes != K or term.offset + term.n_blocks > n_blocks:
                raise ValueError("The terms do not suit each other.")
            self.parts[at] = Part(
                <void*> term, start, self.n_inner_products, term.offset, term.first_block, term.offset + term.n_blocks
            )
            start, most = start + term.n_parameters, max(most, term.n_parameters)
            self.n_inner_products += term.n_products()
        if start != tape.n_outputs:
            raise ValueError("The terms do not suit the tape.")
        entry_start, entries = tape.pattern()
        self.entry_start, self.entries = self.indices(entry_start), self.indices(entries.reshape(-1))
        self.inner, self.nodes = self.doubles(np.zeros(K * tape.n_outputs)), self.doubles(np.zeros(tape.n_nodes))
        self.slopes, self.bends = self.doubles(np.zeros(K * tape.n_slopes)), self.doubles(np.zeros(tape.n_slopes))
        self.information = self.doubles(np.zeros(most * most))
        self.densities, self.sums = self.scratch(K * CHUNK), self.scratch(K * tape.n_outputs)

    cdef void begin(self, const double* internal, Py_ssize_t stride) noexcept nogil:
        cdef Py_ssize_t size = self.tape.n_outputs, k, at
        for k in range(self.n_classes):
            self.tape.forward(internal + k * stride, self.nodes, self.inner + k * size)
            self.tape.directions(self.nodes, self.slopes + k * self.tape.n_slopes, self.bends)
        memset(self.sums, 0, self.n_classes * size * sizeof(vec))
        for at in range(self.n_terms):
            (<Term> self.parts[at].term).begin(self.inner + self.parts[at].start, size)

    cdef double smallest_variance(self) noexcept nogil:
        cdef double least = INFINITY
        cdef Py_ssize_t at
        for at in range(self.n_terms):
            least = min(least, (<Term> self.parts[at].term).smallest_variance())
        return least

    cdef inline Py_ssize_t overlap(
        self, const Part* part, Py_ssize_t first, Py_ssize_t count, Py_ssize_t* skipped
    ) noexcept nogil:
        """How many of some blocks concern a term, and how many come before those."""
        skipped[0] = max(part.first_block - first, 0)
        return min(part.stop_block - first, count) - skipped[0]

    cdef void log_densities(self, Py_ssize_t first, Py_ssize_t count, vec* out) noexcept nogil:
        cdef Py_ssize_t at, k, b, skipped, own
        cdef Part* part
        memset(out, 0, self.n_classes * CHUNK * sizeof(vec))
        for at in range(self.n_terms):
            part = self.parts + at
            own = self.overlap(part, first, count, &skipped)
            if own > 0:
                (<Term> part.term).log_densities(first + skipped - part.offset, own, self.densities)
                for k in range(self.n_classes):
                    for b in range(k * CHUNK, k * CHUNK + own):
                        out[skipped + b] = out[skipped + b] + self.densities[b]

    cdef void add_scores(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums
    ) noexcept nogil:
        cdef Py_ssize_t at, skipped, own
        cdef vec* inner = self.sums + k * self.tape.n_outputs
        cdef Part* part
        for at in range(self.n_terms):
            part = self.parts + at
            own = self.overlap(part, first, count, &skipped)
            if own > 0:
                (<Term> part.term).add_scores(
                    k, first + skipped - part.offset, own, weights + skipped, inner + part.start
                )

    cdef void finish_scores(self, Py_ssize_t k, vec* sums) noexcept nogil:
        cdef Py_ssize_t at, i, entry
        cdef vec* inner = self.sums + k * self.tape.n_outputs
        cdef const double* slopes = self.slopes + k * self.tape.n_slopes
        for at in range(self.n_terms):
            (<Term> self.parts[at].term).finish_scores(k, inner + self.parts[at].start)
        for i in range(self.tape.n_outputs):
            for entry in range(self.entry_start[i], self.entry_start[i + 1]):
                at = self.entries[2 * entry]
                sums[at] = sums[at] + inner[i] * slopes[self.entries[2 * entry + 1]]
            inner[i] = splat(0.0)

    cdef Py_ssize_t n_products(self) noexcept nogil:
        return self.n_inner_products

    cdef void add_information(self, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums) noexcept nogil:
        cdef Py_ssize_t at, skipped, own
        cdef Part* part
        for at in range(self.n_terms):
            part = self.parts + at
            own = self.overlap(part, first, count, &skipped)
            if own > 0:
                (<Term> part.term).add_information(
                    first + skipped - part.offset, own, weights + skipped, sums + part.products
                )

    cdef void write_information(self, Py_ssize_t k, const vec* sums, double* out, Py_ssize_t stride) noexcept nogil:
        """The sum of J' I J over the terms."""
        cdef const double* slopes = self.slopes + k * self.tape.n_slopes
        cdef const Py_ssize_t* entries = self.entries
        cdef const Py_ssize_t* start
        cdef Py_ssize_t at, size, i, j, left, right
        cdef double* row
        cdef double entry
        for at in range(self.n_terms):
            start, size = self.entry_start + self.parts[at].start, (<Term> self.parts[at].term).n_parameters
            for left in range(start[0], start[size]):
                for right in range(start[0], start[size]):
                    out[entries[2 * left] * stride + entries[2 * right]] = 0
        for at in range(self.n_terms):
            start, size = self.entry_start + self.parts[at].start, (<Term> self.parts[at].term).n_parameters
            (<Term> self.parts[at].term).write_information(k, sums + self.parts[at].products, self.information, size)
            for i in range(size):
                for left in range(start[i], start[i + 1]):
                    row = out + entries[2 * left] * stride
                    for j in range(size):
                        entry = slopes[entries[2 * left + 1]] * self.information[i * size + j]
                        for right in range(start[j], start[j + 1]):
                            row[entries[2 * right]] += entry * slopes[entries[2 * right + 1]]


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
