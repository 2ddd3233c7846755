# The E-step. With U the upper triangular Cholesky factor of a component's precision matrix,
#
#     log(weight N(x)) = log weight + log det U - d/2 log(2 pi) - |U'(x - mean)|^2 / 2.
#
# The mean is always subtracted first: expanding the square would cancel far from the origin.

cdef enum:
    PANEL = 4  # columns of U that are multiplied at once

# Responsibilities below exp(NEGLIGIBLE) vanish in rounding next to the row's greatest.
cdef real NEGLIGIBLE = -17.5 if SINGLE else -37.5
cdef real UNDERFLOW = -80 if SINGLE else -700


cdef inline Py_ssize_t packed(Py_ssize_t d, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """Where U[row, column] is kept: in panels, after leading zeros have filled the first one."""
    cdef size_t lead = round_up(d, PANEL) - d, panel = (column + lead) // PANEL
    return (PANEL * panel * (panel + 1) // 2 + row + lead) * PANEL + (column + lead) % PANEL


cdef inline void whiten(
    const Lanes* strip, Py_ssize_t d, const real* mean, const real* factor, Lanes* centred,
    Lanes* sums, Lanes* whitened,
) noexcept nogil:
    """Form U'(x - mean), a panel at a time. Keep it in `whitened` if `sums` is NULL."""
    cdef Lanes block[PANEL][STRIP]
    cdef Lanes x
    cdef Py_ssize_t lead = round_up(d, PANEL) - d, first = -lead, p
    cdef int i, j, v
    if sums:
        clear(sums, STRIP)
    factor += lead * PANEL
    while first < d:
        for i in range(PANEL):
            clear(block[i], STRIP)
        for j in range(PANEL):  # the triangle on the diagonal
            p = first + j
            if p >= 0:
                for v in range(STRIP):
                    x = strip[p * VECTORS + v] - mean[p]
                    if first + PANEL < d:
                        centred[p * STRIP + v] = x
                    for i in range(PANEL):
                        if i >= j:
                            block[i][v] += factor[p * PANEL + i] * x
        for p in range(first):  # the rectangle above it
            for i in range(PANEL):
                for v in range(STRIP):
                    block[i][v] += factor[p * PANEL + i] * centred[p * STRIP + v]
        for i in range(PANEL):
            for v in range(STRIP):
                if not sums:
                    whitened[(lead + first + i) * VECTORS + v] = block[i][v]
                elif d > PANEL or i >= lead:
                    sums[v] += block[i][v] * block[i][v]
        first += PANEL
        factor += (lead + first) * PANEL


cdef double log_product(const real* values, Py_ssize_t n) noexcept nogil:
    """The sum of logs, taking one only when the running product nears its range."""
    cdef double logs = 0, product = 1
    cdef Py_ssize_t i
    for i in range(n):
        product *= values[i]
        if not 1e-100 < product < 1e100:
            logs += log(product)
            product = 1
    return logs + log(product)


@cython.final
cdef class Densities:
    """A mixture laid out for the loops. It never changes, so threads can share it.

    `factors` has a line for each component (one in all if SHARED). A scoring method returns
    False if some row has no finite log-density.
    """
    cdef Form form
    cdef Py_ssize_t k, d, factor_size
    cdef vector[real] means, factors
    cdef vector[real] origin       # SHARED: rows and means are whitened once, about this point
    cdef vector[double] constants  # log weight + log det U - d/2 log(2 pi) - offset
    cdef double offset             # the greatest of them, kept apart to spare float32 lanes

    def __cinit__(
        self, Form form, const double[:] weights, const double[:, :] means,
        const double[:, :] factors,
    ):
        cdef Py_ssize_t c, j, k = means.shape[0], d = means.shape[1]
        self.form, self.k, self.d = form, k, d
        expect(weights.shape[0] == k and factors.shape[0] == (1 if form == SHARED else k))
        expect(factors.shape[1] == (1 if form == ISOTROPIC else d if form == DIAGONAL else d * d))
        self.constants.resize(k)
        self.means.resize(k * d)
        self.pack_factors(factors)
        if form == SHARED:
            self.whiten_means(weights, means, factors[0])
        else:
            for c in range(k):
                for j in range(d):
                    self.means[c * d + j] = <real>means[c, j]
        self.offset = -INFINITY
        for c in range(k):
            self.constants[c] += log(weights[c]) - 0.5 * d * log(2 * M_PI)
            self.offset = max(self.offset, self.constants[c])
        for c in range(k):
            self.constants[c] -= self.offset

    cdef pack_factors(self, const double[:, :] factors):
        """Copy the factors, and set each constant to the log determinant of the rounded copy."""
        cdef Py_ssize_t c, i, j, d = self.d
        cdef bint matrices = self.form == FULL or self.form == SHARED
        cdef vector[real] diagonal = vector[real](d)
        cdef real* factor
        self.factor_size = packed(d, d - 1, d - 1) + 1 if matrices else d
        self.factors.resize(factors.shape[0] * self.factor_size)
        for c in range(factors.shape[0]):
            factor = &self.factors[c * self.factor_size]
            for i in range(d):
                if matrices:
                    for j in range(i, d):
                        factor[packed(d, i, j)] = <real>factors[c, i * d + j]
                    diagonal[i] = <real>fabs(factor[packed(d, i, i)])
                else:
                    diagonal[i] = factor[i] = <real>factors[c, i if self.form == DIAGONAL else 0]
            self.constants[c] = log_product(diagonal.data(), d)
        for c in range(factors.shape[0], self.k):
            self.constants[c] = self.constants[0]

    cdef whiten_means(
        self, const double[:] weights, const double[:, :] means, const double[:] factor
    ):
        cdef Py_ssize_t c, i, j, d = self.d
        cdef double value
        self.origin.resize(d)
        for j in range(d):
            value = 0
            for c in range(self.k):
                value += (means[c, j] - means[0, j]) / self.k
            self.origin[j] = <real>(means[0, j] + value)
        for c in range(self.k):
            for i in range(d):
                value = 0
                for j in range(i + 1):
                    value += (means[c, j] - self.origin[j]) * <real>factor[j * d + i]
                self.means[c * d + i] = <real>value

    cdef inline void fill_lines(
        self, Tile tile, const Lanes* columns, Py_ssize_t first, int count, Form form, Py_ssize_t d
    ) noexcept nogil:
        """The log-densities of `count` components."""
        cdef Lanes sums[GROUP * STRIP]
        cdef real constants[GROUP]
        cdef real slopes[GROUP]
        cdef Lanes value
        cdef Lanes* centred = tile.centred.data()
        cdef Lanes* peak = tile.peak.data()
        cdef Lanes* lines = &tile.table[first * VECTORS]
        cdef Py_ssize_t left = 0, vectors = tile.vectors
        cdef const real* means = &self.means[first * d]
        cdef const real* factors = &self.factors[0 if form == SHARED else first * self.factor_size]
        cdef int c, v
        for c in range(count):
            constants[c] = <real>self.constants[first + c]
            slopes[c] = -0.5 * factors[c * d] * factors[c * d] if form == ISOTROPIC else -0.5
        while left < vectors:
            look_ahead(&tile.ahead)
            if form == FULL:
                whiten(columns + left, d, means, factors, centred, sums, NULL)
            elif form == DIAGONAL:
                squared_distances(columns + left, d, means, factors, count, sums)
            else:
                squared_distances(columns + left, d, means, NULL, count, sums)
            for v in range(STRIP):
                value = peak[left + v]
                for c in range(count):
                    sums[c * STRIP + v] = slopes[c] * sums[c * STRIP + v] + constants[c]
                    lines[c * VECTORS + left + v] = sums[c * STRIP + v]
                    value = maximum(value, sums[c * STRIP + v])
                peak[left + v] = value
            left += STRIP

    cdef inline void fill_table(self, Tile tile, Form form, Py_ssize_t d) noexcept nogil:
        """Every component's log-densities. Callers pass constants, for the compiler to fold."""
        cdef const Lanes* columns = tile.columns.data()
        cdef Py_ssize_t strip, first = 0
        if form == SHARED:
            for strip in range(tile.vectors // STRIP):
                whiten(
                    columns + strip * STRIP, d, self.origin.data(), self.factors.data(),
                    tile.centred.data(), NULL, tile.whitened.data() + strip * STRIP,
                )
            columns = tile.whitened.data() + (round_up(d, PANEL) - d) * VECTORS
        while form != FULL and first + GROUP <= self.k:
            self.fill_lines(tile, columns, first, GROUP, form, d)
            first += GROUP
        while first < self.k:
            self.fill_lines(tile, columns, first, 1, form, d)
            first += 1

    cdef bint log_densities(self, Tile tile) noexcept nogil:
        """Fill the tile's table and peaks. Return whether every peak is finite."""
        cdef Py_ssize_t v, d = self.d
        cdef Lanes lowest = 0.0
        for v in range(tile.vectors):
            tile.peak[v] = -INFINITY
        if self.form == SHARED:
            self.fill_table(tile, SHARED, d)
        elif self.form == DIAGONAL:
            self.fill_table(tile, DIAGONAL, d)
        elif self.form == ISOTROPIC:
            self.fill_table(tile, ISOTROPIC, d)
        elif d == 1:
            self.fill_table(tile, FULL, 1)
        elif d == 2:
            self.fill_table(tile, FULL, 2)
        elif d == 3:
            self.fill_table(tile, FULL, 3)
        elif d == 4:
            self.fill_table(tile, FULL, 4)
        else:
            self.fill_table(tile, FULL, d)
        for v in range(tile.vectors):
            lowest = minimum(lowest, tile.peak[v])
        return total(lowest) > -INFINITY

    cdef void responsibilities(self, Tile tile) noexcept nogil:
        """Log-sum-exp over the table, skipping the vectors that a component cannot reach."""
        cdef const Lanes* peak = tile.peak.data()
        cdef Lanes* mass = tile.mass.data()
        cdef Lanes* line
        cdef const uint8_t* active
        cdef Lanes share, cutoff = NEGLIGIBLE
        cdef Py_ssize_t c, a, v
        clear(mass, tile.vectors)
        for c in range(self.k):
            line, active = &tile.table[c * VECTORS], &tile.active[c * VECTORS]
            for a in range(tile.list_active(c, NEGLIGIBLE)):
                v = active[a]
                share = exp_above(line[v] - peak[v], cutoff)
                line[v] = share
                mass[v] += share
        for v in range(tile.vectors):
            tile.scale[v] = tile.weights[v] / mass[v]

    cdef double log_likelihood(self, Tile tile) noexcept nogil:
        """The tile's weighted total, once its responsibilities are known."""
        cdef double sums[WIDTH]
        cdef double result = 0
        cdef Lanes weight = 0.0
        cdef Py_ssize_t v
        for v in range(WIDTH):
            sums[v] = 0
        for v in range(tile.vectors):
            add_to(sums, tile.weights[v] * (tile.peak[v] + logarithm(tile.mass[v])))
            weight += tile.weights[v]
        for v in range(WIDTH):
            result += sums[v]
        return result + self.offset * total(weight)

    cdef double entropy(self, Tile tile) noexcept nogil:
        """The tile's weighted total of r log(1 / r), once its responsibilities are known."""
        cdef Lanes share, result = 0.0
        cdef Py_ssize_t c, a, v
        for c in range(self.k):
            for a in range(tile.n_active[c]):
                v = tile.active[c * VECTORS + a]
                share = tile.table[c * VECTORS + v]
                result += share * tile.scale[v] * logarithm(tile.mass[v] / maximum(1e-30, share))
        return total(result)

    cdef Tile workspace(self, const Matrix* X):
        expect(X.d == self.d)
        return Tile.__new__(Tile, self.k, self.d)

    def totals(self, rows, const double[::1] row_weights, bint with_entropy):
        """The weighted sums of log-density and of -r log r; None if the first is not finite."""
        cdef Matrix X = borrow(rows)
        cdef const double* weights = address(row_weights, X.n)
        cdef Tile tile = self.workspace(&X)
        cdef double log_likelihood = 0, entropy = 0
        cdef Py_ssize_t start = 0
        with nogil:
            while start < X.n:
                tile.read(&X, weights, start)
                if not self.log_densities(tile):
                    break
                self.responsibilities(tile)
                log_likelihood += self.log_likelihood(tile)
                if with_entropy:
                    entropy += self.entropy(tile)
                start += tile.rows
        if start == X.n and log_likelihood > -INFINITY:
            return log_likelihood, entropy

    def score(self, rows, real[::1] out):
        """Write each row's log-density."""
        cdef Matrix X = borrow(rows)
        cdef Tile tile = self.workspace(&X)
        cdef const real* scores = <real*>tile.peak.data()
        cdef Py_ssize_t start = 0, i, v
        expect(out.shape[0] == X.n)
        with nogil:
            while start < X.n:
                tile.read(&X, NULL, start)
                if not self.log_densities(tile):
                    break
                self.responsibilities(tile)
                for v in range(tile.vectors):
                    tile.peak[v] += logarithm(tile.mass[v])
                for i in range(tile.rows):
                    out[start + i] = <real>(scores[i] + self.offset)
                start += tile.rows
        return start == X.n

    def label(self, rows, Py_ssize_t[::1] out):
        """Write each row's likeliest component; the first wins a tie."""
        cdef Matrix X = borrow(rows)
        cdef Tile tile = self.workspace(&X)
        cdef Lanes* best = tile.scale.data()
        cdef const Lanes* peak = tile.peak.data()
        cdef const Lanes* table = tile.table.data()
        cdef Py_ssize_t start = 0, c, i, v
        expect(out.shape[0] == X.n)
        with nogil:
            while start < X.n:
                tile.read(&X, NULL, start)
                if not self.log_densities(tile):
                    break
                clear(best, tile.vectors)
                for c in range(self.k - 1, -1, -1):
                    for v in range(tile.vectors):
                        best[v] = if_less(
                            maximum(-INFINITY, table[c * VECTORS + v]), peak[v], best[v], <real>c
                        )
                for i in range(tile.rows):
                    out[start + i] = <int>(<real*>best)[i]
                start += tile.rows
        return start == X.n

    def probabilities(self, rows, real[:, ::1] out):
        """Write each row's responsibilities, keeping those that a fit would neglect."""
        cdef Matrix X = borrow(rows)
        cdef Tile tile = self.workspace(&X)
        cdef Lanes* table = tile.table.data()
        cdef Lanes share, mass
        cdef Py_ssize_t start = 0, c, v, k = self.k
        expect(out.shape[0] == X.n and out.shape[1] == k)
        with nogil:
            while start < X.n:
                tile.read(&X, NULL, start)
                if not self.log_densities(tile):
                    break
                for v in range(tile.vectors):
                    mass = 0.0
                    for c in range(k):
                        share = exp_above(table[c * VECTORS + v] - tile.peak[v], UNDERFLOW)
                        table[c * VECTORS + v] = share
                        mass += share
                    share = 1.0 / mass
                    for c in range(k):
                        table[c * VECTORS + v] *= share
                transpose(<real*>table, TILE_ROWS, &out[start, 0], k, k, tile.rows)
                start += tile.rows
        return start == X.n
