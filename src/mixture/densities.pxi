# The E-step. With U the upper triangular Cholesky factor of a component's precision matrix,
#
#     log(weight N(x)) = log weight + log det U - d/2 log(2 pi) - |U'(x - mean)|^2 / 2.
#
# The mean is always subtracted first: expanding the square would cancel far from the origin.

@cython.final
cdef class Densities:
    """A mixture laid out for the loops. A pass does not change it, so threads can share it.

    With `box`, the 2 x d bounds of a uniform background, that is one more component.
    SHARED allows neither a background nor gaps.
    """
    cdef readonly Form form
    cdef Py_ssize_t k, d, factor_size
    cdef Py_ssize_t lines          # of a tile's table: k, and one for a background
    cdef bint distances_only       # whether every constant is zero
    cdef vector[real] means, factors
    cdef vector[real] origin       # SHARED: rows and means are whitened once, about this point
    cdef vector[double] constants  # log weight + log det U - d/2 log(2 pi) - offset
    cdef double offset             # the greatest of them, kept apart to spare float32 lanes
    cdef vector[double] log_widths, middles  # of the box
    cdef vector[Py_ssize_t] column_starts    # in a packed factor
    cdef vector[double] diagonal
    cdef Marginals marginals

    def __cinit__(self, Form form, Py_ssize_t k, Py_ssize_t d, const double[:, :] box=None):
        cdef Py_ssize_t j
        expect(box is None or form != SHARED and box.shape[0] == 2 and box.shape[1] == d)
        self.form, self.k, self.d, self.lines = form, k, d, k + (box is not None)
        self.factor_size = packed(d, d - 1, d - 1) + 1 if has_matrices(form) else d
        self.factors.resize((1 if form == SHARED else k) * self.factor_size)
        self.constants.resize(self.lines)
        self.means.resize(k * d)
        self.origin.resize(d)
        self.diagonal.resize(d)
        for j in range(d):
            self.column_starts.push_back(packed(d, 0, j))
            if box is not None:
                self.log_widths.push_back(log(box[1, j] - box[0, j]))
                self.middles.push_back((box[0, j] + box[1, j]) / 2)

    def load(
        self, const double[::1] weights, bint in_logs, const double[:, ::1] means,
        const double[:, ::1] factors, bint gaps,
    ):
        """Take a mixture, with a line of `factors` for each component or one for all.

        Without weights, it measures distances only. With `gaps`, NaN marks a missing value.
        """
        cdef vector[double] logs
        cdef Py_ssize_t c
        expect(means.shape[0] == self.k and means.shape[1] == self.d)
        expect(factors.shape[0] in (1, self.k) and factors.shape[1] == entries(self.form, self.d))
        expect(weights is None or weights.shape[0] == self.lines)
        expect(not (gaps and self.form == SHARED))
        if weights is not None:
            for c in range(self.lines):
                logs.push_back(weights[c] if in_logs else log(weights[c]))
        if not self.take(
            <double*>NULL if weights is None else logs.data(), &means[0, 0], &factors[0, 0],
            factors.shape[1] * (factors.shape[0] > 1),
        ):
            raise ValueError("The model has NaN among its parameters, or a negative weight.")
        if gaps:
            each = np.broadcast_to(factors, (self.k, factors.shape[1]))
            self.marginals = Marginals(self.form == FULL, means, each)
        return self

    cdef bint take(
        self, const double* log_weights, const double* means, const double* factors,
        Py_ssize_t factor_step,
    ) noexcept nogil:
        """False if the mixture holds NaN."""
        cdef Py_ssize_t c, j, k = self.k, d = self.d
        cdef bint sound = True
        for c in range(k):
            self.constants[c] = (
                self.constants[0] if c and self.form == SHARED
                else self.pack_factor(c, factors + c * factor_step) - 0.5 * d * log(2 * M_PI)
            )
        for j in range(k * d):
            self.means[j] = <real>means[j]
            sound &= means[j] == means[j]
        if self.form == SHARED:
            self.whiten_means(means, factors)
        if self.lines > k:
            self.constants[k] = 0
            for j in range(d):
                self.constants[k] -= self.log_widths[j]
        self.distances_only, self.offset = log_weights == NULL, -INFINITY
        for c in range(self.lines):
            self.constants[c] = self.constants[c] + log_weights[c] if log_weights else 0
            self.offset = max(self.offset, self.constants[c])
        for c in range(self.lines):
            self.constants[c] -= self.offset
            sound &= self.constants[c] <= 0
        return sound

    cdef double pack_factor(self, Py_ssize_t c, const double* given) noexcept nogil:
        """Copy a factor, and return the log determinant of the rounded copy."""
        cdef Py_ssize_t i, j, d = self.d
        cdef real* factor = &self.factors[c * self.factor_size]
        for i in range(d):
            if has_matrices(self.form):
                for j in range(i, d):
                    factor[self.column_starts[j] + i * PANEL] = <real>given[i * d + j]
                self.diagonal[i] = <real>fabs(given[i * d + i])
            else:
                self.diagonal[i] = factor[i] = <real>given[i if self.form == DIAGONAL else 0]
        return log_product(self.diagonal.data(), d, 1)

    cdef void whiten_means(self, const double* means, const double* factor) noexcept nogil:
        cdef Py_ssize_t c, i, j, d = self.d
        cdef double value
        for j in range(d):
            value = 0
            for c in range(self.k):
                value += (means[c * d + j] - means[j]) / self.k
            self.origin[j] = <real>(means[j] + value)
        for c in range(self.k):
            for i in range(d):
                value = 0
                for j in range(i + 1):
                    value += (means[c * d + j] - self.origin[j]) * <real>factor[j * d + i]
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

    cdef void add_gaussians(self, Tile tile) noexcept nogil:
        if self.form == SHARED:
            self.fill_table(tile, SHARED, self.d)
        elif self.form == DIAGONAL:
            self.fill_table(tile, DIAGONAL, self.d)
        elif self.form == ISOTROPIC:
            self.fill_table(tile, ISOTROPIC, self.d)
        elif self.d == 1:
            self.fill_table(tile, FULL, 1)
        elif self.d == 2:
            self.fill_table(tile, FULL, 2)
        elif self.d == 3:
            self.fill_table(tile, FULL, 3)
        elif self.d == 4:
            self.fill_table(tile, FULL, 4)
        else:
            self.fill_table(tile, FULL, self.d)

    cdef void add_background(self, Tile tile) noexcept nogil:
        """The uniform density of each row's observed columns."""
        cdef Lanes* line = &tile.table[self.k * VECTORS]
        cdef Py_ssize_t gap, j, v, d = self.d
        for v in range(tile.vectors):
            line[v] = <real>self.constants[self.k]
        if tile.gaps is not None:
            for gap in range(tile.gaps.count):
                for j in range(d):
                    if tile.gaps.values[gap * d + j] != tile.gaps.values[gap * d + j]:
                        (<real*>line)[tile.gaps.rows[gap]] += <real>self.log_widths[j]
        for v in range(tile.vectors):
            tile.peak[v] = maximum(tile.peak[v], line[v])

    cdef bint log_densities(self, Tile tile) noexcept nogil:
        """Fill the tile's table and peaks. False if some row has no finite log-density."""
        cdef Lanes least = 0.0
        cdef Py_ssize_t v
        for v in range(tile.vectors):
            tile.peak[v] = -INFINITY
        self.add_gaussians(tile)
        if tile.gaps is not None:
            self.marginalize(tile, tile.gaps)
        for v in range(tile.vectors):
            least = minimum(least, tile.peak[v])
        if self.lines > self.k:
            self.add_background(tile)
        return total(least) > -INFINITY

    cdef void marginalize(self, Tile tile, Gaps gaps) noexcept nogil:
        """Replace the incomplete rows' log-densities by those of their observed columns."""
        cdef real* table = <real*>tile.table.data()
        cdef real* scores
        cdef Lanes score
        cdef real peak
        cdef Py_ssize_t gap, group, c, row, groups = self.marginals.groups
        for gap in range(gaps.count):
            gaps.focus(gap)
            for group in range(groups):
                score = -0.5 * gaps.squared_distance(gap, group)
                if not self.distances_only:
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

    cdef inline void responsibilities(self, Tile tile, bint for_entropy) noexcept nogil:
        """Log-sum-exp over the table, skipping the vectors that a component cannot reach."""
        cdef const Lanes* peak = tile.peak
        cdef Lanes* mass = tile.mass
        cdef Lanes* deficit = tile.deficit
        cdef Lanes* line
        cdef const uint8_t* active
        cdef Lanes below, share, cutoff = NEGLIGIBLE
        cdef Py_ssize_t c, a, v
        clear(mass, tile.vectors)
        if for_entropy:
            clear(deficit, tile.vectors)
        for c in range(self.lines):
            line, active = &tile.table[c * VECTORS], &tile.active[c * VECTORS]
            for a in range(tile.list_active(c, NEGLIGIBLE)):
                v = active[a]
                below = line[v] - peak[v]
                share = exp_above(below, cutoff)
                line[v] = share
                mass[v] += share
                if for_entropy:
                    deficit[v] -= share * maximum(cutoff, below)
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
            result += tile.weights[v] * logarithm(tile.mass[v]) + tile.scale[v] * tile.deficit[v]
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
        cdef Tile tile = Tile.__new__(Tile, self.lines, self.d)
        tile.borrow(rows, row_weights)
        if self.marginals is not None:
            tile.gaps = Gaps.__new__(Gaps, self.marginals, min(tile.X.n, <Py_ssize_t>TILE_ROWS))
        return tile
