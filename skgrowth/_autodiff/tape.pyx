"""Run and differentiate a straight-line program from inputs to outputs."""

from libc.math cimport cos, exp, log, sin, sqrt
from libc.string cimport memset

import numpy as np


cdef inline (double, double) derivatives(Py_ssize_t operation, double a, double value) noexcept nogil:
    """First and second derivative of a function of one argument."""
    if operation == INVERSE:
        return -value * value, 2 * value * value * value
    if operation == EXP:
        return value, value
    if operation == LOG:
        return 1 / a, -1 / (a * a)
    if operation == SQRT:
        return (0.5 / value, -0.25 / (value * a)) if a > 0 else (0.0, 0.0)
    return (cos(a) if operation == SIN else -sin(a)), -value


cdef class Tape:
    def __init__(self, Py_ssize_t n_inputs, nodes, constants, outputs):
        self.n_inputs = n_inputs
        self.nodes = nodes
        self.constants = constants
        self.outputs = outputs
        self.n_nodes = len(nodes)
        self.n_outputs = len(outputs)
        self.reach = np.empty((self.n_nodes, 2), np.intp)
        self.offset = np.empty(self.n_nodes, np.intp)
        cdef Py_ssize_t i, operation, a, b
        for i in range(self.n_nodes):
            operation, a, b = self.nodes[i, 0], self.nodes[i, 1], self.nodes[i, 2]
            if operation == CONSTANT:
                self.reach[i, 0], self.reach[i, 1] = n_inputs, 0
            elif operation == INPUT:
                self.reach[i, 0] = <Py_ssize_t> self.constants[i]
                self.reach[i, 1] = self.reach[i, 0] + 1
            else:
                b = b if operation == SUM or operation == PRODUCT else a
                self.reach[i, 0] = min(self.reach[a, 0], self.reach[b, 0])
                self.reach[i, 1] = max(self.reach[a, 1], self.reach[b, 1])
            self.offset[i] = self.n_slopes - self.reach[i, 0]
            self.n_slopes += max(self.reach[i, 1] - self.reach[i, 0], 0)

    def __reduce__(self):
        return Tape, (self.n_inputs, np.array(self.nodes), np.array(self.constants), np.array(self.outputs))

    cdef void forward(self, const double* inputs, double* values, double* result) noexcept nogil:
        cdef const Py_ssize_t* node
        cdef Py_ssize_t i
        for i in range(self.n_nodes):
            node = &self.nodes[i, 0]
            if node[0] == SUM:
                values[i] = values[node[1]] + self.constants[i] * values[node[2]]
            elif node[0] == INPUT:
                values[i] = inputs[<Py_ssize_t> self.constants[i]]
            elif node[0] == PRODUCT:
                values[i] = values[node[1]] * values[node[2]]
            elif node[0] == CONSTANT:
                values[i] = self.constants[i]
            elif node[0] == INVERSE:
                values[i] = 1 / values[node[1]]
            elif node[0] == EXP:
                values[i] = exp(values[node[1]])
            elif node[0] == LOG:
                values[i] = log(values[node[1]])
            elif node[0] == SQRT:
                values[i] = sqrt(values[node[1]])
            elif node[0] == SIN:
                values[i] = sin(values[node[1]])
            else:
                values[i] = cos(values[node[1]])
        for i in range(self.n_outputs):
            result[i] = values[self.outputs[i]]

    cdef void backward(self, const double* values, const double* slopes, double* work, double* gradient) noexcept nogil:
        """Chain a gradient with respect to the outputs back to the inputs."""
        cdef const Py_ssize_t* node
        cdef Py_ssize_t i
        memset(work, 0, self.n_nodes * sizeof(double))
        for i in range(self.n_outputs):
            work[self.outputs[i]] += slopes[i]
        for i in range(self.n_nodes - 1, -1, -1):
            node = &self.nodes[i, 0]
            if node[0] == SUM:
                work[node[1]] += work[i]
                work[node[2]] += work[i] * self.constants[i]
            elif node[0] == INPUT:
                gradient[<Py_ssize_t> self.constants[i]] = work[i]
            elif node[0] == PRODUCT:
                work[node[1]] += work[i] * values[node[2]]
                work[node[2]] += work[i] * values[node[1]]
            elif node[0] != CONSTANT:
                work[node[1]] += work[i] * derivatives(node[0], values[node[1]], values[i])[0]

    cdef void directions(self, const double* values, double* first, double* second) noexcept nogil:
        """Every node's first and second derivative along each input in its reach: `n_slopes` of each."""
        cdef const Py_ssize_t* node
        cdef Py_ssize_t i, j, side, at, a, b
        cdef double slope, bend
        memset(first, 0, self.n_slopes * sizeof(double))
        memset(second, 0, self.n_slopes * sizeof(double))
        for i in range(self.n_nodes):
            node = &self.nodes[i, 0]
            at, a, b = self.offset[i], self.offset[node[1]], self.offset[node[2]]
            if node[0] == SUM or node[0] == PRODUCT:
                for side in range(1, 3):
                    slope = values[node[3 - side]] if node[0] == PRODUCT else self.constants[i] if side == 2 else 1
                    for j in range(self.reach[node[side], 0], self.reach[node[side], 1]):
                        first[at + j] += slope * first[(a if side == 1 else b) + j]
                        second[at + j] += slope * second[(a if side == 1 else b) + j]
                for j in range(
                    max(self.reach[node[1], 0], self.reach[node[2], 0]),
                    min(self.reach[node[1], 1], self.reach[node[2], 1]) if node[0] == PRODUCT else 0,
                ):
                    second[at + j] += 2 * first[a + j] * first[b + j]
            elif node[0] == INPUT:
                first[at + self.reach[i, 0]] = 1
            elif node[0] != CONSTANT:
                slope, bend = derivatives(node[0], values[node[1]], values[i])
                for j in range(self.reach[i, 0], self.reach[i, 1]):
                    first[at + j] = slope * first[a + j]
                    second[at + j] = slope * second[a + j] + bend * first[a + j] * first[a + j]

    def pattern(self):
        """The entries of the Jacobian that can be other than zero, sorted by output.

        Returns where each output's entries begin; and for each entry, its input and its place among the slopes.
        """
        cdef unsigned char[::1] moves = np.zeros(self.n_slopes + 1, np.uint8)
        cdef Py_ssize_t i, j, side, operand
        for i in range(self.n_nodes):
            if self.nodes[i, 0] == INPUT:
                moves[self.offset[i] + self.reach[i, 0]] = 1
            elif self.nodes[i, 0] != CONSTANT:
                for side in range(2 if self.nodes[i, 0] == SUM or self.nodes[i, 0] == PRODUCT else 1):
                    operand = self.nodes[i, 1 + side]
                    for j in range(self.reach[operand, 0], self.reach[operand, 1]):
                        moves[self.offset[i] + j] |= moves[self.offset[operand] + j]
        starts, entries = [0], []
        for i in self.outputs:
            for j in range(self.reach[i, 0], self.reach[i, 1]):
                if moves[self.offset[i] + j]:
                    entries.append((j, self.offset[i] + j))
            starts.append(len(entries))
        return np.array(starts, np.intp), np.array(entries, np.intp)

    def _run(self, inputs):
        if len(inputs) != self.n_inputs:
            raise ValueError(f"Expected {self.n_inputs} inputs.")
        cdef double[::1] point = np.append(inputs, 0.0)  # like the buffers below, it has an address when n_inputs is 0
        cdef double[::1] values = np.empty(self.n_nodes), result = np.empty(self.n_outputs)
        self.forward(&point[0], &values[0], &result[0])
        return values.base, result.base

    def outputs_at(self, inputs):
        return self._run(inputs)[1]

    def evaluate(self, inputs):
        """The outputs at one vector of inputs, and their Jacobian (outputs, inputs)."""
        nodes, result = self._run(inputs)
        cdef double[::1] values = nodes, first = np.empty(self.n_slopes + 1), second = np.empty(self.n_slopes + 1)
        cdef double[:, ::1] jacobian = np.zeros((self.n_outputs, self.n_inputs))
        cdef Py_ssize_t i, j
        self.directions(&values[0], &first[0], &second[0])
        for i in range(self.n_outputs):
            for j in range(self.reach[self.outputs[i], 0], self.reach[self.outputs[i], 1]):
                jacobian[i, j] = first[self.offset[self.outputs[i]] + j]
        return result, jacobian.base

    def chain(self, inputs, const double[::1] slopes):
        """A gradient with respect to the outputs as one with respect to the inputs."""
        if slopes.shape[0] != self.n_outputs:
            raise ValueError(f"Expected {self.n_outputs} slopes.")
        cdef double[::1] values = self._run(inputs)[0], work = np.empty(self.n_nodes)
        cdef double[::1] gradient = np.zeros(self.n_inputs + 1)
        self.backward(&values[0], &slopes[0], &work[0], &gradient[0])
        return gradient.base[:self.n_inputs]
