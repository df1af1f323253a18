# The loops that evaluate a family's density over one block's rows. Each is compiled once for every family.

cdef enum:
    MAX_RANK = 4

cdef enum Sweep:
    AT_CENTRES       # each row's density, and their total
    BESIDE_CENTRES   # how each row's derivatives change with eta
    ALONG_LINE       # the total, and each row's derivatives, at the nodes of one line of a grid

cdef double NUDGE = 1e-3  # in eta, for central differences


cdef struct Row:
    Visit visit
    vec centre, power       # eta at the mode of the random effects, and its exponential
    Density at              # there
    vec twist               # the third derivative in eta
    vec da_slope, da_bend   # the first two derivatives of da in eta
    vec db_slope, db_bend
    vec reach[MAX_RANK]     # the derivative of eta in the standardised random effects
    vec scaled[MAX_RANK]    # and in the coordinates of the grid
    vec da_sum, db_sum      # over the nodes, weighted
    vec d_eta, d_a, d_b     # the derivatives of the subject's log-density
    vec d_reach[MAX_RANK]


cdef struct Grid:
    # A product of one rule along each random effect. A line is the nodes that differ only in their last coordinate.
    Py_ssize_t rank, count
    const double* points
    const Py_ssize_t* line  # the current one: its places along the other coordinates, then its first along the last
    vec* powers             # (rows, rank, count): exp(scaled * point)
    vec* values             # (count,): the log-density at each node is value + log(factor)
    vec* factors
    vec* slopes             # (rows, count, 1 or 3): the derivatives in eta and, if the family has them, in a and b


cdef vec sweep(int family, Sweep kind, Row* rows, Py_ssize_t count, const Grid* grid) noexcept nogil:
    if family == POISSON:
        return sweep_as(POISSON, kind, rows, count, grid)
    if family == BERNOULLI:
        return sweep_as(BERNOULLI, kind, rows, count, grid)
    if family == BINOMIAL:
        return sweep_as(BINOMIAL, kind, rows, count, grid)
    if family == ZERO_INFLATED:
        return sweep_as(ZERO_INFLATED, kind, rows, count, grid)
    if family == NEGATIVE_BINOMIAL:
        return sweep_as(NEGATIVE_BINOMIAL, kind, rows, count, grid)
    if family == ORDINAL:
        return sweep_as(ORDINAL, kind, rows, count, grid)
    if family == CENSORED:
        return sweep_as(CENSORED, kind, rows, count, grid)
    if family == BETA:
        return sweep_as(BETA, kind, rows, count, grid)
    if family == BERNOULLI_PROBIT:
        return sweep_as(BERNOULLI_PROBIT, kind, rows, count, grid)
    if family == ORDINAL_PROBIT:
        return sweep_as(ORDINAL_PROBIT, kind, rows, count, grid)
    if family == ZINB:
        return sweep_as(ZINB, kind, rows, count, grid)
    return at_centres(LOGARITHM, rows, count)


cdef inline vec sweep_as(int family, Sweep kind, Row* rows, Py_ssize_t count, const Grid* grid) noexcept nogil:
    if kind == AT_CENTRES:
        return at_centres(family, rows, count)
    if kind == BESIDE_CENTRES:
        beside_centres(family, rows, count)
    else:
        along_line(family, rows, count, grid[0])
    return splat(0.0)


cdef inline bint factors_are_due(int family, Py_ssize_t t) noexcept nogil:
    """Whether to take the logarithm of the factors up to row t, before their product can leave a double's range."""
    if family == ORDINAL_PROBIT:  # whose factors can be as small as the gap between two thresholds
        return t & 15 == 15
    return has_factor(family) and t & 31 == 31


cdef inline vec at_centres(int family, Row* rows, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t t
    cdef Row* row
    cdef vec total = splat(0.0), product = splat(1.0)
    cdef Density at
    for t in range(count):
        row = rows + t
        if reads_power(family):
            row.power = rate(row.centre)
        at = density(family, &row.visit, row.centre, row.power)
        total, product = total + at.value, product * at.factor
        row.at.slope, row.at.bend = at.slope, at.bend
        if has_extras(family):
            row.at.da, row.at.db = at.da, at.db
        if factors_are_due(family, t):
            total, product = total + log_positive(product), splat(1.0)
    return total + log_positive(product) if has_factor(family) else total


cdef inline void beside_centres(int family, Row* rows, Py_ssize_t count) noexcept nogil:
    """These derivatives enter only a small correction to the gradient, so differences are accurate enough."""
    cdef double up = exp(NUDGE), down = exp(-NUDGE), per_step = 0.5 / NUDGE, per_square = 1 / (NUDGE * NUDGE)
    cdef Py_ssize_t t
    cdef Row* row
    cdef Density above, below
    for t in range(count):
        row = rows + t
        above = density(family, &row.visit, row.centre + NUDGE, row.power * up)
        below = density(family, &row.visit, row.centre - NUDGE, row.power * down)
        row.twist = (above.bend - below.bend) * per_step
        if has_extras(family):
            row.da_slope, row.db_slope = (above.da - below.da) * per_step, (above.db - below.db) * per_step
            row.da_bend = (above.da + below.da - row.at.da * 2.0) * per_square
            row.db_bend = (above.db + below.db - row.at.db * 2.0) * per_square


cdef inline void along_line(int family, const Row* rows, Py_ssize_t count, Grid grid) noexcept nogil:
    """Add the rows to the line's values and factors."""
    cdef Py_ssize_t n = grid.count, last = grid.rank - 1, first = grid.line[last], t, i, j
    cdef Py_ssize_t width = 3 if has_extras(family) else 1
    cdef const vec* powers
    cdef vec* slopes
    cdef vec eta, power, step
    cdef Visit visit
    cdef Density at
    for t in range(count):
        visit, eta, power, step = rows[t].visit, rows[t].centre, rows[t].power, rows[t].scaled[last]
        powers, slopes = grid.powers + t * grid.rank * n, grid.slopes + t * n * width
        for j in range(last):
            eta = eta + rows[t].scaled[j] * grid.points[grid.line[j]]
            power = power * powers[j * n + grid.line[j]]
        powers += last * n
        for i in range(first, n - first):
            at = density(family, &visit, eta + step * grid.points[i], smaller(power * powers[i], splat(1e65)))
            grid.values[i] = grid.values[i] + at.value
            slopes[i * width] = at.slope
            if has_factor(family):
                grid.factors[i] = grid.factors[i] * at.factor
            if has_extras(family):
                slopes[i * width + 1] = at.da
            if has_b(family):
                slopes[i * width + 2] = at.db
        for i in range(first, n - first if factors_are_due(family, t) else 0):
            grid.values[i], grid.factors[i] = grid.values[i] + log_positive(grid.factors[i]), splat(1.0)
