cpdef enum Family:
    POISSON
    BERNOULLI
    BINOMIAL
    ZERO_INFLATED
    NEGATIVE_BINOMIAL
    ORDINAL
    CENSORED
    BETA
    LOGARITHM
    BERNOULLI_PROBIT
    ORDINAL_PROBIT
    ZINB


cdef struct Outputs:
    # Caller-owned results of one pass, all per unit of weight. Those marked optional may be NULL.
    # The information must be zero at first, as a pass may skip the entries that always are.
    double* gradient           # (classes, parameters)
    double* shares             # (classes,): mean posterior
    double* information        # optional (classes * parameters, classes * parameters): complete-data information
    double* log_likelihoods    # optional (subjects,)
    double* posteriors         # (subjects, classes); written with log_likelihoods
    double* scores             # (subjects, classes, n_scores): leading outcome scores; written with log_likelihoods
    Py_ssize_t n_scores
    double smallest_variance   # of any observation, given its class and the subject's earlier observations


cdef class Likelihood:
    cdef readonly Py_ssize_t n_subjects, n_classes, n_parameters, n_membership

    cdef double run(self, const double* internal, Outputs* out) except? -1 nogil
