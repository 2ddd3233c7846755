# Between covariances, precisions and the upper triangular U with U U' = precision, in d x d
# matrices that are stored by rows. Each step takes d^3 / 6 multiply-adds, a slab at a time.

include "slabs.pxi"

cdef enum:
    TINY = 10  # up to this d, copying a slab takes longer than working an entry at a time


cdef int find_factor(const double* covariance, double* factor, Py_ssize_t d) except -1 nogil:
    """U = inverse(L)', where L L' = covariance. False unless that is positive definite."""
    if not find_root(covariance, factor, d):
        return False
    divide_lower(by_rows(factor, d), NULL, by_columns(factor, d), d)
    clear_lower(factor, d)
    return True


cdef int find_precision(const double* factor, double* precision, Py_ssize_t d) except -1 nogil:
    square_lower(backwards(by_rows(factor, d), d), backwards(by_rows(precision, d), d), d)
    return True


cdef int find_covariance(const double* factor, double* covariance, Py_ssize_t d) except -1 nogil:
    recover_root(factor, covariance, d)
    square_lower(by_rows(covariance, d), by_rows(covariance, d), d)
    return True


cdef int recover_root(const double* factor, double* root, Py_ssize_t d) except -1 nogil:
    """Write L = inverse(U)' in the lower triangle."""
    return divide_lower(
        backwards(by_rows(factor, d), d), NULL, backwards(by_columns(root, d), d), d
    )


cdef inline int factorise(const double* matrix, double* root, Py_ssize_t d) except -1 nogil:
    """The upper triangular R with R'R = matrix; False unless that is positive definite."""
    cdef Py_ssize_t i, j
    if not find_root(matrix, root, d):
        return False
    for i in range(d):
        for j in range(i):
            root[j * d + i], root[i * d + j] = root[i * d + j], 0
    return True


cdef inline int find_root(const double* matrix, double* root, Py_ssize_t d) except -1 nogil:
    """Write Cholesky's L in the lower triangle, from the upper of `matrix`, which may be `root`."""
    cdef Py_ssize_t i, j
    cdef double left, scale = 0
    if d > TINY:
        return root_by_slabs(by_columns(matrix, d), by_rows(root, d), d)
    for j in range(d):
        for i in range(j, d):
            left = matrix[j * d + i] - row_product(by_rows(root, d), i, by_rows(root, d), j, 0, j)
            if i == j:
                if not 0 < left < INFINITY:
                    return False
                scale = 1 / sqrt(left)
            root[i * d + j] = scale * left
    return True


cdef int root_by_slabs(Lower matrix, Lower root, Py_ssize_t d) except -1 nogil:
    cdef SlabRoom room
    cdef Doubles* slab = room.reserve(d)
    cdef Py_ssize_t first = 0, end = (d - 1) % SLAB_WIDTH + 1
    while end <= d:
        exchange_rows(slab, matrix, first, end, True)
        divide_slab(slab, first, root)
        if not substitute(slab, first, end - first, by_columns(<double*>slab, SLAB_WIDTH), True):
            return False
        exchange_rows(slab, root, first, end, False)
        first, end = end, end + SLAB_WIDTH
    return True


cdef inline int divide_lower(
    Lower by, const Lower* matrix, Lower out, Py_ssize_t d
) except -1 nogil:
    """out = inverse(by) matrix, where NULL is the identity.

    `out` may be `matrix`, or the other triangle of the array that holds `by`.
    """
    cdef Py_ssize_t i, j
    cdef double scale, given
    if d > TINY:
        return divide_by_slabs(by, matrix, out, d)
    for i in range(d):
        scale = 1 / cell(by, i, i)[0]
        for j in range(i + 1):
            given = cell(matrix[0], i, j)[0] if matrix else i == j
            cell(out, i, j)[0] = scale * (given - row_product(by, i, transposed(out), j, j, i))
    return 0


cdef int divide_by_slabs(Lower by, const Lower* matrix, Lower out, Py_ssize_t d) except -1 nogil:
    cdef SlabRoom room
    cdef Doubles* slab = room.reserve(d)
    cdef Py_ssize_t j, width, first = 0
    while first < d:
        width = min(d - first, <Py_ssize_t>SLAB_WIDTH)
        if matrix:
            exchange_columns(slab, onwards(matrix[0], first, first), d - first, width, True)
        else:
            clear_slab(slab, 0, d - first)
            for j in range(width):
                (<double*>slab)[j * SLAB_WIDTH + j] = 1
        divide_slab(slab, d - first, onwards(by, first, first))
        exchange_columns(slab, onwards(out, first, first), d - first, width, False)
        first += width
    return 0


cdef inline int square_lower(Lower matrix, Lower out, Py_ssize_t d) except -1 nogil:
    """Both triangles of out = matrix matrix'. The two may be the same."""
    cdef Py_ssize_t i, j
    if d > TINY:
        return square_by_slabs(matrix, out, d)
    for i in range(d - 1, -1, -1):
        for j in range(i, -1, -1):
            cell(out, i, j)[0] = cell(out, j, i)[0] = row_product(matrix, i, matrix, j, 0, j + 1)
    return 0


cdef int square_by_slabs(Lower matrix, Lower out, Py_ssize_t d) except -1 nogil:
    cdef SlabRoom room
    cdef Doubles* slab = room.reserve(d)
    cdef Py_ssize_t first, end = d
    while end:
        first = max(0, end - SLAB_WIDTH)
        exchange_rows(slab, matrix, first, end, True)
        multiply_slab(slab, end, matrix)
        exchange_rows(slab, out, first, end, False)
        exchange_rows(slab, transposed(out), first, end, False)
        end = first
    return 0


cdef inline double row_product(
    Lower a, Py_ssize_t i, Lower b, Py_ssize_t j, Py_ssize_t first, Py_ssize_t end
) noexcept nogil:
    """a[i, first:end] . b[j, first:end]"""
    cdef double result = 0
    cdef Py_ssize_t p
    for p in range(first, end):
        result += cell(a, i, p)[0] * cell(b, j, p)[0]
    return result


cdef inline void clear_lower(double* matrix, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(1, d):
        for j in range(i):
            matrix[i * d + j] = 0


cdef inline void subtract_multiple(
    double* target, double multiple, const double* source, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        target[j] -= multiple * source[j]
