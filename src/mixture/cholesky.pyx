"""Between covariances, precisions and the upper triangular U with U U' = precision.

LAPACK would do, but its threads keep spinning after a call and take cores from the next pass,
and for small matrices NumPy's overhead is most of an iteration.
"""
from libc.math cimport NAN
from libcpp.vector cimport vector

from triangular cimport *

cdef enum:
    BATCH = 32  # rows that `colour` takes at once


def factors(const double[:, :, ::1] covariances, double[:, :, ::1] out):
    """Write each covariance's U, or NaN where it has none."""
    cdef Py_ssize_t c, d = covariances.shape[1]
    cdef vector[double] root = vector[double](d * d)
    with nogil:
        for c in range(covariances.shape[0]):
            if factorise(&covariances[c, 0, 0], root.data(), d):
                invert(root.data(), &out[c, 0, 0], d)
            else:
                out[c, 0, 0] = NAN


def all_upper(const double[:, ::1] rows):
    """Whether the d x d matrices that these rows make up are all zero below their diagonals."""
    cdef Py_ssize_t i, j, count = 0, d = rows.shape[1]
    for i in range(rows.shape[0]):
        for j in range(i % d):
            count += rows[i, j] != 0
    return count == 0


def precisions(const double[:, :, ::1] factors, double[:, :, ::1] out):
    cdef Py_ssize_t c, d = factors.shape[1]
    cdef vector[double] line = vector[double](d)
    with nogil:
        for c in range(factors.shape[0]):
            outer_squares(&factors[c, 0, 0], True, &out[c, 0, 0], line.data(), d)


def covariances(const double[:, :, ::1] factors, double[:, :, ::1] out):
    cdef Py_ssize_t c, d = factors.shape[1]
    cdef vector[double] line = vector[double](d), root = vector[double](d * d)
    with nogil:
        for c in range(factors.shape[0]):
            invert(&factors[c, 0, 0], root.data(), d)
            outer_squares(root.data(), False, &out[c, 0, 0], line.data(), d)


def colour(double[:, ::1] rows, const double[::1] mean, const double[::1] factor):
    """In place, turn standard normal rows z into the x with U'(x - mean) = z.

    `factor` is U, its diagonal, or one value for the whole diagonal.
    """
    cdef Py_ssize_t batch, first, row, i, j, size, d = rows.shape[1]
    cdef bint matrix = factor.shape[0] == d * d
    cdef vector[double] columns = vector[double](d * BATCH)
    cdef double scale
    with nogil:
        for batch in range((rows.shape[0] + BATCH - 1) // BATCH):
            first = batch * BATCH
            size = min(<Py_ssize_t>BATCH, rows.shape[0] - first)
            for j in range(d):
                for row in range(size):
                    columns[j * BATCH + row] = rows[first + row, j]
                for i in range(j if matrix else 0):
                    subtract_multiple(
                        &columns[j * BATCH], factor[i * d + j], &columns[i * BATCH], BATCH
                    )
                scale = 1 / factor[j * d + j if matrix else j % factor.shape[0]]
                for row in range(BATCH):
                    columns[j * BATCH + row] *= scale
                for row in range(size):
                    rows[first + row, j] = columns[j * BATCH + row] + mean[j]
                for row in range(size, BATCH):
                    columns[j * BATCH + row] = 0
