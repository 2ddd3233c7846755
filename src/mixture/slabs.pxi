# A slab is SLAB_WIDTH columns of a matrix, copied so that its rows are consecutive vectors. Here
# one is multiplied or divided by a triangular matrix, SLAB_ROWS rows at a time, in registers.

cdef extern from "slab.h" nogil:
    ctypedef double Doubles  # as with Lanes, C++ sees the true type
    const Doubles ZEROS "Doubles{}"

    enum:
        SLAB_VECTORS
        SLAB_WIDTH
        SLAB_ROWS

    cppclass SlabRoom:
        Doubles* reserve(size_t rows) except +


cdef struct Lower:
    # A lower triangular view of a matrix. The loops are fastest where `across` is 1 or -1.
    double* corner
    Py_ssize_t down, across


cdef inline Lower by_rows(const double* matrix, Py_ssize_t d) noexcept nogil:
    return Lower(<double*>matrix, d, 1)


cdef inline Lower by_columns(const double* matrix, Py_ssize_t d) noexcept nogil:
    """The transpose of the upper triangle."""
    return Lower(<double*>matrix, 1, d)


cdef inline Lower transposed(Lower view) noexcept nogil:
    return Lower(view.corner, view.across, view.down)


cdef inline Lower backwards(Lower view, Py_ssize_t d) noexcept nogil:
    """Rows and columns in reverse order: this swaps the triangles, and keeps products."""
    return Lower(cell(view, d - 1, d - 1), -view.down, -view.across)


cdef inline double* cell(Lower view, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return view.corner + (i * view.down + j * view.across)


cdef inline Lower onwards(Lower view, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return Lower(cell(view, i, j), view.down, view.across)


cdef inline void clear_slab(Doubles* slab, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(first * SLAB_VECTORS, end * SLAB_VECTORS):
        slab[i] = ZEROS


cdef inline void exchange_columns(
    Doubles* slab, Lower view, Py_ssize_t height, Py_ssize_t width, bint fill
) noexcept nogil:
    """Fill the slab with the view's first columns, or else write it there."""
    cdef Py_ssize_t i, j
    if fill:
        clear_slab(slab, 0, min(height, <Py_ssize_t>SLAB_WIDTH))
    for i in range(min(height, <Py_ssize_t>SLAB_WIDTH)):
        for j in range(min(i + 1, width)):
            exchange(<double*>slab + i * SLAB_WIDTH + j, cell(view, i, j), fill)
    for i in range(<Py_ssize_t>SLAB_WIDTH, height):
        for j in range(SLAB_WIDTH):
            exchange(<double*>slab + i * SLAB_WIDTH + j, cell(view, i, j), fill)


cdef inline void exchange_rows(
    Doubles* slab, Lower view, Py_ssize_t first, Py_ssize_t end, bint fill
) noexcept nogil:
    """The same for the transpose of these rows, which are SLAB_WIDTH unless they are the first."""
    cdef Py_ssize_t i, j
    if fill:
        clear_slab(slab, first, end)
    for j in range(first):
        for i in range(SLAB_WIDTH):
            exchange(<double*>slab + j * SLAB_WIDTH + i, cell(view, first + i, j), fill)
    for j in range(first, end):
        for i in range(j - first, end - first):
            exchange(<double*>slab + j * SLAB_WIDTH + i, cell(view, first + i, j), fill)


cdef inline void exchange(double* in_slab, double* in_matrix, bint fill) noexcept nogil:
    if fill:
        in_slab[0] = in_matrix[0]
    else:
        in_matrix[0] = in_slab[0]


cdef inline void add_products(
    Doubles* sums, int rows, Lower lines, const Doubles* slab, Py_ssize_t depth
) noexcept nogil:
    """sums = lines[:rows, :depth] slab[:depth]: nearly all of the arithmetic is here."""
    cdef Py_ssize_t p
    cdef int i, v
    for i in range(rows):
        for v in range(SLAB_VECTORS):
            sums[i * SLAB_VECTORS + v] = ZEROS
    for p in range(depth):
        for i in range(rows):
            add_row(sums + i * SLAB_VECTORS, cell(lines, i, p)[0], slab + p * SLAB_VECTORS)


cdef inline void add_row(Doubles* sums, double multiple, const Doubles* row) noexcept nogil:
    cdef int v
    for v in range(SLAB_VECTORS):
        sums[v] = sums[v] + multiple * row[v]


cdef inline bint divide_rows(
    Doubles* slab, Py_ssize_t first, int rows, Lower lines, bint rooting
) noexcept nogil:
    """Forward substitution for some rows of the slab, given the same rows of the divisor.

    If `rooting`, the divisor is the slab's own transpose, so each pivot is found on the way.
    """
    cdef Doubles sums[SLAB_ROWS * SLAB_VECTORS]
    cdef Doubles* row
    cdef double scale
    cdef int i, later, v
    add_products(sums, rows, lines, slab, first)
    for i in range(rows):
        row = slab + (first + i) * SLAB_VECTORS
        for v in range(SLAB_VECTORS):
            row[v] = row[v] - sums[i * SLAB_VECTORS + v]
        scale = cell(lines, i, first + i)[0]
        if rooting and not 0 < scale < INFINITY:
            return False
        scale = 1 / (sqrt(scale) if rooting else scale)
        for v in range(SLAB_VECTORS):
            row[v] = scale * row[v]
        for later in range(rows):
            if later > i:
                add_row(sums + later * SLAB_VECTORS, cell(lines, later, first + i)[0], row)
    return True


cdef inline bint substitute(
    Doubles* slab, Py_ssize_t first, Py_ssize_t height, Lower lines, bint rooting
) noexcept nogil:
    """`divide_rows` for `height` rows. The odd ones go singly, and first, where sums are short."""
    cdef Py_ssize_t i, block, odd = height % SLAB_ROWS
    for i in range(odd):
        if not divide_rows(slab, first + i, 1, onwards(lines, i, 0), rooting):
            return False
    for block in range(height // SLAB_ROWS):
        i = odd + block * SLAB_ROWS
        if not divide_rows(slab, first + i, SLAB_ROWS, onwards(lines, i, 0), rooting):
            return False
    return True


cdef void divide_slab(Doubles* slab, Py_ssize_t height, Lower by) noexcept nogil:
    """slab = inverse(by) slab."""
    substitute(slab, 0, height, by, False)


cdef inline void multiply_rows(Doubles* slab, Py_ssize_t first, int rows, Lower by) noexcept nogil:
    cdef Doubles sums[SLAB_ROWS * SLAB_VECTORS]
    cdef Doubles* own = slab + first * SLAB_VECTORS
    cdef int i, p, v
    add_products(sums, rows, onwards(by, first, 0), slab, first)
    for p in range(rows):
        for i in range(rows):
            if i >= p:
                add_row(
                    sums + i * SLAB_VECTORS, cell(by, first + i, first + p)[0],
                    own + p * SLAB_VECTORS,
                )
        for v in range(SLAB_VECTORS):
            own[p * SLAB_VECTORS + v] = sums[p * SLAB_VECTORS + v]


cdef void multiply_slab(Doubles* slab, Py_ssize_t height, Lower by) noexcept nogil:
    """slab = by slab, from the last row up."""
    while height >= SLAB_ROWS:
        height -= SLAB_ROWS
        multiply_rows(slab, height, SLAB_ROWS, by)
    while height:
        height -= 1
        multiply_rows(slab, height, 1, by)
