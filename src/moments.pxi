# The sums behind the M-step. For each component, with r its responsibility times the row's
# weight and z = x - centre: the sums of r, r z and r z z'. Lanes add up one tile; totals are
# float64. A centre near the component's mean keeps the later subtraction from cancelling.

cdef enum:
    TALL = REGISTERS >> 2  # rows of the scatter matrix that fit in registers at once
    LINE = TILE_ROWS + 1  # odd, so that lines spread over the cache's sets
    WORDS = (TILE_ROWS + 63) >> 6  # for a bit a row


cdef struct Shares:
    # One component's r in a tile: values[v] * scale[v] for the listed vectors v, else zero.
    const Lanes* values
    const Lanes* scale
    const uint8_t* active
    int n_active


cdef struct Listed:
    # The rows of a tile whose r is not zero, and sqrt(r) for each.
    const int* rows
    const real* roots
    Py_ssize_t count


cdef struct Sums:
    # One component's totals. Only the lower triangle of `second` counts.
    const real* centre
    double* weight
    double* first
    double* second
    Py_ssize_t step  # between rows of `second`


cdef inline void add_square(
    const Lanes* columns, Py_ssize_t left, int size, bint matrix, Shares shares, Sums sums
) noexcept nogil:
    """The moments of `size` neighbouring columns, with their cross terms if `matrix`."""
    cdef Lanes centred[4]
    cdef Lanes first[4]
    cdef Lanes second[4][4]
    cdef Lanes share, weighted, weight = 0.0
    cdef int a, i, j, v
    for i in range(size):
        first[i] = 0.0
        clear(second[i], size)
    for a in range(shares.n_active):
        v = shares.active[a]
        share = shares.values[v] * shares.scale[v]
        weight += share
        for i in range(size):
            centred[i] = columns[(left + i) * VECTORS + v] - sums.centre[left + i]
            weighted = share * centred[i]
            first[i] += weighted
            for j in range(size):
                if j == i or matrix and j < i:
                    second[i][j] += weighted * centred[j]
    if left == 0:
        sums.weight[0] += total(weight)
    for i in range(size):
        sums.first[left + i] += total(first[i])
        for j in range(size):
            if j == i or matrix and j < i:
                sums.second[matrix * (left + i) * sums.step + left + j] += total(second[i][j])


cdef inline void add_cross_terms(
    const Lanes* columns, Py_ssize_t top, Py_ssize_t left, Shares shares, Sums sums
) noexcept nogil:
    """Two rows by four columns of the second moments, below the diagonal."""
    cdef Lanes second[2][4]
    cdef Lanes share, weighted
    cdef int a, i, j, v
    for i in range(2):
        clear(second[i], 4)
    for a in range(shares.n_active):
        v = shares.active[a]
        share = shares.values[v] * shares.scale[v]
        for i in range(2):
            weighted = share * (columns[(top + i) * VECTORS + v] - sums.centre[top + i])
            for j in range(4):
                second[i][j] += weighted * (
                    columns[(left + j) * VECTORS + v] - sums.centre[left + j]
                )
    for i in range(2):
        for j in range(4):
            sums.second[(top + i) * sums.step + left + j] += total(second[i][j])


cdef inline void add_narrow(
    const Lanes* columns, Py_ssize_t d, bint matrix, Shares shares, Sums sums
) noexcept nogil:
    """Moments for few columns: lanes run across rows."""
    cdef Py_ssize_t top, left = 0
    while left < d:
        if d - left == 1:
            add_square(columns, left, 1, matrix, shares, sums)
        elif d - left == 2:
            add_square(columns, left, 2, matrix, shares, sums)
        elif d - left == 3:
            add_square(columns, left, 3, matrix, shares, sums)
        else:
            add_square(columns, left, 4, matrix, shares, sums)
        if matrix:
            for top in range(left + 4, d, 2):
                add_cross_terms(columns, top, left, shares, sums)
        left += 4


cdef inline Py_ssize_t list_rows(Shares shares, int* rows, real* roots, Sums sums) noexcept nogil:
    """List the rows whose r is not zero, with sqrt(r), and add up r. Return their number."""
    cdef Lanes dense[VECTORS]
    cdef uint64_t reached[WORDS]
    cdef uint64_t bits
    cdef Lanes weight = 0.0
    cdef Py_ssize_t a, i, v, count = 0
    for i in range(WORDS):
        reached[i] = 0
    for a in range(shares.n_active):
        v = shares.active[a]
        dense[v] = shares.values[v] * shares.scale[v]
        weight += dense[v]
        reached[v * WIDTH >> 6] |= <uint64_t>less_bits(0.0, dense[v]) << (v * WIDTH & 63)
    sums.weight[0] += total(weight)
    for i in range(WORDS):
        bits = reached[i]
        while bits:
            rows[count] = 64 * i + lowest_bit(bits)
            roots[count] = (<real*>dense)[rows[count]]
            count += 1
            bits &= bits - 1
    for i in range(count):
        roots[i] = <real>sqrt(roots[i])
    return count


cdef inline void add_block(
    const Lanes* scaled, Py_ssize_t depth, Py_ssize_t top, Py_ssize_t left, int height, int width,
    Sums sums,
) noexcept nogil:
    """Add a block of Z'Z that stays in registers: `height` rows by `width` vectors."""
    cdef Lanes block[TALL][STRIP]
    cdef const real* scalars = <const real*>(scaled + top // WIDTH * LINE) + top % WIDTH
    cdef const Lanes* vectors = scaled + left * LINE
    cdef real scalar
    cdef Py_ssize_t p
    cdef int i, v
    for i in range(height):
        clear(block[i], width)
    for p in range(depth):
        for i in range(height):
            scalar = scalars[(i // WIDTH * LINE + p) * WIDTH + i % WIDTH]
            for v in range(width):
                block[i][v] += scalar * vectors[v * LINE + p]
    for i in range(height):
        for v in range(width):
            add_to(sums.second + (top + i) * sums.step + (left + v) * WIDTH, block[i][v])


cdef inline void add_band(
    const Lanes* scaled, Py_ssize_t depth, Py_ssize_t top, int height, Sums sums
) noexcept nogil:
    """Add rows top to top + height of Z'Z, as far as the diagonal."""
    cdef Py_ssize_t left = 0, right = (top + height + WIDTH - 1) // WIDTH
    while right - left >= STRIP and right - left != 4:
        add_block(scaled, depth, top, left, height, STRIP, sums)
        left += STRIP
    while right - left >= 2:
        add_block(scaled, depth, top, left, height, 2, sums)
        left += 2
    if right - left == 1:
        add_block(scaled, depth, top, left, height, 1, sums)


cdef inline void gather(
    const Lanes* points, Lanes* scaled, Py_ssize_t left, int width, bint matrix, Listed listed,
    Sums sums,
) noexcept nogil:
    """Sum first moments of `width` vectors. Write their part of Z, or else sum their squares."""
    cdef Lanes centre[STRIP]
    cdef Lanes first[STRIP]
    cdef Lanes second[STRIP]
    cdef Lanes value, root
    cdef Py_ssize_t p, row
    cdef int v
    for v in range(width):
        centre[v], first[v], second[v] = load(sums.centre + (left + v) * WIDTH), 0.0, 0.0
    for p in range(listed.count):
        row, root = listed.rows[p], listed.roots[p]
        for v in range(width):
            value = (points[(left + v) * LINE + row] - centre[v]) * root
            first[v] += value * root
            if matrix:
                scaled[(left + v) * LINE + p] = value
            else:
                second[v] += value * value
    for v in range(width):
        add_to(sums.first + (left + v) * WIDTH, first[v])
        if not matrix:
            add_to(sums.second + (left + v) * WIDTH, second[v])


cdef inline void add_wide(
    const Lanes* points, Lanes* scaled, Py_ssize_t d, bint matrix, Shares shares, Sums sums
) noexcept nogil:
    """Moments for many columns: Z'Z, where Z holds sqrt(r) z for just the rows that count.

    Lanes run across columns: in `points` and Z, [v * LINE + row] holds WIDTH of a row's values.
    """
    cdef int rows[TILE_ROWS]
    cdef real roots[TILE_ROWS]
    cdef Listed listed = Listed(&rows[0], &roots[0], list_rows(shares, rows, roots, sums))
    cdef Py_ssize_t top = 0, left = 0, right = sums.step // WIDTH
    while right - left >= STRIP:
        gather(points, scaled, left, STRIP, matrix, listed, sums)
        left += STRIP
    if right - left == 2:
        gather(points, scaled, left, 2, matrix, listed, sums)
    elif right - left == 1:
        gather(points, scaled, left, 1, matrix, listed, sums)
    while matrix and d - top > 4:
        add_band(scaled, listed.count, top, TALL, sums)
        top += TALL
    if matrix and top < d:
        add_band(scaled, listed.count, top, 4, sums)


@cython.final
cdef class Moments:
    """Sums about given centres, which one thread fills from a block of rows.

    SHARED sums each component as DIAGONAL does, and all rows together as one more component
    with a full matrix; the pooled scatter is that less the scatter of the means.
    """
    cdef readonly double log_likelihood
    cdef Form form
    cdef Py_ssize_t k, d, step
    cdef bint wide
    cdef vector[real] centres
    cdef vector[double] weights, first, second
    cdef vector[Lanes] points, scaled  # a tile by rows, and add_wide's Z

    def __cinit__(self, Form form, const double[:, :] centres):
        cdef Py_ssize_t c, j, k = centres.shape[0], d = centres.shape[1]
        cdef Py_ssize_t slots = k + (form == SHARED)
        cdef double shift
        self.form, self.k, self.d = form, k, d
        self.wide = d > max(10, WIDTH + WIDTH // 2)
        self.step = round_up(d, max(<int>WIDTH, <int>TALL) if self.wide else 4)
        self.centres.resize(slots * self.step)
        self.weights.resize(slots)
        self.first.resize(slots * self.step)
        self.second.resize(self.second_at(k) + (self.step * self.step if form == SHARED else 0))
        for j in range(d):
            shift = 0
            for c in range(k):
                self.centres[c * self.step + j] = <real>centres[c, j]
                shift += (centres[c, j] - centres[0, j]) / k
            if form == SHARED:
                self.centres[k * self.step + j] = <real>(centres[0, j] + shift)

    cdef inline Py_ssize_t second_at(self, Py_ssize_t c) noexcept nogil:
        return c * self.step * (self.step if self.form == FULL else 1)

    cdef inline Sums sums(self, Py_ssize_t c) noexcept nogil:
        return Sums(
            &self.centres[c * self.step], &self.weights[c], &self.first[c * self.step],
            &self.second[self.second_at(c)], self.step,
        )

    cdef Tile workspace(self, const Matrix* X):
        expect(X.d == self.d)
        if self.wide:
            self.points.resize(self.step // WIDTH * LINE)
            self.scaled.resize(self.points.size())
        return Tile.__new__(Tile, self.k, self.d)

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
                &tile.table[c * VECTORS], tile.scale.data(), &tile.active[c * VECTORS],
                tile.n_active[c],
            )
            if shares.n_active:
                self.add_shares(columns, shares, c, self.form == FULL)
        if self.form == SHARED:
            for v in range(tile.vectors):
                tile.table[v], tile.active[v] = 1.0, v
            shares = Shares(tile.table.data(), tile.weights.data(), tile.active.data(), tile.vectors)
            self.add_shares(columns, shares, self.k, True)

    def add_expected(self, rows, const double[::1] row_weights, Densities model):
        """The fused E-step and sums. Return False if some row has no finite log-density."""
        cdef Matrix X = borrow(rows)
        cdef const double* weights = address(row_weights, X.n)
        cdef Tile tile = self.workspace(&X)
        cdef Py_ssize_t start = 0, c
        expect(model.k == self.k and model.d == self.d)
        with nogil:
            while start < X.n:
                tile.read(&X, weights, start)
                if not model.log_densities(tile):
                    break
                model.responsibilities(tile)
                self.log_likelihood += model.log_likelihood(tile)
                self.add_tile(tile)
                start += tile.rows
        for c in range(self.k):  # rounding a constant moves all of its component's rows alike
            if self.weights[c] > 0:
                self.log_likelihood += self.weights[c] * (
                    model.constants[c] - <real>model.constants[c]
                )
        return start == X.n

    def add_given(self, rows, const double[::1] row_weights, memberships):
        """Sum under given memberships: a column of labels, or a column for each component."""
        cdef Matrix X = borrow(rows), given = borrow(memberships.reshape(X.n, -1))
        cdef bint labelled = memberships.ndim == 1
        cdef const double* weights = address(row_weights, X.n)
        cdef Tile tile = self.workspace(&X)
        cdef Lanes* table = tile.table.data()
        cdef Lanes gap
        cdef Py_ssize_t start = 0, c, v
        expect(given.d == (1 if labelled else self.k))
        clear(tile.peak.data(), VECTORS)
        with nogil:
            while start < X.n:
                tile.read(&X, weights, start)
                load_columns(&given, start, tile.mass.data() if labelled else table)
                for c in range(self.k):
                    for v in range(tile.vectors if labelled else 0):
                        gap = tile.mass[v] - <real>c
                        table[c * VECTORS + v] = if_less(gap * gap, 0.25, 1.0, 0.0)
                    tile.list_active(c, 0)
                for v in range(tile.vectors):
                    tile.scale[v] = tile.weights[v]
                self.add_tile(tile)
                start += tile.rows

    def __iadd__(self, Moments other):
        """Add sums that were taken about the same centres."""
        cdef size_t i
        expect((self.form, self.k, self.d) == (other.form, other.k, other.d))
        self.log_likelihood += other.log_likelihood
        for i in range(self.weights.size()):
            self.weights[i] += other.weights[i]
        for i in range(self.first.size()):
            self.first[i] += other.first[i]
        for i in range(self.second.size()):
            self.second[i] += other.second[i]
        return self

    def about_means(self, const double[:] floor):
        """Return (weights, means, scatter about the means, cancellation).

        `cancellation` is the greatest ratio of a sum of squares to what is left of it, counting
        the variance `floor` as left: rounding errors have grown by that factor.
        """
        cdef Py_ssize_t c, j, k = self.k, d = self.d
        cdef Py_ssize_t slots = 1 if self.form == SHARED else k
        cdef bint matrices = self.form == FULL or self.form == SHARED
        weights_out, means_out = np.empty(k), np.empty((k, d))
        scatter_out = np.empty((slots, d, d)) if matrices else np.empty((k, d))
        cdef double[::1] weights = weights_out
        cdef double[:, ::1] means = means_out
        cdef double[:, ::1] scatter = scatter_out.reshape(slots, -1)
        cdef vector[double] shift = vector[double](d)
        cdef double raw, left, cancellation = 0
        cdef Sums own, pool
        expect(floor.shape[0] == d)
        for c in range(k):
            own = self.sums(c)
            pool = self.sums(k) if self.form == SHARED else own
            weights[c] = own.weight[0]
            for j in range(d):
                shift[j] = own.first[j] / weights[c] if weights[c] > 0 else 0
                means[c, j] = own.centre[j] + shift[j]
                shift[j] += <double>own.centre[j] - <double>pool.centre[j]
            if c < slots:
                copy_second(pool, d, matrices, &scatter[c, 0])
            subtract_outer(weights[c], shift.data(), d, matrices, &scatter[c % slots, 0])
        for c in range(slots):
            pool = self.sums(k if self.form == SHARED else c)
            for j in range(d):
                raw = pool.second[j * (pool.step + 1) if matrices else j]
                left = scatter[c, j * (d + 1) if matrices else j] + pool.weight[0] * floor[j]
                if raw != 0:
                    cancellation = max(cancellation, raw / left if 0 < left < INFINITY else INFINITY)
        return weights_out, means_out, scatter_out, cancellation


cdef void copy_second(Sums sums, Py_ssize_t d, bint matrix, double* target) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(d):
        if not matrix:
            target[i] = sums.second[i]
            continue
        for j in range(i + 1):
            target[i * d + j] = target[j * d + i] = sums.second[i * sums.step + j]


cdef void subtract_outer(
    double weight, const double* shift, Py_ssize_t d, bint matrix, double* target
) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(d):
        if not matrix:
            target[i] -= weight * (shift[i] * shift[i])
            continue
        for j in range(d):
            target[i * d + j] -= weight * (shift[i] * shift[j])
