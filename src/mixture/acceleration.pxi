# Quasi-Newton steps between mixtures (after Jamshidian and Jennrich 1997).
#
# A step is measured in the frame of the mixture that it leaves: log weights, whitened means, and
# the triangular T with U = U_new T (its diagonal as logs), all scaled by sqrt(weight). There the
# complete-data information is the identity, so EM's step is the gradient, and units drop out.

cdef double STRETCH = 1.8    # of EM's step, where the curvature is unknown; up to 2 is stable
cdef double FLATTEST = 0.005  # so a step is at most about 200 of EM's


cdef inline Py_ssize_t coordinates(const Shape* shape) noexcept nogil:
    cdef Py_ssize_t each = shape.d * (shape.d + 1) // 2 if has_matrices(shape.form) else shape.size
    return shape.lines + shape.k * shape.d + shape.slots * each


cdef inline double information(const Mixture* origin, Py_ssize_t slot) noexcept nogil:
    """The square root of the information in one entry of a factor."""
    cdef double weight = 1 if origin.shape.form == SHARED else origin.weights[slot]
    return sqrt(weight * origin.shape.d / origin.shape.width)


cdef void measure_step(
    const Mixture* origin, const Mixture* end, double* out, double* ratio
) noexcept nogil:
    """Write the coordinates of `end`. `ratio` is room for a factor."""
    cdef const Shape* shape = &origin.shape
    cdef Py_ssize_t c, i, j, d = shape.d, size = shape.size
    cdef const double* factor
    cdef double shift, share
    for c in range(shape.lines):
        out[c] = sqrt(origin.weights[c]) * log(end.weights[c] / origin.weights[c]) if (
            end.weights[c] > 0 < origin.weights[c]
        ) else 0
    out += shape.lines
    zero(out, shape.k * d)
    for c in range(shape.k):
        factor, share = origin.factors + c % shape.slots * size, sqrt(origin.weights[c])
        for i in range(d):
            shift = share * (end.means[c * d + i] - origin.means[c * d + i])
            if has_matrices(shape.form):
                subtract_multiple(out + i, -shift, factor + i * d + i, d - i)
            else:
                out[i] = shift * factor[i if size > 1 else 0]
        out += d
    for c in range(shape.slots):
        factor, share = origin.factors + c * size, information(origin, c)
        if not has_matrices(shape.form):
            for i in range(size):
                out[i] = share * sqrt(2.0) * log(factor[i] / end.factors[c * size + i])
            out += size
            continue
        copy(ratio, factor, size)
        divide(end.factors + c * size, ratio, d)
        for i in range(d):
            out[0] = share * sqrt(2.0) * log(ratio[i * d + i])
            for j in range(1, d - i):
                out[j] = share * ratio[i * d + i + j]
            out += d - i


cdef bint follow_step(
    const Mixture* origin, const double* step, Mixture* end, double* ratio
) noexcept nogil:
    """Write the weights, means and factors at these coordinates. False if they are out of range."""
    cdef const Shape* shape = &origin.shape
    cdef Py_ssize_t c, i, j, d = shape.d, size = shape.size
    cdef bint matrices = has_matrices(shape.form)
    cdef const double* factor
    cdef double* line
    cdef double share, mass
    for c in range(shape.lines):
        share = sqrt(origin.weights[c])
        end.weights[c] = origin.weights[c] * exp(step[c] / share) if share > 0 else 0
    mass = sum_of(end.weights, shape.lines)
    for c in range(shape.lines):
        end.weights[c] /= mass
    step += shape.lines
    for c in range(shape.k):
        factor, share = origin.factors + c % shape.slots * size, sqrt(origin.weights[c])
        line = end.means + c * d
        copy(line, step, d)
        for i in range(d):
            line[i] /= factor[i * shape.diagonal if size > 1 else 0]
            if matrices:
                subtract_multiple(line + i + 1, line[i], factor + i * d + i + 1, d - i - 1)
            line[i] = origin.means[c * d + i] + line[i] / share
        step += d
    copy(end.factors, origin.factors, shape.slots * size)
    for c in range(shape.slots):
        line, share = end.factors + c * size, information(origin, c)
        if not matrices:
            for i in range(size):
                line[i] *= exp(-step[i] / (share * sqrt(2.0)))
            step += size
            continue
        for i in range(d):
            ratio[i * d + i] = exp(step[0] / (share * sqrt(2.0)))
            for j in range(1, d - i):
                ratio[i * d + i + j] = step[j] / share
            step += d - i
        divide_right(ratio, line, d)
    return in_range(end)


cdef bint in_range(const Mixture* mixture) noexcept nogil:
    cdef const Shape* shape = &mixture.shape
    cdef Py_ssize_t c, i
    cdef bint sound = True
    for c in range(shape.lines):
        sound &= mixture.weights[c] > 0
    for i in range(shape.slots * shape.size):
        sound &= fabs(mixture.factors[i]) < 1e145
    for c in range(shape.slots):
        for i in range(shape.width):
            sound &= mixture.factors[c * shape.size + i * shape.diagonal] > 1e-145
    return sound


cdef enum:
    MEMORY = 8  # steps, of two vectors each; a model of a million parameters remembers two


@cython.final
cdef class Curvature:
    """The last few steps and what each did to the gradient: L-BFGS (Nocedal 1980)."""
    cdef Py_ssize_t n, memory, count
    cdef double* steps
    cdef double* changes
    cdef double products[MEMORY]
    cdef Arena arena

    def __cinit__(self, Py_ssize_t n):
        self.n, self.memory = n, MEMORY if n < 1_000_000 else 2
        self.arena = Arena.__new__(Arena, 2 * self.memory * n)
        self.steps, self.changes = self.arena.take(self.memory * n), self.arena.take(self.memory * n)

    cdef void learn(self, const double* step, const double* before, const double* after) noexcept nogil:
        """Remember a step and the gradient's fall, with the curvature raised to FLATTEST."""
        cdef Py_ssize_t i, n = self.n, place = self.count % self.memory
        cdef double product, length = inner_product(step, step, n)
        cdef double* change = self.changes + place * n
        if not length > 0:
            return
        copy(self.steps + place * n, step, n)
        for i in range(n):
            change[i] = before[i] - after[i]
        product = inner_product(step, change, n)
        if product < FLATTEST * length:
            subtract_multiple(change, product / length - FLATTEST, step, n)
        self.products[place] = max(product, FLATTEST * length)
        self.count += 1

    cdef void direct(self, const double* gradient, double* step) noexcept nogil:
        """The two-loop recursion, from STRETCH times the identity."""
        cdef Py_ssize_t age, i, n = self.n, first = max(0, self.count - self.memory)
        cdef double along[MEMORY]
        copy(step, gradient, n)
        for age in range(self.count - 1, first - 1, -1):
            i = age % self.memory
            along[i] = inner_product(self.steps + i * n, step, n) / self.products[i]
            subtract_multiple(step, along[i], self.changes + i * n, n)
        for i in range(n):
            step[i] *= STRETCH
        for age in range(first, self.count):
            i = age % self.memory
            along[i] -= inner_product(self.changes + i * n, step, n) / self.products[i]
            subtract_multiple(step, -along[i], self.steps + i * n, n)
