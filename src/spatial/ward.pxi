# Ward linkage in rounds: all clusters that are each other's nearest merge at once.

cdef struct Cluster:
    int nearest     # -1 if it is not known; once merged away, the cluster that took it
    int round       # in which it last merged
    double height   # at which it was merged away


cdef inline uint64_t lot(uint64_t a, uint64_t b) noexcept nogil:
    """A hash that settles ties alike from both ends, so that even a grid has many mutual pairs."""
    cdef uint64_t mixed = (a * b + a + b) * 0x9E3779B97F4A7C15ULL
    return (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15ULL


@cython.final
cdef class Means:
    """Ward's clusters, each named by one of its rows. Its mean is an offset from that row.

    The m that are left have a line each, and a tree is built on `points[:m]`. Threads may share
    every step of a round but `close_up`, a range of leaves or of lines apiece.
    """
    cdef readonly Py_ssize_t m
    cdef readonly object points, rows     # by line: the mean less the origin, and the name
    cdef readonly object offsets, sizes   # by row; a size is 0 once merged away
    cdef readonly object merges           # (row, row, height)
    cdef const double[:, ::1] data
    cdef const double[::1] origin
    cdef double[:, ::1] point, offset, merged
    cdef double[::1] size
    cdef int[::1] row
    cdef vector[Cluster] clusters
    cdef vector[int] spare
    cdef int round
    cdef double smallest

    def __cinit__(self, const double[:, ::1] data, const double[::1] origin):
        self.m, self.data, self.origin, self.smallest = data.shape[0], data, origin, 1
        expect(origin.shape[0] == data.shape[1] and not SINGLE)
        self.point = self.points = np.empty((self.m, data.shape[1]))
        self.offset = self.offsets = np.zeros(self.points.shape)
        self.size = self.sizes = np.ones(self.m)
        self.row = self.rows = np.arange(self.m, dtype=np.int32)
        self.merged = self.merges = np.empty((self.m - 1, 3))
        self.spare.resize(self.m)
        self.clusters.assign(self.m, Cluster(-1, -1, 0))

    def write_lines(self, Py_ssize_t first, Py_ssize_t end):
        """Write the means of the lines below m, and the merges of the others.

        A merged cluster is never nearer than both its parts, so other neighbours stand.
        """
        cdef Py_ssize_t line, a, j, n = self.data.shape[0]
        cdef Cluster* own
        cdef double* record
        expect(0 <= first <= end <= n)
        with nogil:
            for line in range(first, min(end, self.m)):
                a = self.row[line]
                own = &self.clusters[a]
                own.nearest |= -(self.clusters[max(own.nearest, 0)].round == self.round - 1)
                for j in range(self.data.shape[1]):
                    self.point[line, j] = self.data[a, j] - self.origin[j] + self.offset[a, j]
            for line in range(max(first, self.m), end):
                own, record = &self.clusters[self.row[line]], &self.merged[n - 1 - line, 0]
                record[0], record[1], record[2] = own.nearest, self.row[line], own.height

    cdef inline int row_at(self, Tree tree, Py_ssize_t place) noexcept nogil:
        return self.row[tree.row_of[place]]

    cdef inline void merge(self, int a, int b) noexcept nogil:
        cdef double height = move_mean(
            &self.data[a, 0], &self.data[b, 0], &self.offset[a, 0], &self.offset[b, 0],
            self.size[a], self.size[b], self.data.shape[1],
        )
        self.size[a], self.size[b] = self.size[a] + self.size[b], 0
        self.clusters[b].height = height
        self.clusters[a].round = self.clusters[b].round = self.round

    def merge_repeats(self, Tree tree, Py_ssize_t low, Py_ssize_t high):
        """Merge the clusters that coincide within each leaf. Return the number of merges."""
        cdef Packet packet = Packet(tree, tree)
        cdef const Node* leaf
        cdef uint64_t hits
        cdef Py_ssize_t index, count = 0
        cdef int i, a, b
        expect(tree.n == self.m)
        with nogil:
            for index in range(low, high):
                packet.begin(index, <real>DBL_MIN)
                leaf, packet.mask = &tree.nodes[tree.leaves[index]], packet.open
                while packet.mask:
                    i, packet.ahead = packet.take(), 0
                    hits = packet.measure(i, leaf) & packet.mask
                    packet.mask &= ~hits
                    count += count_bits(hits)
                    while hits:
                        a = self.row_at(tree, leaf.start + i)
                        b = self.row_at(tree, leaf.start + lowest_bit(hits))
                        hits &= hits - 1
                        self.clusters[b].nearest = a
                        self.merge(a, b)
        return count

    def find_nearest(self, Tree tree, Py_ssize_t low, Py_ssize_t high):
        """Find the cluster at the least Ward distance, for those that do not know theirs."""
        cdef Packet packet = Packet(tree, tree)
        cdef double best[LEAF]
        cdef double sizes[LEAF]
        cdef int own[LEAF]
        cdef int nearest[LEAF]
        cdef const Node* leaf
        cdef uint64_t hits
        cdef double distance
        cdef Py_ssize_t index, i, place
        cdef int b
        expect(tree.n == self.m)
        with nogil:
            for index in range(low, high):
                packet.begin(index, INFINITY)
                for i in range(packet.size):
                    own[i] = self.row_at(tree, packet.start + i)
                    best[i], sizes[i] = INFINITY, self.size[own[i]]
                    nearest[i] = self.clusters[own[i]].nearest
                    packet.open &= ~(<uint64_t>(nearest[i] >= 0) << i)
                while packet.next():
                    leaf = packet.enter()
                    while leaf and packet.mask:
                        i = packet.take()
                        hits = packet.measure(i, leaf)
                        while hits:
                            place = leaf.start + lowest_bit(hits)
                            hits &= hits - 1
                            distance = (<real*>packet.line)[place - leaf.start]
                            if distance >= packet.limits[i] or place == packet.start + i:
                                continue
                            b = self.row_at(tree, place)
                            distance *= sizes[i] * self.size[b] / (sizes[i] + self.size[b])
                            if distance < best[i] or (
                                distance == best[i] and lot(own[i], b) < lot(own[i], nearest[i])
                            ):
                                best[i], nearest[i] = distance, b
                                distance *= (1 / sizes[i] + 1 / self.smallest) * (1 + 1e-15)
                                packet.limits[i] = <real>distance
                for i in range(packet.size):
                    self.clusters[own[i]].nearest = nearest[i]

    def merge_pairs(self, Py_ssize_t first, Py_ssize_t end):
        """Merge these lines' clusters with later ones, where each is the other's nearest."""
        cdef Py_ssize_t line, count = first
        cdef int a, b
        expect(0 <= first <= end <= self.m)
        with nogil:
            for line in range(first, end):  # without branches, which could not be predicted
                a = self.spare[count] = self.row[line]
                b = self.clusters[a].nearest
                count += (a < b) & (self.clusters[max(b, 0)].nearest == a)
            for line in range(first, count):
                self.merge(self.spare[line], self.clusters[self.spare[line]].nearest)

    def forget_nearest(self):
        cdef Py_ssize_t line
        for line in range(self.m):
            self.clusters[self.row[line]].nearest = -1

    def close_up(self, Tree tree):
        """End a round: the clusters that are left take the first lines, in the tree's order."""
        cdef Py_ssize_t place, kept = 0, gone = self.m - 1
        cdef double size, smallest = INFINITY
        cdef int a
        expect(tree.n == self.m)
        with nogil:
            for place in range(self.m):
                a = self.spare[kept] = self.spare[gone] = self.row_at(tree, place)
                size = self.size[a]
                kept, gone = kept + (size > 0), gone - (size == 0)
                smallest = min(smallest, size + (size == 0) * 1e300)
            for place in range(self.m):
                self.row[place] = self.spare[place]
        self.m, self.smallest, self.round = kept, smallest, self.round + 1
