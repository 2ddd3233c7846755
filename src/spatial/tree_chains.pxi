# Nearest-neighbour chains that need no matrix.

cdef struct Bounded:
    int node
    double bound


cdef class TreeChain(Chain):
    """Searches a tree, nearer children first. Slots are places in the tree."""
    cdef Tree tree
    cdef vector[real] query  # the points that stand for the cluster, padded like a box's corner
    cdef int cluster

    cdef inline real gap(self, const real* point, int node) noexcept nogil:
        cdef const real* low = self.tree.low(node)
        cdef const real* high = self.tree.high(node)
        cdef Lanes x, sum = 0.0
        cdef Py_ssize_t j
        for j in range(self.tree.corner // WIDTH):
            x = load(point + j * WIDTH)
            x -= minimum(maximum(x, load(low + j * WIDTH)), load(high + j * WIDTH))
            add_term(&sum, x, self.tree.manhattan)
        return total(sum)

    cdef double bound(self, int node, double enough) noexcept nogil:
        """A lower bound on the distance to the node's clusters. It need not pass `enough`."""
        return 0

    cdef void scan(self, const Node* leaf, Neighbour* best) noexcept nogil:
        pass

    cdef Neighbour search(self, Neighbour best) noexcept nogil:
        cdef Bounded stack[STACK]
        cdef Bounded left, right
        cdef const Node* node
        cdef int depth = 1
        stack[0] = Bounded(0, 0)
        while depth:
            depth -= 1
            node = &self.tree.nodes[stack[depth].node]
            if stack[depth].bound >= best.distance:
                continue
            if node.left < 0:
                self.scan(node, &best)
                continue
            left = Bounded(node.left, self.bound(node.left, best.distance))
            right = Bounded(node.right, self.bound(node.right, best.distance))
            stack[depth + (left.bound <= right.bound)] = left
            stack[depth + (left.bound > right.bound)] = right
            depth += 2
        return best


cdef inline double move_mean(
    const double* anchor, const double* other_anchor, double* offset, const double* other_offset,
    double size, double other_size, Py_ssize_t d,
) noexcept nogil:
    """Take another cluster into the mean at anchor + offset. Return Ward's distance."""
    cdef double gap, squared = 0, share = other_size / (size + other_size)
    cdef Py_ssize_t j
    for j in range(d):
        gap = (other_anchor[j] - anchor[j]) + (other_offset[j] - offset[j])
        squared += gap * gap
        offset[j] += gap * share
    return sqrt(2 * size * share * squared)


@cython.final
cdef class WardChain(TreeChain):
    """The tree's points are the clusters' means, and its boxes follow them as they move.

    The squared distance is 2 a b / (a + b) |mean - mean|^2 for sizes a and b. A mean is also kept
    as an offset from its slot's first point, so that heights are accurate far from the origin.
    """
    cdef const double[:, ::1] anchors
    cdef double[:, ::1] offsets  # both by row
    cdef vector[double] smallest  # the least size in each node; infinite if it has emptied

    def __cinit__(
        self, Tree tree, const double[:, ::1] anchors, double[:, ::1] offsets,
        const double[::1] sizes,
    ):
        cdef Py_ssize_t place, node
        expect(anchors.shape[0] == offsets.shape[0] == sizes.shape[0] == tree.n and not SINGLE)
        self.tree, self.anchors, self.offsets = tree, anchors, offsets
        self.setup(tree.n)
        self.query.resize(tree.corner)
        self.smallest.resize(tree.n_nodes())
        for place in range(tree.n):
            self.sizes[place] = sizes[tree.row_of[place]]
        for node in range(tree.n_nodes() - 1, -1, -1):
            self.recount(node)

    cdef void recount(self, int node) noexcept nogil:
        cdef const Node* own = &self.tree.nodes[node]
        cdef double least = INFINITY
        cdef int place
        if own.left >= 0:
            least = min(self.smallest[own.left], self.smallest[own.right])
        for place in range(own.start, own.end if own.left < 0 else 0):
            least = min(least, self.sizes[place] if self.sizes[place] else INFINITY)
        self.smallest[node] = least

    cdef double bound(self, int node, double enough) noexcept nogil:
        cdef double size = self.sizes[self.cluster], least = self.smallest[node]
        if least == INFINITY:
            return INFINITY
        return self.gap(self.query.data(), node) * (2 * size * least / (size + least))

    cdef void scan(self, const Node* leaf, Neighbour* best) noexcept nogil:
        cdef Lanes line[LEAF_VECTORS]
        cdef double distance, size = self.sizes[self.cluster]
        cdef const double* sizes = &self.sizes[leaf.start]
        cdef uint64_t hits
        cdef int i
        self.tree.measure_one(self.query.data(), leaf, line)
        self.work += LEAF * self.tree.d
        hits = below(line, leaf.end - leaf.start, <real>(best.distance * (size + 1) / (2 * size)))
        while hits:
            i = lowest_bit(hits)
            hits &= hits - 1
            distance = (<real*>line)[i] * (2 * size * sizes[i] / (size + sizes[i]))
            if distance < best.distance and sizes[i] and leaf.start + i != self.cluster:
                best[0] = Neighbour(leaf.start + i, distance)

    cdef Neighbour nearer(self, int cluster, Neighbour best) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.tree.d):
            self.query[j] = self.tree.column(j)[cluster]
        self.cluster = cluster
        self.work += 1000
        return self.search(best)

    cdef double merge(self, int a, int b, double distance) noexcept nogil:
        cdef Py_ssize_t j, row_a = self.tree.row_of[a], row_b = self.tree.row_of[b]
        cdef double size_a = self.sizes[a], size_b = self.sizes[b]
        distance = move_mean(
            &self.anchors[row_a, 0], &self.anchors[row_b, 0], &self.offsets[row_a, 0],
            &self.offsets[row_b, 0], size_a, size_b, self.tree.d,
        )
        for j in range(self.tree.d):
            self.query[j] = <real>(self.anchors[row_a, j] + self.offsets[row_a, j])
            self.tree.column(j)[a] = self.query[j]
        self.sizes[a], self.sizes[b] = size_a + size_b, 0
        self.refresh(a, True)
        self.refresh(b, False)
        self.sizes[a], self.sizes[b] = size_a, size_b
        return distance

    cdef void refresh(self, int place, bint moved) noexcept nogil:
        """Bring the nodes above a place up to date. If it has moved, it is now at `query`."""
        cdef int path[STACK]
        cdef const Node* nodes = self.tree.nodes
        cdef real* low
        cdef real* high
        cdef int left, node = 0, depth = 0
        cdef Py_ssize_t j
        cdef Lanes x
        while node >= 0:
            path[depth], depth = node, depth + 1
            for j in range(self.tree.corner // WIDTH * moved):
                x = load(&self.query[j * WIDTH])
                low, high = self.tree.low(node) + j * WIDTH, self.tree.high(node) + j * WIDTH
                store(low, minimum(x, load(low)))
                store(high, maximum(x, load(high)))
            left = nodes[node].left
            node = left if left < 0 or place < nodes[left].end else nodes[node].right
        while depth:
            depth -= 1
            self.recount(path[depth])


@cython.final
cdef class MembersChain(TreeChain):
    """Complete and average linkage from the clusters' own points, while those are few.

    Let f(b) be the greatest, or mean, distance from point b to the cluster's points. Another
    cluster's distance is the greatest, or mean, f of its points, so it can only beat the best so
    far if one of them does.
    """
    cdef bint greatest
    cdef vector[int] slot, next, last  # each point's cluster, and a list through its points
    cdef vector[Py_ssize_t] seen       # the last search that measured each cluster
    cdef vector[int] n_points
    cdef vector[double] copies, shares  # of each point in the data; of each in the query
    cdef vector[real] point
    cdef Py_ssize_t searches, count

    def __cinit__(self, Tree tree, const double[::1] copies, Linkage linkage):
        cdef Py_ssize_t place
        self.tree, self.greatest = tree, linkage == COMPLETE
        self.setup(tree.n)
        for place in range(tree.n):
            self.sizes[place] = copies[tree.row_of[place]]
        self.copies = self.sizes
        self.n_points.assign(tree.n, 1)
        self.shares.resize(tree.n)
        self.slot = self.last = Forest(tree.n).memory
        self.next.assign(tree.n, -1)
        self.seen.resize(tree.n)
        self.point.resize(tree.corner)
        self.query.reserve(tree.n * tree.corner)

    def slots(self):
        """The slot of each point's cluster."""
        return np.array(self.slot)

    cdef double price(self, int cluster) noexcept nogil:
        return self.n_points[cluster]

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
            other = self.slot[leaf.start + i]
            if (<real*>f)[i] < best.distance and self.seen[other] != self.searches:
                self.seen[other] = self.searches
                distance = (<real*>f)[i]
                if self.n_points[other] > 1:
                    distance = self.measure(other, best.distance)
                if distance < best.distance:
                    best[0] = Neighbour(other, distance)

    cdef double measure(self, int other, double enough) noexcept nogil:
        """The distance to another cluster. It need not pass `enough`."""
        cdef double term, share, result = 0, size = self.sizes[other]
        cdef Py_ssize_t i, j, corner = self.tree.corner
        cdef Lanes sum
        while other >= 0 and result < enough:
            for j in range(self.tree.d):
                self.point[j] = self.tree.column(j)[other]
            share = self.copies[other] / size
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
            other = self.next[other]
        return result

    cdef Neighbour nearer(self, int cluster, Neighbour best) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef double size = self.sizes[cluster]
        self.searches += 1
        self.seen[cluster], self.count = self.searches, self.n_points[cluster]
        if best.cluster >= 0:
            self.seen[best.cluster] = self.searches
        self.query.resize(self.count * self.tree.corner)
        for i in range(self.count):
            for j in range(self.tree.d):
                self.query[i * self.tree.corner + j] = self.tree.column(j)[cluster]
            self.shares[i] = self.copies[cluster] / size
            cluster = self.next[cluster]
        return self.search(best)

    cdef double merge(self, int a, int b, double distance) noexcept nogil:
        self.next[self.last[a]], self.last[a] = b, self.last[b]
        self.n_points[a] += self.n_points[b]
        while b >= 0:
            self.slot[b], b = a, self.next[b]
        return finish_one(distance, self.tree.metric) if self.greatest else distance
