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
    cdef double enough, row_weight, strength
    cdef vector[double] piles, excess, units

    def __cinit__(self, double enough, double row_weight, double strength, piles):
        self.enough, self.row_weight, self.strength = enough, row_weight, strength
        if piles is not None:
            self.piles, self.excess = listed(piles.rows), listed(piles.excess)
            self.units = listed(piles.units)

    cdef vector[double] rows(self, const Mixture* mixture, double weight) noexcept nogil:
        """The different rows behind each covariance."""
        cdef const Shape* shape = &mixture.shape
        cdef vector[double] rows
        cdef Py_ssize_t c
        cdef size_t pile
        rows.resize(shape.slots)
        for c in range(shape.k):
            rows[c % shape.slots] += mixture.weights[c] * weight / self.row_weight
        for pile in range(self.excess.size()):
            c = self.nearest(mixture, &self.piles[pile * shape.d]) % shape.slots
            rows[c] = max(rows[c] - self.excess[pile] / self.row_weight, min(rows[c], 1.0))
        return rows

    cdef Py_ssize_t nearest(self, const Mixture* mixture, const double* row) noexcept nogil:
        cdef Py_ssize_t c, j, best = 0, d = mixture.shape.d
        cdef double distance, least = INFINITY
        for c in range(mixture.shape.k):
            distance = 0
            for j in range(d):
                distance += (row[j] - mixture.means[c * d + j]) ** 2 / self.units[j]
            if distance < least:
                best, least = c, distance
        return best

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
        cdef vector[double] rows = self.rows(estimate, weight)
        cdef double own, lacking
        cdef Py_ssize_t slot, j
        cdef bint known = False
        for slot in range(shape.slots):
            lacking = self.strength * (self.enough - rows[slot]) * self.row_weight
            if lacking <= 0:
                continue
            own = estimate.support[slot] / (estimate.support[slot] + lacking)
            if not known:
                for j in range(shape.width):
                    pooled[j] = self.pooled(estimate, j, weight / self.row_weight)
                known = True
            for j in range(slot * shape.size, (slot + 1) * shape.size):
                estimate.covariances[j] *= own
            for j in range(shape.width):
                variance(estimate, slot, j)[0] += (1 - own) * pooled[j]
            estimate.support[slot] += lacking

    cdef double penalty(
        self, const Mixture* mixture, const Mixture* reference, double weight
    ) noexcept nogil:
        cdef const Shape* shape = &mixture.shape
        cdef double free = shape.d * (shape.d + 1) / 2 if has_matrices(shape.form) else shape.width
        cdef vector[double] rows = self.rows(reference, weight)
        cdef double support, pooled, ratio, lacking = 0, nats = 0
        cdef Py_ssize_t slot, j
        for slot in range(shape.slots):
            support = rows[slot] + self.strength * max(self.enough - rows[slot], 0.0)
            nats += free / 2 * rows[slot] / support
            lacking += support - rows[slot]
        if lacking > 0:
            for j in range(shape.width):
                pooled = self.pooled(reference, j, weight / self.row_weight)
                for slot in range(shape.slots):
                    if rows[slot] < self.enough:
                        ratio = pooled * mixture.factors[slot * shape.size + j * shape.diagonal] ** 2
                        nats += self.strength * (self.enough - rows[slot]) * shape.d / (2.0 * shape.width) * (
                            pooled * precision(mixture, slot, j) - 1 - log(ratio)
                        )
        return nats * self.row_weight
