# Greedy k-means++. Each step draws a few rows in proportion to their squared distance from the
# seeds so far, and one pass over the rows finds the one that lowers the total most.

SEEDING_STRETCH = TILE_ROWS


cdef struct Part:
    # Consecutive rows, which begin at `start` in the whole.
    Matrix X
    const double* weights
    Py_ssize_t start


cdef inline Part borrow_part(rows, Py_ssize_t start) except *:
    cdef Matrix X = borrow(rows.X)
    return Part(X, address(rows.weights, X.n), start)


cdef inline Part cut(Part part, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    part.X.data = <const char*>part.X.data + first * part.X.row_step * (4 if part.X.single else 8)
    part.X.n = min(count, part.X.n - first)
    part.start += first
    if part.weights:
        part.weights += first
    return part


@cython.final
cdef class Seeding:
    """Seeds for n rows. Totals are kept for each `stretch` of rows, so blocks change no bits."""
    cdef Py_ssize_t n, trials, stretch, stretches
    cdef Centres centres  # the newest seed, and then the rows on trial
    cdef vector[Py_ssize_t] tried  # the rows that those are
    cdef vector[real] nearest  # each row's squared distance from the earlier seeds
    cdef vector[double] potentials  # [stretch, c]: the total of `nearest`, were c a seed too
    cdef vector[double] masses, ends  # the newest seed's potentials, and their running total
    cdef Part whole
    cdef object rows, share_pass, taken

    def __cinit__(self, Py_ssize_t n, Py_ssize_t d, Py_ssize_t trials, Py_ssize_t stretch):
        expect(n > 0 and trials > 0 and 0 < stretch <= TILE_ROWS)
        self.n, self.trials, self.stretch = n, trials, stretch
        self.stretches = round_up(n, stretch) // stretch
        self.centres = Centres.__new__(Centres)
        self.centres.reserve(1 + trials, d)
        self.tried.resize(1 + trials)
        self.nearest.assign(n, INFINITY)
        self.potentials.resize(self.stretches * (1 + trials))
        self.masses.resize(self.stretches)
        self.ends.resize(self.stretches)

    def run(
        self, rows, share_pass, Py_ssize_t[::1] seeds, const double[::1] uniforms,
        Py_ssize_t patience,
    ):
        """Add to the first of `seeds` until they are full or cover the rows. Return how many.

        `share_pass()` calls `try_block` on every block. If it is None, the rows are read where
        they lie, and the GIL is taken only to look for Ctrl-C, after every `patience` steps.
        """
        cdef Py_ssize_t count = 1, k = seeds.shape[0], c, best = 0
        expect(k > 0 and 0 <= seeds[0] < self.n and uniforms.shape[0] == (k - 1) * self.trials)
        self.rows, self.share_pass = rows, share_pass
        if share_pass is None:
            self.whole = borrow_part(rows, 0)
            expect(self.whole.X.n == self.n and self.whole.X.d == self.centres.d)
        try:
            with nogil:
                self.centres.k = 1
                self.put_on_trial(0, seeds[0])
                self.make_pass()
                while count < k and self.accept(best):
                    for c in range(self.trials):
                        self.put_on_trial(1 + c, self.draw(uniforms[(count - 1) * self.trials + c]))
                    self.centres.k = 1 + self.trials
                    self.make_pass()
                    best = self.best_trial()
                    seeds[count] = self.tried[best]
                    count += 1
                    if count % patience == 0:
                        with gil:
                            PyErr_CheckSignals()
        finally:
            self.share_pass = None  # it refers to this object
        return count

    def try_block(self, block, Py_ssize_t start):
        """One block's share of a pass. It begins at `start`, with a stretch."""
        cdef Part part = borrow_part(block, start)
        expect(part.X.d == self.centres.d and 0 <= start <= self.n - part.X.n)
        expect(start % self.stretch == 0)
        with nogil:
            self.try_part(part)

    cdef int make_pass(self) except -1 nogil:
        if self.share_pass is None:
            return self.try_part(self.whole)
        with gil:
            self.share_pass()
        return 0

    cdef int take(self, Py_ssize_t start, Py_ssize_t count, Part* part) except -1 nogil:
        """Borrow some rows, until the next call."""
        if self.share_pass is None:
            part[0] = cut(self.whole, start, count)
            return 0
        with gil:
            self.taken = self.rows.take(slice(start, start + count))
            part[0] = borrow_part(self.taken, start)
        return 0

    cdef int put_on_trial(self, Py_ssize_t c, Py_ssize_t row) except -1 nogil:
        cdef Part part
        cdef Py_ssize_t j
        self.take(row, 1, &part)
        self.tried[c] = row
        for j in range(self.centres.d):
            self.centres.put(c, j, entry(&part.X, 0, j))
        return 0

    cdef int try_part(self, Part part) except -1 nogil:
        """Bring `nearest` up to date with the newest seed, and write the centres' potentials."""
        cdef vector[Lanes] columns, table
        cdef Lanes weights[VECTORS]
        cdef real* accepted
        cdef real* before
        cdef double* potentials
        cdef Lanes least, potential
        cdef Py_ssize_t start = 0, rows, c, i, v
        columns.resize(part.X.d * VECTORS)
        table.resize(self.centres.k * VECTORS)
        accepted = <real*>table.data()
        while start < part.X.n:
            rows = self.centres.fill_table(&part.X, start, columns.data(), table.data())
            rows = min(rows, self.stretch)
            load_weights(part.weights, start, rows, weights)
            before = &self.nearest[part.start + start]
            potentials = &self.potentials[(part.start + start) // self.stretch * (1 + self.trials)]
            for i in range(rows):
                before[i] = accepted[i] = min(before[i], accepted[i])
            for c in range(self.centres.k):
                potential = 0.0
                for v in range(vectors_for(rows)):
                    least = minimum(table[v], table[c * VECTORS + v])
                    potential += weights[v] * if_less(0.0, weights[v], least, 0.0)  # not 0 * inf
                potentials[c] = total(potential)
            start += rows
        return 0

    cdef Py_ssize_t best_trial(self) noexcept nogil:
        cdef Py_ssize_t c, s, best = 1
        cdef double potential, least = INFINITY
        for c in range(1, 1 + self.trials):
            potential = 0
            for s in range(self.stretches):
                potential += self.potentials[s * (1 + self.trials) + c]
            if potential < least:
                best, least = c, potential
        return best

    cdef bint accept(self, Py_ssize_t c) noexcept nogil:
        """Make centre c the newest seed. Return whether any row lies off the seeds."""
        cdef Py_ssize_t j, s
        cdef double end = 0
        for j in range(self.centres.d):
            self.centres.put(0, j, self.centres.exact[c * self.centres.d + j])
        for s in range(self.stretches):
            self.masses[s] = self.potentials[s * (1 + self.trials) + c]
            end += self.masses[s]
            self.ends[s] = end
        return end != 0

    cdef Py_ssize_t draw(self, double uniform) except -1 nogil:
        """The row at which the weighted squared distances pass this share of their total."""
        cdef double mass, target = uniform * self.ends.back()
        cdef Py_ssize_t row, last = 0, s = 0
        cdef Part part
        while s < self.stretches - 1 and self.ends[s] <= target:
            s += 1
        target = target - self.ends[s] + self.masses[s]
        self.take(s * self.stretch, self.stretch, &part)
        for row in range(part.X.n):
            mass = min(
                <double>self.nearest[part.start + row], self.centres.squared(&part.X, row, 0)
            )
            mass *= part.weights[row] if part.weights else 1
            target -= mass
            if mass > 0:
                last = row
                if target < 0:
                    break
        return part.start + last
