# An offset plus log E exp(-H), where H = sum_j exp(c_j + s_j'z) and z is standard normal: the log chance of lasting
# through a hazard that depends on random effects, with j running over the nodes in time. A recorded program computes
# the offset, c and s from the parameters and each lane's data.
#
# The nodes in z lie on lines along the first axis, at equal steps. So exp(c_j + s_j'z) is one factor for the line times
# a power of another, and H at all nodes is a product of two small matrices. The scores are those of the rule itself.

cdef double LARGEST_EXPONENT = 100  # of either factor, so that no product of them overflows
cdef double FLOOR_SHARPNESS = 8


@final
cdef class Survivor(Term):
    """A class's parameters are the program's first leaves. Its outputs are the offset, and then c_j and s_j by j.

    A value v is raised to a floor f smoothly, as log(exp(8 v) + exp(8 f)) / 8.
    """

    cdef Py_ssize_t n_nodes, n_leaves, leaves_at, n_times, rank, n_points, n_lines
    cdef double floor
    cdef Py_ssize_t* nodes
    cdef Py_ssize_t* outputs
    cdef double* constants
    cdef double* points        # along the first axis
    cdef double* lines         # (lines, rank - 1): where each crosses the other axes
    cdef double* node_weights  # (lines, points)
    cdef vec* leaves           # (blocks, leaves)
    cdef vec* values           # (classes, nodes)
    cdef vec* adjoints
    cdef vec* scores           # (classes, CHUNK, parameters)
    cdef vec* along            # (times, points)
    cdef vec* across           # (lines, times)
    cdef vec* shares           # (lines, points): H, and then each node's share of the expectation

    def __init__(self, program, leaves, rule, Py_ssize_t n_classes, double floor):
        self.floor = floor
        self.n_blocks, self.n_classes, self.n_parameters = len(leaves), n_classes, program.n_parameters
        self.n_nodes, self.n_leaves, self.leaves_at = len(program.nodes), program.n_design, program.design_at
        self.n_points, self.n_lines, self.rank = len(rule.points), len(rule.lines), 1 + rule.lines.shape[1]
        self.n_times, spare = divmod(len(program.outputs) - 1, 1 + self.rank)
        if spare or program.n_covariates or leaves.shape[1:] != (self.n_leaves, LANES):
            raise ValueError("The leaves or the rule do not suit this instruction set or this program.")
        self.nodes, self.outputs = self.indices(program.nodes.reshape(-1)), self.indices(program.outputs)
        self.constants, self.leaves = self.doubles(program.constants), self.vectors(leaves)
        self.points, self.lines = self.doubles(rule.points), self.doubles(rule.lines)
        self.node_weights = self.doubles(rule.weights)
        self.values, self.adjoints = self.scratch(n_classes * self.n_nodes), self.zeros(self.n_nodes)
        self.scores = self.scratch(n_classes * CHUNK * self.n_parameters)
        self.along, self.across = self.scratch(self.n_times * self.n_points), self.scratch(self.n_lines * self.n_times)
        self.shares = self.scratch(self.n_lines * self.n_points)

    cdef void begin(self, const double* internal, Py_ssize_t stride) noexcept nogil:
        cdef Py_ssize_t k, j
        cdef vec* values
        for k in range(self.n_classes):
            values = self.values + k * self.n_nodes
            for j in range(self.n_parameters):
                values[j] = splat(internal[k * stride + j])
            run_forward(self.nodes, self.constants, values, self.n_parameters, self.leaves_at)

    cdef void log_densities(self, Py_ssize_t first, Py_ssize_t count, vec* out) noexcept nogil:
        cdef Py_ssize_t P = self.n_parameters, k, b, j
        cdef vec* values
        cdef vec value, slope
        for k in range(self.n_classes):
            values = self.values + k * self.n_nodes
            for b in range(count):
                memcpy(values + self.leaves_at, self.leaves + (first + b) * self.n_leaves, self.n_leaves * sizeof(vec))
                run_forward(self.nodes, self.constants, values, self.leaves_at + self.n_leaves, self.n_nodes)
                self.set_factors(values)
                value = values[self.outputs[0]] + self.log_expectation()
                out[k * CHUNK + b] = self.floored(value, &slope)
                self.set_adjoints()
                run_backward(self.nodes, self.constants, values, self.adjoints, P, self.n_nodes)
                for j in range(P):
                    self.scores[(k * CHUNK + b) * P + j], self.adjoints[j] = self.adjoints[j] * slope, splat(0.0)

    cdef inline vec floored(self, vec value, vec* slope) noexcept nogil:
        cdef vec floor = splat(self.floor), top = larger(value, floor)
        cdef vec ratio = exp_negative((smaller(value, floor) - top) * FLOOR_SHARPNESS)
        slope[0] = where_less(value, floor, ratio, splat(1.0)) / (ratio + 1.0)
        return top + log_positive(ratio + 1.0) / splat(FLOOR_SHARPNESS)

    cdef inline void set_factors(self, const vec* values) noexcept nogil:
        cdef Py_ssize_t J = self.n_times, N = self.n_points, q = self.rank, middle = N >> 1, j, n, line, axis
        cdef double step = self.points[middle + 1]
        cdef vec limit = splat(LARGEST_EXPONENT / self.points[N - 1]), up, down, exponent
        cdef const Py_ssize_t* own
        cdef vec* along
        for j in range(J):
            own, along = self.outputs + 1 + j * (1 + q), self.along + j * N + middle
            up = exp_negative(larger(-limit, smaller(limit, values[own[1]])) * step)
            down = splat(1.0) / up
            along[0] = splat(1.0)
            for n in range(middle):
                along[n + 1], along[-n - 1] = along[n] * up, along[-n] * down
            for line in range(self.n_lines):
                exponent = values[own[0]]
                for axis in range(q - 1):
                    exponent = exponent + values[own[2 + axis]] * self.lines[line * (q - 1) + axis]
                self.across[line * J + j] = exp_negative(smaller(splat(LARGEST_EXPONENT), exponent))

    cdef inline vec log_expectation(self) noexcept nogil:
        cdef Py_ssize_t J = self.n_times, N = self.n_points, line, n, j
        cdef vec* shares = self.shares
        cdef vec least = splat(INFINITY), total = splat(0.0), hazard, scale
        for line in range(self.n_lines):
            for n in range(N):
                hazard = splat(0.0)
                for j in range(J):
                    hazard = hazard + self.across[line * J + j] * self.along[j * N + n]
                shares[line * N + n], least = hazard, smaller(least, hazard)
        for n in range(self.n_lines * N):
            shares[n] = exp_negative(least - shares[n]) * self.node_weights[n]
            total = total + shares[n]
        scale = splat(1.0) / total
        for n in range(self.n_lines * N):
            shares[n] = shares[n] * scale
        return log_positive(total) - least

    cdef inline void set_adjoints(self) noexcept nogil:
        """Minus the mean, under the shares, of H's derivative in each output."""
        cdef Py_ssize_t J = self.n_times, N = self.n_points, q = self.rank, j, line, n, axis
        cdef vec* adjoints = self.adjoints
        cdef const Py_ssize_t* own
        cdef vec part, mass, moment
        adjoints[self.outputs[0]] = splat(1.0)
        for j in range(J):
            own = self.outputs + 1 + j * (1 + q)
            for line in range(self.n_lines):
                mass, moment = splat(0.0), splat(0.0)
                for n in range(N):
                    part = self.shares[line * N + n] * self.along[j * N + n]
                    mass, moment = mass + part, moment + part * self.points[n]
                mass = mass * self.across[line * J + j]
                adjoints[own[0]] = adjoints[own[0]] - mass
                adjoints[own[1]] = adjoints[own[1]] - moment * self.across[line * J + j]
                for axis in range(q - 1):
                    adjoints[own[2 + axis]] = adjoints[own[2 + axis]] - mass * self.lines[line * (q - 1) + axis]

    cdef void add_scores(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums
    ) noexcept nogil:
        add_weighted(self.scores, self.n_parameters, k, first, count, weights, sums)

    cdef void add_information(self, Py_ssize_t first, Py_ssize_t count, const vec* weights, vec* sums) noexcept nogil:
        """The scores' outer product, which estimates it."""
        cdef Py_ssize_t P = self.n_parameters, k, b, i, j
        cdef const vec* scores
        cdef vec* row
        cdef vec weighted
        for k in range(self.n_classes):
            for b in range(count):
                scores = self.scores + (k * CHUNK + b) * P
                for i in range(P):
                    weighted, row = weights[k * CHUNK + b] * scores[i], sums + k * triangular(P) + triangular(i)
                    for j in range(i + 1):
                        row[j] = row[j] + weighted * scores[j]
