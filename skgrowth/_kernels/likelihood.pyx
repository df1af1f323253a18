"""The interface between the optimiser and an E-step, and what the processor can run."""

from libc.math cimport INFINITY, NAN, isfinite
from libc.string cimport memcpy, memset

from operator import methodcaller

import numpy as np

cdef extern from "processor.h":
    bint runs_avx2()
    bint runs_avx512()


def processor_runs():
    """Names of the instruction sets that this processor can run, fastest first."""
    return (["avx512"] if runs_avx512() else []) + (["avx2"] if runs_avx2() else []) + ["portable"]


cdef class Likelihood:
    """The mean log-likelihood of a mixture, as a function of its internal parameters, (classes, parameters).

    An instance owns scratch memory, so it serves one thread. One that is made of others has no `by_subject`.
    """

    cdef double run(self, const double* internal, Outputs* out) except? -1 nogil:
        return NAN

    def _check(self, const double[:, ::1] internal):
        if internal.shape[0] != self.n_classes or internal.shape[1] != self.n_parameters:
            raise ValueError(f"Expected {self.n_classes} x {self.n_parameters} internal parameters.")

    def evaluate(self, const double[:, ::1] internal, bint with_information=False):
        """Return the mean log-likelihood, its gradient, and the complete-data information or None."""
        self._check(internal)
        cdef double[:, ::1] gradient = np.empty((self.n_classes, self.n_parameters))
        cdef double[::1] shares = np.empty(self.n_classes)
        cdef double[:, ::1] information
        cdef Outputs out = Outputs(&gradient[0, 0], &shares[0], NULL, NULL, NULL, NULL, 0, 0)
        cdef double value
        if with_information:
            information = np.zeros((internal.size, internal.size))
            out.information = &information[0, 0]
        with nogil:
            value = self.run(&internal[0, 0], &out)
        return value, gradient.base, information.base if with_information else None

    def by_subject(self, const double[:, ::1] internal, Py_ssize_t n_scores=0):
        """Return each subject's log-likelihood, posteriors, and first `n_scores` outcome scores in each class."""
        self._check(internal)
        if not 0 <= n_scores <= self.n_parameters - self.n_membership:
            raise ValueError(f"The outcome model does not have {n_scores} scores.")
        cdef Py_ssize_t n = self.n_subjects
        cdef double[:, ::1] gradient = np.empty((self.n_classes, self.n_parameters))
        cdef double[::1] shares = np.empty(self.n_classes)
        cdef double[::1] values = np.empty(n)
        cdef double[:, ::1] posteriors = np.empty((n, self.n_classes))
        cdef double[::1] scores = np.empty(n * self.n_classes * n_scores + 1)  # never empty, so it has an address
        cdef Outputs out = Outputs(
            &gradient[0, 0], &shares[0], NULL, &values[0], &posteriors[0, 0], &scores[0], n_scores, 0
        )
        with nogil:
            self.run(&internal[0, 0], &out)
        return values.base, posteriors.base, scores.base[:scores.size - 1].reshape(n, self.n_classes, n_scores)


cdef class Conditional(Likelihood):
    """A likelihood divided by that of the condition on which its subjects were sampled."""

    cdef Likelihood joint, condition
    cdef double[::1] work, by_subject_work

    def __init__(self, Likelihood joint, Likelihood condition):
        if (joint.n_classes, joint.n_parameters) != (condition.n_classes, condition.n_parameters):
            raise ValueError("The two likelihoods have different parameters.")
        self.joint, self.condition = joint, condition
        self.n_subjects, self.n_classes = joint.n_subjects, joint.n_classes
        self.n_parameters, self.n_membership = joint.n_parameters, joint.n_membership
        self.work = np.empty(self.n_classes * (self.n_parameters + 1))
        self.by_subject_work = np.empty(self.n_subjects * (1 + self.n_classes))

    cdef double run(self, const double* internal, Outputs* out) except? -1 nogil:
        cdef Py_ssize_t size = self.n_classes * self.n_parameters, j
        cdef Outputs divisor = Outputs(&self.work[0], &self.work[size], NULL, NULL, NULL, NULL, 0, 0)
        if out.log_likelihoods:
            divisor.log_likelihoods = &self.by_subject_work[0]
            divisor.posteriors = divisor.log_likelihoods + self.n_subjects
        cdef double value = self.joint.run(internal, out) - self.condition.run(internal, &divisor)
        for j in range(self.n_subjects if out.log_likelihoods else 0):
            out.log_likelihoods[j] -= divisor.log_likelihoods[j]
        for j in range(size):
            out.gradient[j] -= divisor.gradient[j]
        return value if isfinite(value) else -INFINITY


cdef class Shard:
    """Some of the subjects, their share of the weight, and the results of their latest pass."""

    cdef Likelihood likelihood
    cdef double share, value
    cdef Outputs out
    cdef double[::1] point, work, information  # its own, as a thread may outlast an interrupted caller

    def __init__(self, Likelihood likelihood, double share):
        self.likelihood, self.share = likelihood, share
        cdef Py_ssize_t size = likelihood.n_classes * likelihood.n_parameters
        self.point, self.work = np.empty(size), np.empty(size + likelihood.n_classes)
        self.out = Outputs(&self.work[0], &self.work[size], NULL, NULL, NULL, NULL, 0, 0)

    def evaluate(self, bint with_information):
        if with_information:
            self.information = np.zeros((self.likelihood.n_classes * self.likelihood.n_parameters) ** 2)
        self.out.information = &self.information[0] if with_information else NULL
        with nogil:
            self.value = self.likelihood.run(&self.point[0], &self.out)
        return self


cdef class Sharded(Likelihood):
    """The shards are fixed and are added in order, so the result does not depend on the number of threads."""

    cdef list shards
    cdef object threads

    def __init__(self, list likelihoods, shares, threads):
        if len({(each.n_classes, each.n_parameters) for each in likelihoods}) != 1:
            raise ValueError("The shards have different parameters.")
        self.shards, self.threads = [Shard(*pair) for pair in zip(likelihoods, shares, strict=True)], threads
        self.n_subjects, self.n_classes = sum([each.n_subjects for each in likelihoods]), likelihoods[0].n_classes
        self.n_parameters, self.n_membership = likelihoods[0].n_parameters, likelihoods[0].n_membership

    cdef double run(self, const double* internal, Outputs* out) except? -1 nogil:
        with gil:
            return self.add_up(internal, out)

    cdef double add_up(self, const double* internal, Outputs* out) except? -1:
        cdef Py_ssize_t size = self.n_classes * self.n_parameters, j
        cdef double value = 0
        cdef Shard shard
        for shard in self.shards:
            memcpy(&shard.point[0], internal, size * sizeof(double))
        memset(out.gradient, 0, size * sizeof(double))
        memset(out.shares, 0, self.n_classes * sizeof(double))
        if out.information:
            memset(out.information, 0, size * size * sizeof(double))
        out.smallest_variance = INFINITY
        for shard in self.threads.map(methodcaller("evaluate", out.information != NULL), self.shards):
            value += shard.share * shard.value
            out.smallest_variance = min(out.smallest_variance, shard.out.smallest_variance)
            for j in range(size):
                out.gradient[j] += shard.share * shard.out.gradient[j]
            for j in range(self.n_classes):
                out.shares[j] += shard.share * shard.out.shares[j]
            for j in range(size * size if out.information else 0):
                out.information[j] += shard.share * shard.information[j]
            shard.information = None
        return value
