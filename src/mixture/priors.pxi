# Priors add pseudo-statistics to an estimate: they move its covariances and raise their support.

cdef class Prior:
    cdef Prior next

    cdef void add_to(self, Mixture* estimate, const Statistics* statistics) noexcept nogil:
        pass

    cdef double penalty(
        self, const Mixture* mixture, const Mixture* reference, double weight
    ) except? -1 nogil:
        """What the objective loses, on rows of this total weight.

        Where the prior depends on the fit, it is that of `reference`.
        """
        return 0

    cdef bint applies_to(self, const Mixture* mixture, double weight) noexcept nogil:
        """Whether its penalty depends on this mixture's covariances."""
        return False


@cython.final
cdef class Ridge(Prior):
    """Each variance grows by the share `jitter` of itself, and by its column's `variances`."""
    cdef vector[double] variances
    cdef double jitter

    def __cinit__(self, const double[::1] variances, double jitter):
        self.variances.assign(&variances[0], &variances[0] + variances.shape[0])
        self.jitter = jitter

    cdef void add_to(self, Mixture* estimate, const Statistics* statistics) noexcept nogil:
        cdef Py_ssize_t slot, j
        cdef double* entry
        for slot in range(estimate.shape.slots):
            for j in range(estimate.shape.width):
                entry = variance(estimate, slot, j)
                entry[0] += self.jitter * entry[0] + self.variances[j]
