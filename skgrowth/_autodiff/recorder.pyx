"""Record ordinary arithmetic as a tape that compiled code can run and differentiate."""

from cython cimport final

import numpy as np

from skgrowth._autodiff.tape cimport CONSTANT, INPUT, INVERSE, PRODUCT, SUM

from skgrowth._autodiff.tape import Tape


@final
cdef class Recorder:
    """Repeated arithmetic is recorded once, so parameters that are tied cost nothing extra."""

    cdef readonly dict input_index
    cdef dict places  # of the nodes, which are (operation, a, b, constant)

    def __init__(self):
        self.input_index, self.places = {}, {}

    cpdef Expression node(self, int operation, Py_ssize_t a=0, Py_ssize_t b=0, double constant=0.0):
        cdef Expression made = Expression.__new__(Expression)
        made.recorder = self
        made.index = self.places.setdefault((operation, a, b, constant), len(self.places))
        return made

    def input(self, key):
        """The input of this key, made on first use."""
        return self.node(INPUT, 0, 0, self.input_index.setdefault(key, len(self.input_index)))

    cpdef Py_ssize_t index(self, value) except -1:
        if isinstance(value, Expression):
            return (<Expression> value).index
        return self.node(CONSTANT, 0, 0, value).index

    @property
    def nodes(self):
        return list(self.places)

    def tape(self, outputs):
        indices = np.array([self.index(value) for value in outputs], dtype=np.intp)
        nodes = np.array(self.nodes, dtype=float)
        return Tape(len(self.input_index), np.ascontiguousarray(nodes[:, :3], np.intp), nodes[:, 3].copy(), indices)


@final
cdef class Expression:
    cdef readonly Recorder recorder
    cdef readonly Py_ssize_t index

    def __init__(self, Recorder recorder not None, Py_ssize_t index):
        self.recorder, self.index = recorder, index

    def __add__(self, other):
        return add_scaled(other, 1.0, self)

    def __radd__(self, other):
        return add_scaled(other, 1.0, self)

    def __sub__(self, other):
        return add_scaled(self, -1.0, other)

    def __rsub__(self, other):
        return add_scaled(other, -1.0, self)

    def __mul__(self, other):
        if not isinstance(other, Expression):
            return add_scaled(0.0, other, self)
        cdef Py_ssize_t theirs = (<Expression> other).index
        return self.recorder.node(PRODUCT, min(self.index, theirs), max(self.index, theirs))

    def __rmul__(self, other):
        return add_scaled(0.0, other, self)

    def __truediv__(self, other):
        return self * (1.0 / other)

    def __rtruediv__(self, other):
        return self.recorder.node(INVERSE, self.index) * other if other else 0.0


cpdef add_scaled(base, double scale, term):
    """base + scale * term, in at most one node."""
    if not isinstance(term, Expression):
        return base + scale * term if scale * term else base
    if scale == 0:
        return base
    if scale == 1 and not isinstance(base, Expression) and base == 0:
        return term
    cdef Expression recorded = term
    return recorded.recorder.node(SUM, recorded.recorder.index(base), recorded.index, scale)


def combination(scales, terms, base=0.0):
    for scale, term in zip(scales, terms, strict=True):
        base = add_scaled(base, scale, term)
    return base
