# A leaf's points walk a tree together. Each has its own limit, and a mask says which of them
# can still reach a node.

cdef struct Visit:
    int node
    uint64_t mask


@cython.final
cdef class Packet:
    """Points from one leaf of `home` on a walk through `tree`, nearer children first."""
    cdef Tree home, tree
    cdef Py_ssize_t start, size
    cdef const real* low
    cdef const real* high
    cdef real limits[LEAF]  # a point looks only for what is nearer than its limit
    cdef uint64_t open      # the points that are still looking
    cdef Visit stack[STACK]
    cdef int depth
    cdef int node           # the node in hand,
    cdef uint64_t mask      # and the open points that may reach it
    cdef Lanes* line        # the distances that `measure` found last
    cdef vector[Lanes] lines
    cdef uint64_t ahead     # the points whose distances to this leaf are in the next lines

    def __cinit__(self, Tree home, Tree tree):
        expect(home.d == tree.d)
        self.home, self.tree = home, tree
        self.lines.resize(SMALL_GROUP * LEAF_VECTORS)

    cdef void begin(self, Py_ssize_t leaf, real limit) noexcept nogil:
        cdef int i, node = self.home.leaves[leaf]
        self.start = self.home.nodes[node].start
        self.size = self.home.nodes[node].end - self.start
        self.low, self.high = self.home.low(node), self.home.high(node)
        for i in range(LEAF):
            self.limits[i] = limit
        self.open, self.ahead = first_bits(self.size), 0
        self.stack[0], self.depth = Visit(0, self.open), 1

    cdef inline bint next(self) noexcept nogil:
        """Take the next node in hand, if the walk is not over."""
        while self.depth and self.open:
            self.depth -= 1
            self.node = self.stack[self.depth].node
            self.mask = self.stack[self.depth].mask & self.open
            if self.mask:
                return True
        return False

    cdef inline uint64_t reaching(self, bint manhattan) noexcept nogil:
        cdef const real* low = self.tree.low(self.node)
        cdef const real* high = self.tree.high(self.node)
        cdef const real* points = self.home.column(0) + self.start
        cdef Lanes sums[2]
        cdef Lanes x
        cdef uint64_t bits = 0
        cdef Py_ssize_t j, first = 0, step = self.home.step
        cdef int v
        while first < self.size:
            if self.mask >> first & first_bits(2 * WIDTH):
                clear(sums, 2)
                for j in range(self.tree.d):
                    for v in range(2):
                        x = load(points + j * step + first + v * WIDTH)
                        add_term(&sums[v], x - minimum(maximum(x, low[j]), high[j]), manhattan)
                for v in range(2):
                    x = load(self.limits + first + v * WIDTH)
                    bits |= <uint64_t>less_bits(sums[v], x) << first + v * WIDTH
            first += 2 * WIDTH
        return bits & self.mask

    cdef inline const Node* enter(self) noexcept nogil:
        """Narrow the mask. Return the node in hand if it is a leaf in reach; queue any children."""
        cdef const Node* node = &self.tree.nodes[self.node]
        cdef bint right_first
        self.mask = self.reaching(True) if self.tree.manhattan else self.reaching(False)
        if not self.mask:
            return NULL
        if node.left < 0:
            self.ahead = 0
            return node
        right_first = self.low[node.axis] + self.high[node.axis] >= 2 * node.cut
        self.stack[self.depth] = Visit(node.left if right_first else node.right, self.mask)
        self.stack[self.depth + 1] = Visit(node.right if right_first else node.left, self.mask)
        self.depth += 2
        return NULL

    cdef inline int take(self) noexcept nogil:
        """Remove a point from the mask, and return its place in the packet."""
        cdef int i = lowest_bit(self.mask)
        self.mask &= self.mask - 1
        return i

    cdef inline void close(self, int i) noexcept nogil:
        self.open &= ~(<uint64_t>1 << i)

    cdef inline uint64_t measure(self, int i, const Node* leaf) noexcept nogil:
        """Find point i's distances to a leaf, and return a bit for each under its limit.

        With many columns, the next points in the mask share the loads of the leaf.
        """
        cdef const real* points[SMALL_GROUP]
        cdef const real* first = self.home.column(0) + self.start
        cdef uint64_t rest = self.mask
        cdef int p
        points[0] = first + i
        if self.ahead and lowest_bit(self.ahead) == i:
            self.line += LEAF_VECTORS
            self.ahead &= self.ahead - 1
        elif self.tree.d > 4 and count_bits(rest) >= SMALL_GROUP - 1:
            for p in range(1, SMALL_GROUP):
                points[p] = first + lowest_bit(rest)
                rest &= rest - 1
            self.line, self.ahead = self.lines.data(), self.mask ^ rest
            self.tree.measure(points, SMALL_GROUP, self.home.step, leaf, self.line)
        else:
            self.line, self.ahead = self.lines.data(), 0
            self.tree.measure(points, 1, self.home.step, leaf, self.line)
        return below(self.line, leaf.end - leaf.start, self.limits[i])
