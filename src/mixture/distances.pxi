# Squared distances of long rows, with lanes across columns: no tile of them would fit the cache.

cdef enum:
    LONG_ROW = 128  # columns
    AT_ONCE = 4     # rows


cdef struct Centres:
    # Neighbouring components. Callers make `count` and `scaled` constants, for the compiler.
    const real* means
    const real* scales
    Py_ssize_t d
    int count
    bint scaled


cdef inline void add_squares(
    const real** rows, Centres centres, Py_ssize_t j, Py_ssize_t width, Lanes* sums
) noexcept nogil:
    cdef Lanes x[AT_ONCE]
    cdef Lanes mean, scale, difference
    cdef int c, i
    for i in range(AT_ONCE):
        x[i] = load_first(rows[i] + j, width)
    for c in range(centres.count):
        mean = load_first(centres.means + c * centres.d + j, width)
        scale = load_first(centres.scales + c * centres.d + j, width) if centres.scaled else mean
        for i in range(AT_ONCE):
            difference = (x[i] - mean) * scale if centres.scaled else x[i] - mean
            sums[c * AT_ONCE + i] += difference * difference


cdef inline int measure_rows(
    const real** rows, Centres centres, Py_ssize_t first, int count, real* table
) noexcept nogil:
    cdef Lanes sums[SMALL_GROUP * AT_ONCE]
    cdef Py_ssize_t v, d = centres.d
    cdef int c, i
    centres.means += first * d
    centres.scales += first * d
    centres.count = count
    for c in range(count):
        clear(sums + c * AT_ONCE, AT_ONCE)
    for v in range(d // WIDTH):
        add_squares(rows, centres, v * WIDTH, WIDTH, sums)
    add_squares(rows, centres, d - d % WIDTH, d % WIDTH, sums)
    for c in range(count):
        for i in range(AT_ONCE):
            table[(first + c) * TILE_ROWS + i] = total(sums[c * AT_ONCE + i])
    return count


cdef inline void long_distances(Tile tile, Centres centres) noexcept nogil:
    """Fill a line of the table for each component with |scales (x - mean)|^2."""
    cdef Points points = tile.by_rows()
    cdef const real* rows[AT_ONCE]
    cdef real* table = <real*>tile.table
    cdef Py_ssize_t c, i, top = 0, k = centres.count
    while top < tile.rows:
        for i in range(AT_ONCE):
            rows[i] = points.first + min(top + i, tile.rows - 1) * points.step
        c = 0
        while k - c >= SMALL_GROUP:
            c += measure_rows(rows, centres, c, SMALL_GROUP, table + top)
        if k - c >= 2:
            c += measure_rows(rows, centres, c, 2, table + top)
        if c < k:
            measure_rows(rows, centres, c, 1, table + top)
        top += AT_ONCE
    for c in range(k):
        for i in range(top, tile.vectors * WIDTH):
            table[c * TILE_ROWS + i] = table[c * TILE_ROWS]
