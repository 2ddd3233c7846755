"""The EM pass over a block of rows, tile by tile.

`Densities` (densities.pxi) turns a tile into log-densities and responsibilities. `Moments`
(moments.pxi, sums.pxi) adds them up. This file holds the workspace that they share.
"""
cimport cython
from libc.math cimport INFINITY, M_PI, fabs, log, sqrt
from libc.stdint cimport uint8_t, uint64_t
from libcpp.vector cimport vector

from simd cimport *
from tiles cimport *

import numpy as np


cpdef enum Form:
    # How a model's factors, and its scatter, are laid out.
    FULL       # a d x d matrix for each component
    SHARED     # one d x d matrix
    DIAGONAL   # d values for each component
    ISOTROPIC  # one factor for each component; scatter as DIAGONAL


@cython.final
cdef class Tile:
    """One thread's workspace. Every array has VECTORS vectors to a line."""
    cdef Py_ssize_t rows, vectors
    cdef Ahead ahead
    cdef vector[Lanes] columns  # the data, a line for each column
    cdef vector[Lanes] table    # a line for each component: log-density, then exp(that - peak)
    cdef vector[Lanes] peak     # each row's greatest log-density
    cdef vector[Lanes] mass     # each row's sum of exp(log-density - peak)
    cdef vector[Lanes] scale    # responsibility times row weight = table * scale
    cdef vector[Lanes] weights
    cdef vector[Lanes] centred, whitened
    # For each component, the vectors in which some row has a responsibility, and their number.
    cdef vector[uint8_t] active
    cdef vector[int] n_active

    def __cinit__(self, Py_ssize_t k, Py_ssize_t d):
        cdef Py_ssize_t padded = round_up(d, 16)
        self.columns.resize(padded * VECTORS)
        clear(self.columns.data() + d * VECTORS, (padded - d) * VECTORS)
        self.table.resize(k * VECTORS)
        self.peak.resize(VECTORS)
        self.mass.resize(VECTORS)
        self.scale.resize(VECTORS)
        self.weights.resize(VECTORS)
        self.centred.resize(d * STRIP)
        self.whitened.resize(padded * VECTORS)
        self.active.resize(k * VECTORS)
        self.n_active.resize(k)

    cdef void read(self, const Matrix* X, const double* weights, Py_ssize_t start) noexcept nogil:
        self.rows = load_columns(X, start, self.columns.data())
        self.vectors = vectors_for(self.rows)
        self.ahead = plan_ahead(X, start, (self.n_active.size() // GROUP + 1) * (VECTORS // STRIP))
        load_weights(weights, start, self.rows, self.weights.data())

    cdef inline int list_active(self, Py_ssize_t c, real margin) noexcept nogil:
        """List the vectors where component c's line of the table exceeds peak + margin."""
        cdef const Lanes* line = &self.table[c * VECTORS]
        cdef const Lanes* peak = self.peak.data()
        cdef uint8_t* active = &self.active[c * VECTORS]
        cdef int v, count = 0
        for v in range(self.vectors):
            active[count] = v
            count += less_bits(margin, line[v] - peak[v]) != 0
        self.n_active[c] = count
        return count


include "densities.pxi"
include "sums.pxi"
include "moments.pxi"
