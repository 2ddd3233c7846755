"""K-means over a block of rows: nearest centres with Hamerly's bounds, and group sums.

Distances come from coordinate differences, so offsets cost no accuracy. A call that the lanes'
rounding could have decided wrongly is made again in float64.
"""
cimport cython
from cython cimport floating
from libc.math cimport INFINITY, sqrt
from libcpp.vector cimport vector

from simd cimport *
from tiles cimport *

cdef double EPSILON = 1.2e-7 if SINGLE else 2.3e-16


cdef inline void add_offset(
    const floating* x, Py_ssize_t step, Py_ssize_t d, const double* centre, double weight,
    double* sums,
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(d):
        sums[j] += weight * (x[j * step] - centre[j])


cdef inline double squared_offset(
    const floating* x, Py_ssize_t step, Py_ssize_t d, const double* centre
) noexcept nogil:
    cdef double parts[4]
    cdef double gap, rest = 0
    cdef Py_ssize_t i, j
    for j in range(4):
        parts[j] = 0
    for i in range(d >> 2):
        for j in range(4):
            gap = x[(4 * i + j) * step] - centre[4 * i + j]
            parts[j] += gap * gap
    for j in range(d & ~3, d):
        gap = x[j * step] - centre[j]
        rest += gap * gap
    return (parts[0] + parts[1]) + (parts[2] + parts[3]) + rest


cdef inline bint all_positive(const Lanes* x, Py_ssize_t rows) noexcept nogil:
    cdef unsigned bits = (1 << WIDTH) - 1
    cdef Py_ssize_t v
    for v in range(vectors_for(rows)):
        bits &= less_bits(0.0, x[v])
    return bits == (1 << WIDTH) - 1


@cython.final
cdef class Centres:
    """Centres laid out for the loops. They never change, so threads can share them.

    `sums` has a line for each centre: the weighted sum of x - centre, the weight, and the count
    of rows with a weight.
    """
    cdef Py_ssize_t k, d
    cdef vector[real] rounded
    cdef vector[double] exact
    cdef real slack, relative_slack  # bounds on the error of a distance in the lanes

    def __cinit__(self, const double[:, :] centres):
        cdef Py_ssize_t c, j
        cdef double error, worst = 0
        self.k, self.d = centres.shape[0], centres.shape[1]
        self.rounded.resize(self.k * self.d)
        self.exact.resize(self.k * self.d)
        for c in range(self.k):
            error = 0
            for j in range(self.d):
                self.exact[c * self.d + j] = centres[c, j]
                self.rounded[c * self.d + j] = <real>centres[c, j]
                error += (centres[c, j] - <real>centres[c, j]) ** 2
            worst = max(worst, error)
        self.slack = <real>(1.01 * sqrt(worst) + 1e-18 * SINGLE)
        self.relative_slack = <real>(EPSILON * (self.d + 8) / 2)

    cdef inline double squared(self, const Matrix* X, Py_ssize_t row, Py_ssize_t c) noexcept nogil:
        cdef const double* centre = &self.exact[c * self.d]
        row *= X.row_step
        if X.single:
            return squared_offset(<const float*>X.data + row, X.column_step, X.d, centre)
        return squared_offset(<const double*>X.data + row, X.column_step, X.d, centre)

    cdef inline void add_row(
        self, const Matrix* X, Py_ssize_t row, Py_ssize_t c, double weight, double* sums
    ) noexcept nogil:
        cdef const double* centre = &self.exact[c * self.d]
        sums += c * (X.d + 2)
        row *= X.row_step
        if X.single:
            add_offset(<const float*>X.data + row, X.column_step, X.d, centre, weight, sums)
        else:
            add_offset(<const double*>X.data + row, X.column_step, X.d, centre, weight, sums)
        sums[X.d] += weight
        sums[X.d + 1] += (weight > 0) - (weight < 0)

    cdef Py_ssize_t nearest_exactly(self, const Matrix* X, Py_ssize_t row) noexcept nogil:
        """The first of the nearest centres; -1 if no distance is finite."""
        cdef Py_ssize_t c, best = -1
        cdef double distance, least = INFINITY
        for c in range(self.k):
            distance = self.squared(X, row, c)
            if distance < least:
                best, least = c, distance
        return best

    cdef inline void compare(
        self, const Lanes* strip, Py_ssize_t first, int count, Lanes* label, Lanes* least,
        Lanes* second,
    ) noexcept nogil:
        cdef Lanes sums[GROUP * STRIP]
        cdef Lanes x
        cdef int c, v
        squared_distances(strip, self.d, &self.rounded[first * self.d], NULL, count, sums)
        for c in range(count):
            for v in range(STRIP):
                x = sums[c * STRIP + v]
                second[v] = minimum(second[v], maximum(least[v], x))
                label[v] = if_less(x, least[v], <real>(first + c), label[v])
                least[v] = minimum(least[v], x)

    cdef void find_nearest(
        self, const Lanes* columns, Py_ssize_t rows, Ahead ahead, Lanes* labels, Lanes* squares,
        Lanes* leads,
    ) noexcept nogil:
        """Each row's nearest centre, its square, and how much further the next surely is."""
        cdef Lanes label[STRIP]
        cdef Lanes least[STRIP]
        cdef Lanes second[STRIP]
        cdef Lanes near, far
        cdef Py_ssize_t strip, c, v
        for strip in range(vectors_for(rows) // STRIP):
            look_ahead(&ahead)
            for v in range(STRIP):
                label[v], least[v], second[v] = 0.0, INFINITY, INFINITY
            for c in range(self.k // GROUP):
                self.compare(columns + strip * STRIP, c * GROUP, GROUP, label, least, second)
            for c in range(self.k - self.k % GROUP, self.k):
                self.compare(columns + strip * STRIP, c, 1, label, least, second)
            for v in range(STRIP):
                near = square_root(least[v]) * (1.0 + self.relative_slack) + self.slack
                far = square_root(minimum(second[v], 1e38 if SINGLE else 1e308))
                leads[strip * STRIP + v] = far * (1.0 - self.relative_slack) - self.slack - near
                labels[strip * STRIP + v], squares[strip * STRIP + v] = label[v], least[v]

    def assign(
        self, block, const double[::1] row_weights, int[::1] labels, double[:, ::1] sums=None,
        double[::1] safe_until=None, const double[::1] drift=None,
    ):
        """Give rows their nearest centres, moving them in `sums` from their old labels (-1: none).

        drift[c] is how much the centres' moves so far may have cut the lead of centre c over any
        other. A row is looked at only once that passes its `safe_until`. Returns None if a
        distance is not finite; else, with `sums`, the inertia of the rows that were looked at.
        """
        cdef Matrix X = borrow(block)
        cdef const double* weights = address(row_weights, X.n)
        cdef vector[Lanes] columns = vector[Lanes](self.d * VECTORS)
        cdef Lanes found[3][VECTORS]
        cdef const real* nearest = <real*>found[0]
        cdef const real* squares = <real*>found[1]
        cdef const real* leads = <real*>found[2]
        cdef Py_ssize_t chosen[TILE_ROWS]
        cdef Py_ssize_t row, i, c, count, scanned = 0
        cdef double weight, lead, inertia = 0
        cdef bint bounded = drift is not None, summing = sums is not None
        cdef Ahead ahead
        expect(X.d == self.d and labels.shape[0] == X.n)
        expect(not summing or sums.shape[0] == self.k and sums.shape[1] == self.d + 2)
        expect(not bounded or safe_until.shape[0] == X.n and drift.shape[0] == self.k)
        with nogil:
            while scanned < X.n and inertia < INFINITY:
                count = 0 if bounded else min(<Py_ssize_t>TILE_ROWS, X.n - scanned)
                for i in range(count):
                    chosen[i] = scanned + i
                scanned += count
                while scanned < X.n and count < TILE_ROWS:
                    chosen[count] = scanned
                    count += safe_until[scanned] <= drift[max(labels[scanned], 0)]
                    scanned += 1
                if count == 0:
                    break
                if count == TILE_ROWS and chosen[count - 1] - chosen[0] < count:
                    load_columns(&X, chosen[0], columns.data())
                    ahead = plan_ahead(&X, chosen[0], VECTORS // STRIP)
                else:
                    load_chosen(&X, chosen, count, columns.data())
                    ahead = Ahead(NULL, 0, 0, 0)
                self.find_nearest(columns.data(), count, ahead, found[0], found[1], found[2])
                if not summing and not bounded and all_positive(found[2], count):
                    for i in range(count):
                        (&labels[scanned - count])[i] = <int>nearest[i]
                    continue
                for i in range(count):
                    row, c, lead = chosen[i], <int>nearest[i], leads[i]
                    weight = weights[row] if weights else 1
                    if lead > 0:
                        inertia += weight * squares[i]
                    else:
                        c, lead = self.nearest_exactly(&X, row), 0
                        if c < 0:
                            inertia = INFINITY
                            break
                        inertia += weight * self.squared(&X, row, c)
                    if summing and c != labels[row]:
                        if labels[row] >= 0:
                            self.add_row(&X, row, labels[row], -weight, &sums[0, 0])
                        self.add_row(&X, row, c, weight, &sums[0, 0])
                    labels[row] = c
                    if bounded:
                        safe_until[row] = drift[c] + lead
        return inertia if inertia < INFINITY else None

    def add_up(
        self, block, const double[::1] row_weights, const int[::1] labels, double[:, ::1] sums
    ):
        """Add labelled rows to `sums`."""
        cdef Matrix X = borrow(block)
        cdef const double* weights = address(row_weights, X.n)
        cdef Py_ssize_t row
        expect(X.d == self.d and labels.shape[0] == X.n)
        expect(sums.shape[0] == self.k and sums.shape[1] == self.d + 2)
        with nogil:
            for row in range(X.n):
                self.add_row(&X, row, labels[row], weights[row] if weights else 1, &sums[0, 0])

    def residuals(self, block, const int[::1] labels, double[::1] out):
        """Write each row's squared distance from its own centre, in float64."""
        cdef Matrix X = borrow(block)
        cdef Py_ssize_t row
        expect(X.d == self.d and labels.shape[0] == X.n == out.shape[0])
        with nogil:
            for row in range(X.n):
                out[row] = self.squared(&X, row, labels[row])

    cdef void fill_table(self, const Lanes* columns, Py_ssize_t rows, Lanes* table) noexcept nogil:
        """A line of squared distances for each centre."""
        cdef Lanes sums[GROUP * STRIP]
        cdef Py_ssize_t strip, left, c, g, v, count, d = self.d
        for strip in range(vectors_for(rows) // STRIP):
            c, left = 0, strip * STRIP
            while c < self.k:
                count = GROUP if c + GROUP <= self.k else 1
                if count == GROUP:
                    squared_distances(columns + left, d, &self.rounded[c * d], NULL, GROUP, sums)
                else:
                    squared_distances(columns + left, d, &self.rounded[c * d], NULL, 1, sums)
                for g in range(count):
                    for v in range(STRIP):
                        table[(c + g) * VECTORS + left + v] = sums[g * STRIP + v]
                c += count

    def distances(self, block, real[:, ::1] out):
        """Write each row's distance from each centre. Return whether all are finite."""
        cdef Matrix X = borrow(block)
        cdef vector[Lanes] columns = vector[Lanes](self.d * VECTORS)
        cdef vector[Lanes] table = vector[Lanes](self.k * VECTORS)
        cdef Lanes zero = 0.0
        cdef Py_ssize_t start = 0, rows, c, v
        expect(X.d == self.d and out.shape[0] == X.n and out.shape[1] == self.k)
        with nogil:
            while start < X.n:
                rows = load_columns(&X, start, columns.data())
                self.fill_table(columns.data(), rows, table.data())
                for c in range(self.k):
                    for v in range(c * VECTORS, c * VECTORS + vectors_for(rows)):
                        table[v] = square_root(table[v])
                        zero += table[v] * 0.0
                transpose(<real*>table.data(), TILE_ROWS, &out[start, 0], self.k, self.k, rows)
                start += rows
        return total(zero) == 0


include "seeding.pxi"
include "fuzzy.pxi"
