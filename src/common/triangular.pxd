"""Arithmetic on upper triangular d x d matrices, stored by rows."""
from libc.math cimport INFINITY, sqrt


cdef inline void subtract_multiple(
    double* target, double multiple, const double* source, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        target[j] -= multiple * source[j]


cdef inline bint factorise(const double* matrix, double* root, Py_ssize_t d) noexcept nogil:
    """The R with R'R = matrix; False unless that is positive definite."""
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


cdef inline void divide(const double* by, double* matrix, Py_ssize_t d) noexcept nogil:
    """matrix = inverse(by) matrix, from the last row up."""
    cdef Py_ssize_t i, j, p
    cdef double scale
    for i in range(d - 1, -1, -1):
        for p in range(i + 1, d):
            subtract_multiple(matrix + i * d + p, by[i * d + p], matrix + p * d + p, d - p)
        scale = 1 / by[i * d + i]
        for j in range(i, d):
            matrix[i * d + j] *= scale


cdef inline void invert(const double* matrix, double* inverse, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(d * d):
        inverse[i] = 0
    for i in range(d):
        inverse[i * d + i] = 1
    divide(matrix, inverse, d)


cdef inline void outer_squares(
    const double* matrix, bint by_columns, double* target, double* line, Py_ssize_t d
) noexcept nogil:
    """target = M M' if `by_columns`, else M'M. `line` is room for d values."""
    cdef Py_ssize_t i, j, p, first, end
    for i in range(d * d):
        target[i] = 0
    for p in range(d):
        first, end = 0 if by_columns else p, p + 1 if by_columns else d
        for i in range(first, end):
            line[i] = matrix[i * d + p] if by_columns else matrix[p * d + i]
        for i in range(first, end):
            subtract_multiple(target + i * d + i, -line[i], line + i, end - i)
    for i in range(d):
        for j in range(i):
            target[i * d + j] = target[j * d + i]


cdef inline void divide_right(const double* by, double* matrix, Py_ssize_t d) noexcept nogil:
    """matrix = matrix inverse(by), a row at a time."""
    cdef Py_ssize_t i, j
    cdef double* row
    for i in range(d):
        row = matrix + i * d
        for j in range(i, d):
            row[j] /= by[j * d + j]
            subtract_multiple(row + j + 1, row[j], by + j * d + j + 1, d - j - 1)
