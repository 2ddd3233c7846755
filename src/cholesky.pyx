"""Between covariances, precisions and the upper triangular U with U U' = precision.

LAPACK would do, but its threads keep spinning after a call and take cores from the next pass,
and for small matrices NumPy's overhead is most of an iteration.
"""
from libc.math cimport NAN
from libcpp.vector cimport vector

from triangular cimport *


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
