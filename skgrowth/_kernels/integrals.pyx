"""Likelihoods that integrate over something unknown, by passes of another likelihood in which it is known.

By Fisher's identity, the gradient of an integral's logarithm is the posterior mean of the integrand's. So one pass for
the values gives the posterior weights, and a second pass with those weights gives the gradient.
"""

from libc.math cimport INFINITY, exp, isfinite, log
from libc.string cimport memcpy, memset

import numpy as np

from skgrowth._kernels.likelihood cimport Likelihood, Outputs


cdef class Averaged(Likelihood):
    """Each subject has one copy or more, and their likelihood is a weighted sum of those of the copies."""

    cdef Likelihood copies
    cdef double[::1] copy_weights, values, posteriors
    cdef const double[::1] log_weights, weights
    cdef const Py_ssize_t[::1] offsets

    def __init__(self, Likelihood copies, copy_weights, offsets, log_weights, weights):
        """`copies` reads its subjects' shares from `copy_weights`, as this does from `weights`.

        Subject i has the copies from offsets[i] on.
        """
        if not offsets[len(offsets) - 1] == len(log_weights) == copies.n_subjects <= len(copy_weights):
            raise ValueError("The weights do not suit the copies.")
        if len(weights) < len(offsets) - 1:
            raise ValueError("The weights do not suit the subjects.")
        self.copies, self.copy_weights, self.offsets = copies, copy_weights, offsets
        self.log_weights, self.weights = log_weights, weights
        self.n_subjects, self.n_classes = len(offsets) - 1, copies.n_classes
        self.n_parameters, self.n_membership = copies.n_parameters, copies.n_membership
        self.values, self.posteriors = np.empty(copies.n_subjects), np.empty(copies.n_subjects * copies.n_classes)

    cdef double run(self, const double* internal, Outputs* out) except? -1 nogil:
        cdef Outputs by_copy = Outputs(out.gradient, out.shares, NULL, &self.values[0], &self.posteriors[0], NULL, 0, 0)
        cdef Py_ssize_t i, copy
        cdef double value, total = 0
        self.copies.run(internal, &by_copy)
        for i in range(self.n_subjects):
            value = self.share_out(i)
            total += self.weights[i] * value
            if out.log_likelihoods:
                self.write_subject(i, value, out)
            for copy in range(self.offsets[i], self.offsets[i + 1]):
                self.copy_weights[copy] = self.weights[i] * self.values[copy]
        out.smallest_variance = by_copy.smallest_variance
        if not out.log_likelihoods and not isfinite(self.copies.run(internal, out)):
            return -INFINITY
        return total if isfinite(total) else -INFINITY

    cdef inline double share_out(self, Py_ssize_t i) noexcept nogil:
        """Turn the values of a subject's copies into their posterior chances. Return the subject's log-likelihood."""
        cdef Py_ssize_t first = self.offsets[i], stop = self.offsets[i + 1], copy
        cdef double top = -INFINITY, total = 0
        for copy in range(first, stop):
            self.values[copy] += self.log_weights[copy]
            top = max(top, self.values[copy])
        for copy in range(first, stop):
            self.values[copy] = exp(self.values[copy] - top)
            total += self.values[copy]
        for copy in range(first, stop):
            self.values[copy] /= total
        return top + log(total)

    cdef inline void write_subject(self, Py_ssize_t i, double value, Outputs* out) noexcept nogil:
        cdef Py_ssize_t K = self.n_classes, copy, k
        out.log_likelihoods[i] = value
        memset(out.posteriors + i * K, 0, K * sizeof(double))
        for copy in range(self.offsets[i], self.offsets[i + 1]):
            for k in range(K):
                out.posteriors[i * K + k] += self.values[copy] * self.posteriors[copy * K + k]


cdef class AtNodes:
    """Passes of a likelihood some of whose covariates are effects that the subjects of one unit share.

    Nodes are (nodes, units * effects). A pass begins by writing one row of them into the packed covariates.
    """

    cdef Likelihood inner
    cdef double[::1] inner_weights, values, posteriors, work
    cdef const double[::1] weights
    cdef const Py_ssize_t[::1] unit
    cdef Py_ssize_t n_units
    cdef list targets

    def __init__(self, Likelihood inner, inner_weights, weights, unit, list targets):
        """`inner` reads its subjects' shares from `inner_weights`.

        A target is a flat array of covariates, places in it, and the place in a row of nodes that goes to each.
        """
        if not len(weights) == len(unit) == inner.n_subjects <= len(inner_weights):
            raise ValueError("The weights or units do not suit the subjects.")
        self.inner, self.inner_weights, self.weights, self.unit = inner, inner_weights, weights, unit
        self.n_units, self.targets = unit.max() + 1, targets
        self.values, self.posteriors = np.empty(len(unit)), np.empty(len(unit) * inner.n_classes)
        self.work = np.empty(inner.n_classes * (inner.n_parameters + 1))

    cdef void move_to(self, const double[::1] node):
        cdef double[::1] covariates
        cdef const Py_ssize_t[::1] places, sources
        cdef Py_ssize_t at
        for covariates, places, sources in self.targets:
            for at in range(places.shape[0]):
                covariates[places[at]] = node[sources[at]]

    cdef Outputs outputs(self):
        cdef Py_ssize_t size = self.inner.n_classes * self.inner.n_parameters
        return Outputs(&self.work[0], &self.work[size], NULL, NULL, NULL, NULL, 0, 0)

    def log_likelihoods(self, const double[:, ::1] internal, const double[:, ::1] nodes):
        """Return each unit's, (nodes, units); and the smallest variance."""
        self.inner._check(internal)
        cdef double[:, ::1] sums = np.zeros((nodes.shape[0], self.n_units))
        cdef Outputs out = self.outputs()
        cdef Py_ssize_t r, i
        out.log_likelihoods, out.posteriors = &self.values[0], &self.posteriors[0]
        for r in range(nodes.shape[0]):
            self.move_to(nodes[r])
            with nogil:
                self.inner.run(&internal[0, 0], &out)
                for i in range(self.unit.shape[0]):
                    sums[r, self.unit[i]] += self.weights[i] * self.values[i]
        return sums.base, out.smallest_variance

    def subject_posteriors(
        self, const double[:, ::1] internal, const double[:, ::1] nodes, const double[:, ::1] chances
    ):
        """The classes' posteriors, averaged over the nodes by their (nodes, units) chances."""
        self.inner._check(internal)
        cdef Py_ssize_t K = self.inner.n_classes, r, i, k
        cdef double[:, ::1] means = np.zeros((self.unit.shape[0], K))
        cdef Outputs out = self.outputs()
        out.log_likelihoods, out.posteriors = &self.values[0], &self.posteriors[0]
        for r in range(nodes.shape[0]):
            self.move_to(nodes[r])
            with nogil:
                self.inner.run(&internal[0, 0], &out)
                for i in range(self.unit.shape[0]):
                    for k in range(K if chances[r, self.unit[i]] > 0 else 0):
                        means[i, k] += chances[r, self.unit[i]] * self.posteriors[i * K + k]
        return means.base

    def means(
        self,
        const double[:, ::1] internal,
        const double[:, ::1] nodes,
        const double[:, ::1] chances,
        double[:, ::1] information,
    ):
        """The gradient and then the shares as one vector, averaged in that way. Add to the information, unless None."""
        self.inner._check(internal)
        cdef Py_ssize_t n = self.unit.shape[0], size = internal.size, r, i
        cdef double[::1] means = np.zeros(self.work.shape[0]), own
        cdef double whole = np.sum(self.weights), total
        cdef Outputs out = self.outputs()
        if information is not None:
            if information.shape[0] != size or information.shape[1] != size:
                raise ValueError("The information does not suit the parameters.")
            own = np.zeros(size * size)
            out.information = &own[0]
        for r in range(nodes.shape[0]):
            total = 0
            for i in range(n):
                self.inner_weights[i] = self.weights[i] * chances[r, self.unit[i]]
                total += self.inner_weights[i]
            if not total > 1e-16 * whole:
                continue
            self.move_to(nodes[r])
            with nogil:
                for i in range(n):
                    self.inner_weights[i] /= total
                self.inner.run(&internal[0, 0], &out)
                for i in range(means.shape[0]):
                    means[i] += total / whole * self.work[i]
                for i in range(size * size if out.information else 0):
                    information[i // size, i % size] += total / whole * own[i]
        return means.base


cdef class Delegated(Likelihood):
    """A likelihood that a Python function computes.

    Given the internal parameters and whether the information is wanted, that returns the mean log-likelihood, the
    gradient, the shares, the information or None, and the smallest variance.
    """

    cdef object function

    def __init__(self, function, Likelihood like):
        self.function, self.n_subjects, self.n_classes = function, like.n_subjects, like.n_classes
        self.n_parameters, self.n_membership = like.n_parameters, like.n_membership

    cdef double run(self, const double* internal, Outputs* out) except? -1 nogil:
        with gil:
            return self.call(internal, out)

    cdef double call(self, const double* internal, Outputs* out) except? -1:
        cdef Py_ssize_t size = self.n_classes * self.n_parameters
        cdef double[:, ::1] point = np.empty((self.n_classes, self.n_parameters))
        if out.log_likelihoods:
            raise TypeError("This likelihood has no results by subject.")
        memcpy(&point[0, 0], internal, size * sizeof(double))
        value, gradient, shares, information, out.smallest_variance = self.function(point.base, out.information != NULL)
        copy_to(out.gradient, gradient, size)
        copy_to(out.shares, shares, self.n_classes)
        if out.information:
            copy_to(out.information, information, size * size)
        return value


cdef int copy_to(double* target, values, Py_ssize_t size) except -1:
    cdef const double[::1] flat = np.ascontiguousarray(values, float).reshape(size)
    memcpy(target, &flat[0], size * sizeof(double))
    return 0
