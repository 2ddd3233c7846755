# Complete and average linkage from the clusters' own points, while those are few.

cdef enum:
    TURNS = 4


cdef struct Member:
    # A point and, if it is the first of its cluster, that cluster.
    int slot, next    # its cluster, and a list through the cluster's points
    int last, n_points
    double copies, size  # of the point in the data; of the whole cluster


cdef class MembersSearch(TreeChain):
    """What one thread needs to find nearest clusters.

    Let f(b) be the greatest, or mean, distance from point b to the cluster's points. Another
    cluster's distance is the greatest, or mean, f of its points, so it can only beat the best so
    far if one of them does.
    """
    cdef bint greatest
    cdef const Member* members
    cdef vector[Py_ssize_t] seen  # the last search that measured each cluster
    cdef vector[double] shares    # of each point in the query
    cdef vector[real] point
    cdef Py_ssize_t searches, count

    cdef prepare(self, Tree tree, const Member* members, bint greatest, Py_ssize_t most_points):
        self.tree, self.members, self.greatest = tree, members, greatest
        self.shares.resize(most_points)
        self.seen.resize(tree.n)
        self.point.resize(tree.corner)
        self.query.reserve(most_points * tree.corner)

    cdef inline Lanes combine(self, Lanes so_far, Lanes sums, real share) noexcept nogil:
        if self.greatest:
            return maximum(so_far, sums)
        return so_far + finish(sums, self.tree.metric) * share

    cdef inline double combine_one(self, double so_far, double sum, double share) noexcept nogil:
        if self.greatest:
            return max(so_far, sum)
        return so_far + finish_one(sum, self.tree.metric) * share

    cdef double bound(self, int node, double enough) noexcept nogil:
        cdef double sum, result = 0
        cdef Py_ssize_t i = 0
        for i in range(self.count):
            sum = self.gap(&self.query[i * self.tree.corner], node)
            result = self.combine_one(result, sum, self.shares[i])
            if result >= enough:
                break
        self.work += 2 * (i + 1) * (self.tree.corner + 32)
        return result

    cdef void scan(self, const Node* leaf, Neighbour* best) noexcept nogil:
        cdef Lanes line[LEAF_VECTORS]
        cdef Lanes f[LEAF_VECTORS]
        cdef Py_ssize_t i, v, size = leaf.end - leaf.start, vectors = (size + WIDTH - 1) // WIDTH
        cdef uint64_t hits = 1
        cdef double distance
        cdef int other
        clear(f, vectors)
        for i in range(self.count):
            self.tree.measure_one(&self.query[i * self.tree.corner], leaf, line)
            for v in range(vectors):
                f[v] = self.combine(f[v], line[v], <real>self.shares[i])
            self.work += LEAF * (self.tree.d + 8)
            hits = below(f, size, <real>best.distance)
            if not hits:
                break
        while hits:
            i = lowest_bit(hits)
            hits &= hits - 1
            other = self.members[leaf.start + i].slot
            if (<real*>f)[i] < best.distance and self.seen[other] != self.searches:
                self.seen[other] = self.searches
                distance = (<real*>f)[i]
                if self.members[other].n_points > 1:
                    distance = self.measure(other, best.distance)
                if distance < best.distance:
                    best[0] = Neighbour(other, distance)

    cdef double measure(self, int other, double enough) noexcept nogil:
        """The distance to another cluster. It need not pass `enough`."""
        cdef double term, share, result = 0, size = self.members[other].size
        cdef Py_ssize_t i, j, corner = self.tree.corner
        cdef Lanes sum
        while other >= 0 and result < enough:
            for j in range(self.tree.d):
                self.point[j] = self.tree.column(j)[other]
            share = self.members[other].copies / size
            for i in range(self.count):
                sum = 0.0
                for j in range(corner // WIDTH):
                    add_term(
                        &sum,
                        load(&self.query[i * corner + j * WIDTH]) - load(&self.point[j * WIDTH]),
                        self.tree.manhattan,
                    )
                term = total(sum)
                result = self.combine_one(result, term, share * self.shares[i])
            self.work += 2 * (self.count + 4) * (corner + 32)
            other = self.members[other].next
        return result

    cdef Neighbour nearer(self, int cluster, Neighbour best) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef double size = self.members[cluster].size
        self.searches += 1
        self.seen[cluster], self.count = self.searches, self.members[cluster].n_points
        if best.cluster >= 0:
            self.seen[best.cluster] = self.searches
        self.query.resize(self.count * self.tree.corner)
        for i in range(self.count):
            for j in range(self.tree.d):
                self.query[i * self.tree.corner + j] = self.tree.column(j)[cluster]
            self.shares[i] = self.members[cluster].copies / size
            cluster = self.members[cluster].next
        return self.search(best)


@cython.final
cdef class MembersChain(MembersSearch):
    """Merges by `run`, or in rounds: `find_nearest` on any threads, and then `merge_pairs`."""
    cdef vector[Member] own
    cdef vector[Neighbour] nearest  # -1 where it is not known
    cdef vector[char] due           # whether it is worth looking for
    cdef vector[Neighbour] leads    # the closest of those whose nearest it is
    cdef int round

    def __cinit__(self, Tree tree, const double[::1] copies, Linkage linkage):
        cdef int place
        self.setup(tree.n)
        for place in range(tree.n):
            self.sizes[place] = copies[tree.row_of[place]]
            self.own.push_back(Member(place, -1, place, 1, self.sizes[place], self.sizes[place]))
        self.nearest.assign(tree.n, Neighbour(-1, INFINITY))
        self.leads = self.nearest
        self.due.assign(tree.n, True)
        self.prepare(tree, self.own.data(), linkage == COMPLETE, tree.n)

    def slots(self):
        """The slot of each point's cluster."""
        return np.array([member.slot for member in self.own])

    def find_nearest(self, int dearest, int first, int end):
        """Search for the slots in a range that need it and are not too dear. Return the work."""
        cdef MembersSearch search = MembersSearch()
        cdef int a
        expect(0 <= first <= end <= self.tree.n and dearest > 0)
        search.prepare(self.tree, self.members, self.greatest, dearest)
        with nogil:
            for a in range(first, end):
                if self.due[a] and self.nearest[a].cluster < 0 and self.price(a) <= dearest:
                    self.nearest[a] = search.nearer(a, self.leads[a])
        return search.work

    def merge_pairs(self, double work):
        """End a round that took so much work. A `run` may follow rounds, but not precede them.

        A merged cluster is never nearer than both its parts, so other neighbours stand. With many
        columns, most that lose their nearest would soon lose it again: unless another cluster
        leads to them, they take turns to search.
        """
        cdef double[:, ::1] merges = self.merges
        cdef vector[char] merged = vector[char](self.tree.n)
        cdef int a, b
        self.work, self.round = self.work + work, self.round + 1
        with nogil:
            for a in range(self.tree.n):
                b = self.nearest[a].cluster
                if a < b and self.nearest[b].cluster == a:
                    self.record(merges, a, b, self.nearest[a].distance)
                    merged[a] = merged[b] = True
            for a in range(self.tree.n):
                if self.nearest[a].cluster >= 0 and merged[self.nearest[a].cluster]:
                    self.nearest[a] = Neighbour(-1, INFINITY)
                self.due[a] = self.sizes[a] > 0 and (a + self.round) % TURNS == 0
                self.leads[a] = Neighbour(-1, INFINITY)
            for a in range(self.tree.n):
                b = self.nearest[a].cluster
                if b >= 0 and self.nearest[a].distance < self.leads[b].distance:
                    self.due[b], self.leads[b] = True, Neighbour(a, self.nearest[a].distance)

    cdef double price(self, int cluster) noexcept nogil:
        return self.own[cluster].n_points

    cdef double merge(self, int a, int b, double distance) noexcept nogil:
        cdef Member* kept = &self.own[a]
        self.own[kept.last].next, kept.last = b, self.own[b].last
        kept.n_points += self.own[b].n_points
        kept.size += self.own[b].size
        while b >= 0:
            self.own[b].slot, b = a, self.own[b].next
        return finish_one(distance, self.tree.metric) if self.greatest else distance
