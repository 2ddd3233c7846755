"""Tiles: a few hundred rows, transposed so that vector lanes run across rows.

Column j of a tile is `columns[j * VECTORS : (j + 1) * VECTORS]`. Loops take STRIP vectors at a
time, which gives the processor independent sums to work on.
"""
from cython cimport floating

from simd cimport SINGLE, WIDTH, Lanes, load, load_first, prefetch, real, store, transpose_square

cdef extern from *:
    """
    [[maybe_unused]] constexpr int STRIP = 3, GROUP = REGISTERS > 16 ? 4 : 3;
    [[maybe_unused]] constexpr int SMALL_GROUP = REGISTERS / 8;
    constexpr int TILE_ROWS = 1920 / sizeof(real), VECTORS = TILE_ROWS / WIDTH;
    """
    enum:
        STRIP
        GROUP        # centres or points whose sums for a strip fit in registers at once
        SMALL_GROUP  # the same, in loops that hold a little more
        TILE_ROWS
        VECTORS


cdef struct Matrix:
    # A borrowed float32 or float64 array; steps count elements.
    const void* data
    bint single
    Py_ssize_t n, d, row_step, column_step


cdef struct Points:
    # Rows whose values lie together, for loops in which lanes run across columns.
    const real* first
    Py_ssize_t step


cdef struct Ahead:
    # The next tile's memory, which is fetched a few bytes at a time during this one's arithmetic.
    const char* memory
    Py_ssize_t fetched, size, step


cdef inline Py_ssize_t round_up(Py_ssize_t n, Py_ssize_t multiple) noexcept nogil:
    return (n + multiple - 1) // multiple * multiple


cdef inline Py_ssize_t vectors_for(Py_ssize_t rows) noexcept nogil:
    return round_up(rows, STRIP * WIDTH) // WIDTH


cdef inline Matrix describe(const floating[:, :] X) noexcept:
    cdef Py_ssize_t size = sizeof(floating)
    return Matrix(
        &X[0, 0], size == 4, X.shape[0], X.shape[1], X.strides[0] // size, X.strides[1] // size
    )


cdef inline Matrix borrow(X) except *:
    if X.itemsize == 4:
        return describe[float](X)
    return describe[double](X)


cdef inline double entry(const Matrix* X, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef Py_ssize_t place = i * X.row_step + j * X.column_step
    return (<const float*>X.data)[place] if X.single else (<const double*>X.data)[place]


cdef inline int expect(bint shapes_agree) except -1:
    if not shapes_agree:
        raise ValueError("The shapes of the data and of the model's arrays do not agree.")
    return 0


cdef inline const double* address(const double[::1] weights, Py_ssize_t n) except? NULL:
    """Borrow n row weights; None gives NULL."""
    if weights is None:
        return NULL
    expect(weights.shape[0] == n)
    return &weights[0]


cdef inline void transpose_rows(
    const real* source, Py_ssize_t source_step, const Py_ssize_t* chosen, real* target,
    Py_ssize_t target_step, Py_ssize_t rows, Py_ssize_t columns,
) noexcept nogil:
    """target[j, i] = source[chosen[i], j], for rising `chosen`; NULL chooses all.

    Squares overlap at the edges. If rows are shorter than a vector, loads run on into the next.
    """
    cdef Lanes square[WIDTH]
    cdef Py_ssize_t i, j, left, row, lane, top = 0
    if rows < WIDTH or columns < WIDTH:
        while 2 < columns == source_step and (rows - top - WIDTH + 1) * columns >= WIDTH:
            for lane in range(WIDTH):
                row = chosen[top + lane] if chosen else top + lane
                square[lane] = load(source + row * source_step)
            transpose_square(square)
            for lane in range(WIDTH):
                if lane < columns:
                    store(target + lane * target_step + top, square[lane])
            top += WIDTH
        for j in range(columns):
            for i in range(top, rows):
                target[j * target_step + i] = source[(chosen[i] if chosen else i) * source_step + j]
        return
    for i in range((rows + WIDTH - 1) // WIDTH):
        top = min(i * WIDTH, rows - WIDTH)
        for j in range((columns + WIDTH - 1) // WIDTH):
            left = min(j * WIDTH, columns - WIDTH)
            for lane in range(WIDTH):
                row = chosen[top + lane] if chosen else top + lane
                square[lane] = load(source + row * source_step + left)
            transpose_square(square)
            for lane in range(WIDTH):
                store(target + (left + lane) * target_step + top, square[lane])


cdef inline void transpose(
    const real* source, Py_ssize_t source_step, real* target, Py_ssize_t target_step,
    Py_ssize_t rows, Py_ssize_t columns,
) noexcept nogil:
    transpose_rows(source, source_step, NULL, target, target_step, rows, columns)


cdef inline void convert(
    const floating* source, const Matrix* X, const Py_ssize_t* chosen, Py_ssize_t rows, real* target
) noexcept nogil:
    cdef Py_ssize_t i, j, row_step = X.row_step, column_step = X.column_step
    if sizeof(floating) == sizeof(real) and column_step == 1:
        transpose_rows(<const real*>source, row_step, chosen, target, TILE_ROWS, rows, X.d)
    elif row_step == 1 and not chosen:
        for j in range(X.d):
            for i in range(rows):
                target[j * TILE_ROWS + i] = <real>source[i + j * column_step]
    else:
        for j in range(X.d):
            for i in range(rows):
                target[j * TILE_ROWS + i] = <real>source[
                    (chosen[i] if chosen else i) * row_step + j * column_step
                ]
    for j in range(X.d if rows < TILE_ROWS else 0):
        for i in range(rows, vectors_for(rows) * WIDTH):
            target[j * TILE_ROWS + i] = target[j * TILE_ROWS]


cdef inline Py_ssize_t load_columns(
    const Matrix* X, Py_ssize_t start, Lanes* columns
) noexcept nogil:
    """Fill a tile from row `start` on and return its rows. Copies of its first row pad it."""
    cdef Py_ssize_t rows = min(<Py_ssize_t>TILE_ROWS, X.n - start)
    if X.single:
        convert(<const float*>X.data + start * X.row_step, X, NULL, rows, <real*>columns)
    else:
        convert(<const double*>X.data + start * X.row_step, X, NULL, rows, <real*>columns)
    return rows


cdef inline void load_chosen(
    const Matrix* X, const Py_ssize_t* chosen, Py_ssize_t rows, Lanes* columns
) noexcept nogil:
    if X.single:
        convert(<const float*>X.data, X, chosen, rows, <real*>columns)
    else:
        convert(<const double*>X.data, X, chosen, rows, <real*>columns)


cdef inline bint lies_by_rows(const Matrix* X) noexcept nogil:
    return X.single == <bint>SINGLE and X.column_step == 1


cdef inline Py_ssize_t room_for_points(Py_ssize_t rows, Py_ssize_t d) noexcept nogil:
    """In vectors. A row takes an odd number, so that rows spread over the cache's sets."""
    return rows * ((d + WIDTH - 1) // WIDTH | 1)


cdef inline void copy_points(
    const floating* source, const Matrix* X, Py_ssize_t rows, real* target, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t i, j, d = X.d, row_step = X.row_step, column_step = X.column_step
    if sizeof(floating) == sizeof(real) and row_step == 1:
        transpose(<const real*>source, column_step, target, step, X.d, rows)
    elif sizeof(floating) == sizeof(real) and column_step == 1:
        for j in range((X.d + WIDTH - 1) // WIDTH):
            for i in range(rows):
                store(target + i * step + j * WIDTH, load_first(
                    <const real*>source + i * row_step + j * WIDTH, d - j * WIDTH
                ))
    else:
        for i in range(rows):
            for j in range(X.d):
                target[i * step + j] = <real>source[i * row_step + j * column_step]


cdef inline Points load_points(
    const Matrix* X, Py_ssize_t start, Py_ssize_t rows, Lanes* room, bint private
) noexcept nogil:
    """Rows from `start` on: where they are if that will do, and otherwise copied into `room`."""
    cdef Py_ssize_t step = room_for_points(1, X.d) * WIDTH
    if lies_by_rows(X) and not private:
        return Points(<const real*>X.data + start * X.row_step, X.row_step)
    if X.single:
        copy_points(<const float*>X.data + start * X.row_step, X, rows, <real*>room, step)
    else:
        copy_points(<const double*>X.data + start * X.row_step, X, rows, <real*>room, step)
    return Points(<const real*>room, step)


cdef inline Ahead plan_ahead(const Matrix* X, Py_ssize_t start, Py_ssize_t calls) noexcept nogil:
    """Spread the tile after `start` over so many calls, if its rows lie one after another."""
    cdef Py_ssize_t row_size = X.d * (4 if X.single else 8), first = start + TILE_ROWS
    cdef Py_ssize_t size = min(<Py_ssize_t>TILE_ROWS, X.n - first) * row_size
    if size <= 0 or X.column_step != 1 or X.row_step != X.d:
        return Ahead(NULL, 0, 0, 0)
    return Ahead(<const char*>X.data + first * row_size, 0, size, size // calls + 1)


cdef inline void look_ahead(Ahead* ahead) noexcept nogil:
    cdef Py_ssize_t place = ahead.fetched, end = min(ahead.size, place + ahead.step)
    while place < end:
        prefetch(ahead.memory + place)
        place += 64
    ahead.fetched = place


cdef inline void fetch_row(const Matrix* X, Py_ssize_t row) noexcept nogil:
    """Start to fetch a row that will soon be needed, if its values lie together."""
    cdef Py_ssize_t place = 0, size = 4 if X.single else 8
    cdef Py_ssize_t last = (X.d - 1) * size if X.column_step == 1 else 0
    cdef const char* memory = <const char*>X.data + row * X.row_step * size
    while place < last:
        prefetch(memory + place)
        place += 64
    prefetch(memory + last)


cdef inline void load_weights(
    const double* weights, Py_ssize_t start, Py_ssize_t rows, Lanes* column
) noexcept nogil:
    """A tile's row weights: ones if `weights` is NULL, and zeros in the padding."""
    cdef real* target = <real*>column
    cdef Py_ssize_t i
    for i in range(rows):
        target[i] = <real>weights[start + i] if weights else 1
    for i in range(rows, vectors_for(rows) * WIDTH):
        target[i] = 0


cdef inline void clear(Lanes* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] = 0.0


cdef inline void squared_distances(
    const Lanes* strip, Py_ssize_t d, const real* centres, const real* scales, int count,
    Lanes* sums,
) noexcept nogil:
    """sums[c, v] = sum over j of (scales[c, j] (x[j] - centres[c, j]))^2; NULL scales are ones.

    With a constant `count` of centres, GROUP at most, the sums stay in registers.
    """
    cdef Lanes difference
    cdef Py_ssize_t j
    cdef int c, v
    clear(sums, count * STRIP)
    for j in range(d):
        for c in range(count):
            for v in range(STRIP):
                difference = strip[j * VECTORS + v] - centres[c * d + j]
                if scales:
                    difference *= scales[c * d + j]
                sums[c * STRIP + v] += difference * difference
