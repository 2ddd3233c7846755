"""The range of each column in a block of rows."""
from libc.math cimport INFINITY
from libcpp.vector cimport vector

from simd cimport *
from tiles cimport *


def extent(block, const double[::1] row_weights, double[::1] low, double[::1] high):
    """Write each column's least and greatest value, passing over NaN and rows of weight zero.

    Return whether every value is finite.
    """
    cdef Matrix X = borrow(block)
    cdef const double* given = address(row_weights, X.n)
    cdef vector[Lanes] columns = vector[Lanes](X.d * VECTORS)
    cdef vector[Lanes] least = vector[Lanes](X.d, INFINITY)
    cdef vector[Lanes] most = vector[Lanes](X.d, -INFINITY)
    cdef Lanes weights[VECTORS]
    cdef Lanes x, below, above, zero = 0.0
    cdef Ahead ahead
    cdef Py_ssize_t start = 0, rows, j, v
    expect(low.shape[0] == X.d == high.shape[0])
    with nogil:
        while start < X.n:
            rows = load_columns(&X, start, columns.data())
            load_weights(given, start, rows, weights)
            ahead = plan_ahead(&X, start, X.d)
            for j in range(X.d):
                look_ahead(&ahead)
                below, above = least[j], most[j]
                for v in range(vectors_for(rows)):
                    x = columns[j * VECTORS + v]
                    zero += x - x  # NaN unless x is finite
                    below = minimum(below, if_less(0.0, weights[v], x, INFINITY))
                    above = maximum(above, if_less(0.0, weights[v], x, -INFINITY))
                least[j], most[j] = below, above
            start += rows
    for j in range(X.d):
        low[j], high[j] = lowest(least[j]), -lowest(0.0 - most[j])
    return total(zero) == 0
