"""The range of each column in a block of rows."""
from libc.math cimport INFINITY, NAN
from libcpp.vector cimport vector

from simd cimport *
from tiles cimport *

cdef enum:
    LONG_ROW = 64  # from this many columns on, lanes run across them
    STREAMS = 4    # long rows that are read side by side


def extent(block, const double[::1] row_weights, double[::1] low, double[::1] high):
    """Write each column's least and greatest value, passing over NaN and rows of weight zero.

    Return whether every value is finite.
    """
    cdef Matrix X = borrow(block)
    cdef const double* weights = address(row_weights, X.n)
    cdef bint by_rows = X.d >= LONG_ROW and lies_by_rows(&X)
    cdef Py_ssize_t j, left, size = (X.d + WIDTH - 1) // WIDTH if by_rows else X.d
    cdef vector[Lanes] least = vector[Lanes](size, INFINITY)
    cdef vector[Lanes] most = vector[Lanes](size, -INFINITY)
    cdef vector[Lanes] columns = vector[Lanes](min(X.d, <Py_ssize_t>LONG_ROW) * VECTORS)
    cdef Matrix band = X
    cdef real zero = 0
    expect(low.shape[0] == X.d == high.shape[0])
    with nogil:
        if by_rows:
            zero = scan_rows(&X, weights, least.data(), most.data())
        else:
            for j in range((X.d + LONG_ROW - 1) // LONG_ROW):
                left = j * LONG_ROW
                band.data = <const char*>X.data + left * X.column_step * (4 if X.single else 8)
                band.d = min(X.d - left, <Py_ssize_t>LONG_ROW)
                zero += scan_tiles(&band, weights, columns.data(), &least[left], &most[left])
        for j in range(X.d):
            if by_rows:
                low[j], high[j] = (<real*>least.data())[j], (<real*>most.data())[j]
            else:
                low[j], high[j] = lowest(least[j]), -lowest(0.0 - most[j])
    return zero == 0


# Both scans return zero, or NaN if some value is not finite.

cdef real scan_tiles(
    const Matrix* X, const double* given, Lanes* columns, Lanes* least, Lanes* most
) noexcept nogil:
    cdef Lanes weights[VECTORS]
    cdef Lanes x, below, above, zero = 0.0
    cdef Ahead ahead
    cdef Py_ssize_t start = 0, rows, j, v
    while start < X.n:
        rows = load_columns(X, start, columns)
        load_weights(given, start, rows, weights)
        ahead = plan_ahead(X, start, X.d)
        for j in range(X.d):
            look_ahead(&ahead)
            below, above = least[j], most[j]
            for v in range(vectors_for(rows)):
                x = columns[j * VECTORS + v]
                zero += x - x
                below = minimum(below, if_less(0.0, weights[v], x, INFINITY))
                above = maximum(above, if_less(0.0, weights[v], x, -INFINITY))
            least[j], most[j] = below, above
        start += rows
    return total(zero)


cdef inline Lanes scan_vector(
    const real** rows, const Lanes* blinds, Py_ssize_t v, Py_ssize_t count, Lanes* least,
    Lanes* most,
) noexcept nogil:
    cdef Lanes x, below = least[v], above = most[v], zero = 0.0
    cdef int i
    for i in range(STREAMS):
        x = load_first(rows[i] + v * WIDTH, count)
        zero += x * 0.0
        below, above = minimum(below, x - blinds[i]), maximum(above, x - blinds[i])
    least[v], most[v] = below, above
    return zero


cdef real scan_rows(
    const Matrix* X, const double* weights, Lanes* least, Lanes* most
) noexcept nogil:
    cdef const real* rows[STREAMS]
    cdef Lanes blinds[STREAMS]  # NaN for a row of weight zero
    cdef Lanes zero = 0.0
    cdef Py_ssize_t row, v, top = 0, whole = X.d // WIDTH, rest = X.d % WIDTH
    cdef int i
    while top < X.n:
        for i in range(STREAMS):
            row = min(top + i, X.n - 1)
            rows[i] = <const real*>X.data + row * X.row_step
            blinds[i] = <real>(NAN if weights and not weights[row] > 0 else 0)
        for v in range(whole):
            zero += scan_vector(rows, blinds, v, WIDTH, least, most)
        if rest:
            zero += scan_vector(rows, blinds, whole, rest, least, most)
        top += STREAMS
    return total(zero)
