"""K-means over a block of rows: nearest centres, their sums, and the passes of k-means++.

Distances come from coordinate differences, so offsets cost no accuracy.
"""
cimport cython
from cython cimport floating
from libc.math cimport INFINITY
from libcpp.vector cimport vector

from simd cimport *
from tiles cimport *


cdef inline void add_rows(
    const floating* source, const Matrix* X, Py_ssize_t rows, const real* labels,
    const real* weights, const real* centres, double* sums,
) noexcept nogil:
    """sums[label] += weight * (x - centre, 1)."""
    cdef Py_ssize_t i, j, c, d = X.d, row_step = X.row_step, column_step = X.column_step
    cdef double weight
    for i in range(rows):
        c, weight = <int>labels[i], weights[i]
        for j in range(d):
            sums[c * (d + 1) + j] += weight * (
                <double>source[i * row_step + j * column_step] - centres[c * d + j]
            )
        sums[c * (d + 1) + d] += weight


@cython.final
cdef class Centres:
    """Centres laid out for the loops. They never change, so threads can share them."""
    cdef Py_ssize_t k, d
    cdef vector[real] centres

    def __cinit__(self, const double[:, :] centres):
        cdef Py_ssize_t c, j
        self.k, self.d = centres.shape[0], centres.shape[1]
        self.centres.resize(self.k * self.d)
        for c in range(self.k):
            for j in range(self.d):
                self.centres[c * self.d + j] = <real>centres[c, j]

    cdef void find_nearest(
        self, const Lanes* columns, Py_ssize_t vectors, Lanes* labels, Lanes* distances
    ) noexcept nogil:
        """Each row's nearest centre (the first wins a tie) and squared distance."""
        cdef Lanes sums[STRIP]
        cdef Lanes label[STRIP]
        cdef Lanes least[STRIP]
        cdef const real* centres = self.centres.data()
        cdef Py_ssize_t strip, c, v, d = self.d
        for strip in range(vectors // STRIP):
            for v in range(STRIP):
                label[v], least[v] = 0.0, INFINITY
            for c in range(self.k):
                squared_distances(columns + strip * STRIP, d, centres + c * d, NULL, 1, sums)
                for v in range(STRIP):
                    label[v] = if_less(sums[v], least[v], <real>c, label[v])
                    least[v] = minimum(least[v], sums[v])
            for v in range(STRIP):
                labels[strip * STRIP + v], distances[strip * STRIP + v] = label[v], least[v]

    def assign(
        self, block, const double[::1] row_weights, Py_ssize_t[::1] labels_out,
        double[::1] distances_out, double[:, ::1] sums,
    ):
        """Write labels and squared distances. Unless `sums` is None, add to it as add_rows does."""
        cdef Matrix X = borrow(block)
        cdef const double* given = address(row_weights, X.n)
        cdef vector[Lanes] columns = vector[Lanes](self.d * VECTORS)
        cdef Lanes labels[VECTORS]
        cdef Lanes distances[VECTORS]
        cdef Lanes weights[VECTORS]
        cdef Py_ssize_t start = 0, rows, i
        cdef bint summing = sums is not None
        expect(X.d == self.d and labels_out.shape[0] == X.n == distances_out.shape[0])
        expect(not summing or sums.shape[0] == self.k and sums.shape[1] == self.d + 1)
        with nogil:
            while start < X.n:
                rows = load_columns(&X, start, columns.data())
                self.find_nearest(columns.data(), vectors_for(rows), labels, distances)
                for i in range(rows):
                    labels_out[start + i] = <int>(<real*>labels)[i]
                    distances_out[start + i] = (<real*>distances)[i]
                load_weights(given, start, rows, weights)
                if summing and X.single:
                    add_rows(
                        <const float*>X.data + start * X.row_step, &X, rows, <real*>labels,
                        <real*>weights, self.centres.data(), &sums[0, 0],
                    )
                elif summing:
                    add_rows(
                        <const double*>X.data + start * X.row_step, &X, rows, <real*>labels,
                        <real*>weights, self.centres.data(), &sums[0, 0],
                    )
                start += rows

    def try_each(
        self, block, const double[::1] row_weights, const real[::1] nearest, real[:, :] lowered,
        double[::1] potentials,
    ):
        """Try each centre as the next seed, given each row's squared distance to the seeds so far.

        lowered[c] = min(nearest, squared distance to c); potentials[c] gains its weighted sum.
        """
        cdef Matrix X = borrow(block)
        cdef const double* given = address(row_weights, X.n)
        cdef vector[Lanes] columns = vector[Lanes](self.d * VECTORS)
        cdef Lanes before[VECTORS]
        cdef Lanes after[VECTORS]
        cdef Lanes weights[VECTORS]
        cdef Lanes sums[STRIP]
        cdef Lanes potential
        cdef Py_ssize_t start = 0, rows, strip, first, c, i, v, d = self.d
        expect(X.d == d and nearest.shape[0] == X.n == lowered.shape[1])
        expect(lowered.shape[0] == self.k == potentials.shape[0])
        expect(X.n == 1 or lowered.strides[1] == sizeof(real))
        clear(before, VECTORS)
        with nogil:
            while start < X.n:
                rows = load_columns(&X, start, columns.data())
                load_weights(given, start, rows, weights)
                for i in range(rows):
                    (<real*>before)[i] = nearest[start + i]
                for c in range(self.k):
                    potential = 0.0
                    for strip in range(vectors_for(rows) // STRIP):
                        first = strip * STRIP
                        squared_distances(&columns[first], d, &self.centres[c * d], NULL, 1, sums)
                        for v in range(STRIP):
                            after[first + v] = minimum(before[first + v], sums[v])
                            potential += weights[first + v] * after[first + v]
                    potentials[c] += total(potential)
                    for i in range(rows):
                        (&lowered[c, start])[i] = (<real*>after)[i]
                start += rows
