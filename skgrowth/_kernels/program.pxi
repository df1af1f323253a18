# Run and differentiate a stretch of a recorded program in every lane at once. Its nodes are those of a Tape, and the
# caller supplies the values of its leaves.

from skgrowth._autodiff.tape cimport CONSTANT, EXP, INPUT, INVERSE, LOG, PRODUCT, SIN, SQRT, SUM


cdef struct Series:
    # A value at each row of a block. The step is 0 if all rows have the same.
    vec* first
    Py_ssize_t step


cdef inline vec at_row(Series series, Py_ssize_t t) noexcept nogil:
    return series.first[t * series.step]


cdef inline vec function(Py_ssize_t operation, vec a) noexcept nogil:
    if operation == INVERSE:
        return splat(1.0) / a
    if operation == EXP:
        return exponential(a)
    if operation == LOG:
        return log_positive(a)
    if operation == SQRT:
        return square_root(a)
    return sine(a) if operation == SIN else cosine(a)


cdef inline vec derivative(Py_ssize_t operation, vec a, vec value) noexcept nogil:
    if operation == INVERSE:
        return -value * value
    if operation == EXP:
        return value
    if operation == LOG:
        return splat(1.0) / a
    if operation == SQRT:
        return where_less(splat(0.0), a, splat(0.5) / value, splat(0.0))
    return cosine(a) if operation == SIN else -sine(a)


cdef void run_forward(
    const Py_ssize_t* nodes, const double* constants, vec* values, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef const Py_ssize_t* node
    cdef Py_ssize_t i
    for i in range(start, stop):
        node = nodes + 3 * i
        if node[0] == SUM:
            values[i] = values[node[1]] + values[node[2]] * constants[i]
        elif node[0] == PRODUCT:
            values[i] = values[node[1]] * values[node[2]]
        elif node[0] == CONSTANT:
            values[i] = splat(constants[i])
        elif node[0] != INPUT:
            values[i] = function(node[0], values[node[1]])


cdef void run_over_rows(
    const Py_ssize_t* nodes, const double* constants, const Series* values, Py_ssize_t start, Py_ssize_t stop,
    Py_ssize_t rows
) noexcept nogil:
    """`run_forward` for many rows at once, which spares all but one of them the choice of the operation."""
    cdef Py_ssize_t i, t, operation
    cdef Series a, b
    cdef vec* out
    cdef double constant
    for i in range(start, stop):
        operation, constant, out = nodes[3 * i], constants[i], values[i].first
        a, b = values[nodes[3 * i + 1]], values[nodes[3 * i + 2]]
        if operation == SUM:
            for t in range(rows):
                out[t] = at_row(a, t) + at_row(b, t) * constant
        elif operation == PRODUCT:
            for t in range(rows):
                out[t] = at_row(a, t) * at_row(b, t)
        else:
            for t in range(rows):
                out[t] = function(operation, at_row(a, t))


cdef void run_backward(
    const Py_ssize_t* nodes, const double* constants, const vec* values, vec* adjoints, Py_ssize_t start,
    Py_ssize_t stop
) noexcept nogil:
    """Hand the stretch's adjoints on to the nodes that it reads, and leave its own at zero."""
    cdef const Py_ssize_t* node
    cdef Py_ssize_t i
    cdef vec adjoint
    for i in range(stop - 1, start - 1, -1):
        node, adjoint = nodes + 3 * i, adjoints[i]
        adjoints[i] = splat(0.0)
        if node[0] == SUM:
            adjoints[node[1]] = adjoints[node[1]] + adjoint
            adjoints[node[2]] = adjoints[node[2]] + adjoint * constants[i]
        elif node[0] == PRODUCT:
            adjoints[node[1]] = adjoints[node[1]] + adjoint * values[node[2]]
            adjoints[node[2]] = adjoints[node[2]] + adjoint * values[node[1]]
        elif node[0] != CONSTANT and node[0] != INPUT:
            adjoints[node[1]] = adjoints[node[1]] + adjoint * derivative(node[0], values[node[1]], values[i])


cdef void run_tangent(
    const Py_ssize_t* nodes, const double* constants, const vec* values, vec* slopes, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Each node's derivative along the direction that the leaves' slopes give."""
    cdef const Py_ssize_t* node
    cdef Py_ssize_t i
    for i in range(start, stop):
        node = nodes + 3 * i
        if node[0] == SUM:
            slopes[i] = slopes[node[1]] + slopes[node[2]] * constants[i]
        elif node[0] == PRODUCT:
            slopes[i] = slopes[node[1]] * values[node[2]] + values[node[1]] * slopes[node[2]]
        elif node[0] != CONSTANT and node[0] != INPUT:
            slopes[i] = slopes[node[1]] * derivative(node[0], values[node[1]], values[i])
