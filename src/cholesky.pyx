"""Factors of precision matrices.

LAPACK would do, but its threads keep spinning after a call and take cores from the next pass,
and for small matrices NumPy's overhead is most of an iteration.
"""
from libc.math cimport INFINITY, sqrt
from libcpp.vector cimport vector


cdef inline void subtract_multiple(
    double* target, double multiple, const double* source, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        target[j] -= multiple * source[j]


cdef bint factorise(const double* matrix, double* root, Py_ssize_t d) noexcept nogil:
    """The upper triangular R with R'R = matrix; False unless that is positive definite."""
    cdef Py_ssize_t i, j, p
    cdef double* row
    cdef double scale
    for i in range(d):
        row = root + i * d
        for j in range(d):
            row[j] = matrix[i * d + j] if j >= i else 0
        for p in range(i):
            subtract_multiple(row + i, root[p * d + i], root + p * d + i, d - i)
        if not 0 < row[i] < INFINITY:
            return False
        scale = 1 / sqrt(row[i])
        for j in range(i, d):
            row[j] *= scale
    return True


cdef void invert(double* root, double* row, Py_ssize_t d) noexcept nogil:
    """Invert an upper triangular matrix in place, from its last row up."""
    cdef Py_ssize_t i, j, p
    cdef double scale
    for i in range(d - 1, -1, -1):
        for j in range(i, d):
            row[j] = j == i
        for p in range(i + 1, d):
            subtract_multiple(row + p, root[i * d + p], root + p * d + p, d - p)
        scale = 1 / root[i * d + i]
        for j in range(i, d):
            root[i * d + j] = row[j] * scale


def precision_factors(const double[:, :, ::1] covariances, double[:, :, ::1] factors):
    """Write upper triangular U with U U' = inverse(covariance), or NaN where there is none.

    Return the number of such failures.
    """
    cdef Py_ssize_t c, failures = 0, d = covariances.shape[1]
    cdef vector[double] row = vector[double](d)
    with nogil:
        for c in range(covariances.shape[0]):
            if factorise(&covariances[c, 0, 0], &factors[c, 0, 0], d):
                invert(&factors[c, 0, 0], row.data(), d)
            else:
                factors[c, :, :] = INFINITY - INFINITY
                failures += 1
    return failures


def precisions(const double[:, :, ::1] factors, double[:, :, ::1] out):
    """Write U U' for each upper triangular U."""
    cdef Py_ssize_t c, i, j, p, d = factors.shape[1]
    cdef vector[double] column = vector[double](d)
    with nogil:
        for c in range(factors.shape[0]):
            out[c, :, :] = 0
            for p in range(d):
                for i in range(p + 1):
                    column[i] = factors[c, i, p]
                for i in range(p + 1):
                    subtract_multiple(&out[c, i, 0], -column[i], column.data(), i + 1)
            for i in range(d):
                for j in range(i):
                    out[c, j, i] = out[c, i, j]
