# The E-step. With U the upper triangular Cholesky factor of a component's precision matrix,
#
#     log(weight N(x)) = log weight + log det U - d/2 log(2 pi) - |U'(x - mean)|^2 / 2.
#
# The mean is always subtracted first: expanding the square would cancel far from the origin.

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

    `factors` has a line for each component (one in all if SHARED). With `box`, the 2 x d bounds
    of a uniform background, that takes the last of the weights. Without weights, every
    constant is zero. With `gaps`, NaN marks a missing value. SHARED allows neither box nor gaps.
    """
    cdef Form form
    cdef Py_ssize_t k, d, factor_size
    cdef Py_ssize_t lines          # of a tile's table: k, and one for a background
    cdef bint bare
    cdef vector[real] means, factors
    cdef vector[real] origin       # SHARED: rows and means are whitened once, about this point
    cdef vector[double] constants  # log weight + log det U - d/2 log(2 pi) - offset
    cdef double offset             # the greatest of them, kept apart to spare float32 lanes
    cdef vector[double] log_widths, middles  # of the box
    cdef Marginals marginals

    def __cinit__(
        self, Form form, const double[:] weights, bint in_logs, const double[:, :] means,
        const double[:, :] factors, const double[:, :] box=None, bint gaps=False,
    ):
        cdef Py_ssize_t c, j, k = means.shape[0], d = means.shape[1]
        cdef bint sound = True
        self.form, self.k, self.d = form, k, d
        self.lines, self.bare = k + (box is not None), weights is None
        expect(self.bare or weights.shape[0] == self.lines)
        expect(factors.shape[0] == (1 if form == SHARED else k))
        expect(factors.shape[1] == (1 if form == ISOTROPIC else d if form == DIAGONAL else d * d))
        expect(box is None or box.shape[0] == 2 and box.shape[1] == d)
        expect(form != SHARED or box is None and not gaps)
        self.constants.resize(self.lines)
        self.means.resize(k * d)
        self.pack_factors(factors)
        if form == SHARED:
            self.whiten_means(means, factors[0])
        else:
            for c in range(k):
                for j in range(d):
                    self.means[c * d + j] = <real>means[c, j]
        for j in range(d if box is not None else 0):
            self.log_widths.push_back(log(box[1, j] - box[0, j]))
            self.middles.push_back((box[0, j] + box[1, j]) / 2)
            self.constants[k] -= self.log_widths[j]
        if gaps:
            self.marginals = Marginals(form == FULL, means, factors)
        if self.bare:
            self.constants.assign(self.lines, 0)
            return
        self.offset = -INFINITY
        for c in range(self.lines):
            self.constants[c] += weights[c] if in_logs else log(weights[c])
            self.constants[c] -= (c < k) * 0.5 * d * log(2 * M_PI)
            self.offset = max(self.offset, self.constants[c])
        for c in range(self.lines):
            self.constants[c] -= self.offset
            sound &= self.constants[c] <= 0
        for j in range(k * d):
            sound &= self.means[j] == self.means[j]
        if not sound:
            raise ValueError("The model has NaN among its parameters, or a negative weight.")

    cdef pack_factors(self, const double[:, :] factors):
        """Copy the factors, and set each constant to the log determinant of the rounded copy."""
        cdef Py_ssize_t c, i, j, d = self.d
        cdef bint matrices = self.form == FULL or self.form == SHARED
        cdef vector[real] diagonal = vector[real](d)
        cdef vector[Py_ssize_t] columns = vector[Py_ssize_t](d)
        cdef real* factor
        for j in range(d):
            columns[j] = packed(d, 0, j)
        self.factor_size = packed(d, d - 1, d - 1) + 1 if matrices else d
        self.factors.resize(factors.shape[0] * self.factor_size)
        for c in range(factors.shape[0]):
            factor = &self.factors[c * self.factor_size]
            for i in range(d):
                if matrices:
                    for j in range(i, d):
                        factor[columns[j] + i * PANEL] = <real>factors[c, i * d + j]
                    diagonal[i] = <real>fabs(factor[packed(d, i, i)])
                else:
                    diagonal[i] = factor[i] = <real>factors[c, i if self.form == DIAGONAL else 0]
            self.constants[c] = log_product(diagonal.data(), d)
        for c in range(factors.shape[0], self.k):
            self.constants[c] = self.constants[0]

    cdef whiten_means(self, const double[:, :] means, const double[:] factor):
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
        cdef Lanes* peak = tile.peak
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
        cdef int group = SMALL_GROUP if form == DIAGONAL else GROUP
        if form == SHARED:
            for strip in range(tile.vectors // STRIP):
                whiten(
                    columns + strip * STRIP, d, self.origin.data(), self.factors.data(),
                    tile.centred.data(), NULL, tile.whitened.data() + strip * STRIP,
                )
            columns = tile.whitened.data() + (round_up(d, PANEL) - d) * VECTORS
        while form != FULL and first + group <= self.k:
            self.fill_lines(tile, columns, first, group, form, d)
            first += group
        while first < self.k:
            self.fill_lines(tile, columns, first, 1, form, d)
            first += 1

    cdef bint next_tile(self, Tile tile) noexcept nogil:
        """Read on, and fill the table and peaks. False at the end, or if a peak is not finite."""
        cdef Py_ssize_t v, d = self.d
        cdef Lanes least = 0.0
        if not tile.advance():
            return False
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
        for v in range(tile.vectors if self.lines > self.k else 0):
            tile.table[self.k * VECTORS + v] = <real>self.constants[self.k]
        if tile.gaps is not None:
            self.marginalize(tile, tile.gaps)
        for v in range(tile.vectors):
            least = minimum(least, tile.peak[v])
        for v in range(tile.vectors if self.lines > self.k else 0):
            tile.peak[v] = maximum(tile.peak[v], tile.table[self.k * VECTORS + v])
        return total(least) > -INFINITY

    cdef void marginalize(self, Tile tile, Gaps gaps) noexcept nogil:
        """Replace the incomplete rows' log-densities by those of their observed columns."""
        cdef real* table = <real*>tile.table.data()
        cdef real* scores
        cdef Lanes score
        cdef real peak
        cdef Py_ssize_t gap, group, c, i, row, groups = self.marginals.groups
        for gap in range(gaps.count):
            gaps.focus(gap)
            for group in range(groups):
                score = -0.5 * gaps.squared_distance(gap, group)
                if not self.bare:
                    score += gaps.volumes[group]
                gaps.scores[gap * groups + group] = score
            scores, row, peak = <real*>&gaps.scores[gap * groups], gaps.rows[gap], -INFINITY
            for c in range(self.k):
                scores[c] += <real>self.constants[c]
                table[c * TILE_ROWS + row] = scores[c]
                peak = max(peak, scores[c])
            for c in range(self.k, groups * WIDTH):
                scores[c] = -INFINITY
            (<real*>tile.peak)[row] = peak
            for i in range(gaps.m if self.lines > self.k else 0):
                table[self.k * TILE_ROWS + row] += <real>self.log_widths[gaps.missing[i]]

    cdef inline void responsibilities(self, Tile tile, bint for_entropy) noexcept nogil:
        """Log-sum-exp over the table, skipping the vectors that a component cannot reach."""
        cdef const Lanes* peak = tile.peak
        cdef Lanes* mass = tile.mass
        cdef Lanes* surprise = tile.surprise
        cdef Lanes* line
        cdef const uint8_t* active
        cdef Lanes below, share, cutoff = NEGLIGIBLE
        cdef Py_ssize_t c, a, v
        clear(mass, tile.vectors)
        clear(surprise, tile.vectors if for_entropy else 0)
        for c in range(self.lines):
            line, active = &tile.table[c * VECTORS], &tile.active[c * VECTORS]
            for a in range(tile.list_active(c, NEGLIGIBLE)):
                v = active[a]
                below = line[v] - peak[v]
                share = exp_above(below, cutoff)
                line[v] = share
                mass[v] += share
                if for_entropy:
                    surprise[v] -= share * maximum(cutoff, below)
        for v in range(tile.vectors):
            tile.scale[v] = tile.weights[v] / mass[v]

    # The rest need the tile's responsibilities.

    cdef double log_likelihood(self, Tile tile) noexcept nogil:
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
        """The weighted total of -r log r."""
        cdef Lanes result = 0.0
        cdef Py_ssize_t v
        for v in range(tile.vectors):
            result += tile.weights[v] * logarithm(tile.mass[v]) + tile.scale[v] * tile.surprise[v]
        return total(result)

    cdef real background_share(self, Tile tile, Py_ssize_t row) noexcept nogil:
        cdef int a
        for a in range(tile.n_active[self.k]):
            if tile.active[self.k * VECTORS + a] == row // WIDTH:
                return (<real*>tile.table.data())[self.k * TILE_ROWS + row] / (
                    (<real*>tile.mass)[row]
                )
        return 0

    cdef Tile workspace(self, rows, const double[::1] row_weights):
        cdef Tile tile = Tile.__new__(Tile, rows, row_weights, self.lines, self.d)
        if self.marginals is not None:
            tile.gaps = Gaps.__new__(Gaps, self.marginals, min(tile.X.n, <Py_ssize_t>TILE_ROWS))
        return tile
