# Sums of wide matrices, in two steps. Threads first list each component's rows, block by block.
# Then each takes a band of one matrix through all the lists, so there is one copy of the sums.

@cython.final
cdef class Roster(Tally):
    """For each component, the rows of one block that it has a share in, and sqrt(share)."""
    cdef object block
    cdef Points points
    cdef vector[Lanes] copies  # of rows that cannot be read where they are
    cdef Py_ssize_t n
    cdef vector[int] rows
    cdef vector[real] roots
    cdef vector[Py_ssize_t] counts

    cdef prepare(self, Tile tile, Densities model):
        expect(self.block is None and tile.gaps is None and tile.completion is None)
        self.block, self.n = tile.block, tile.X.n + WIDTH
        self.counts.resize(self.weights.size())
        self.rows.resize(self.counts.size() * self.n)
        self.roots.resize(self.rows.size())
        self.copies.resize(0 if lies_by_rows(&tile.X) else room_for_points(tile.X.n, self.d))
        with nogil:
            self.points = load_points(&tile.X, 0, tile.X.n, self.copies.data(), False)

    cdef void add_shares(self, Tile tile, Shares shares, Py_ssize_t c) noexcept nogil:
        cdef Py_ssize_t i, end = c * self.n + self.counts[c]
        cdef Py_ssize_t count = list_rows(
            shares, &self.rows[end], &self.roots[end], &self.weights[c]
        )
        for i in range(count):
            self.rows[end + i] += tile.start
        self.counts[c] += count

    cdef inline Listed listed(self, Py_ssize_t c) noexcept:
        return Listed(self.points, &self.rows[c * self.n], &self.roots[c * self.n], self.counts[c])

    def empty_moments(self):
        return Moments(self.form, self.k, self.d)


cdef void add_lists(
    vector[Listed]& lists, Lanes* scaled, Py_ssize_t top, Py_ssize_t bottom, Sums sums
) noexcept nogil:
    """Z fills up across blocks, so that each visit to the sums brings them a whole tile of rows."""
    cdef Listed listed
    cdef Py_ssize_t taken, depth = 0
    for listed in lists:
        if not scaled:
            gather_rows(listed, NULL, bottom, False, sums)
        while scaled and listed.count:
            taken = min(listed.count, TILE_ROWS - depth)
            gather_rows(part_of(listed, 0, taken), scaled + depth, bottom, True, sums)
            listed, depth = part_of(listed, taken, listed.count), depth + taken
            if depth == TILE_ROWS:
                add_scatter(scaled, depth, top, bottom, sums)
                depth = 0
    if depth:
        add_scatter(scaled, depth, top, bottom, sums)
