# Priors add pseudo-statistics to an estimate: they move its covariances and raise their support.

cdef class Prior:
    cdef Prior next

    cdef void add_to(self, Mixture* estimate, const Statistics* statistics) noexcept nogil:
        pass

    cdef double penalty(
        self, const Mixture* mixture, const Mixture* reference, double weight
    ) noexcept nogil:
        """What the objective loses, on rows of this total weight.

        Where the prior depends on the fit, it is that of `reference`.
        """
        return 0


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


@cython.final
cdef class Shrinkage(Prior):
    """A covariance with fewer than `enough` rows is topped up with the pooled variances P.

    Each of its pseudo-rows costs KL(N(0, P) || N(0, covariance)). Every covariance also pays back
    what its parameters gain by chance, which is less where it is shrunk.
    """
    cdef double enough, row_weight, crowding

    def __cinit__(self, double enough, double row_weight, double crowding):
        self.enough, self.row_weight, self.crowding = enough, row_weight, crowding

    cdef inline double rows(
        self, const Mixture* mixture, Py_ssize_t slot, double weight
    ) noexcept nogil:
        cdef double share = mixture.weights[slot]
        if mixture.shape.form == SHARED:
            share = sum_of(mixture.weights, mixture.shape.k)
        return share * weight / self.row_weight

    cdef double pooled(self, const Mixture* mixture, Py_ssize_t j, double rows) noexcept nogil:
        """Column j's variance within components.

        Each mean uses up a row. If under two are left, the whole variance stands in for the rest.
        """
        cdef const Shape* shape = &mixture.shape
        cdef double mass = sum_of(mixture.weights, shape.k), within = 0, between = 0, mean, left
        cdef Py_ssize_t c, i
        for c in range(shape.k):
            within += mixture.weights[c] / mass * variance(mixture, c % shape.slots, j)[0]
        left = max(rows * mass - shape.k, 0.0)
        if left >= 2:
            return within * rows * mass / left
        for i in range(j, shape.d if shape.form == ISOTROPIC else j + 1):
            mean = 0
            for c in range(shape.k):
                mean += mixture.weights[c] / mass * mixture.means[c * shape.d + i]
            for c in range(shape.k):
                between += mixture.weights[c] / mass * (mixture.means[c * shape.d + i] - mean) ** 2
        return (within * rows * mass + (2 - left) * (within + between * shape.width / shape.d)) / 2

    cdef void add_to(self, Mixture* estimate, const Statistics* statistics) noexcept nogil:
        cdef const Shape* shape = &estimate.shape
        cdef double weight = sum_of(statistics.counts, shape.k) + statistics.background
        cdef double* pooled = statistics.rounding
        cdef double own
        cdef Py_ssize_t slot, j
        cdef bint known = False
        for slot in range(shape.slots):
            own = estimate.support[slot] / (self.enough * self.row_weight)
            if own >= 1:
                continue
            if not known:
                for j in range(shape.width):
                    pooled[j] = self.pooled(estimate, j, weight / self.row_weight)
                known = True
            for j in range(slot * shape.size, (slot + 1) * shape.size):
                estimate.covariances[j] *= own
            for j in range(shape.width):
                variance(estimate, slot, j)[0] += (1 - own) * pooled[j]
            estimate.support[slot] = self.enough * self.row_weight

    cdef double penalty(
        self, const Mixture* mixture, const Mixture* reference, double weight
    ) noexcept nogil:
        cdef const Shape* shape = &mixture.shape
        cdef double free = shape.d * (shape.d + 1) / 2 if has_matrices(shape.form) else shape.width
        cdef double rows, support, pooled, ratio, lacking = 0, nats = 0
        cdef Py_ssize_t slot, j
        for slot in range(shape.slots):
            rows = self.rows(reference, slot, weight)
            support = max(rows, self.enough)
            nats += free / 2 * rows / support * (1 + self.crowding * self.enough / support)
            lacking += support - rows
        if lacking > 0:
            for j in range(shape.width):
                pooled = self.pooled(reference, j, weight / self.row_weight)
                for slot in range(shape.slots):
                    rows = self.rows(reference, slot, weight)
                    if rows < self.enough:
                        ratio = pooled * mixture.factors[slot * shape.size + j * shape.diagonal] ** 2
                        nats += (self.enough - rows) * shape.d / (2.0 * shape.width) * (
                            pooled * precision(mixture, slot, j) - 1 - log(ratio)
                        )
        return nats * self.row_weight
