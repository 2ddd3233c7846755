# Positive definite systems, one in each lane, by Cholesky's method in blocks.

cdef enum:
    SIDE = 3 + REGISTERS // 32  # of a square block that stays in registers


cdef inline Lanes any_logarithm(Lanes x) noexcept nogil:
    return if_less(x, 1.0, -1.0, 1.0) * logarithm(maximum(x, 1.0 / x))


cdef inline void dot_rows(
    const Lanes* a, const Lanes* b, Py_ssize_t step, Py_ssize_t first, Py_ssize_t end, Lanes* block
) noexcept nogil:
    """block[i, j] = the sum of a[i, p] b[j, p], for p from `first` up to `end`."""
    cdef Py_ssize_t p
    cdef int i, j
    clear(block, SIDE * SIDE)
    for p in range(first, end):
        for i in range(SIDE):
            for j in range(SIDE):
                block[i * SIDE + j] += a[i * step + p] * b[j * step + p]


cdef inline void eliminate(
    Lanes* rows, const Lanes* pivots, Py_ssize_t step, Py_ssize_t first, Py_ssize_t left,
    bint diagonal,
) noexcept nogil:
    """Solve Y L' = `rows` for the block at column `left`. Both are zero before column `first`.

    `pivots` are L's rows from `left` on. On the `diagonal` they are `rows`, and this finds them.
    """
    cdef Lanes block[SIDE * SIDE]
    cdef Lanes value
    cdef int i, j, p
    dot_rows(rows, pivots, step, first, left, block)
    rows, pivots = rows + left, pivots + left
    for j in range(SIDE):
        for i in range(SIDE):
            if i >= j or not diagonal:
                value = rows[i * step + j] - block[i * SIDE + j]
                for p in range(j):
                    value -= block[i * SIDE + p] * pivots[j * step + p]
                if diagonal and i == j:
                    value = 1.0 / square_root(value)
                else:
                    value *= pivots[j * step + j]
                rows[i * step + j] = block[i * SIDE + j] = value


@cython.final
cdef class Systems:
    """The lower triangle of A, then of L with L L' = A (its diagonal inverted), then of 1 / A."""
    cdef Py_ssize_t m, step
    cdef vector[Lanes] lower, upper
    cdef vector[Lanes] kept  # one value: -log det L

    def __cinit__(self, Py_ssize_t most):
        most = round_up(most, SIDE)
        self.lower.resize(most * (most + 1))
        self.upper.resize(self.lower.size())
        self.kept.resize(1)

    cdef inline void start(self, Py_ssize_t m) noexcept nogil:
        self.m = round_up(m, SIDE)
        self.step = self.m | 1  # odd, so that rows spread over the cache's sets

    cdef inline Lanes* row(self, Py_ssize_t i) noexcept nogil:
        return &self.lower[i * self.step]

    cdef inline real log_scale(self, Py_ssize_t lane) noexcept nogil:
        return (<real*>self.kept.data())[lane]

    cdef void factorise(self) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef Lanes logs = 0.0
        for i in range(self.m // SIDE):
            for j in range(i):
                eliminate(self.row(i * SIDE), self.row(j * SIDE), self.step, 0, j * SIDE, False)
            eliminate(self.row(i * SIDE), self.row(i * SIDE), self.step, 0, i * SIDE, True)
        for i in range(self.m):
            logs += any_logarithm(self.row(i)[i])
        self.kept[0] = logs

    cdef void solve(self, Lanes* b, Py_ssize_t m) noexcept nogil:
        """b = inverse(A) b, where A is the identity beyond its first m rows."""
        cdef Py_ssize_t i, j, step = self.step
        cdef const Lanes* lower = self.lower.data()
        cdef Lanes x
        for j in range(m):
            x = b[j] = b[j] * lower[j * step + j]
            for i in range(j + 1, m):
                b[i] -= lower[i * step + j] * x
        for i in range(m - 1, -1, -1):
            x = b[i] = b[i] * lower[i * step + i]
            for j in range(i):
                b[j] -= lower[i * step + j] * x

    cdef void invert(self) noexcept nogil:
        """With V L' the identity, inverse(A) = V V'."""
        cdef Lanes block[SIDE * SIDE]
        cdef Py_ssize_t a, b, top, m = self.m, step = self.step
        cdef Lanes* upper = self.upper.data()
        cdef int i, j
        for a in range(m // SIDE):
            top = a * SIDE
            for i in range(SIDE):
                clear(upper + (top + i) * step + top, m - top)
                upper[(top + i) * (step + 1)] = 1.0
            for b in range(a, m // SIDE):
                eliminate(upper + top * step, self.row(b * SIDE), step, top, b * SIDE, False)
        for a in range(m // SIDE):
            top = a * SIDE
            for b in range(a + 1):
                dot_rows(upper + top * step, upper + b * SIDE * step, step, top, m, block)
                for i in range(SIDE):
                    for j in range(SIDE):
                        self.row(top + i)[b * SIDE + j] = block[i * SIDE + j]
