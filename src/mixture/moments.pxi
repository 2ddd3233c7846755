# The accumulator: it feeds tiles to the loops of sums.pxi, and centres the totals.

@cython.final
cdef class Moments:
    """Sums about given centres, which one thread fills from a block of rows.

    SHARED sums each component as DIAGONAL does, and all rows together as one more component
    with a full matrix; the pooled scatter is that less the scatter of the means.
    """
    cdef readonly double log_likelihood, entropy, background
    cdef Form form
    cdef Py_ssize_t k, d, step
    cdef bint wide
    cdef vector[real] centres
    cdef vector[double] weights, first, second
    cdef vector[Lanes] points, scaled  # a tile by rows, and add_wide's Z
    cdef vector[Lanes] shifts, gap_sums  # for incomplete rows, with lanes across components

    def __cinit__(self, Form form, Py_ssize_t k, Py_ssize_t d):
        cdef Py_ssize_t slots = k + (form == SHARED)
        self.form, self.k, self.d = form, k, d
        self.wide = d > max(10, WIDTH + WIDTH // 2)
        self.step = round_up(d, max(<int>WIDTH, <int>TALL) if self.wide else 4)
        self.centres.resize(slots * self.step)
        self.weights.resize(slots)
        self.first.resize(slots * self.step)
        self.second.resize(self.second_at(k) + (self.step * self.step if form == SHARED else 0))
        if self.wide:
            self.points.resize(self.step // WIDTH * LINE)
            self.scaled.resize(self.points.size())

    def about(self, const double[:, ::1] centres):
        expect(centres.shape[0] == self.k and centres.shape[1] == self.d)
        self.set_centres(&centres[0, 0])
        return self

    cdef void set_centres(self, const double* centres) noexcept nogil:
        cdef Py_ssize_t c, j, k = self.k, d = self.d
        cdef double shift
        for j in range(d):
            shift = 0
            for c in range(k):
                self.centres[c * self.step + j] = <real>centres[c * d + j]
                shift += (centres[c * d + j] - centres[j]) / k
            if self.form == SHARED:
                self.centres[k * self.step + j] = <real>(centres[j] + shift)

    cdef void restart(self, const double* centres) noexcept nogil:
        self.log_likelihood = self.entropy = self.background = 0
        zero(self.weights.data(), self.weights.size())
        zero(self.first.data(), self.first.size())
        zero(self.second.data(), self.second.size())
        self.set_centres(centres)

    cdef inline Py_ssize_t second_at(self, Py_ssize_t c) noexcept nogil:
        return c * self.step * (self.step if self.form == FULL else 1)

    cdef inline Sums sums(self, Py_ssize_t c) noexcept nogil:
        return Sums(
            &self.centres[c * self.step], &self.weights[c], &self.first[c * self.step],
            &self.second[self.second_at(c)], self.step,
        )

    cdef void add_shares(
        self, const Lanes* columns, Shares shares, Py_ssize_t c, bint matrix
    ) noexcept nogil:
        cdef Sums sums = self.sums(c)
        if self.wide and matrix:
            add_wide(self.points.data(), self.scaled.data(), self.d, True, shares, sums)
        elif self.wide:
            add_wide(self.points.data(), NULL, self.d, False, shares, sums)
        elif matrix:
            add_narrow(columns, self.d, True, shares, sums)
        else:
            add_narrow(columns, self.d, False, shares, sums)

    cdef void add_tile(self, Tile tile) noexcept nogil:
        cdef const Lanes* columns = tile.columns.data()
        cdef Shares shares
        cdef Py_ssize_t c, v
        for v in range(self.step // WIDTH if self.wide else 0):
            transpose(
                <const real*>(columns + v * WIDTH * VECTORS), TILE_ROWS,
                <real*>&self.points[v * LINE], WIDTH, WIDTH, tile.vectors * WIDTH,
            )
        for c in range(self.k):
            shares = Shares(
                &tile.table[c * VECTORS], tile.scale, &tile.active[c * VECTORS],
                tile.n_active[c],
            )
            if shares.n_active:
                self.add_shares(columns, shares, c, self.form == FULL)
        if self.form == SHARED:
            for v in range(tile.vectors):
                tile.table[v], tile.active[v] = 1.0, v
            shares = Shares(
                tile.table.data(), tile.weights, tile.active.data(), tile.vectors
            )
            self.add_shares(columns, shares, self.k, True)

    cdef void add_gaps(self, Tile tile, Gaps gaps) noexcept nogil:
        """Add the incomplete rows' expected moments, and take those rows out of the tile."""
        cdef Py_ssize_t gap, group, row, c, i, j, d = self.d, size = 1 + d + gaps.model.size
        cdef Lanes* sums = self.gap_sums.data()
        cdef real* scale = <real*>tile.scale
        cdef Lanes share
        cdef Sums own
        clear(sums, self.gap_sums.size())
        for gap in range(gaps.count):
            row = gaps.rows[gap]
            gaps.focus(gap)
            for group in range(gaps.model.groups):
                share = gaps.shares(gap, group, (<real*>tile.peak)[row]) * scale[row]
                if less_bits(0.0, share):
                    gaps.add_moments(
                        gap, group, share, &self.shifts[group * d], sums + group * size
                    )
            scale[row] = 0
        for c in range(self.k):
            own = self.sums(c)
            own.weight[0] += lane(sums, size, c, 0)[0]
            for i in range(d):
                own.first[i] += lane(sums, size, c, 1 + i)[0]
                if self.form != FULL:
                    own.second[i] += lane(sums, size, c, 1 + d + i)[0]
                    continue
                for j in range(i + 1):
                    own.second[i * own.step + j] += lane(sums, size, c, 1 + d + i * d + j)[0]

    cdef reserve_for_gaps(self, Marginals model):
        cdef Py_ssize_t c, j
        self.gap_sums.resize(model.groups * (1 + self.d + model.size))
        self.shifts = model.means
        for c in range(self.k):
            for j in range(self.d):
                lane(self.shifts.data(), self.d, c, j)[0] -= self.centres[c * self.step + j]

    cdef void add_background(self, Tile tile) noexcept nogil:
        cdef Lanes weight = 0.0
        cdef Py_ssize_t a, v
        for a in range(tile.n_active[self.k]):
            v = tile.active[self.k * VECTORS + a]
            weight += tile.table[self.k * VECTORS + v] * tile.scale[v]
        self.background += total(weight)

    def add_expected(self, rows, const double[::1] row_weights, Densities model, bint entropy):
        """The fused E-step and sums. Return False if some row has no finite log-density."""
        cdef Tile tile = model.workspace(rows, row_weights)
        expect(model.k == self.k and model.d == self.d and model.form == self.form)
        if model.marginals is not None:
            self.reserve_for_gaps(model.marginals)
        with nogil:
            self.expect_tiles(tile, model, entropy)
        return tile.finished()

    cdef void expect_tiles(self, Tile tile, Densities model, bint entropy) noexcept nogil:
        cdef Py_ssize_t c
        while tile.advance() and model.log_densities(tile):
            if entropy:
                model.responsibilities(tile, True)
                self.entropy += model.entropy(tile)
            else:
                model.responsibilities(tile, False)
            self.log_likelihood += model.log_likelihood(tile)
            if model.lines > self.k:
                self.add_background(tile)
            if tile.gaps is not None and tile.gaps.count:
                self.add_gaps(tile, tile.gaps)
            self.add_tile(tile)
        for c in range(self.k):  # rounding a constant moves all of its component's rows alike
            if self.weights[c] > 0:
                self.log_likelihood += self.weights[c] * (
                    model.constants[c] - <real>model.constants[c]
                )

    def add_given(self, rows, const double[::1] row_weights, memberships):
        """Sum under given memberships: a column of labels, or a column for each component.

        Under SHARED, each row's memberships must add up to 1.
        """
        cdef Tile tile = Tile.__new__(Tile, self.k, self.d)
        cdef bint labelled = memberships.ndim == 1
        columns = memberships[:, None] if labelled else memberships
        cdef Matrix given = borrow(columns)
        tile.borrow(rows, row_weights)
        expect(given.n == tile.X.n and given.d == (1 if labelled else self.k))
        with nogil:
            self.assign_tiles(tile, &given, labelled)

    cdef void assign_tiles(self, Tile tile, const Matrix* given, bint labelled) noexcept nogil:
        cdef Lanes* table = tile.table.data()
        cdef Lanes miss
        cdef Py_ssize_t c, v
        clear(tile.peak, VECTORS)
        while tile.advance():
            load_columns(given, tile.start, tile.mass if labelled else table)
            for c in range(self.k):
                if labelled:
                    for v in range(tile.vectors):
                        miss = tile.mass[v] - <real>c
                        table[c * VECTORS + v] = if_less(miss * miss, 0.25, 1.0, 0.0)
                tile.list_active(c, 0)
            for v in range(tile.vectors):
                tile.scale[v] = tile.weights[v]
            self.add_tile(tile)

    def __iadd__(self, Moments other):
        """Add sums that were taken about the same centres."""
        expect(self.form == other.form and self.k == other.k and self.d == other.d)
        self.log_likelihood += other.log_likelihood
        self.entropy += other.entropy
        self.background += other.background
        add_all(self.weights, other.weights)
        add_all(self.first, other.first)
        if self.second.size() < 2**14:  # sooner done than the GIL is handed over
            add_all(self.second, other.second)
        else:
            with nogil:
                add_all(self.second, other.second)
        return self

    def about_means(self, const double[::1] floor):
        """Return (counts, means, scatter about the means, rounding), as `centre` finds them.

        `rounding` is None if the scatter is accurate.
        """
        cdef Shape shape = shape_of(self.form, self.k, self.d, False)
        cdef Py_ssize_t d = self.d
        cdef Statistics found
        expect(floor.shape[0] == d)
        counts, means = np.empty(self.k), np.empty((self.k, d))
        scatter = np.empty([shape.slots, d, d] if has_matrices(self.form) else [shape.slots, d])
        rounding = np.empty((shape.slots + 1, d))
        found.counts, found.means, found.scatter = data(counts), data(means), data(scatter)
        found.rounding = data(rounding)
        accurate = self.centre(&found, &floor[0])
        return counts, means, scatter, None if accurate else rounding[:shape.slots]

    cdef bint centre(self, Statistics* out, const double* floor) noexcept nogil:
        """Write the counts, the means and the scatter about them. Return whether that is accurate.

        Centring magnifies rounding errors by the ratio of a sum of squares to what is left of it,
        counting the variance `floor` as left. `out.rounding` gets the least that must be left.
        """
        cdef Py_ssize_t c, j, k = self.k, d = self.d, slots = 1 if self.form == SHARED else k
        cdef bint accurate = True, matrices = has_matrices(self.form)
        cdef Py_ssize_t size = d * d if matrices else d
        cdef double* shift = out.rounding + slots * d
        cdef double left
        cdef Sums own, pool
        out.log_likelihood, out.entropy = self.log_likelihood, self.entropy
        out.background = self.background
        for c in range(k):
            own = self.sums(c)
            pool = self.sums(k) if self.form == SHARED else own
            out.counts[c] = own.weight[0]
            for j in range(d):
                shift[j] = own.first[j] / out.counts[c] if out.counts[c] > 0 else 0
                out.means[c * d + j] = own.centre[j] + shift[j]
                shift[j] += <double>own.centre[j] - <double>pool.centre[j]
            if c < slots:
                copy_second(pool, d, matrices, out.scatter + c * size)
            add_outer(-out.counts[c], shift, d, matrices, out.scatter + c % slots * size)
        for c in range(slots):
            pool = self.sums(k if self.form == SHARED else c)
            for j in range(d):
                out.rounding[c * d + j] = (
                    pool.second[j * (pool.step + 1) if matrices else j] / MOST_CANCELLATION
                )
                left = out.scatter[c * size + (j * (d + 1) if matrices else j)]
                accurate &= out.rounding[c * d + j] <= left + pool.weight[0] * floor[j] < INFINITY
        return accurate


cdef void add_all(vector[double]& totals, const vector[double]& terms) noexcept nogil:
    cdef double* target = totals.data()
    cdef const double* source = terms.data()
    cdef size_t i
    for i in range(totals.size()):
        target[i] += source[i]


cdef void copy_second(Sums sums, Py_ssize_t d, bint matrix, double* target) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(d):
        if not matrix:
            target[i] = sums.second[i]
            continue
        for j in range(i + 1):
            target[i * d + j] = target[j * d + i] = sums.second[i * sums.step + j]
