"""Small dense algebra whose loops would be slow in Python."""

from libc.math cimport isnan, sqrt

import numpy as np


def orthonormalise(const double[:, ::1] vectors):
    """The QR factorisation of their transpose, by Gram-Schmidt twice over, which keeps exact zeros exact."""
    cdef Py_ssize_t count = vectors.shape[0], length = vectors.shape[1], i, j, n, _
    cdef double[:, ::1] axes = np.array(vectors), triangle = np.zeros((count, count))
    cdef Py_ssize_t[:, ::1] reach = np.zeros((count, 2), np.intp)  # outside it, an axis is zero
    cdef double overlap
    for j in range(count):
        for _ in range(2):
            for i in range(j):
                overlap = 0
                for n in range(reach[i, 0], reach[i, 1]):
                    overlap += axes[i, n] * axes[j, n]
                for n in range(reach[i, 0], reach[i, 1] if overlap else 0):
                    axes[j, n] -= overlap * axes[i, n]
                triangle[i, j] += overlap
        overlap = 0
        for n in range(length):
            overlap += axes[j, n] * axes[j, n]
        triangle[j, j] = sqrt(overlap)
        for n in range(length):
            axes[j, n] /= triangle[j, j]
            if axes[j, n]:
                reach[j, 0], reach[j, 1] = reach[j, 0] if reach[j, 1] else n, n + 1
    return axes.base.T, triangle.base


def triangular_roots(const double[:, :, :] roots):
    """For each (rows, columns) matrix R, the lower triangle L with L L' = R R', by Givens's rotations.

    The diagonal gets a little more, without which the column under a pivot of zero would be arbitrary.
    """
    cdef Py_ssize_t size = roots.shape[1], at, n, i, j
    cdef double[:, :, ::1] lower = np.zeros((roots.shape[0], size, size))
    cdef double[::1] column = np.empty(size)
    cdef double square, length, cosine, sine, entry
    for at in range(roots.shape[0]):
        for i in range(size):
            square = 1e-10
            for n in range(roots.shape[2]):
                square += roots[at, i, n] * roots[at, i, n]
            lower[at, i, i] = 1e-7 * sqrt(square)
        for n in range(roots.shape[2]):
            for i in range(size):
                column[i] = roots[at, i, n]
            for j in range(size):
                length = sqrt(lower[at, j, j] * lower[at, j, j] + column[j] * column[j])
                cosine, sine = lower[at, j, j] / length, column[j] / length
                for i in range(j, size):
                    entry = lower[at, i, j]
                    lower[at, i, j], column[i] = cosine * entry + sine * column[i], cosine * column[i] - sine * entry
    return lower.base


def ridge_regressions(const double[:, :, :] columns, const double[:, :] y, const double[:, :] weights, double ridge):
    """A weighted regression for each subject, on (subjects, waves, columns). Waves where y is NaN are left out.

    Returns the coefficients, and the residuals, which are 0 at those waves.
    """
    cdef Py_ssize_t n = y.shape[0], q = columns.shape[2], subject, t, i, j, m
    if not n == len(columns) == len(weights) or not y.shape[1] == columns.shape[1] == weights.shape[1]:
        raise ValueError("The columns and the weights do not match the outcomes.")
    cdef double[:, ::1] found = np.empty((n, q)), products = np.empty((q, q + 1))
    cdef double[:, ::1] residuals = np.empty((n, y.shape[1]))
    cdef double weighted
    with nogil:
        for subject in range(n):
            products[:, :] = 0
            for t in range(y.shape[1]):
                for i in range(0 if isnan(y[subject, t]) else q):
                    weighted = weights[subject, t] * columns[subject, t, i]
                    products[i, q] += weighted * y[subject, t]
                    for j in range(i, q):
                        products[i, j] += weighted * columns[subject, t, j]
            for i in range(q):  # Gaussian elimination on the upper triangle
                products[i, i] = max(products[i, i], 0) + ridge
                for j in range(i + 1, q):
                    weighted = products[i, j] / products[i, i]
                    for m in range(j, q + 1):
                        products[j, m] -= weighted * products[i, m]
            for i in range(q - 1, -1, -1):
                for j in range(i + 1, q):
                    products[i, q] -= products[i, j] * found[subject, j]
                found[subject, i] = products[i, q] / products[i, i]
            for t in range(y.shape[1]):
                weighted = y[subject, t]
                for i in range(q):
                    weighted -= columns[subject, t, i] * found[subject, i]
                residuals[subject, t] = 0 if isnan(y[subject, t]) else weighted
    return found.base, residuals.base
