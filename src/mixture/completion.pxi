# Wide rows with missing values, one component at a time, with lanes across rows.
#
# The algebra is that of gaps.pxi. Here the conditional means are written into the tile, which the
# loops for complete rows then take as it is.

cdef Py_ssize_t most_gaps(const Matrix* X) noexcept nogil:
    cdef Py_ssize_t i, j, count, most = 0
    for i in range(X.n):
        count = 0
        for j in range(X.d):
            count += entry(X, i, j) != entry(X, i, j)
        most = max(most, count)
    return most


def greatest_gap_count(rows):
    """The most values that any of the rows lacks."""
    cdef Matrix X = borrow(rows)
    cdef Py_ssize_t most
    with nogil:
        most = most_gaps(&X)
    return most


cdef struct Component:
    Py_ssize_t index
    const real* mean
    const real* precision


cdef struct Pattern:
    # A row of the tile, and the m columns that it lacks.
    Py_ssize_t row, m
    const int* missing


@cython.final
cdef class Completion:
    """One thread's workspace for the incomplete rows of a tile, which go in batches of WIDTH."""
    cdef Py_ssize_t d, capacity, most
    cdef vector[int] missing, counts  # for each row, room for `most` columns, and their number
    cdef vector[real] fills           # for each component, the conditional means, laid out alike
    cdef vector[Py_ssize_t] order     # the incomplete rows; those in a batch lack about as many
    cdef Py_ssize_t count
    cdef Pattern batch[WIDTH]
    cdef Py_ssize_t size              # of the batch; copies of its last row fill the other lanes
    cdef Systems systems              # P[M, M] for each lane
    cdef vector[Lanes] z, pulls

    def __cinit__(self, Py_ssize_t k, Py_ssize_t d, Py_ssize_t capacity, Py_ssize_t most):
        self.d, self.capacity, self.most = d, capacity, most
        self.missing.resize(capacity * most + d)
        self.counts.resize(capacity)
        self.order.resize(capacity)
        self.fills.resize(k * capacity * most + 1)
        self.systems = Systems.__new__(Systems, most)
        self.z.resize(d // WIDTH + 1)
        self.pulls.resize(most + 1)

    cdef inline Pattern pattern(self, Py_ssize_t row) noexcept nogil:
        return Pattern(row, self.counts[row], &self.missing[row * self.most])

    cdef inline real* fills_of(self, Py_ssize_t c, Py_ssize_t row) noexcept nogil:
        return &self.fills[(c * self.capacity + row) * self.most]

    cdef void collect(self, Points points, Py_ssize_t rows) noexcept nogil:
        cdef Py_ssize_t row, j, m
        cdef const real* x
        cdef int* missing
        self.count = 0
        for row in range(rows):
            x, missing, m = points.first + row * points.step, &self.missing[row * self.most], 0
            for j in range(self.d):
                missing[m] = j
                m += x[j] != x[j]
            m = self.counts[row] = min(m, self.most)
            self.order[self.count] = m * TILE_ROWS + row
            self.count += m > 0
        sort(self.order.data(), self.order.data() + self.count)
        for j in range(self.count):
            self.order[j] %= TILE_ROWS

    cdef Py_ssize_t next_batch(
        self, Py_ssize_t place, Component component, const real* shares
    ) noexcept nogil:
        """Take the rows from this place in `order` on, and factorise their P[M, M].

        With `shares`, take just the rows that have one, and invert. Return the next place.
        """
        cdef Pattern new
        cdef Pattern* old
        cdef Py_ssize_t lane
        cdef bint same = place > 0
        self.size = 0
        for lane in range(WIDTH):
            while place < self.count and shares and not shares[self.order[place]] > 0:
                place += 1
            if place < self.count:
                new, place, self.size = self.pattern(self.order[place]), place + 1, lane + 1
            elif not lane:
                return place
            old = &self.batch[lane]
            same = same and old.m == new.m and not memcmp(
                old.missing, new.missing, new.m * sizeof(int)
            )
            old[0] = new
        if not same:
            self.gather(component.precision)
            self.systems.factorise()
            if shares:
                self.systems.invert()
        return place

    cdef void gather(self, const real* precision) noexcept nogil:
        """A lane that lacks fewer columns than the last is padded with the identity."""
        cdef Py_ssize_t i, j, lane
        cdef const int* missing
        cdef const real* source
        cdef real* target
        self.systems.start(self.batch[WIDTH - 1].m)
        for i in range(self.systems.m):
            target = <real*>self.systems.row(i)
            if i >= self.batch[0].m:
                clear(<Lanes*>target, i)
                self.systems.row(i)[i] = 1.0
            for lane in range(WIDTH):
                if i < self.batch[lane].m:
                    missing = self.batch[lane].missing
                    source = precision + missing[i] * self.d
                    for j in range(i + 1):
                        target[j * WIDTH + lane] = source[missing[j]]

    cdef void pull(self, Py_ssize_t lane, Points points, Component component) noexcept nogil:
        """P[M, :] z, for one row of the batch."""
        cdef Pattern pattern = self.batch[lane]
        cdef const real* x = points.first + pattern.row * points.step
        cdef const real* lines[4]
        cdef Lanes sums[4]
        cdef Lanes* z = self.z.data()
        cdef Py_ssize_t i, v, top = 0, d = self.d, last = d // WIDTH
        for v in range(last + 1):
            z[v] = load_first(x + v * WIDTH, d - v * WIDTH) - load_first(
                component.mean + v * WIDTH, d - v * WIDTH
            )
        for i in range(pattern.m):
            (<real*>z)[pattern.missing[i]] = 0
        while top < pattern.m:
            for i in range(4):
                lines[i] = component.precision + pattern.missing[min(top + i, pattern.m - 1)] * d
                sums[i] = load_first(lines[i] + last * WIDTH, d % WIDTH) * z[last]
            for v in range(last):
                for i in range(4):
                    sums[i] += load(lines[i] + v * WIDTH) * z[v]
            for i in range(4):
                (<real*>&self.pulls[min(top + i, pattern.m - 1)])[lane] = total(sums[i])
            top += 4

    cdef void complete(
        self, Points points, Component component, real* columns, real* volumes
    ) noexcept nogil:
        """Write the conditional means into `columns`, and log det(2 pi C) / 2 into `volumes`."""
        cdef Py_ssize_t i, j, lane, place = 0
        cdef Pattern own
        cdef real* fills
        while place < self.count:
            place = self.next_batch(place, component, NULL)
            clear(self.pulls.data(), self.batch[WIDTH - 1].m)
            for lane in range(self.size):
                self.pull(lane, points, component)
            self.systems.solve(self.pulls.data(), self.batch[WIDTH - 1].m)
            for lane in range(self.size):
                own = self.batch[lane]
                fills = self.fills_of(component.index, own.row)
                for i in range(own.m):
                    j = own.missing[i]
                    fills[i] = component.mean[j] - (<real*>&self.pulls[i])[lane]
                    columns[j * TILE_ROWS + own.row] = fills[i]
                volumes[own.row] = self.systems.log_scale(lane) + <real>(own.m * log(2 * M_PI) / 2)

    cdef void add_spreads(
        self, Component component, const real* shares, Points points, double* second,
        Py_ssize_t step,
    ) noexcept nogil:
        """For rows that have a share: complete them in `points`, and add share C to `second`."""
        cdef Py_ssize_t i, j, lane, place = 0
        cdef Pattern own
        cdef const real* spread
        cdef double* target
        cdef double share
        while place < self.count:
            place = self.next_batch(place, component, shares)
            for i in range(self.batch[WIDTH - 1].m):
                spread = <real*>self.systems.row(i)
                for lane in range(self.size):
                    own = self.batch[lane]
                    if i < own.m:
                        (<real*>points.first)[own.row * points.step + own.missing[i]] = (
                            self.fills_of(component.index, own.row)[i]
                        )
                        share, target = shares[own.row], second + own.missing[i] * step
                        for j in range(i + 1):
                            target[own.missing[j]] += share * spread[j * WIDTH + lane]

    cdef void add_means(self, Py_ssize_t c, const real* shares, double* out) noexcept nogil:
        """Add share times the conditional means to the gaps of `out`, a copy of the tile's rows."""
        cdef Py_ssize_t i, place
        cdef Pattern own
        for place in range(self.count):
            own = self.pattern(self.order[place])
            for i in range(own.m):
                out[own.row * self.d + own.missing[i]] += (
                    shares[own.row] * self.fills_of(c, own.row)[i]
                )

    cdef void add_covariances(
        self, Component component, const real* shares, const double* filled, double* out,
        Py_ssize_t t,
    ) noexcept nogil:
        """Add a component's part in the covariance of each row's last t columns, which it lacks."""
        cdef Py_ssize_t i, j, lane, row, first, place = 0
        cdef const real* fills
        cdef const double* mean
        cdef double* target
        while place < self.count:
            place = self.next_batch(place, component, shares)
            for lane in range(self.size):
                row, first = self.batch[lane].row, self.batch[lane].m - t
                fills, target = self.fills_of(component.index, row) + first, out + row * t * t
                mean = filled + (row + 1) * self.d - t
                for i in range(t):
                    for j in range(i + 1):
                        target[i * t + j] += shares[row] * (
                            (fills[i] - mean[i]) * (fills[j] - mean[j])
                            + (<real*>&self.systems.row(first + i)[first + j])[lane]
                        )
                        target[j * t + i] = target[i * t + j]
