"""Every metric is a sum over columns, of squares or absolute values, and then a rising function.

Cosine and haversine distances are functions of the chord between points on the unit sphere.
"""
from libc.math cimport asin, sqrt

from simd cimport WIDTH, Lanes, absolute, real, square_root

cdef enum Metric:
    EUCLIDEAN
    MANHATTAN
    COSINE
    HAVERSINE
    PRECOMPUTED


cdef inline void add_term(Lanes* sum, Lanes difference, bint manhattan) noexcept nogil:
    if manhattan:
        sum[0] += absolute(difference)
    else:
        sum[0] += difference * difference


cdef inline double finish_one(double sum, Metric metric) noexcept nogil:
    """The distance that belongs to a sum."""
    if metric == HAVERSINE:
        return 2 * asin(min(sqrt(sum) / 2, 1.0))
    return sqrt(sum) if metric == EUCLIDEAN else sum / 2 if metric == COSINE else sum


cdef inline Lanes finish(Lanes sums, Metric metric) noexcept nogil:
    cdef int i
    if metric == EUCLIDEAN:
        return square_root(sums)
    if metric == COSINE:
        return sums * 0.5
    for i in range(WIDTH if metric == HAVERSINE else 0):
        (<real*>&sums)[i] = <real>finish_one((<real*>&sums)[i], metric)
    return sums
