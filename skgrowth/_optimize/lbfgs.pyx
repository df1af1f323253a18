"""Climb from each start to a local maximum, without the GIL.

The method is limited-memory BFGS whose base matrix is the complete-data information, renewed as the climb goes on.
With an empty memory a step is therefore an EM-gradient step, which is how a climb begins. The memory then learns
the directions in which classes overlap, where EM alone would crawl.
"""

from cpython.exc cimport PyErr_CheckSignals
from cython cimport final
from libc.math cimport INFINITY, fabs, isfinite, log, sqrt
from libc.string cimport memcpy, memset

import numpy as np

from skgrowth._autodiff.tape cimport Tape
from skgrowth._kernels.likelihood cimport Likelihood, Outputs

from skgrowth._utils.threads import checkpoint


cpdef enum Ending:
    CONVERGED
    ITERATION_LIMIT
    UNBOUNDED    # a variance fell below the floor while the likelihood rose
    EMPTY_CLASS
    FAILED       # the likelihood at the start is not finite


cdef enum:
    MEMORY = 16        # curvature pairs kept
    SETTLING_IN = 3    # iterations before a class can count as empty
    RENEW_EVERY = 12   # iterations between renewals of the information
    CRAWL = 48         # iterations, over which a climb must gain its margin
    DOUBTFUL = 2       # rejected steps, after which the value that they had to beat is computed again
    MOST_REVISIONS = 20  # of such values, in one climb
    MOST_BLOCKED = 6   # steps in a row that gain next to nothing of what their slope promised

cdef double LONGEST_STEP = 0.5  # in any unconstrained parameter, relative to 1 + its size; the data are standardised
cdef double SHORTEST_STEP = 1e-14  # of the longest; one that is shorter is lost in rounding, however steep the slope
cdef double BLOCKED = 1e-4      # such a step's gain, relative to its slope
cdef double BOLDNESS = 1.5      # of the base matrix's step, once the memory is in use: an EM step always falls short
cdef double RIDGE = 0.005       # per unit of class share; holds unidentified parameters still
cdef Py_ssize_t SLOW_TO_FACTORISE = 300  # unconstrained parameters; with more, look for an interrupt while doing so


cdef struct Point:
    double value
    double* position  # the unconstrained parameters
    double* gradient
    double* nodes
    double* internal
    Outputs out


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef double s0 = 0, s1 = 0, s2 = 0, s3 = 0  # separate sums, so that the additions overlap
    cdef Py_ssize_t i = 0
    while i + 4 <= n:
        s0 += a[i] * b[i]
        s1 += a[i + 1] * b[i + 1]
        s2 += a[i + 2] * b[i + 2]
        s3 += a[i + 3] * b[i + 3]
        i += 4
    while i < n:
        s0 += a[i] * b[i]
        i += 1
    return (s0 + s2) + (s1 + s3)


cdef inline void add_scaled(double* y, double scale, const double* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        y[i] += scale * x[i]


@final
cdef class LBFGS:
    """Scratch memory for one thread's climbs on one likelihood."""

    cdef Likelihood likelihood
    cdef Tape tape
    cdef list arrays
    cdef Py_ssize_t P, N, n_pairs, newest, n_revisions
    cdef double variance_floor, least_share, margin, highest
    cdef const double[::1] known, ceilings
    cdef Point here, trial, spare
    cdef double* information
    cdef double* first
    cdef double* second
    cdef double* projected
    cdef double* cholesky
    cdef Py_ssize_t[::1] row_start  # the first column in which each row of the factor is not zero
    cdef Py_ssize_t[::1] informed   # the internal parameters that have any information
    cdef double* direction
    cdef double* steps
    cdef double* changes
    cdef double* curvatures
    cdef double* loads
    cdef double* work

    def __init__(self, Likelihood likelihood, Tape tape, double variance_floor, double least_share, ceilings):
        """`ceilings` has one for each internal parameter, which may be infinite."""
        self.likelihood, self.tape, self.arrays = likelihood, tape, []
        self.variance_floor, self.least_share, self.ceilings = variance_floor, least_share, ceilings
        cdef Py_ssize_t P = tape.n_inputs, N = likelihood.n_classes * likelihood.n_parameters
        if not tape.n_outputs == self.ceilings.shape[0] == N:
            raise ValueError("The tape does not produce this likelihood's parameters.")
        self.P, self.N = P, N
        self.here, self.trial, self.spare = self.new_point(), self.new_point(), self.new_point()
        self.information = self.allocate(N * N)
        self.first, self.second = self.allocate(tape.n_slopes), self.allocate(tape.n_slopes)
        self.projected, self.cholesky = self.allocate(P), self.allocate(P * P)
        self.row_start, self.informed = np.zeros(P + 1, np.intp), np.zeros(N, np.intp)
        self.steps, self.changes = self.allocate(MEMORY * P), self.allocate(MEMORY * P)
        self.curvatures, self.loads = self.allocate(MEMORY), self.allocate(MEMORY)
        self.direction, self.work = self.allocate(P), self.allocate(tape.n_nodes)

    cdef double* allocate(self, Py_ssize_t count) except NULL:
        cdef double[::1] array = np.zeros(count + 1)
        self.arrays.append(array)
        return &array[0]

    cdef Point new_point(self):
        cdef Point point
        memset(&point, 0, sizeof(Point))
        point.position = self.allocate(2 * (self.P + self.N) + self.tape.n_nodes + self.likelihood.n_classes)
        point.gradient = point.position + self.P
        point.internal = point.gradient + self.P
        point.nodes = point.internal + self.N
        point.out.gradient = point.nodes + self.tape.n_nodes
        point.out.shares = point.out.gradient + self.N
        return point

    def climb(self, starts, const Py_ssize_t[::1] budgets, double tol, const double[::1] known, double margin):
        """Climb from each row of `starts` for at most its budget of iterations, until its steps gain less than `tol`.

        A climb also ends once it comes to rest within `margin` of the value of a `known` maximum, or crawls so
        slowly that `CRAWL` iterations gain less than that, as it does when a parameter runs off to infinity.

        Returns the unconstrained parameters, internal parameters, class shares, mean log-likelihood, iterations and
        `Ending` of each climb.
        """
        cdef Py_ssize_t count = len(starts), K = self.likelihood.n_classes, i, j
        cdef double[:, ::1] unconstrained = np.array(starts, dtype=float, order="C").reshape(count, self.P)
        cdef double[:, ::1] internal = np.empty((count, self.N)), shares = np.empty((count, K))
        cdef double[::1] values = np.empty(count)
        cdef Py_ssize_t[::1] iterations = np.zeros(count, np.intp), endings = np.empty(count, np.intp)
        if budgets.shape[0] != count:
            raise ValueError("Every start needs a budget.")
        self.known, self.margin = known, margin
        with nogil:
            for i in range(count):
                for j in range(self.P):
                    self.here.position[j] = unconstrained[i, j]
                endings[i] = self.ascend(budgets[i], tol, &iterations[i])
                values[i] = self.here.value
                for j in range(self.P):
                    unconstrained[i, j] = self.here.position[j]
                memcpy(&internal[i, 0], self.here.internal, self.N * sizeof(double))
                memcpy(&shares[i, 0], self.here.out.shares, K * sizeof(double))
        classes = internal.base.reshape(count, K, self.likelihood.n_parameters)
        return unconstrained.base, classes, shares.base, values.base, iterations.base, endings.base

    cdef int ascend(self, Py_ssize_t budget, double tol, Py_ssize_t* iteration) except -1 nogil:
        cdef Py_ssize_t calm = 0, blocked = 0, k
        cdef double slope, gain, milestone = -INFINITY
        cdef bint renew
        self.n_pairs, self.n_revisions, self.highest = 0, 0, -INFINITY
        self.evaluate(&self.here, True)
        if not isfinite(self.here.value):
            return FAILED
        self.renew_base()
        while iteration[0] < budget:
            iteration[0] += 1
            renew = (iteration[0] == 1 or iteration[0] % RENEW_EVERY == 0) and iteration[0] < budget
            slope = self.choose_direction()
            if not self.line_search(slope, renew):
                if self.n_pairs == 0 or slope < tol:
                    return CONVERGED  # not even an EM-gradient step gains anything
                self.n_pairs = 0
                continue
            # The line search may lose as much as the rounding, and winning that back is no progress.
            self.highest = max(self.highest, self.here.value)
            gain = self.trial.value - self.highest
            self.remember()
            self.here, self.trial = self.trial, self.here
            if self.here.out.smallest_variance < self.variance_floor:
                return UNBOUNDED
            for k in range(self.likelihood.n_classes if iteration[0] > SETTLING_IN else 0):
                if self.here.out.shares[k] < self.least_share:
                    return EMPTY_CLASS
            calm = calm + 1 if gain < tol and slope < tol else 0
            # At a corner of the likelihood the slope never falls.
            blocked = blocked + 1 if gain < BLOCKED * slope and gain < max(tol, 1e-10) else 0
            if calm == 2 or blocked == MOST_BLOCKED:
                return CONVERGED
            if gain < self.margin and slope < self.margin and self.at_known_maximum():
                return CONVERGED
            if iteration[0] % CRAWL == 0:
                if self.highest < milestone + self.margin:
                    return CONVERGED
                milestone = self.highest
            if renew:
                self.renew_base()
        return ITERATION_LIMIT

    cdef bint at_known_maximum(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.known.shape[0]):
            if fabs(self.known[i] - self.here.value) < self.margin:
                return True
        return False

    cdef int evaluate(self, Point* point, bint with_information) except -1 nogil:
        point.out.information = self.information if with_information else NULL
        self.tape.forward(point.position, point.nodes, point.internal)
        point.value = self.likelihood.run(point.internal, &point.out)
        self.penalise(point)
        self.tape.backward(point.nodes, point.out.gradient, self.work, point.gradient)
        if not isfinite(dot(point.gradient, point.gradient, self.P)):
            point.value = -INFINITY
        return 0

    cdef void penalise(self, Point* point) noexcept nogil:
        """For passing a ceiling. Unlike a wall, this lets a climb slide along it, and converge in other directions."""
        cdef Py_ssize_t n
        cdef double size, excess
        for n in range(self.N):
            size = point.internal[n]
            if size > self.ceilings[n]:
                excess = log(size / self.ceilings[n])
                point.value -= excess * excess
                point.out.gradient[n] -= 2 * excess / size
                if point.out.information != NULL:
                    point.out.information[n * self.N + n] += 2 / (size * size)

    cdef int renew_base(self) except -1 nogil:
        """Factorise J' I J, the information in the unconstrained parameters, plus the curvature of the map itself.

        Where a variance reaches zero the Jacobian J vanishes, and only the map's curvature is left to scale the step.
        Classes that share no parameter have no information in common, so the work follows the zeros.
        """
        cdef Py_ssize_t P = self.P, N = self.N, size = self.likelihood.n_parameters, n, m, i, j, low, high, start
        cdef Py_ssize_t node, other, at, count = 0
        cdef double* matrix = self.cholesky
        cdef double* row = self.projected
        cdef double entry, ridge
        self.tape.directions(self.here.nodes, self.first, self.second)
        memset(matrix, 0, P * P * sizeof(double))
        memset(self.direction, 0, P * sizeof(double))
        for n in range(N):
            if self.information[n * N + n] != 0:
                self.informed[count] = n
                count += 1
        for n in range(N):
            node, ridge = self.tape.outputs[n], RIDGE * self.here.out.shares[n // size]
            low, high = self.tape.reach[node, 0], self.tape.reach[node, 1]
            if n % size >= self.likelihood.n_membership:
                add_scaled(row + low, ridge, self.first + self.tape.offset[node] + low, high - low)
            for at in range(count if self.information[n * N + n] != 0 and low < high else 0):  # row n of I J
                m = self.informed[at]
                entry, other = self.information[n * N + m], self.tape.outputs[m]
                if entry != 0:
                    start, j = self.tape.reach[other, 0], self.tape.reach[other, 1]
                    add_scaled(row + start, entry, self.first + self.tape.offset[other] + start, j - start)
                    low, high = min(low, start), max(high, j)
            m = self.tape.offset[node]
            for i in range(self.tape.reach[node, 0], self.tape.reach[node, 1]):
                self.direction[i] += self.here.out.gradient[n] * self.second[m + i]
                if self.first[m + i] != 0:
                    add_scaled(matrix + i * P + low, self.first[m + i], row + low, min(high, i + 1) - low)
            for i in range(low, high):
                row[i] = 0
        for i in range(P):
            if i > SLOW_TO_FACTORISE and i % 64 == 0:
                with gil:
                    PyErr_CheckSignals()
                    checkpoint()
            row, low = matrix + i * P, 0
            while low < i and row[low] == 0:
                low += 1
            self.row_start[i] = low
            row[i] += fabs(self.direction[i]) + 1e-9 * row[i] + 1e-14
            for j in range(low, i):
                start = max(low, self.row_start[j])
                row[j] = (row[j] - dot(row + start, matrix + j * P + start, j - start)) * matrix[j * P + j]
            entry = row[i] - dot(row + low, row + low, i - low)
            row[i] = 1 / sqrt(max(entry, 1e-10 * row[i]))  # the diagonal is kept inverted
        return 0

    cdef double choose_direction(self) noexcept nogil:
        """Set the direction by the two-loop recursion, and return the slope along it."""
        cdef Py_ssize_t P = self.P, age, pair, i, start
        cdef double* d = self.direction
        cdef double* factor = self.cholesky
        cdef double boldness = BOLDNESS if self.n_pairs else 1
        memcpy(d, self.here.gradient, P * sizeof(double))
        for age in range(self.n_pairs):
            pair = (self.newest - age + MEMORY) % MEMORY
            self.loads[pair] = dot(self.steps + pair * P, d, P) * self.curvatures[pair]
            add_scaled(d, -self.loads[pair], self.changes + pair * P, P)
        for i in range(P):
            start = self.row_start[i]
            d[i] = (d[i] * boldness - dot(factor + i * P + start, d + start, i - start)) * factor[i * P + i]
        for i in range(P - 1, -1, -1):
            d[i] *= factor[i * P + i]
            start = self.row_start[i]
            add_scaled(d + start, -d[i], factor + i * P + start, i - start)
        for age in range(self.n_pairs - 1, -1, -1):
            pair = (self.newest - age + MEMORY) % MEMORY
            self.loads[pair] -= dot(self.changes + pair * P, d, P) * self.curvatures[pair]
            add_scaled(d, self.loads[pair], self.steps + pair * P, P)
        return dot(d, self.here.gradient, P)

    cdef int try_step(self, Point* point, double length, bint with_information) except -1 nogil:
        memcpy(point.position, self.here.position, self.P * sizeof(double))
        add_scaled(point.position, length, self.direction, self.P)
        return self.evaluate(point, with_information)

    cdef bint line_search(self, double slope, bint with_information) except -1 nogil:
        """Leave in `trial` a point that meets Armijo's condition, going further while the slope stays steep."""
        cdef double longest = INFINITY, length, gain, noise = 1e-15 * (1 + fabs(self.here.value))
        cdef Py_ssize_t j, n_rejected = 0
        if not 0 < slope < INFINITY:
            return False
        for j in range(self.P):
            length = LONGEST_STEP * (1 + fabs(self.here.position[j]))
            longest = min(longest, length / (fabs(self.direction[j]) + 1e-300))
        length = min(1.0, longest)
        while True:
            self.try_step(&self.trial, length, with_information)
            gain = self.trial.value - self.here.value
            if gain >= 1e-4 * length * slope - noise:
                break
            n_rejected += 1
            if n_rejected == DOUBTFUL and self.revise(100 * noise):
                return self.line_search(dot(self.direction, self.here.gradient, self.P), with_information)
            # The maximum of the parabola through what is known, kept away from both ends.
            length *= max(0.1, min(0.5, 0.5 * length * slope / (length * slope - gain)))
            if length * slope < noise or length < SHORTEST_STEP * longest:
                return False
        while 1 <= length < longest and dot(self.trial.gradient, self.direction, self.P) > 0.9 * slope:
            length = min(4 * length, longest)
            self.try_step(&self.spare, length, False)
            if not self.spare.value > self.trial.value:
                break
            self.trial, self.spare = self.spare, self.trial
        return True

    cdef bint revise(self, double noise) except -1 nogil:
        """Compute the value here again, and return whether it fell.

        A rule of quadrature trails the parameters, so after a long step it can overrate a point. No step could beat
        such a value, and the climb would end there.
        """
        cdef double before = self.here.value
        if self.n_revisions == MOST_REVISIONS:
            return False
        self.evaluate(&self.here, False)
        if not self.here.value < before - noise:
            return False
        self.n_revisions, self.highest = self.n_revisions + 1, self.here.value
        return True

    cdef void remember(self) noexcept nogil:
        """Keep the step to `trial` and the change in gradient, if the likelihood curved downwards along it."""
        cdef Py_ssize_t P = self.P, j
        cdef double curvature = 0, step
        for j in range(P):
            step = self.trial.position[j] - self.here.position[j]
            curvature += step * (self.here.gradient[j] - self.trial.gradient[j])
        if not curvature > 1e-30:
            return
        self.newest = (self.newest + 1) % MEMORY
        self.n_pairs = min(self.n_pairs + 1, MEMORY)
        self.curvatures[self.newest] = 1 / curvature
        for j in range(P):
            self.steps[self.newest * P + j] = self.trial.position[j] - self.here.position[j]
            self.changes[self.newest * P + j] = self.here.gradient[j] - self.trial.gradient[j]
