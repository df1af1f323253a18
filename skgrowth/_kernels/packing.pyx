"""Lay subjects out in blocks, one subject in each lane of a vector."""

from libc.math cimport sqrt
from libc.string cimport memcmp, memset

from collections import namedtuple
from math import prod

import numpy as np

Subjects = namedtuple("Subjects", "count weights same_weights known covariates same_covariates")
Visits = namedtuple(
    "Visits",
    "row_start design_start design_number alike row_variance y design surplus covariates n_variances most_rows "
    "has_surplus",
)
Rows = namedtuple("Rows", "y mask design covariates design_number alike weights")
Counts = namedtuple("Counts", "distinct places runs")
Observations = namedtuple("Observations", "row_start data covariates n_columns n_extras most_rows")


def aligned_empty(shape):
    """An array that starts on a cache line, so that no vector straddles two."""
    cdef Py_ssize_t size = prod(shape)
    cdef double[::1] raw = np.empty(size + 8)
    cdef Py_ssize_t skip = (-<size_t> &raw[0]) % 64 // 8
    return raw.base[skip:skip + size].reshape(shape)


def _in_blocks(const double[:, :] values, Py_ssize_t lanes):
    """(subjects, columns) as (blocks, columns, lanes), padded with zeros."""
    cdef Py_ssize_t n = values.shape[0], i, j
    packed = aligned_empty(((n + lanes - 1) // lanes, values.shape[1], lanes))
    cdef double[:, :, ::1] view = packed
    view[view.shape[0] - 1, :, :] = 0
    for i in range(n):
        for j in range(values.shape[1]):
            view[i // lanes, j, i % lanes] = values[i, j]
    return packed


def pack_shares(weights, lanes):
    return _in_blocks((weights / weights.sum())[:, None], lanes)[:, 0]


def pack_subjects(weights, known, covariates, lanes):
    """Pack the weights, known classes (-1: unknown; or None) and membership covariates (the first is 1)."""
    shares, covariates = pack_shares(weights, lanes), _in_blocks(covariates, lanes)
    known = None if known is None else _in_blocks(known[:, None].astype(float), lanes)[:, 0]
    return Subjects(len(weights), shares, _like_the_next(shares), known, covariates, _like_the_next(covariates))


def _like_the_next(blocks):
    cdef const double[:, ::1] flat = blocks.reshape(len(blocks), -1)
    cdef Py_ssize_t[::1] alike = np.zeros(len(blocks), np.intp)
    cdef Py_ssize_t block
    for block in range(flat.shape[0] - 1):
        alike[block] = not memcmp(&flat[block, 0], &flat[block + 1, 0], flat.shape[1] * sizeof(double))
    return alike.base


def _run_lengths(const Py_ssize_t[::1] numbers):
    """How many in a row, from each one on, are equal."""
    cdef Py_ssize_t[::1] lengths = np.ones(len(numbers), np.intp)
    cdef Py_ssize_t at
    for at in range(len(numbers) - 2, -1, -1):
        if numbers[at] == numbers[at + 1]:
            lengths[at] += lengths[at + 1]
    return lengths.base


def pack_counts(counts, lanes):
    """Pack each subject's number of observations: the distinct numbers, which each has, and runs of like blocks."""
    distinct, places = np.unique(np.append(counts, np.zeros(-len(counts) % lanes)), return_inverse=True)
    places = places.reshape(-1, lanes).astype(np.intp)
    runs = np.append(0, (places[1:] != places[:len(places) - 1]).any(axis=1).cumsum()).astype(np.intp)
    return Counts(_in_blocks(distinct[:, None], lanes)[:, 0], places, runs)


def pack_rows(y, design, covariates, weights, lanes):
    """Pack outcomes (NaN if missing) and a program's leaves, all (subjects, columns). The last subject fills up."""
    padded = np.minimum(np.arange(-(-len(y) // lanes) * lanes), len(y) - 1)
    missing = np.isnan(y)
    y, mask, design, covariates = [
        _in_blocks(values[padded], lanes) for values in (np.where(missing, 0, y), 1.0 - missing, design, covariates)
    ]
    differs = (mask[1:] != mask[:len(y) - 1]).any(axis=(1, 2)) | (design[1:] != design[:len(y) - 1]).any(axis=(1, 2))
    design_number = np.concatenate([[0], differs.cumsum()]).astype(np.intp)
    return Rows(y, mask, design, covariates, design_number, _run_lengths(design_number), pack_shares(weights, lanes))


def pack_observations(subject, data, covariates, n_columns, n_extras, lanes, blank=0.0):
    """Pack the rows of `data`, which belong to sorted subjects. The row `blank` fills a block up to its longest."""
    counts = np.bincount(subject, minlength=-(-len(covariates) // lanes) * lanes)
    rows = counts.reshape(-1, lanes).max(axis=1)
    row_start = np.concatenate([[0], rows.cumsum()]).astype(np.intp)
    packed = aligned_empty((rows.sum(), data.shape[1], lanes))
    packed[:] = np.reshape(blank, (-1, 1))
    position = np.arange(len(subject)) - (counts.cumsum() - counts)[subject]
    packed[row_start[subject // lanes] + position, :, subject % lanes] = data
    return Observations(row_start, packed, _in_blocks(covariates, lanes), n_columns, n_extras, rows.max())


cdef double rotate_in(
    double* triangle, double* y, double* row, const Py_ssize_t* own, Py_ssize_t count, Py_ssize_t w, Py_ssize_t lanes
) noexcept nogil:
    """Add the row (x, y) to one lane's QR factorisation of `count` own columns. Return the part of y that is left."""
    cdef Py_ssize_t i, j, at
    cdef double inverse, cosine, sine, above
    cdef double* upper
    for i in range(count):
        upper, j = triangle + i * (w + 1) * lanes, own[i]
        if row[j] * row[j] == 0:
            continue
        inverse = 1 / sqrt(upper[j * lanes] * upper[j * lanes] + row[j] * row[j])
        cosine, sine = upper[j * lanes] * inverse, row[j] * inverse
        for at in range(i, count):
            j = own[at]
            above = upper[j * lanes]
            upper[j * lanes] = cosine * above + sine * row[j]
            row[j] = cosine * row[j] - sine * above
        above = y[i * lanes]
        y[i * lanes] = cosine * above + sine * row[w]
        row[w] = cosine * row[w] - sine * above
    return row[w]


cdef inline Py_ssize_t run_end(const int[::1] variance, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Where the observations that have the variance of the first one end."""
    cdef Py_ssize_t at = stop if variance[stop - 1] == variance[start] else start + 1
    while at < stop and variance[at] == variance[start]:
        at += 1
    return at


def pack_visits(
    const Py_ssize_t[::1] offsets,
    const int[::1] variance,
    const double[::1] y,
    const double[:, ::1] design,
    covariates,
    reach,
    Py_ssize_t lanes,
):
    """Pack observations and their design, (observations, columns). Subject i has those from offsets[i] on.

    A subject's observations are sorted by their residual `variance`. The (variances, columns) booleans of `reach` say
    where the design can be other than zero. Rotating rows of equal variance changes no density, so where they outnumber
    their columns they are reduced to that many, a count of the surplus rows and their sum of squares.

    A block has rows only for the variances that its subjects have. Neighbouring blocks with the same design share one
    copy of it, which tells the E-step to keep its factorisation.
    """
    cdef Py_ssize_t n = offsets.shape[0] - 1, w = design.shape[1], n_blocks = (n + lanes - 1) // lanes, V = len(reach)
    if not offsets[n] == len(variance) == len(y) == len(design) or len(covariates) != n or reach.shape[1] != w:
        raise ValueError("The design and the covariates do not match the outcomes.")
    cdef Py_ssize_t block, first, used = 0, rows, previous = -1, most_rows = 0, last, index, i, t, j, v, at
    cdef Py_ssize_t visit, start, stop
    cdef Py_ssize_t[::1] most = np.zeros(V, np.intp)
    for i in range(n):
        stop = offsets[i]
        while stop < offsets[i + 1]:
            start, stop = stop, run_end(variance, stop, offsets[i + 1])
            most[variance[start]] = max(most[variance[start]], stop - start)
    n_own = reach.sum(axis=1)
    has_surplus = most.base > n_own
    cdef Py_ssize_t[::1] height = np.clip(most, 1, n_own), own = np.nonzero(reach)[1].copy()
    cdef Py_ssize_t[::1] own_start = n_own.cumsum() - n_own, row_of = np.empty(V, np.intp)
    cdef Py_ssize_t capacity = height.base.sum(), width = (w + 1) * lanes
    cdef Py_ssize_t[::1] row_start = np.zeros(n_blocks + 1, np.intp), design_start = np.zeros(n_blocks, np.intp)
    cdef Py_ssize_t[::1] design_number = np.zeros(n_blocks, np.intp)
    cdef Py_ssize_t[::1] row_variance = np.zeros(n_blocks * capacity, np.intp)
    packed_y, packed_design = aligned_empty((n_blocks * capacity, lanes)), aligned_empty((n_blocks * capacity, width))
    packed_surplus = aligned_empty((n_blocks, 2 * V if has_surplus.any() else 2, lanes))
    packed_surplus.fill(0)
    cdef double[:, ::1] out_y = packed_y, out_design = packed_design
    cdef double[:, :, ::1] surplus = packed_surplus
    cdef double[::1] row = np.empty(w + 1)
    cdef double left

    with nogil:
        for block in range(n_blocks):
            first, last, rows = row_start[block], min(n, block * lanes + lanes), 0
            row_of[:] = -1 if V > 1 else 0
            for visit in range(offsets[block * lanes], offsets[last] if V > 1 else 0):
                row_of[variance[visit]] = 0
            for v in range(V):
                if row_of[v] == 0:
                    row_of[v], rows = rows, rows + height[v]
                    row_variance[first + row_of[v]:first + rows] = v
            memset(&out_y[first, 0], 0, rows * lanes * sizeof(double))
            memset(&out_design[used, 0], 0, rows * width * sizeof(double))
            for i in range(block * lanes, last):
                index, stop = i - block * lanes, offsets[i]
                while stop < offsets[i + 1]:
                    start, stop, v = stop, run_end(variance, stop, offsets[i + 1]), variance[stop]
                    at = row_of[v]
                    for t in range(min(stop - start, height[v])):
                        out_design[used + at + t, w * lanes + index] = 1
                    if stop - start <= height[v]:
                        for t in range(stop - start):
                            out_y[first + at + t, index] = y[start + t]
                            for j in range(w):
                                out_design[used + at + t, j * lanes + index] = design[start + t, j]
                        continue
                    surplus[block, 2 * v, index] = stop - start - height[v]
                    for visit in range(start, stop):
                        for j in range(w):
                            row[j] = design[visit, j]
                        row[w] = y[visit]
                        left = rotate_in(
                            &out_design[used + at, index], &out_y[first + at, index], &row[0], &own[own_start[v]],
                            height[v], w, lanes
                        )
                        surplus[block, 2 * v + 1, index] += left * left
            row_start[block + 1] = first + rows
            most_rows = max(most_rows, rows)
            if (
                rows == previous
                and not memcmp(&out_design[used - rows, 0], &out_design[used, 0], rows * width * sizeof(double))
                and not memcmp(&row_variance[first - rows], &row_variance[first], rows * sizeof(Py_ssize_t))
            ):
                design_start[block] = design_start[block - 1]
                design_number[block] = design_number[block - 1]
            else:
                design_number[block] = design_number[block - 1] + 1 if block else 0
                design_start[block] = used
                used += rows
            previous = rows

    return Visits(
        row_start.base,
        design_start.base,
        design_number.base,
        _run_lengths(design_number),
        row_variance.base,
        packed_y[:row_start[n_blocks]],
        packed_design[:used].reshape(used, w + 1, lanes),
        packed_surplus,
        _in_blocks(covariates, lanes),
        V,
        most_rows,
        has_surplus,
    )
