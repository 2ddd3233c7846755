# Variational inference under conjugate priors (Bishop 2006, section 10.2). The E-step is the usual
# one with other log weights, so only the M-step and the objective differ.

cdef double digamma(double x) noexcept nogil:
    cdef double result = 0, r
    while x < 12:
        result -= 1 / x
        x += 1
    r = 1 / (x * x)
    return result + log(x) - 0.5 / x - r * (
        1.0 / 12 - r * (1.0 / 120 - r * (1.0 / 252 - r * (1.0 / 240 - r / 132)))
    )


cdef double blur(double mean_precision, double freedom, Py_ssize_t d) noexcept nogil:
    """A component's expected log-density, less that at its point estimates."""
    cdef double log_determinant = d * log(2 / freedom)
    cdef Py_ssize_t j
    for j in range(d):
        log_determinant += digamma((freedom - j) / 2)
    return (log_determinant - d / mean_precision) / 2


cdef void share_out(
    const double* taken, const double* left, Py_ssize_t k, double* weights, double* log_weights
) noexcept nogil:
    """The expected weights and their logs: of Dirichlet(taken), or of sticks Beta(taken, left)."""
    cdef double whole = sum_of(taken, k), rest = 1, log_rest = 0, mass
    cdef Py_ssize_t c
    for c in range(k):
        if left:
            whole = taken[c] + left[c]
        weights[c] = rest * taken[c] / whole
        log_weights[c] = log_rest + digamma(taken[c]) - digamma(whole)
        if left:
            rest *= left[c] / whole
            log_rest += digamma(left[c]) - digamma(whole)
    mass = sum_of(weights, k)
    for c in range(k):
        weights[c] /= mass


def posterior_log_weights(
    const double[:, ::1] concentrations, const double[::1] mean_precisions,
    const double[::1] freedom, Py_ssize_t d,
):
    """The log weights of a posterior's E-step. A process has two lines of concentrations."""
    cdef Py_ssize_t c, k = concentrations.shape[1]
    cdef vector[double] weights = vector[double](k)
    out = np.empty(k)
    cdef double* log_weights = data(out)
    expect(mean_precisions.shape[0] == k == freedom.shape[0])
    share_out(
        &concentrations[0, 0], &concentrations[1, 0] if concentrations.shape[0] == 2 else NULL, k,
        weights.data(), log_weights,
    )
    for c in range(k):
        log_weights[c] += blur(mean_precisions[c], freedom[c], d)
    return out


@cython.final
cdef class Variational(Maximization):
    """The posterior, as a mixture of its point estimates. `conjugate` is priors.Conjugate."""
    cdef bint process
    cdef double concentration, mean_precision, freedom
    cdef vector[double] mean, covariance

    def __cinit__(self, priors, constraints, scales, weights, means, conjugate):
        self.process, self.concentration = conjugate.process, conjugate.concentration
        self.mean_precision, self.freedom = conjugate.mean_precision, conjugate.degrees_of_freedom
        self.mean, self.covariance = listed(conjugate.mean), listed(conjugate.covariance)

    cdef int maximize(
        self, const Statistics* statistics, const Mixture* previous, Mixture* out
    ) except -2 nogil:
        cdef const Shape* shape = &out.shape
        cdef const double* counts = statistics.counts
        cdef Py_ssize_t c, k = shape.k
        self.estimate(statistics, out)
        add_priors(self.prior, out, statistics)
        apply_constraints(self.constraint, out, previous)
        self.add_pseudo_rows(counts, out, statistics.rounding)
        cdef vector[double] sticks = self.concentrations(counts, k)
        share_out(
            sticks.data(), &sticks[k] if self.process else NULL, k, out.weights, out.log_weights
        )
        for c in range(k):
            out.log_weights[c] += blur(
                self.mean_precision + counts[c], out.support[c % shape.slots], shape.d
            )
        return find_factors(out)

    cdef void add_pseudo_rows(
        self, const double* counts, Mixture* out, double* shift
    ) noexcept nogil:
        cdef const Shape* shape = &out.shape
        cdef Py_ssize_t c, j, d = shape.d
        cdef double* covariance
        cdef double rows, own
        for c in range(shape.slots):
            rows, covariance = out.support[c], out.covariances + c * shape.size
            out.support[c] += self.freedom
            for j in range(shape.size):
                covariance[j] = (rows * covariance[j] + self.covariance[j]) / out.support[c]
        for c in range(shape.k):
            own = counts[c] / (counts[c] + self.mean_precision)
            for j in range(d):
                shift[j] = out.means[c * d + j] - self.mean[j]
                out.means[c * d + j] = self.mean[j] + own * shift[j]
            add_spread(out, c % shape.slots, shift, own * self.mean_precision)

    cdef vector[double] concentrations(self, const double* counts, Py_ssize_t k) noexcept nogil:
        """The Dirichlet's k parameters; or each stick's first, and then each stick's second."""
        cdef vector[double] result
        cdef double later = 0
        cdef Py_ssize_t c
        result.resize(2 * k)
        for c in range(k - 1, -1, -1):
            result[c] = counts[c] + (1 if self.process else self.concentration)
            result[k + c] = self.concentration + later
            later += counts[c]
        return result

    cdef double objective(
        self, const Statistics* statistics, const Mixture* mixture, const Mixture* successor
    ) except? -1 nogil:
        """The evidence lower bound after the step, less constants: the entropy of the
        responsibilities, and the normalisers of the Wisharts, the means and the weights."""
        cdef const Shape* shape = &successor.shape
        cdef Py_ssize_t c, j, k = shape.k, d = shape.d
        cdef vector[double] sticks = self.concentrations(statistics.counts, k)
        cdef double freedom, bound = statistics.entropy
        for c in range(shape.slots):
            freedom = successor.support[c]
            bound += freedom * d * (
                log_product(successor.factors + c * shape.size, shape.width, shape.diagonal)
                / shape.width + log(2 / freedom) / 2
            )
            for j in range(d):
                bound += lgamma((freedom - j) / 2)
        for c in range(k):
            bound += lgamma(sticks[c]) - d / 2.0 * log(self.mean_precision + statistics.counts[c])
            if self.process:
                bound += lgamma(sticks[k + c]) - lgamma(sticks[c] + sticks[k + c])
        return bound if self.process else bound - lgamma(sum_of(sticks.data(), k))
