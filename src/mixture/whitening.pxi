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
    cdef Py_ssize_t size = round_up(d, panel), lead = size - d, row, first = 0
    cdef const double* source
    cdef int j
    while first < size:
        for row in range(lead if first else 0):
            memset(target + row * panel, 0, panel * sizeof(real))
        for row in range(lead, first):
            source = U + (row - lead) * d + first - lead
            prefetch(<const char*>(source + 2 * panel))
            for j in range(panel):
                target[row * panel + j] = <real>source[j]
        for row in range(first, first + panel):
            for j in range(panel):
                target[row * panel + j] = (
                    <real>U[(row - lead) * d + first + j - lead] if lead <= row <= first + j else 0
                )
        first += panel
        target += first * panel


cdef struct Strip:
    # One strip's U'(x - mean). Its squared length goes to `sums`, or if that is NULL it is kept.
    const Lanes* columns
    const real* mean
    Lanes* centred
    Lanes* sums
    Lanes* whitened
    bint several  # panels, of which the later ones need `centred`


cdef inline void add_diagonal_row(
    Strip strip, const real* panel, Py_ssize_t first, int j, int lead, Lanes* block
) noexcept nogil:
    """Row j of a panel's triangle. Row `lead` is the first that is not zero."""
    cdef Py_ssize_t p = first + j
    cdef Lanes x
    cdef int i, v
    for v in range(STRIP if j >= lead else 0):
        x = strip.columns[p * VECTORS + v] - strip.mean[p]
        if strip.several:
            strip.centred[p * STRIP + v] = x
        for i in range(j, PANEL):
            if j == lead:
                block[i * STRIP + v] = panel[p * PANEL + i] * x
            else:
                block[i * STRIP + v] += panel[p * PANEL + i] * x


cdef inline void whiten_panel(
    Strip strip, const real* panel, Py_ssize_t first, int lead, bint topmost
) noexcept nogil:
    """Columns `first` + `lead` up to `first` + PANEL. `panel` points at its row for column 0."""
    cdef Lanes block[PANEL * STRIP]
    cdef Py_ssize_t p
    cdef int i, v
    add_diagonal_row(strip, panel, first, 0, lead, block)  # compilers would not unroll a loop
    add_diagonal_row(strip, panel, first, 1, lead, block)
    add_diagonal_row(strip, panel, first, 2, lead, block)
    add_diagonal_row(strip, panel, first, 3, lead, block)
    for p in range(0 if topmost else first):  # the rectangle above the triangle
        for i in range(PANEL):
            for v in range(STRIP):
                block[i * STRIP + v] += panel[p * PANEL + i] * strip.centred[p * STRIP + v]
    for i in range(lead, PANEL):
        for v in range(STRIP):
            if strip.sums:
                strip.sums[v] += block[i * STRIP + v] * block[i * STRIP + v]
            else:
                strip.whitened[(first + i) * VECTORS + v] = block[i * STRIP + v]


cdef inline void whiten(Strip strip, const real* factor, Py_ssize_t d, int lead) noexcept nogil:
    """A panel at a time. With a constant `lead`, the zeros in the first one cost nothing."""
    cdef Py_ssize_t first = PANEL - lead
    factor += lead * PANEL
    if strip.sums:
        clear(strip.sums, STRIP)
    whiten_panel(strip, factor, -lead, lead, True)
    while first < d:
        factor += (lead + first) * PANEL
        whiten_panel(strip, factor, first, 0, False)
        first += PANEL


cdef inline void whiten_strip(Strip strip, const real* factor, Py_ssize_t d) noexcept nogil:
    if d % PANEL == 0:
        whiten(strip, factor, d, 0)
    elif d % PANEL == 3:
        whiten(strip, factor, d, 1)
    elif d % PANEL == 2:
        whiten(strip, factor, d, 2)
    else:
        whiten(strip, factor, d, 3)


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
    cdef const Lanes* columns = tile.columns
    cdef Lanes* centred = tile.centred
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
    cdef Lanes* products = tile.whitened
    while left < size:
        whiten_band(tile, mean, factor, left, products + (0 if sums else left * VECTORS))
        for j in range(min(<Py_ssize_t>BAND, size - left) if sums else 0):
            for v in range(tile.vectors):
                sums[v] += products[j * VECTORS + v] * products[j * VECTORS + v]
        left += BAND
