# Multiplying rows by a Cholesky factor, in blocks that stay in registers.

cdef enum:
    PANEL = 4  # columns of U that are multiplied at once


cdef inline Py_ssize_t packed(Py_ssize_t d, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """Where U[row, column] is kept: in panels, after leading zeros have filled the first one."""
    cdef size_t lead = round_up(d, PANEL) - d, panel = (column + lead) // PANEL
    return (PANEL * panel * (panel + 1) // 2 + row + lead) * PANEL + (column + lead) % PANEL


cdef inline void whiten(
    const Lanes* strip, Py_ssize_t d, const real* mean, const real* factor, Lanes* centred,
    Lanes* sums, Lanes* whitened,
) noexcept nogil:
    """Form U'(x - mean), a panel at a time. Keep it in `whitened` if `sums` is NULL."""
    cdef Lanes block[PANEL][STRIP]
    cdef Lanes x
    cdef Py_ssize_t lead = round_up(d, PANEL) - d, first = -lead, p
    cdef int i, j, v
    if sums:
        clear(sums, STRIP)
    factor += lead * PANEL
    while first < d:
        for i in range(PANEL):
            clear(block[i], STRIP)
        for j in range(PANEL):  # the triangle on the diagonal
            p = first + j
            if p >= 0:
                for v in range(STRIP):
                    x = strip[p * VECTORS + v] - mean[p]
                    if first + PANEL < d:
                        centred[p * STRIP + v] = x
                    for i in range(PANEL):
                        if i >= j:
                            block[i][v] += factor[p * PANEL + i] * x
        for p in range(first):  # the rectangle above it
            for i in range(PANEL):
                for v in range(STRIP):
                    block[i][v] += factor[p * PANEL + i] * centred[p * STRIP + v]
        for i in range(PANEL):
            for v in range(STRIP):
                if not sums:
                    whitened[(lead + first + i) * VECTORS + v] = block[i][v]
                elif d > PANEL or i >= lead:
                    sums[v] += block[i][v] * block[i][v]
        first += PANEL
        factor += (lead + first) * PANEL
