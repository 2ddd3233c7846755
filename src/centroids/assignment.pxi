# K-means' assignment step. A call that the lanes' rounding could have decided wrongly is made
# again in float64.

cdef struct Batch:
    # Up to a tile of the block's rows.
    Py_ssize_t count
    Py_ssize_t rows[TILE_ROWS]


@cython.final
cdef class Assignment:
    """One thread's pass over a block, which gives its rows their nearest centres.

    With Hamerly's (2010) bounds, drift[c] is how much the centres' moves so far may have cut the
    lead of centre c over any other. A row is looked at only once that passes its `safe_until`.
    """
    cdef readonly double inertia        # of the rows that were looked at,
    cdef readonly uint64_t fingerprint  # and a hash of their labels
    cdef Centres centres
    cdef object borrowed
    cdef Matrix X
    cdef const double* weights
    cdef const double* drift
    cdef double* safe_until
    cdef int* labels
    cdef vector[Lanes] columns, found   # for a batch: lines of labels, squares and leads

    def __cinit__(
        self, Centres centres, block, const double[::1] row_weights, int[::1] labels,
        double[::1] safe_until=None, const double[::1] drift=None,
    ):
        self.centres, self.X = centres, borrow(block)
        self.borrowed = block, row_weights, labels, safe_until, drift
        expect(self.X.d == centres.d and labels.shape[0] == self.X.n)
        expect((safe_until is None) == (drift is None))
        self.weights, self.labels = address(row_weights, self.X.n), &labels[0]
        self.safe_until = <double*>address(safe_until, self.X.n)
        self.drift = address(drift, centres.k)
        self.columns.resize(self.X.d * VECTORS)
        self.found.resize(3 * VECTORS)

    def run(self, double[:, ::1] sums=None):
        """Write the labels, and move rows in `sums` from their old ones (-1: none).

        Return whether all distances are finite.
        """
        cdef Batch batches[2]
        cdef Batch* batch = batches
        cdef Batch* following = batches + 1
        cdef Py_ssize_t scanned
        cdef bint summing = sums is not None
        expect(not summing or sums.shape[0] == self.centres.k and sums.shape[1] == self.X.d + 2)
        expect(summing or not self.drift)
        with nogil:
            scanned = self.collect(0, batch)
            while batch.count:
                scanned = self.collect(scanned, following)
                self.measure(batch, following)
                if not self.settle_close_calls(batch):
                    break
                if summing:
                    self.move(batch, &sums[0, 0])
                else:
                    self.copy_labels(batch)
                batch, following = following, batch
        return batch.count == 0 and self.inertia < INFINITY

    cdef Py_ssize_t collect(self, Py_ssize_t row, Batch* batch) noexcept nogil:
        """List the next rows that need a look, and return where to go on."""
        cdef Py_ssize_t i, count = 0, n = self.X.n
        cdef const double* safe_until = self.safe_until
        cdef const double* drift = self.drift
        cdef const int* labels = self.labels
        if not drift:
            count = min(<Py_ssize_t>TILE_ROWS, n - row)
            for i in range(count):
                batch.rows[i] = row + i
            row += count
        while row < n and count < TILE_ROWS:
            batch.rows[count] = row
            count += safe_until[row] <= drift[max(labels[row], 0)]
            row += 1
        batch.count = count
        return row

    cdef void measure(self, const Batch* batch, const Batch* following) noexcept nogil:
        """Fill `found`, while fetching the following rows from memory."""
        cdef Lanes* columns = self.columns.data()
        cdef Lanes* found = self.found.data()
        cdef Ahead ahead = Ahead(NULL, 0, 0, 0)
        cdef Py_ssize_t strip, i, left, gathered = following.count
        if batch.count == TILE_ROWS and batch.rows[TILE_ROWS - 1] - batch.rows[0] < TILE_ROWS:
            load_columns(&self.X, batch.rows[0], columns)
            ahead, gathered = plan_ahead(&self.X, batch.rows[0], VECTORS // STRIP), 0
        else:
            load_chosen(&self.X, batch.rows, batch.count, columns)
        for strip in range(vectors_for(batch.count) // STRIP):
            left = strip * STRIP
            look_ahead(&ahead)
            for i in range(left * WIDTH, min(gathered, (left + STRIP) * WIDTH)):
                fetch_row(&self.X, following.rows[i])
            self.centres.find_nearest(
                columns + left, found + left, found + VECTORS + left, found + 2 * VECTORS + left
            )

    cdef bint settle_close_calls(self, const Batch* batch) noexcept nogil:
        """Decide the rows that have no sure lead. False if one has no finite distance."""
        cdef real* nearest = <real*>self.found.data()
        cdef real* squares = nearest + TILE_ROWS
        cdef real* leads = squares + TILE_ROWS
        cdef Py_ssize_t v, i, c, row
        cdef unsigned close
        for v in range(vectors_for(batch.count)):
            close = ~less_bits(0.0, load(leads + v * WIDTH)) & (1 << WIDTH) - 1
            while close and v * WIDTH + lowest_bit(close) < batch.count:
                i, close = v * WIDTH + lowest_bit(close), close & close - 1
                row = batch.rows[i]
                c = self.centres.nearest_exactly(&self.X, row)
                if c < 0:
                    return False
                self.inertia += self.weight(row) * self.centres.squared(&self.X, row, c)
                nearest[i], squares[i], leads[i] = <real>c, 0, 0
        return True

    cdef inline double weight(self, Py_ssize_t row) noexcept nogil:
        return self.weights[row] if self.weights else 1

    cdef void copy_labels(self, const Batch* batch) noexcept nogil:
        cdef const real* nearest = <real*>self.found.data()
        cdef int* labels = self.labels + batch.rows[0]
        cdef Py_ssize_t i
        for i in range(batch.count):
            labels[i] = <int>nearest[i]

    cdef void move(self, const Batch* batch, double* sums) noexcept nogil:
        """Rows that change sides are listed first, since no branch could predict them."""
        cdef const real* nearest = <real*>self.found.data()
        cdef const real* squares = nearest + TILE_ROWS
        cdef const real* leads = squares + TILE_ROWS
        cdef const double* weights = self.weights
        cdef const double* drift = self.drift
        cdef double* safe_until = self.safe_until
        cdef int* labels = self.labels
        cdef int movers[TILE_ROWS]
        cdef Py_ssize_t i, row, count = 0
        cdef uint64_t fingerprint = self.fingerprint
        cdef double inertia = 0
        cdef int c
        for i in range(batch.count):
            row, c = batch.rows[i], <int>nearest[i]
            inertia += squares[i] * (weights[row] if weights else 1)
            movers[count] = <int>i
            count += c != labels[row]
            if drift:
                safe_until[row] = drift[c] + leads[i]
            else:
                fingerprint = (fingerprint + c) * 0x9E3779B97F4A7C15ULL
        self.inertia += inertia
        self.fingerprint = fingerprint
        for i in range(count):
            row, c = batch.rows[movers[i]], <int>nearest[movers[i]]
            if labels[row] >= 0:
                self.centres.add_row(&self.X, row, labels[row], -self.weight(row), sums)
            self.centres.add_row(&self.X, row, c, self.weight(row), sums)
            labels[row] = c
