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
