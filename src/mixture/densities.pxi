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
    cdef bint banded               # whether matrices are packed for `whiten_wide`
    cdef vector[real] means
    cdef vector[Lanes] factors
    cdef vector[double] log_determinants
    cdef vector[real] origin       # SHARED: rows and means are whitened once, about this point
    cdef vector[double] constants  # log weight + log det U - d/2 log(2 pi) - offset
    cdef double offset             # the greatest of them, kept apart to spare float32 lanes
    cdef vector[double] log_widths, middles  # of the box
    cdef vector[double] workspaces           # d values for each component
    cdef Marginals marginals                 # for gaps.pxi,
    cdef const real[:, ::1] precisions       # or for completion.pxi
    cdef bint completes

    def __cinit__(
        self, Form form, Py_ssize_t k, Py_ssize_t d, const double[:, :] box=None, precisions=None
    ):
        """With a line of `precisions` for each component or one for all, gaps are completed."""
        cdef Py_ssize_t j, panel
        expect(box is None or form != SHARED and box.shape[0] == 2 and box.shape[1] == d)
        self.form, self.k, self.d, self.lines = form, k, d, k + (box is not None)
        if precisions is not None:
            self.completes, self.precisions = True, precisions
            expect(form == FULL and precisions.shape in ((1, d * d), (k, d * d)))
        self.banded = has_matrices(form) and d > LONGEST_STRIP
        panel = TALL if self.banded else PANEL
        self.factor_size = panel_start(round_up(d, panel), panel) if has_matrices(form) else d
        self.factors.resize((1 if form == SHARED else k) * self.factor_size // WIDTH + 1)
        self.log_determinants.resize(k)
        self.constants.resize(self.lines)
        self.means.resize(k * d)
        self.origin.resize(d)
        self.workspaces.resize(k * d)
        if box is not None:
            for j in range(d):
                self.log_widths.push_back(log(box[1, j] - box[0, j]))
                self.middles.push_back((box[0, j] + box[1, j]) / 2)

    def pack(self, Py_ssize_t c, const double[::1] factor):
        """Take one factor ahead of `load`. Threads may take different ones."""
        expect(0 <= c < (1 if self.form == SHARED else self.k))
        expect(factor.shape[0] == entries(self.form, self.d))
        with nogil:
            self.pack_factor(c, &factor[0])

    def load(
        self, const double[::1] weights, bint in_logs, const double[:, ::1] means,
        const double[:, ::1] factors, bint gaps, bint packed,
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
        if not packed:
            self.pack_factors(&factors[0, 0], factors.shape[1] * (factors.shape[0] > 1))
        if not self.take(
            <double*>NULL if weights is None else logs.data(), &means[0, 0], &factors[0, 0]
        ):
            raise ValueError("The model has NaN among its parameters, or a negative weight.")
        if gaps and not self.completes:
            each = np.broadcast_to(factors, (self.k, factors.shape[1]))
            self.marginals = Marginals(self.form == FULL, means, each)
        return self

    cdef bint take(
        self, const double* log_weights, const double* means, const double* factors
    ) noexcept nogil:
        """Once the factors are packed, take the rest. False if the mixture holds NaN."""
        cdef Py_ssize_t c, j, k = self.k, d = self.d
        cdef bint sound = True
        for c in range(k):
            self.constants[c] = (
                self.log_determinants[0 if self.form == SHARED else c] - 0.5 * d * log(2 * M_PI)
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

    cdef inline real* factor(self, Py_ssize_t c) noexcept nogil:
        return <real*>self.factors.data() + c * self.factor_size

    cdef inline Component component(self, Py_ssize_t c) noexcept nogil:
        cdef Py_ssize_t line = c % self.precisions.shape[0]
        return Component(c, &self.means[c * self.d], &self.precisions[line, 0])

    cdef void pack_factors(self, const double* factors, Py_ssize_t step) noexcept nogil:
        cdef Py_ssize_t c
        for c in range(1 if self.form == SHARED else self.k):
            self.pack_factor(c, factors + c * step)

    cdef void pack_factor(self, Py_ssize_t c, const double* given) noexcept nogil:
        """Copy a factor, and find the log determinant of the rounded copy."""
        cdef Py_ssize_t i, d = self.d
        cdef real* factor = self.factor(c)
        cdef double* diagonal = &self.workspaces[c * d]
        if self.banded:
            pack(given, d, TALL, factor)
        elif has_matrices(self.form):
            pack(given, d, PANEL, factor)
        for i in range(d):
            if has_matrices(self.form):
                diagonal[i] = <real>fabs(given[i * d + i])
            else:
                diagonal[i] = factor[i] = <real>given[i if self.form == DIAGONAL else 0]
        self.log_determinants[c] = log_product(diagonal, d, 1)

    cdef void whiten_means(self, const double* means, const double* factor) noexcept nogil:
        cdef Py_ssize_t c, i, j, d = self.d
        cdef double* sums = self.workspaces.data()
        cdef double value
        for j in range(d):
            value = 0
            for c in range(self.k):
                value += (means[c * d + j] - means[j]) / self.k
            self.origin[j] = <real>(means[j] + value)
        zero(sums, self.k * d)
        for j in range(d):
            for c in range(self.k):
                value = means[c * d + j] - self.origin[j]
                for i in range(j, d):
                    sums[c * d + i] += value * <real>factor[j * d + i]
        for i in range(self.k * d):
            self.means[i] = <real>sums[i]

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
        cdef const real* factors = self.factor(0 if form == SHARED else first)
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
        cdef const Lanes* columns = tile.by_columns()
        cdef Py_ssize_t strip, first = 0
        cdef int group = SMALL_GROUP if form == DIAGONAL else GROUP
        if form == SHARED and self.banded:
            whiten_wide(tile, self.origin.data(), self.factor(0), NULL)
            columns = tile.whitened.data() + (round_up(d, TALL) - d) * VECTORS
        elif form == SHARED:
            for strip in range(tile.vectors // STRIP):
                whiten(
                    columns + strip * STRIP, d, self.origin.data(), self.factor(0),
                    tile.centred.data(), NULL, tile.whitened.data() + strip * STRIP,
                )
            columns = tile.whitened.data() + (round_up(d, PANEL) - d) * VECTORS
        while first + group <= self.k:
            self.fill_lines(tile, columns, first, group, form, d)
            first += group
        while first < self.k:
            self.fill_lines(tile, columns, first, 1, form, d)
            first += 1

    cdef void finish_line(self, Tile tile, Py_ssize_t c, real slope) noexcept nogil:
        """From squared distances to log-densities."""
        cdef Lanes* line = &tile.table[c * VECTORS]
        cdef Py_ssize_t v
        for v in range(tile.vectors):
            line[v] = slope * line[v] + <real>self.constants[c]
            tile.peak[v] = maximum(tile.peak[v], line[v])

    cdef void fill_line(self, Tile tile, Py_ssize_t c) noexcept nogil:
        """One component's log-densities, under FULL."""
        if self.banded:
            clear(&tile.table[c * VECTORS], tile.vectors)
            whiten_wide(tile, &self.means[c * self.d], self.factor(c), &tile.table[c * VECTORS])
            self.finish_line(tile, c, -0.5)
        elif self.d == 1:
            self.fill_lines(tile, tile.columns.data(), c, 1, FULL, 1)
        elif self.d == 2:
            self.fill_lines(tile, tile.columns.data(), c, 1, FULL, 2)
        elif self.d == 3:
            self.fill_lines(tile, tile.columns.data(), c, 1, FULL, 3)
        elif self.d == 4:
            self.fill_lines(tile, tile.columns.data(), c, 1, FULL, 4)
        else:
            self.fill_lines(tile, tile.columns.data(), c, 1, FULL, self.d)

    cdef void fill_completed(self, Tile tile) noexcept nogil:
        cdef real* columns = <real*>tile.by_columns()
        cdef Lanes* volumes = tile.spare
        cdef Lanes* peak = tile.mass
        cdef Py_ssize_t c, i, j, v
        tile.completion.collect(tile.by_rows(), tile.rows)
        for j in range(self.d):
            for i in range(tile.rows, tile.vectors * WIDTH):  # the padding may have gaps too
                columns[j * TILE_ROWS + i] = self.means[j]
        for v in range(tile.vectors):
            volumes[v], peak[v] = 0.0, -INFINITY
        for c in range(self.k):
            tile.completion.complete(tile.points, self.component(c), columns, <real*>volumes)
            self.fill_line(tile, c)
            for v in range(tile.vectors):
                if not self.distances_only:
                    tile.table[c * VECTORS + v] += volumes[v]
                tile.peak[v] = peak[v] = maximum(peak[v], tile.table[c * VECTORS + v])

    cdef void fill_from_rows(self, Tile tile) noexcept nogil:
        cdef Py_ssize_t c
        cdef real scale
        if self.form == DIAGONAL:
            long_distances(tile, Centres(self.means.data(), self.factor(0), self.d, self.k, True))
        else:
            long_distances(tile, Centres(self.means.data(), self.factor(0), self.d, self.k, False))
        for c in range(self.k):
            scale = self.factor(c)[0] if self.form == ISOTROPIC else 1
            self.finish_line(tile, c, -0.5 * scale * scale)

    cdef void add_gaussians(self, Tile tile) noexcept nogil:
        cdef Py_ssize_t c
        if self.completes:
            self.fill_completed(tile)
        elif self.form == FULL:
            tile.by_columns()
            for c in range(self.k):
                self.fill_line(tile, c)
        elif self.form == SHARED:
            self.fill_table(tile, SHARED, self.d)
        elif self.takes_rows():
            self.fill_from_rows(tile)
        elif self.form == DIAGONAL:
            self.fill_table(tile, DIAGONAL, self.d)
        else:
            self.fill_table(tile, ISOTROPIC, self.d)

    cdef inline bint takes_rows(self) noexcept nogil:
        """Whether transposing a tile would cost more than the components could make up for."""
        return not has_matrices(self.form) and self.marginals is None and self.d >= max(
            <Py_ssize_t>LONG_ROW, min(32 * self.k, <Py_ssize_t>LONGEST_STRIP)
        )

    cdef void add_background(self, Tile tile) noexcept nogil:
        """The uniform density of each row's observed columns."""
        cdef Lanes* line = &tile.table[self.k * VECTORS]
        cdef Py_ssize_t gap, j, v, d = self.d
        cdef Pattern own
        for v in range(tile.vectors):
            line[v] = <real>self.constants[self.k]
        if tile.gaps is not None:
            for gap in range(tile.gaps.count):
                for j in range(d):
                    if tile.gaps.values[gap * d + j] != tile.gaps.values[gap * d + j]:
                        (<real*>line)[tile.gaps.rows[gap]] += <real>self.log_widths[j]
        if self.completes:
            for gap in range(tile.rows):
                own = tile.completion.pattern(gap)
                for j in range(own.m):
                    (<real*>line)[gap] += <real>self.log_widths[own.missing[j]]
        for v in range(tile.vectors):
            tile.peak[v] = maximum(tile.peak[v], line[v])

    cdef bint log_densities(self, Tile tile) noexcept nogil:
        """Fill the tile's table and peaks. False if some row has no finite log-density."""
        cdef Lanes least = 0.0
        cdef Py_ssize_t v
        for v in range(tile.vectors):
            tile.peak[v] = -INFINITY
        if tile.gaps is not None:
            tile.gaps.collect(tile.by_columns(), tile.rows)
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

    cdef Tile workspace(self, rows, const double[::1] row_weights):
        cdef Tile tile = Tile.__new__(Tile, self.lines, self.d)
        tile.borrow(rows, row_weights)
        cdef Py_ssize_t most, capacity = min(tile.X.n, <Py_ssize_t>TILE_ROWS)
        if self.marginals is not None:
            tile.gaps = Gaps.__new__(Gaps, self.marginals, capacity)
        elif self.takes_rows():  # the sums should find the rows in the second cache
            most = max(<Py_ssize_t>(2**19 // sizeof(real)) // self.d, 4 * self.k)
            tile.height = min(round_up(most, AT_ONCE), tile.height)
        elif self.completes:
            with nogil:
                most = most_gaps(&tile.X)
            tile.completion = Completion.__new__(Completion, self.k, self.d, capacity, most)
        return tile
