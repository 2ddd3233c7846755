# The sums behind the M-step. For each component, with r its responsibility times the row's
# weight and z = x - centre: the sums of r, r z and r z z'. Lanes add up one tile; totals are
# float64. A centre near the component's mean keeps the later subtraction from cancelling.

cdef enum:
    SQUARE = 3 + REGISTERS // 32 * 2  # columns whose products fit in registers at once
    MOST = 5  # on any target
    LINE = TILE_ROWS + 1  # odd, so that lines spread over the cache's sets
    PADDING = WIDTH + (<int>TALL > <int>WIDTH) * (TALL - WIDTH)  # the greater of the two
    STREAMS = 8  # long rows that are read side by side


cdef struct Listed:
    # The rows whose r is not zero, and sqrt(r) for each.
    Points points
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
    cdef Lanes centred[MOST]
    cdef Lanes first[MOST]
    cdef Lanes second[MOST][MOST]  # a diagonal takes the first row
    cdef Lanes share, weighted, weight = 0.0
    cdef double* second_row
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
                    second[i * matrix][j] += weighted * centred[j]
    if left == 0:
        sums.weight[0] += total(weight)
    add_totals(sums.first + left, first, size)
    if not matrix:
        add_totals(sums.second + left, second[0], size)
        return
    second_row = sums.second + left * (sums.step + 1)
    add_totals(second_row, second[0], 1)  # compilers would not unroll a loop
    add_totals(second_row + sums.step, second[1], 2 * (size > 1))
    add_totals(second_row + 2 * sums.step, second[2], 3 * (size > 2))
    add_totals(second_row + 3 * sums.step, second[3], 4 * (size > 3))
    add_totals(second_row + 4 * sums.step, second[4], 5 * (size > 4))


cdef inline void add_cross_terms(
    const Lanes* columns, Py_ssize_t top, Py_ssize_t left, int height, Shares shares, Sums sums
) noexcept nogil:
    """`height` rows by SQUARE columns of the second moments, below the diagonal."""
    cdef Lanes second[MOST][SQUARE]
    cdef Lanes weighted[MOST]
    cdef Lanes share, centred
    cdef int a, i, j, v
    for i in range(height):
        clear(second[i], SQUARE)
    for a in range(shares.n_active):
        v = shares.active[a]
        share = shares.values[v] * shares.scale[v]
        for i in range(height):
            weighted[i] = share * (columns[(top + i) * VECTORS + v] - sums.centre[top + i])
        for j in range(SQUARE):
            centred = columns[(left + j) * VECTORS + v] - sums.centre[left + j]
            for i in range(height):
                second[i][j] += weighted[i] * centred
    for i in range(height):
        add_totals(sums.second + (top + i) * sums.step + left, second[i], SQUARE)


cdef inline Py_ssize_t add_rows(
    const Lanes* columns, Py_ssize_t top, int height, bint matrix, Shares shares, Sums sums
) noexcept nogil:
    cdef Py_ssize_t block
    add_square(columns, top, height, matrix, shares, sums)
    if matrix:
        for block in range(top // SQUARE):
            add_cross_terms(columns, top, block * SQUARE, height, shares, sums)
    return height


cdef inline void add_narrow(
    const Lanes* columns, Py_ssize_t d, bint matrix, Shares shares, Sums sums
) noexcept nogil:
    """Moments for few columns: lanes run across rows."""
    cdef Py_ssize_t top = 0
    cdef int side = SQUARE + (SQUARE < 4 and not matrix)
    while d - top >= side:
        top += add_rows(columns, top, side, matrix, shares, sums)
    if d - top == 1:
        add_rows(columns, top, 1, matrix, shares, sums)
    elif d - top == 2:
        add_rows(columns, top, 2, matrix, shares, sums)
    elif side > 3 and d - top == 3:
        add_rows(columns, top, 3, matrix, shares, sums)
    elif side > 4 and d - top == 4:
        add_rows(columns, top, 4, matrix, shares, sums)


cdef inline bint is_dense(Shares shares, Py_ssize_t d, bint matrix) noexcept nogil:
    """Whether `add_narrow`, on whole vectors, takes fewer operations than `add_wide`, on rows."""
    cdef Py_ssize_t a, rows = 0, vectors = round_up(d, PADDING) // WIDTH
    if d > 4 * WIDTH:
        return False
    for a in range(shares.n_active):
        rows += count_bits(less_bits(0.0, shares.values[shares.active[a]]))
    if matrix:
        return (shares.n_active + 4) * d * (d + 3) * 5 // 8 < (rows + 4) * (
            (d + WIDTH) * vectors // 2 + 5 * vectors + 6
        )
    return (shares.n_active + 6) * 3 * d < (rows + 4) * (4 * vectors + 6)


cdef inline Py_ssize_t list_rows(
    Shares shares, int* rows, real* roots, double* weights
) noexcept nogil:
    """List the rows whose r is not zero, with sqrt(r), and add up r. Return their number."""
    cdef real places[TILE_ROWS]
    cdef Lanes share, lanes, weight = 0.0
    cdef Py_ssize_t a, i, v, count = 0
    cdef unsigned reached
    for i in range(WIDTH):
        (<real*>&lanes)[i] = i
    for a in range(shares.n_active):
        v = shares.active[a]
        share = shares.values[v] * shares.scale[v]
        weight += share
        reached = less_bits(0.0, share)
        store_chosen(roots + count, share, reached)
        store_chosen(places + count, lanes + <real>(v * WIDTH), reached)
        count += count_bits(reached)
    weights[0] += total(weight)
    for i in range(count):
        rows[i], roots[i] = <int>places[i], <real>sqrt(roots[i])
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
        for v in range(width * WIDTH // 8 if sums.step > BAND else 0):
            prefetch(<const char*>(sums.second + (top + i) * sums.step + left * WIDTH + 8 * v))
    for p in range(depth):
        for i in range(height):
            scalar = scalars[(i // WIDTH * LINE + p) * WIDTH + i % WIDTH]
            for v in range(width):
                block[i][v] += scalar * vectors[v * LINE + p]
    for i in range(height):
        for v in range(width):
            add_to(sums.second + (top + i) * sums.step + (left + v) * WIDTH, block[i][v])


cdef inline void add_blocks(
    const Lanes* scaled, Py_ssize_t depth, Py_ssize_t top, Py_ssize_t left, int height, Sums sums
) noexcept nogil:
    """Add `height` rows of Z'Z, for BAND columns from vector `left`, up to the diagonal."""
    cdef Py_ssize_t right = min(left + BAND // WIDTH, (top + height + WIDTH - 1) // WIDTH)
    while right - left >= STRIP and right - left != 4:
        add_block(scaled, depth, top, left, height, STRIP, sums)
        left += STRIP
    while right - left >= 2:
        add_block(scaled, depth, top, left, height, 2, sums)
        left += 2
    if right - left == 1:
        add_block(scaled, depth, top, left, height, 1, sums)


cdef void add_scatter(
    const Lanes* scaled, Py_ssize_t depth, Py_ssize_t first, Py_ssize_t end, Sums sums
) noexcept nogil:
    """Add rows `first` up to `end` of Z'Z. Each BAND of Z's columns stays in the cache."""
    cdef Py_ssize_t top, left = 0
    while left < end:
        top = max(first, left)
        while end - top > 4:
            add_blocks(scaled, depth, top, left // WIDTH, TALL, sums)
            top += TALL
        if top < end:
            add_blocks(scaled, depth, top, left // WIDTH, 4, sums)
        left += BAND


cdef inline Listed part_of(Listed listed, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    return Listed(listed.points, listed.rows + first, listed.roots + first, end - first)


cdef inline void gather(
    Listed listed, Lanes* scaled, Py_ssize_t left, int width, Py_ssize_t values, bint matrix,
    Sums sums,
) noexcept nogil:
    """Sum first moments of `width` vectors, which hold so many values of a row.

    Write their part of Z, or else sum their squares.
    """
    cdef Lanes centre[STRIP]
    cdef Lanes first[STRIP]
    cdef Lanes second[STRIP]
    cdef Lanes value, root
    cdef const real* x
    cdef Py_ssize_t p
    cdef int v
    for v in range(width):
        centre[v], first[v], second[v] = load(sums.centre + (left + v) * WIDTH), 0.0, 0.0
    for p in range(listed.count):
        x, root = listed.points.first + listed.rows[p] * listed.points.step, listed.roots[p]
        for v in range(width):
            value = (load_first(x + (left + v) * WIDTH, values - v * WIDTH) - centre[v]) * root
            first[v] += value * root
            if matrix:
                scaled[(left + v) * LINE + p] = value
            else:
                second[v] += value * value
    for v in range(width):
        add_to(sums.first + (left + v) * WIDTH, first[v])
        if not matrix:
            add_to(sums.second + (left + v) * WIDTH, second[v])


cdef inline void gather_rows(
    Listed listed, Lanes* scaled, Py_ssize_t d, bint matrix, Sums sums
) noexcept nogil:
    """`gather` the first d columns. Z holds sqrt(r) z, with WIDTH of row p's at [v * LINE + p]."""
    cdef Py_ssize_t left, right = round_up(d, PADDING) // WIDTH, done = 0
    cdef Py_ssize_t at_once = STREAMS if d > BAND else <Py_ssize_t>TILE_ROWS
    cdef Listed part
    while done < listed.count:
        part, left = part_of(listed, done, min(listed.count, done + at_once)), 0
        while d - left * WIDTH >= STRIP * WIDTH:
            gather(part, scaled, left, STRIP, STRIP * WIDTH, matrix, sums)
            left += STRIP
        while right - left >= STRIP:
            gather(part, scaled, left, STRIP, d - left * WIDTH, matrix, sums)
            left += STRIP
        if right - left == 2:
            gather(part, scaled, left, 2, d - left * WIDTH, matrix, sums)
        elif right - left == 1:
            gather(part, scaled, left, 1, d - left * WIDTH, matrix, sums)
        done += part.count
        if matrix:
            scaled += part.count


cdef inline void add_wide(
    Points points, Lanes* scaled, Py_ssize_t d, bint matrix, Shares shares, Sums sums
) noexcept nogil:
    """Moments for many columns: lanes run across columns, for just the rows that count."""
    cdef int rows[TILE_ROWS]
    cdef real roots[TILE_ROWS]
    cdef Py_ssize_t count = list_rows(shares, rows, roots, sums.weight)
    gather_rows(Listed(points, &rows[0], &roots[0], count), scaled, d, matrix, sums)
    if matrix:
        add_scatter(scaled, count, 0, d, sums)
