# The passes of greedy k-means++. `nearest` is each row's squared distance from the seeds so far.

SEEDING_STRETCH = TILE_ROWS


def try_seeds(
    Centres centres, block, const double[::1] row_weights, real[::1] nearest,
    double[:, ::1] potentials,
):
    """Accept the first centre as a seed, and try each centre as the next.

    potentials[tile, c] is the tile's weighted total of `nearest`, were centre c a seed too.
    """
    cdef Matrix X = borrow(block)
    cdef const double* given = address(row_weights, X.n)
    cdef vector[Lanes] columns = vector[Lanes](X.d * VECTORS)
    cdef vector[Lanes] table = vector[Lanes](centres.k * VECTORS)
    cdef Lanes weights[VECTORS]
    cdef real* accepted = <real*>table.data()
    cdef real* before
    cdef Lanes least, potential
    cdef Py_ssize_t start = 0, rows, c, i, v
    expect(X.d == centres.d and nearest.shape[0] == X.n and potentials.shape[1] == centres.k)
    expect(potentials.shape[0] * TILE_ROWS >= X.n)
    with nogil:
        while start < X.n:
            rows = centres.fill_table(&X, start, columns.data(), table.data())
            load_weights(given, start, rows, weights)
            before = &nearest[start]
            for i in range(rows):
                before[i] = accepted[i] = min(before[i], accepted[i])
            for c in range(centres.k):
                potential = 0.0
                for v in range(vectors_for(rows)):
                    least = minimum(table[v], table[c * VECTORS + v])
                    potential += weights[v] * if_less(0.0, weights[v], least, 0.0)  # not 0 * inf
                potentials[start // TILE_ROWS, c] = total(potential)
            start += rows


def find_seed(
    Centres winner, block, const double[::1] row_weights, const real[::1] nearest, double target
):
    """The row at which the weighted total of `nearest`, with `winner` a seed, passes `target`."""
    cdef Matrix X = borrow(block)
    cdef const double* weights = address(row_weights, X.n)
    cdef Py_ssize_t row, last = 0
    cdef double mass
    expect(X.d == winner.d and nearest.shape[0] == X.n)
    for row in range(X.n):
        mass = min(<double>nearest[row], winner.squared(&X, row, 0))
        mass *= weights[row] if weights else 1
        target -= mass
        if mass > 0:
            last = row
            if target < 0:
                break
    return last
