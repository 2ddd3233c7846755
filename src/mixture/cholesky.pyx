"""Cholesky factors of stacks of matrices, and random rows from them.

LAPACK would do, but its threads keep spinning after a call and take cores from the next pass,
and for small matrices NumPy's overhead is most of an iteration.
"""
from libc.math cimport INFINITY, M_PI, NAN, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from simd cimport *
from tiles cimport expect

include "triangular.pxi"
include "drawing.pxi"

ctypedef int (*Conversion)(const double* given, double* out, Py_ssize_t d) except -1 nogil


cdef convert(Conversion conversion, const double[:, :, ::1] stack, double[:, :, ::1] out):
    """A matrix that cannot be converted gets NaN in its first entry."""
    cdef Py_ssize_t c
    with nogil:
        for c in range(stack.shape[0]):
            if not conversion(&stack[c, 0, 0], &out[c, 0, 0], stack.shape[1]):
                out[c, 0, 0] = NAN


def factors(covariances, out):
    convert(find_factor, covariances, out)


def precisions(factors, out):
    convert(find_precision, factors, out)


def covariances(factors, out):
    convert(find_covariance, factors, out)


def all_upper(const double[:, ::1] rows):
    """Whether the d x d matrices that these rows make up are all zero below their diagonals."""
    cdef Py_ssize_t i, j, count = 0, d = rows.shape[1]
    for i in range(rows.shape[0]):
        for j in range(i % d):
            count += rows[i, j] != 0
    return count == 0
