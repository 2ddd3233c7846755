# Multiplying rows by a Cholesky factor, in blocks that stay in registers.

cdef enum:
    PANEL = 4  # columns of U that are multiplied at once
    TALL = REGISTERS >> 2  # the same, in loops that hold nothing else
    LONGEST_STRIP = 640  # columns; beyond, `whiten` outgrows the second cache
    BAND = 192  # columns of a tile that stay in the second cache
    DEPTH = 96  # columns of a strip that stay in the first


cdef inline Py_ssize_t panel_start(Py_ssize_t first, Py_ssize_t panel) noexcept nogil:
    """Where the panel that begins at this column is kept. It has rows as far as its last column."""
    return first * (first + panel) // 2


cdef inline void pack(const double* U, Py_ssize_t d, int panel, real* target) noexcept nogil:
    """Keep U in panels of columns, after leading zeros have filled the first one."""
    cdef Py_ssize_t size = round_up(d, panel), lead = size - d, row, first
    cdef const double* source
    cdef real* place
    cdef int j
    for row in range(size):
        first, source = row - row % panel, U + max(row - lead, 0) * d
        place = target + panel_start(first, panel) + row * panel
        for j in range(panel):
            place[j] = <real>source[first + j - lead] if lead <= row <= first + j else 0
        while first + panel < size:
            first += panel
            place += first * panel
            for j in range(panel):
                place[j] = <real>source[first + j - lead] if lead <= row else 0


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


cdef inline void multiply_panel(
    const Lanes* centred, const real* panel, Py_ssize_t depth, bint fresh, Lanes* products
) noexcept nogil:
    cdef Lanes block[TALL][STRIP]
    cdef Py_ssize_t p
    cdef int i, v
    for i in range(TALL):
        for v in range(STRIP):
            block[i][v] = 0.0
    for p in range(depth):
        for i in range(TALL):
            for v in range(STRIP):
                block[i][v] += panel[p * TALL + i] * centred[p * STRIP + v]
    for i in range(TALL):
        for v in range(STRIP):
            if not fresh:
                block[i][v] += products[i * VECTORS + v]
            products[i * VECTORS + v] = block[i][v]


cdef void whiten_band(
    Tile tile, const real* mean, const real* factor, Py_ssize_t left, Lanes* products
) noexcept nogil:
    """A BAND of U'(x - mean) for a whole tile, with U in TALL panels. Columns count the zeros."""
    cdef Py_ssize_t size = round_up(tile.X.d, TALL), lead = size - tile.X.d
    cdef Py_ssize_t right = min(left + BAND, size), strips = tile.vectors // STRIP
    cdef Py_ssize_t strip, first, p, top = 0, share = DEPTH * TALL * sizeof(real) // strips + 1
    cdef const Lanes* columns = tile.columns.data()
    cdef Lanes* centred = tile.centred.data()
    cdef const real* panel
    cdef Ahead ahead
    cdef int v
    while top < right:
        for strip in range(strips):
            clear(centred, 0 if top else lead * STRIP)
            for p in range(max(top, lead), min(top + DEPTH, right)):
                for v in range(STRIP):
                    centred[(p - top) * STRIP + v] = (
                        columns[(p - lead) * VECTORS + strip * STRIP + v] - mean[p - lead]
                    )
            first = max(left, top)
            while first < right:
                panel = factor + panel_start(first, TALL) + top * TALL
                if first >= top + DEPTH:  # each strip fetches a share of the panel's next rows
                    ahead = Ahead(
                        <const char*>(panel + DEPTH * TALL) + strip * share, 0, share, share
                    )
                    look_ahead(&ahead)
                multiply_panel(
                    centred, panel, min(<Py_ssize_t>DEPTH, first + TALL - top), top == 0,
                    products + (first - left) * VECTORS + strip * STRIP,
                )
                first += TALL
        top += DEPTH


cdef void whiten_wide(Tile tile, const real* mean, const real* factor, Lanes* sums) noexcept nogil:
    """Add |U'(x - mean)|^2 to `sums`, or if that is NULL keep U'(x - mean) in `tile.whitened`."""
    cdef Py_ssize_t j, v, left = 0, size = round_up(tile.X.d, TALL)
    cdef Lanes* products = tile.whitened.data()
    while left < size:
        whiten_band(tile, mean, factor, left, products + (0 if sums else left * VECTORS))
        for j in range(min(<Py_ssize_t>BAND, size - left) if sums else 0):
            for v in range(tile.vectors):
                sums[v] += products[j * VECTORS + v] * products[j * VECTORS + v]
        left += BAND
