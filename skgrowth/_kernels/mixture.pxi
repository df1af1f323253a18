# The part of the E-step that every model shares: priors, posteriors, and sums of posterior-weighted scores.
# What a class says about the data comes from a Term.

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from cython cimport final
from libc.math cimport INFINITY, exp, isfinite, log, sqrt
from libc.string cimport memcmp, memcpy, memset

import numpy as np

from skgrowth._kernels.likelihood cimport Likelihood, Outputs
from skgrowth._kernels.simd cimport (
    LANES,
    any_less,
    cosine,
    exp_negative,
    exponential,
    lane,
    larger,
    least_lane,
    log_positive,
    sine,
    smaller,
    splat,
    square_root,
    sum_lanes,
    vec,
    where_less,
)

from skgrowth._kernels.packing import aligned_empty
from skgrowth._utils.threads import checkpoint

lanes = LANES

# Blocks are taken a chunk at a time, class by class, so that running sums stay in registers: storing a vector costs
# several times as much as a multiplication. Arrays over a chunk are (classes, CHUNK).
cdef enum:
    CHUNK = 16
    SIDE_BY_SIDE = 4               # blocks whose exponentials hide each other's latency
    TOGETHER = 4                   # blocks of one design that share its loads
    WORK_BETWEEN_CHECKS = 2000000  # for an interrupt; some tens of milliseconds

chunk = CHUNK


cdef enum Task:
    DENSITIES
    SCORES
    INFORMATION

cdef struct Request:
    # A call of a Term, as one argument for the function that picks a specialised version of it.
    Task task
    Py_ssize_t k, first, count
    const vec* weights
    vec* out


cdef class Buffers:
    """Keeps the arrays behind an object's raw pointers alive."""

    cdef list arrays

    def __cinit__(self):
        self.arrays = []

    cdef double* doubles(self, array) except NULL:
        cdef const double[::1] flat = array.reshape(-1) if array.size else aligned_empty((LANES,))
        self.arrays.append(flat)
        return <double*> &flat[0]

    cdef vec* vectors(self, array) except NULL:
        cdef double* first = self.doubles(array)
        if <size_t> first % sizeof(vec):
            raise ValueError("An array of vectors is not aligned.")
        return <vec*> first

    cdef Py_ssize_t* indices(self, array) except NULL:
        cdef const Py_ssize_t[::1] flat = array if array.size else np.zeros(1, np.intp)
        self.arrays.append(flat)
        return <Py_ssize_t*> &flat[0]

    cdef vec* scratch(self, Py_ssize_t count) except NULL:
        cdef bytearray raw = PyByteArray_FromStringAndSize(NULL, (count + 2) * sizeof(vec))
        cdef size_t address = <size_t> PyByteArray_AS_STRING(raw)
        self.arrays.append(raw)
        return <vec*> (address + -address % sizeof(vec))

    cdef vec* zeros(self, Py_ssize_t count) except NULL:
        return <vec*> memset(self.scratch(count), 0, count * sizeof(vec))


cdef class Term(Buffers):
    """The density of a subject's data in each class. Class k's parameters start at internal[k * stride]."""

    cdef readonly Py_ssize_t n_blocks, n_classes, n_parameters
    cdef Py_ssize_t offset, first_block
    cdef Py_ssize_t split  # in a normal term's `add_scores`, log|Sigma| takes the weights that lie this much further on

    def place(self, Py_ssize_t offset, Py_ssize_t first_block):
        """In a Sum, let its first block be the Sum's block `offset`, and let it count from `first_block` on."""
        if offset % CHUNK or not offset <= first_block < offset + self.n_blocks:
            raise ValueError("A term must begin with a chunk.")
        self.offset, self.first_block = offset, first_block
        return self

    cdef void begin(self, const double* internal, Py_ssize_t stride) noexcept nogil:
        pass

    cdef void log_densities(self, Py_ssize_t first, Py_ssize_t count, vec* out) noexcept nogil:
        """Make blocks first, first + 1, ... the current chunk, and write their log-densities."""

    cdef void log_determinants(self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, vec* out) noexcept nogil:
        """A normal term with a `split` writes class k's log|Sigma| for the current chunk."""

    cdef void add_scores(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums
    ) noexcept nogil:
        """Add class k's weighted scores for some blocks of the current chunk."""

    cdef void finish_scores(self, Py_ssize_t k, vec* sums) noexcept nogil:
        """Add whatever part of class k's scores `add_scores` has held back."""

    cdef void add_information(self, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums) noexcept nogil:
        """Add each class's weighted expected information for the current chunk, as lower triangles by rows."""

    cdef Py_ssize_t n_products(self) noexcept nogil:
        """The number of sums that `add_information` adds to."""
        return self.n_classes * triangular(self.n_parameters)

    cdef void write_information(self, Py_ssize_t k, const vec* sums, double* out, Py_ssize_t stride) noexcept nogil:
        """Class k's, as a square matrix. It may skip entries that are always zero."""
        cdef Py_ssize_t i, j
        sums += k * triangular(self.n_parameters)
        for i in range(self.n_parameters):
            for j in range(i + 1):
                out[i * stride + j] = sum_lanes(sums[triangular(i) + j])
                out[j * stride + i] = out[i * stride + j]

    cdef double smallest_variance(self) noexcept nogil:
        return INFINITY


cdef inline Py_ssize_t triangular(Py_ssize_t size) noexcept nogil:
    """The size of a lower triangle; element (i, j) of one is at triangular(i) + j."""
    return size * (size + 1) >> 1


cdef inline void add_weighted(
    const vec* scores, Py_ssize_t size, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums
) noexcept nogil:
    """`add_scores` for a term that keeps (classes, CHUNK, size) scores from its `log_densities`."""
    cdef Py_ssize_t b, j
    cdef vec total
    scores += (k * CHUNK + (first & (CHUNK - 1))) * size
    for j in range(size):
        total = sums[j]
        for b in range(count):
            total = total + weights[b] * scores[b * size + j]
        sums[j] = total


cdef inline void add_psi_information(
    vec* sums, Py_ssize_t first, const vec* effects, Py_ssize_t stride, Py_ssize_t q, vec total
) noexcept nogil:
    """tr(N A N B) / 2 for changes A and B in Psi, whose parameters start at `first`, with N = Z' inv(Sigma) Z."""
    cdef Py_ssize_t i, j, m, n
    cdef vec* out
    cdef vec weight, pair
    for i in range(q):
        for j in range(i + 1):
            weight, out = total * (0.5 if i == j else 1.0), sums + triangular(first + triangular(i) + j) + first
            for m in range(i + 1):
                for n in range(j + 1 if m == i else m + 1):
                    pair = effects[i * stride + m] * effects[j * stride + n]
                    pair = pair + effects[i * stride + n] * effects[j * stride + m]
                    out[triangular(m) + n] = out[triangular(m) + n] + weight * pair * (0.5 if m == n else 1.0)


cdef inline void exponentiate(
    vec* values, const vec* offsets, Py_ssize_t step, Py_ssize_t count, Py_ssize_t width, vec* tops, vec* totals
) noexcept nogil:
    """Turn the values of `width` blocks into exp(value + offset - top), with top a block's largest, and sum them."""
    cdef Py_ssize_t k, b
    cdef vec largest[SIDE_BY_SIDE]
    cdef vec sums[SIDE_BY_SIDE]
    cdef vec power
    for b in range(width):
        largest[b], sums[b] = values[b] + offsets[b * step], splat(0.0)
    for k in range(1, count):
        for b in range(width):
            largest[b] = larger(largest[b], values[k * CHUNK + b] + offsets[k * CHUNK + b * step])
    for k in range(count):
        for b in range(width):
            power = exp_negative(values[k * CHUNK + b] + offsets[k * CHUNK + b * step] - largest[b])
            values[k * CHUNK + b], sums[b] = power, sums[b] + power
    for b in range(width):
        tops[b], totals[b] = largest[b], sums[b]


cdef inline vec softmax(vec* values, const vec* offsets, Py_ssize_t count) noexcept nogil:
    """Turn one block's values plus offsets into probabilities. Return their log-sum-exp."""
    cdef vec top, total
    exponentiate(values, offsets, 0, count, 1, &top, &total)
    cdef vec scale = splat(1.0) / total
    cdef Py_ssize_t k
    for k in range(count):
        values[k * CHUNK] = values[k * CHUNK] * scale
    return top + log_positive(total)


@final
cdef class Mixture(Likelihood):
    """A class's parameters are its membership logit's coefficients, then those of the outcome term."""

    cdef Buffers buffers
    cdef Term term
    cdef Py_ssize_t n_blocks, n_products
    cdef bint any_known
    cdef double block_work, work_done
    cdef vec* weights
    cdef Py_ssize_t* same_weights  # as the next block
    cdef Py_ssize_t* same_covariates
    cdef vec* known
    cdef vec* covariates
    cdef vec* log_prior
    cdef vec* prior
    cdef vec* posterior    # times the subject's weight
    cdef vec* scores
    cdef vec* sums
    cdef vec* share_sums
    cdef vec* products     # each class's outcome information, then that of all the logits

    def __init__(self, subjects, Term term, Py_ssize_t n_classes, double cost):
        """`cost` is the rough work for one subject in one class, where a small Gaussian model has 1.

        If all subjects are known to be of the same class, a term of one class will do, and serves that one.
        """
        if term.n_classes != n_classes and (term.n_classes != 1 or subjects.known is None):
            raise ValueError("The term does not suit this number of classes.")
        if subjects.weights.shape != (term.n_blocks, LANES):
            raise ValueError("The subjects were packed for other data or another instruction set.")
        self.term, self.block_work = term, cost * LANES * term.n_classes
        self.n_subjects = subjects.count
        self.n_blocks = term.n_blocks
        self.n_classes = n_classes
        self.n_membership = subjects.covariates.shape[1]
        self.n_parameters = self.n_membership + term.n_parameters
        self.any_known = subjects.known is not None
        cdef Py_ssize_t K = self.n_classes, P = self.n_parameters
        self.n_products = term.n_products() + triangular(K * self.n_membership)
        self.buffers = Buffers()
        self.weights = self.buffers.vectors(subjects.weights)
        self.same_weights = self.buffers.indices(subjects.same_weights)
        self.covariates = self.buffers.vectors(subjects.covariates)
        self.same_covariates = self.buffers.indices(subjects.same_covariates)
        if self.any_known:
            self.known = self.buffers.vectors(subjects.known)
        self.log_prior = self.buffers.scratch(3 * K * CHUNK + P + K * P + K + self.n_products)
        self.prior = self.log_prior + K * CHUNK
        self.posterior = self.prior + K * CHUNK
        self.scores = self.posterior + K * CHUNK
        self.sums = self.scores + P
        self.share_sums = self.sums + K * P
        self.products = self.share_sums + K

    cdef double run(self, const double* internal, Outputs* out) except? -1 nogil:
        cdef Py_ssize_t K = self.n_classes, M = self.n_membership, P = self.n_parameters, first = 0, count, b, k
        cdef Py_ssize_t step = M > 1  # without covariates, the first block's prior serves all
        cdef Py_ssize_t served = <Py_ssize_t> lane(self.known[0], 0) if self.term.n_classes < K else 0  # the first
        cdef vec* posterior = self.posterior
        cdef vec* log_prior = self.log_prior
        cdef vec* weights
        cdef vec share, product, total = splat(0.0)
        cdef vec tops[CHUNK]
        cdef vec scales[CHUNK]

        memset(self.sums, 0, (K * P + K + (self.n_products if out.information else 0)) * sizeof(vec))
        self.term.begin(internal + served * P + M, P)
        while first < self.n_blocks:
            count = min(<Py_ssize_t> CHUNK, self.n_blocks - first)
            weights = self.weights + first
            self.work_done += self.block_work * count * (10 if out.information else 1) + 1000
            if self.work_done > WORK_BETWEEN_CHECKS:
                self.work_done = 0
                with gil:
                    PyErr_CheckSignals()
                    checkpoint()
            for b in range(count if step else first == 0):
                self.set_prior(first, b, internal)
            self.term.log_densities(first, count, posterior + served * CHUNK)
            if self.any_known:
                self.rule_out_classes(first, count)
            if out.log_likelihoods:
                self.write_subjects(first, count, out)
                first += count
                continue
            b = 0
            while b + SIDE_BY_SIDE <= count:
                exponentiate(posterior + b, log_prior + b * step, step, K, SIDE_BY_SIDE, tops + b, scales + b)
                b += SIDE_BY_SIDE
            for b in range(b, count):
                exponentiate(posterior + b, log_prior + b * step, step, K, 1, tops + b, scales + b)
            # Neighbouring blocks with equal weights share one logarithm, of the product of their sums.
            product = splat(1.0)
            for b in range(count):
                total, product = total + weights[b] * tops[b], product * scales[b]
                scales[b] = weights[b] / scales[b]
                if b == count - 1 or not self.same_weights[first + b]:
                    total, product = total + weights[b] * log_positive(product), splat(1.0)
            for k in range(K):
                share = self.share_sums[k]
                for b in range(count):
                    posterior[k * CHUNK + b] = posterior[k * CHUNK + b] * scales[b]
                    share = share + posterior[k * CHUNK + b]
                self.share_sums[k] = share
            for k in range(served, served + self.term.n_classes):
                self.term.add_scores(k - served, first, count, posterior + k * CHUNK, self.sums + k * P + M)
            if step:
                self.add_logit_terms(first, count, out.information != NULL)
            elif out.information and first == 0:
                self.add_logit_information(0, 0, splat(1.0 / LANES))
            if out.information:
                self.term.add_information(first, count, posterior + served * CHUNK, self.products)
            first += count

        for k in range(self.term.n_classes):
            self.term.finish_scores(k, self.sums + (served + k) * P + M)
        for k in range(K * P):
            out.gradient[k] = sum_lanes(self.sums[k])
        for k in range(K):
            out.shares[k] = sum_lanes(self.share_sums[k])
            if not step:
                out.gradient[k * P] = out.shares[k] - lane(self.prior[k * CHUNK], 0)
        if out.information:
            self.write_information(out.information, served)
        out.smallest_variance = self.term.smallest_variance()
        if out.smallest_variance > 1e-30 and isfinite(sum_lanes(total)):
            return sum_lanes(total)
        return -INFINITY

    cdef void set_prior(self, Py_ssize_t first, Py_ssize_t b, const double* internal) noexcept nogil:
        cdef Py_ssize_t M = self.n_membership, P = self.n_parameters, k, j
        cdef vec* x = self.covariates + (first + b) * M
        cdef vec logit, normaliser
        if first + b and self.same_covariates[first + b - 1]:
            for k in range(self.n_classes):
                j = k * CHUNK + ((b - 1) & (CHUNK - 1))
                self.log_prior[k * CHUNK + b], self.prior[k * CHUNK + b] = self.log_prior[j], self.prior[j]
            return
        for k in range(self.n_classes):
            logit = splat(internal[k * P])
            for j in range(1, M):
                logit = logit + x[j] * internal[k * P + j]
            self.log_prior[k * CHUNK + b] = logit
            self.prior[k * CHUNK + b] = splat(0.0)
        normaliser = softmax(self.prior + b, self.log_prior + b, self.n_classes)
        for k in range(self.n_classes):
            self.log_prior[k * CHUNK + b] = self.log_prior[k * CHUNK + b] - normaliser

    cdef void rule_out_classes(self, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t k, b, at
        cdef vec known, gap
        for k in range(self.n_classes):
            for b in range(count):
                known, at = self.known[first + b], k * CHUNK + b
                gap = where_less(known, splat(0.0), splat(0.0), known - splat(k))
                self.posterior[at] = where_less(gap * gap, splat(0.5), self.posterior[at], splat(-1e300))

    cdef void add_logit_terms(self, Py_ssize_t first, Py_ssize_t count, bint with_information) noexcept nogil:
        """The scores and the information of the logits, once for each run of blocks that have the same covariates."""
        cdef Py_ssize_t M = self.n_membership, start = 0, stop, k, j, b
        cdef vec* sums
        cdef vec weight, surprise
        while start < count:
            stop, weight = start + 1, self.weights[first + start]
            while stop < count and self.same_covariates[first + stop - 1]:
                stop, weight = stop + 1, weight + self.weights[first + stop]
            for k in range(self.n_classes):
                sums, surprise = self.sums + k * self.n_parameters, -weight * self.prior[k * CHUNK + start]
                for b in range(start, stop):
                    surprise = surprise + self.posterior[k * CHUNK + b]
                for j in range(M):
                    sums[j] = sums[j] + surprise * self.covariates[(first + start) * M + j]
            if with_information:
                self.add_logit_information(first, start, weight)
            start = stop

    cdef void add_logit_information(self, Py_ssize_t first, Py_ssize_t b, vec weight) noexcept nogil:
        """(diag(p) - p p') (x) x x', for priors p and covariates x."""
        cdef Py_ssize_t K = self.n_classes, M = self.n_membership, k, other, i, j
        cdef vec* product = self.products + self.term.n_products()
        cdef vec* x = self.covariates + (first + b) * M
        cdef vec left, pair
        for k in range(K):
            for i in range(M):
                left = weight * self.prior[k * CHUNK + b] * (x[i] if i else splat(1.0))
                for other in range(k + 1):
                    pair = left * (splat(other == k) - self.prior[other * CHUNK + b])
                    for j in range(i + 1 if other == k else M):
                        product[0] = product[0] + (pair * x[j] if j else pair)
                        product += 1

    cdef void write_information(self, double* information, Py_ssize_t served) noexcept nogil:
        cdef Py_ssize_t K = self.n_classes, M = self.n_membership, P = self.n_parameters, N = K * P, k, other, i, j
        cdef vec* product = self.products + self.term.n_products()
        if self.term.n_classes < K:
            memset(information, 0, N * N * sizeof(double))
        for k in range(self.term.n_classes):
            self.term.write_information(k, self.products, information + ((served + k) * P + M) * (N + 1), N)
        for k in range(K):
            for i in range(k * P, k * P + M):
                for other in range(k + 1):
                    for j in range(other * P, i + 1 if other == k else other * P + M):
                        information[i * N + j] = sum_lanes(product[0])
                        information[j * N + i] = information[i * N + j]
                        product += 1

    cdef void write_subjects(self, Py_ssize_t first, Py_ssize_t count, Outputs* out) noexcept nogil:
        cdef Py_ssize_t K = self.n_classes, step = self.n_membership > 1, b, subject, k, j
        cdef int index, filled
        cdef vec value, one = splat(1.0)
        for b in range(count):
            value = softmax(self.posterior + b, self.log_prior + b * step, K)
            subject = (first + b) * LANES
            filled = min(<Py_ssize_t> LANES, self.n_subjects - subject)
            for index in range(filled):
                out.log_likelihoods[subject + index] = lane(value, index)
            for k in range(K):
                if out.n_scores:
                    memset(self.scores, 0, self.n_parameters * sizeof(vec))
                    self.term.add_scores(k, first + b, 1, &one, self.scores)
                    self.term.finish_scores(k, self.scores)
                for index in range(filled):
                    out.posteriors[(subject + index) * K + k] = lane(self.posterior[k * CHUNK + b], index)
                    for j in range(out.n_scores):
                        out.scores[((subject + index) * K + k) * out.n_scores + j] = lane(self.scores[j], index)
