# The workspace of a pass.

# Responsibilities below exp(NEGLIGIBLE) vanish in rounding next to the row's greatest.
cdef real NEGLIGIBLE = -17.5 if SINGLE else -37.5


@cython.final
cdef class Tile:
    """One thread's window on a block, which must outlive it. A line has VECTORS vectors."""
    cdef Matrix X
    cdef const double* row_weights
    cdef Py_ssize_t start, rows, vectors
    cdef Gaps gaps
    cdef Ahead ahead
    cdef vector[Lanes] columns  # the data, a line for each column
    cdef vector[Lanes] table    # a line for each component: log-density, then exp(that - peak)
    cdef Lanes* peak            # each row's greatest log-density
    cdef Lanes* mass            # each row's sum of exp(log-density - peak)
    cdef Lanes* scale           # responsibility times row weight = table * scale
    cdef Lanes* weights
    cdef Lanes* deficit         # each row's sum of exp(log-density - peak) (peak - log-density)
    cdef vector[Lanes] centred, whitened
    # For each component, the vectors in which some row has a responsibility, and their number.
    cdef vector[uint8_t] active
    cdef vector[int] n_active

    def __cinit__(self, Py_ssize_t k, Py_ssize_t d):
        cdef Py_ssize_t padded = round_up(d, 16)
        self.X.d = d
        self.columns.resize(padded * VECTORS)
        clear(self.columns.data() + d * VECTORS, (padded - d) * VECTORS)
        self.table.resize((k + 5) * VECTORS)  # the five single lines lie behind it
        self.peak = &self.table[k * VECTORS]
        self.mass, self.scale = self.peak + VECTORS, self.peak + 2 * VECTORS
        self.weights, self.deficit = self.peak + 3 * VECTORS, self.peak + 4 * VECTORS
        self.centred.resize(d * STRIP)
        self.whitened.resize(padded * VECTORS)
        self.active.resize(k * VECTORS)
        self.n_active.resize(k)

    cdef borrow(self, rows, const double[::1] row_weights):
        cdef Matrix X = borrow(rows)
        expect(X.d == self.X.d)
        self.X, self.row_weights = X, address(row_weights, X.n)

    cdef inline void rewind(self) noexcept nogil:
        self.start = self.rows = 0

    cdef bint finished(self) noexcept nogil:
        return self.start == self.X.n

    cdef bint advance(self) noexcept nogil:
        """Load the next rows, if there are any."""
        cdef Py_ssize_t k = self.n_active.size(), groups = k // GROUP + k % GROUP
        self.start += self.rows
        if self.finished():
            return False
        self.rows = load_columns(&self.X, self.start, self.columns.data())
        self.vectors = vectors_for(self.rows)
        self.ahead = plan_ahead(&self.X, self.start, groups * (VECTORS // STRIP))
        load_weights(self.row_weights, self.start, self.rows, self.weights)
        if self.gaps is not None:
            self.gaps.collect(self.columns.data(), self.rows)
        return True

    cdef inline int list_active(self, Py_ssize_t c, real margin) noexcept nogil:
        """List the vectors where component c's line of the table exceeds peak + margin."""
        cdef const Lanes* line = &self.table[c * VECTORS]
        cdef const Lanes* peak = self.peak
        cdef uint8_t* active = &self.active[c * VECTORS]
        cdef int v, count = 0
        for v in range(self.vectors):
            active[count] = v
            count += less_bits(margin, line[v] - peak[v]) != 0
        self.n_active[c] = count
        return count
