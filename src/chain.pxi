# The nearest-neighbour chain (Murtagh 1983; Müllner 2011): follow nearest neighbours until two
# clusters are each other's, and merge them. Subclasses find the neighbours.

cpdef enum Linkage:
    WARD
    SINGLE_LINK
    COMPLETE
    AVERAGE


cdef struct Neighbour:
    int cluster
    double distance


cdef class Chain:
    """Clusters in slots. `merges` lists (slot, slot, distance), and the first slot lives on."""
    cdef readonly object merges
    cdef readonly Py_ssize_t n_merges
    cdef readonly double work  # roughly, in terms added up
    cdef vector[double] sizes  # 0 in a slot that has been vacated
    cdef vector[Neighbour] chain
    cdef int cursor  # chains start from slot after slot, so that clusters grow evenly

    cdef setup(self, Py_ssize_t n):
        self.merges = np.empty((n - 1, 3))
        self.sizes.assign(n + LEAF, 1)
        self.chain.reserve(n + 1)

    cdef Neighbour nearer(self, int cluster, Neighbour best) noexcept nogil:
        """The nearest other cluster if it is strictly nearer than `best`, else that."""
        return best

    cdef double merge(self, int a, int b, double distance) noexcept nogil:
        """Put b into a, before their sizes change. Return the distance to record."""
        return distance

    cdef double price(self, int cluster) noexcept nogil:
        return 0

    def cluster_sizes(self):
        return np.asarray(<double[:self.sizes.size() - LEAF]>self.sizes.data()).copy()

    def run(self, Py_ssize_t until, double work, double dearest):
        """Merge until there have been so many merges, or so much more work.

        A chain is dropped when it leads to a cluster whose `price` is above `dearest`.
        """
        cdef double[:, ::1] merges = self.merges
        cdef Neighbour before, best
        cdef int a, b
        work += self.work
        until = min(until, merges.shape[0])
        with nogil:
            while self.n_merges < until and self.work < work:
                while self.chain.empty():
                    self.cursor = self.cursor + 1 if self.cursor < merges.shape[0] else 0
                    self.work += 4
                    if self.sizes[self.cursor]:
                        self.chain.push_back(Neighbour(self.cursor, INFINITY))
                if self.price(self.chain.back().cluster) > dearest:
                    self.chain.clear()
                    continue
                a, before = self.chain.back().cluster, Neighbour(-1, INFINITY)
                if self.chain.size() > 1:
                    before = Neighbour(
                        self.chain[self.chain.size() - 2].cluster, self.chain.back().distance
                    )
                best = self.nearer(a, before)
                b = best.cluster
                if b != before.cluster and not self.in_chain(b):
                    self.chain.push_back(best)
                    continue
                self.chain.resize(self.chain.size() - 2)
                a, b = min(a, before.cluster), max(a, before.cluster)
                merges[self.n_merges, 0], merges[self.n_merges, 1] = a, b
                merges[self.n_merges, 2] = self.merge(a, b, before.distance)
                self.sizes[a], self.sizes[b] = self.sizes[a] + self.sizes[b], 0
                self.n_merges += 1

    cdef bint in_chain(self, int cluster) noexcept nogil:
        """Only rounding among tied distances can lead back into the chain."""
        cdef Py_ssize_t i = self.chain.size() - 1
        while i >= 0 and self.chain[i].cluster != cluster:
            if self.chain[i].distance > self.chain.back().distance * (1 + 1e-6):
                return False
            i -= 1
        return i >= 0


cdef enum:
    KEPT = 8


@cython.final
cdef class MatrixChain(Chain):
    """On a condensed matrix, which it overwrites by the rules of Lance and Williams.

    Half of a cluster's distances lie scattered down a column, so those of the last few clusters
    that were visited are kept in lines. A line is infinite at itself and at vacated slots.
    """
    cdef double[::1] matrix  # squared for WARD
    cdef Linkage linkage
    cdef vector[int] alive
    cdef vector[Py_ssize_t] rows  # matrix[rows[a] + b] is the distance between a and b > a
    cdef vector[real] lines
    cdef Py_ssize_t step, clock
    cdef Py_ssize_t owners[KEPT]
    cdef Py_ssize_t last_used[KEPT]

    def __cinit__(self, double[::1] matrix, const double[::1] sizes, Linkage linkage):
        cdef Py_ssize_t a, n = sizes.shape[0]
        expect(matrix.shape[0] == n * (n - 1) // 2)
        self.matrix, self.linkage, self.step = matrix, linkage, round_up(n, 2 * WIDTH)
        self.setup(n)
        self.lines.assign(KEPT * self.step, INFINITY)
        for a in range(KEPT):
            self.owners[a] = -1
        for a in range(n):
            self.sizes[a] = sizes[a]
            self.alive.push_back(a)
            self.rows.push_back(a * (2 * n - a - 3) // 2 - 1)

    cdef inline void exchange(self, int cluster, real* line, bint writing) noexcept nogil:
        """Copy a cluster's distances from the matrix to a line, or back."""
        cdef const int* alive = self.alive.data()
        cdef const Py_ssize_t* rows = self.rows.data()
        cdef double* matrix = &self.matrix[0]
        cdef double* cell
        cdef Py_ssize_t i, count = self.alive.size()
        cdef Py_ssize_t own = lower_bound(
            self.alive.begin(), self.alive.end(), cluster
        ) - self.alive.begin()
        for i in range(own):
            prefetch(<char*>(matrix + rows[alive[min(i + 32, own - 1)]] + cluster))
            cell = matrix + rows[alive[i]] + cluster
            if writing:
                cell[0] = line[alive[i]]
            else:
                line[alive[i]] = <real>cell[0]
        for i in range(own + 1, count):
            cell = matrix + rows[cluster] + alive[i]
            if writing:
                cell[0] = line[alive[i]]
            else:
                line[alive[i]] = <real>cell[0]
        line[cluster] = INFINITY
        self.work += 30 * count

    cdef real* line(self, int cluster) noexcept nogil:
        cdef int i, chosen = 0
        for i in range(KEPT):
            if self.owners[i] == cluster:
                chosen = i
                break
            if self.last_used[i] < self.last_used[chosen]:
                chosen = i
        self.clock += 1
        self.last_used[chosen] = self.clock
        if self.owners[chosen] != cluster:
            self.owners[chosen] = cluster
            self.exchange(cluster, &self.lines[chosen * self.step], False)
        return &self.lines[chosen * self.step]

    cdef Neighbour nearer(self, int cluster, Neighbour best) noexcept nogil:
        cdef const real* line = self.line(cluster)
        cdef Py_ssize_t i, first
        for i in range(self.step // (2 * WIDTH)):
            first = 2 * WIDTH * i
            if less_bits(
                minimum(load(line + first), load(line + first + WIDTH)), <real>best.distance
            ):
                for first in range(2 * WIDTH * i, 2 * WIDTH * (i + 1)):
                    if line[first] < best.distance:
                        best = Neighbour(first, line[first])
        return best

    cdef double merge(self, int a, int b, double distance) noexcept nogil:
        cdef real* x = self.line(a)
        cdef const real* y = self.line(b)
        cdef const double* sizes = self.sizes.data()
        cdef double r, p = sizes[a], q = sizes[b]
        cdef Py_ssize_t c, i, n = self.step
        if self.linkage == WARD:
            for c in range(n):
                r = sizes[c]
                x[c] = <real>(((p + r) * x[c] + (q + r) * y[c] - r * distance) / (p + q + r))
        elif self.linkage == AVERAGE:
            for c in range(n):
                x[c] = <real>((p * x[c] + q * y[c]) / (p + q))
        else:
            for c in range(n):
                x[c] = max(x[c], y[c]) if self.linkage == COMPLETE else min(x[c], y[c])
        self.alive.erase(lower_bound(self.alive.begin(), self.alive.end(), b))
        self.exchange(a, x, True)
        for i in range(KEPT):
            self.lines[i * n + b] = INFINITY
            if self.owners[i] >= 0 and self.owners[i] != a:
                self.lines[i * n + a] = x[self.owners[i]]
        return distance
