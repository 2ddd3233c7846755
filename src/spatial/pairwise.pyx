"""Jobs that need all pairs of distances, made on the fly: a strip of points against the others."""
cimport cython
from libc.math cimport INFINITY
from libcpp.algorithm cimport pop_heap, push_heap
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from metric cimport *
from simd cimport *
from tiles cimport *

import numpy as np

include "matching.pxi"

cdef enum:
    QUERIES = STRIP * WIDTH
    LINES = 32


@cython.final
cdef class Strip:
    """A few query points across the lanes, and their distances from a run of other points.

    For PRECOMPUTED, `points` is the matrix, with a row for each query.
    """
    cdef Matrix points
    cdef Metric metric
    cdef Py_ssize_t queries[QUERIES]
    cdef vector[Lanes] columns
    cdef vector[Lanes] lines  # [i * STRIP + v]: the queries' distances from the run's i-th point

    def __cinit__(self, points, int metric):
        self.points, self.metric = borrow(points), <Metric>metric
        if metric != PRECOMPUTED:
            expect(not self.points.single and (self.points.column_step == 1 or self.points.d == 1))
            self.columns.resize(self.points.d * STRIP)
        self.lines.resize((LINES + GROUP) * STRIP)

    cdef inline const double* point(self, Py_ssize_t index) noexcept nogil:
        return <const double*>self.points.data + index * self.points.row_step

    cdef void choose(self, const Py_ssize_t* queries, Py_ssize_t count) noexcept nogil:
        """Take up to QUERIES points; copies of the last fill the strip."""
        cdef Py_ssize_t i, j
        for i in range(QUERIES):
            self.queries[i] = queries[min(i, count - 1)]
            for j in range(self.points.d if self.metric != PRECOMPUTED else 0):
                (<real*>self.columns.data())[j * QUERIES + i] = self.point(self.queries[i])[j]

    cdef inline void add_up(
        self, const Py_ssize_t* others, Py_ssize_t count, bint manhattan
    ) noexcept nogil:
        cdef Lanes sums[GROUP][STRIP]
        cdef const double* points[GROUP]
        cdef const Lanes* columns = self.columns.data()
        cdef Lanes* lines = self.lines.data()
        cdef Py_ssize_t j, first = 0
        cdef int g, v
        while first < count:
            for g in range(GROUP):
                points[g] = self.point(others[min(first + g, count - 1)])
                clear(sums[g], STRIP)
            for j in range(self.points.d):
                for g in range(GROUP):
                    for v in range(STRIP):
                        add_term(&sums[g][v], columns[j * STRIP + v] - points[g][j], manhattan)
            for g in range(GROUP):
                for v in range(STRIP):
                    if not manhattan and self.metric == EUCLIDEAN:  # overlaps the next sums
                        sums[g][v] = square_root(sums[g][v])
                    lines[(first + g) * STRIP + v] = sums[g][v]
            first += GROUP

    cdef const Lanes* measure(self, const Py_ssize_t* others, Py_ssize_t count) noexcept nogil:
        """The lines for up to LINES other points."""
        cdef real* values = <real*>self.lines.data()
        cdef Py_ssize_t i, q
        if self.metric == PRECOMPUTED:
            for q in range(QUERIES):
                for i in range(count):
                    values[i * QUERIES + q] = <real>entry(&self.points, self.queries[q], others[i])
        elif self.metric == MANHATTAN:
            self.add_up(others, count, True)
        else:
            self.add_up(others, count, False)
            for i in range(count * STRIP if self.metric != EUCLIDEAN else 0):
                self.lines[i] = finish(self.lines[i], self.metric)
        return self.lines.data()

    cdef inline const Lanes* line(
        self, const Py_ssize_t* order, Py_ssize_t first, Py_ssize_t i, Py_ssize_t end
    ) noexcept nogil:
        """The line for order[i], while i counts up from `first` to `end`."""
        cdef size_t place = <size_t>(i - first) % LINES
        if place == 0:
            self.measure(order + i, min(<Py_ssize_t>LINES, end - i))
        return self.lines.data() + place * STRIP


def two_nearest(
    points, int metric, const Py_ssize_t[::1] queries, const Py_ssize_t[::1] others,
    int[::1] labels, double[::1] nearest, double[::1] second,
):
    """For each query, which of the others is nearest, how near, and how near the next one is."""
    cdef Strip strip = Strip(points, metric)
    cdef Lanes best[3][STRIP]
    cdef const Lanes* line
    cdef Py_ssize_t first = 0, count, i, v
    expect(queries.shape[0] == labels.shape[0] == nearest.shape[0] == second.shape[0])
    with nogil:
        while first < queries.shape[0]:
            count = min(<Py_ssize_t>QUERIES, queries.shape[0] - first)
            strip.choose(&queries[first], count)
            for v in range(STRIP):
                best[0][v], best[1][v], best[2][v] = 0.0, INFINITY, INFINITY
            for i in range(others.shape[0]):
                line = strip.line(&others[0], 0, i, others.shape[0])
                for v in range(STRIP):
                    best[2][v] = minimum(best[2][v], maximum(best[1][v], line[v]))
                    best[0][v] = if_less(line[v], best[1][v], <real>i, best[0][v])
                    best[1][v] = minimum(best[1][v], line[v])
            for i in range(count):
                labels[first + i] = <int>(<real*>best[0])[i]
                nearest[first + i], second[first + i] = (<real*>best[1])[i], (<real*>best[2])[i]
            first += count


# Below, `order` lists the points group by group, and group c is order[starts[c] : starts[c + 1]].

def separations(
    points, int metric, const Py_ssize_t[::1] order, const Py_ssize_t[::1] starts,
    const Py_ssize_t[::1] queries, const int[::1] labels, bint extremes, double[:, ::1] out,
):
    """For each query: its total distance within its group, and its least mean distance to another.

    With `extremes`: its greatest distance within its group, and its least to another.
    """
    cdef Strip strip = Strip(points, metric)
    cdef Lanes own[STRIP]
    cdef Lanes inner[STRIP]
    cdef Lanes outer[STRIP]
    cdef Lanes sums[STRIP]
    cdef Lanes least[STRIP]
    cdef Lanes away
    cdef const Lanes* line
    cdef Py_ssize_t first = 0, count, c, i, v
    expect(out.shape[0] == queries.shape[0] and out.shape[1] == 2)
    with nogil:
        while first < queries.shape[0]:
            count = min(<Py_ssize_t>QUERIES, queries.shape[0] - first)
            strip.choose(&queries[first], count)
            for i in range(QUERIES):
                (<real*>own)[i] = labels[strip.queries[i]]
            for v in range(STRIP):
                inner[v], outer[v] = 0.0, INFINITY
            for c in range(starts.shape[0] - 1):
                for v in range(STRIP):
                    sums[v], least[v] = 0.0, INFINITY
                for i in range(starts[c], starts[c + 1]):
                    line = strip.line(&order[0], 0, i, order.shape[0])
                    for v in range(STRIP):
                        if extremes:
                            sums[v] = maximum(sums[v], line[v])
                            least[v] = minimum(least[v], line[v])
                        else:
                            sums[v] += line[v]
                for v in range(STRIP):
                    if not extremes:
                        least[v] = sums[v] * <real>(1.0 / (starts[c + 1] - starts[c]))
                    away = absolute(own[v] - <real>c)
                    inner[v] = if_less(away, 0.5, sums[v], inner[v])
                    outer[v] = if_less(away, 0.5, outer[v], minimum(outer[v], least[v]))
            for i in range(count):
                out[first + i, 0], out[first + i, 1] = (<real*>inner)[i], (<real*>outer)[i]
            first += count


def between_groups(
    points, int metric, const Py_ssize_t[::1] order, const Py_ssize_t[::1] starts,
    Py_ssize_t low, Py_ssize_t high, bint greatest, double[::1] condensed,
):
    """Fill rows low to high of a zeroed condensed matrix: the groups' mean or greatest distance."""
    cdef Strip strip = Strip(points, metric)
    cdef Lanes sums[STRIP]
    cdef Py_ssize_t rows[QUERIES]
    cdef Py_ssize_t groups[QUERIES]
    cdef double shares[QUERIES]
    cdef const Lanes* line
    cdef double* cell
    cdef double value, share
    cdef Py_ssize_t m = starts.shape[0] - 1, first = starts[low], a = low, count, b, i, q, v
    expect(condensed.shape[0] == m * (m - 1) // 2)
    with nogil:
        while first < starts[high]:
            count = min(<Py_ssize_t>QUERIES, starts[high] - first)
            strip.choose(&order[first], count)
            for q in range(count):
                a += first + q == starts[a + 1]
                groups[q], rows[q] = a, a * (2 * m - a - 3) // 2 - 1
                shares[q] = 1.0 / (starts[a + 1] - starts[a])
            for b in range(groups[0] + 1, m):
                clear(sums, STRIP)
                for i in range(starts[b], starts[b + 1]):
                    line = strip.line(&order[0], starts[groups[0] + 1], i, order.shape[0])
                    for v in range(STRIP):
                        if greatest:
                            sums[v] = maximum(sums[v], line[v])
                        else:
                            sums[v] += line[v]
                share = 1.0 / (starts[b + 1] - starts[b])
                for q in range(count):
                    if groups[q] < b:
                        cell, value = &condensed[rows[q] + b], (<real*>sums)[q]
                        cell[0] = (
                            max(cell[0], value) if greatest else cell[0] + value * share * shares[q]
                        )
            first += count


def best_swaps(
    points, int metric, const Py_ssize_t[::1] order, const Py_ssize_t[::1] starts,
    const double[:, ::1] state, const Py_ssize_t[::1] medoids, const double[:, ::1] groups,
    const Py_ssize_t[::1] candidates, double[::1] changes, int[::1] replaced,
):
    """For each candidate, the medoid that it best replaces and the change in the total distance.

    As in FasterPAM (Schubert and Rousseeuw 2021), one pass serves all medoids: a point that is
    nearer the candidate gains whichever medoid goes, and any other loses only if its own does.
    `state` holds each point's (weight, nearest, second nearest distance), in `order`. `groups`
    holds each medoid's (reach, loss): a candidate further than its reach attracts none of its
    points, and then they lose `loss` if it goes.
    """
    cdef Strip strip = Strip(points, metric)
    cdef Lanes gain[STRIP]
    cdef Lanes loss[STRIP]
    cdef Lanes least[STRIP]
    cdef Lanes which[STRIP]
    cdef Lanes change
    cdef const Lanes* line
    cdef unsigned near
    cdef Py_ssize_t first = 0, count, c, i, v
    expect(candidates.shape[0] == changes.shape[0] == replaced.shape[0])
    with nogil:
        while first < candidates.shape[0]:
            count = min(<Py_ssize_t>QUERIES, candidates.shape[0] - first)
            strip.choose(&candidates[first], count)
            for v in range(STRIP):
                gain[v], least[v], which[v] = 0.0, INFINITY, 0.0
            for c in range(medoids.shape[0]):
                line, near = strip.measure(&medoids[c], 1), 0
                for v in range(STRIP):
                    near |= less_bits(line[v], groups[c, 0])
                for v in range(STRIP):
                    loss[v] = 0 if near else groups[c, 1]
                for i in range(starts[c], starts[c + 1] if near else 0):
                    line = strip.line(&order[0], starts[c], i, starts[c + 1])
                    for v in range(STRIP):
                        change = minimum(line[v], state[i, 2]) - state[i, 1]
                        gain[v] += minimum(change, 0.0) * state[i, 0]
                        loss[v] += maximum(change, 0.0) * state[i, 0]
                for v in range(STRIP):
                    which[v] = if_less(loss[v], least[v], <real>c, which[v])
                    least[v] = minimum(least[v], loss[v])
            for i in range(count):
                changes[first + i] = (<real*>gain)[i] + (<real*>least)[i]
                replaced[first + i] = <int>(<real*>which)[i]
            first += count
