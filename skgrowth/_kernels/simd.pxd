cdef extern from "simd.h" nogil:
    enum:
        LANES

    # Cython takes vec for a double and writes ordinary arithmetic, which the C compiler applies to every lane.
    # A scalar may be an operand, but must go through splat() to be assigned or passed as a vec.
    ctypedef double vec

    vec splat(double x)
    double lane(vec x, int index)
    double sum_lanes(vec x)
    vec where_less(vec a, vec b, vec yes, vec no)
    bint any_less(vec a, vec b)
    vec smaller(vec a, vec b)
    vec larger(vec a, vec b)
    vec exp_negative(vec x)
    vec log_positive(vec x)
    vec exponential(vec x)
    vec square_root(vec x)
    double least_lane(vec x)

cdef extern from "special.h" nogil:
    vec magnitude(vec x)
    vec sine(vec x)
    vec cosine(vec x)
    vec log_one_plus(vec x)
    vec scaled_erfc(vec x)
    vec log_gamma(vec x, vec* digamma, vec* trigamma)
    vec log_rising(vec r, vec y, vec* slope)
