# DBSCAN (Ester, Kriegel, Sander and Xu 1996) in three walks, none of which keeps neighbour lists:
# find the core points, link those that are in reach of each other, attach the border points.

cdef enum:
    NONE = 2147483647  # above every label


cdef bint exactly_within(
    const double* a, const double* b, Py_ssize_t d, bint manhattan, double radius
) noexcept nogil:
    """The one definition of a neighbour: float64, summed in order, with no fused multiply-add."""
    cdef volatile double term
    cdef double sum = 0
    cdef Py_ssize_t j
    for j in range(d):
        term = fabs(a[j] - b[j]) if manhattan else (a[j] - b[j]) * (a[j] - b[j])
        sum += term
    return sum <= radius


@cython.final
cdef class Density:
    """The state of a clustering. Threads may share each walk, a range of leaves apiece.

    The lanes decide distances under `inner` or from `outer` on; `points` decide the rest.
    """
    cdef Tree tree
    cdef const double[:, ::1] points
    cdef double radius
    cdef real inner, outer
    cdef vector[uint64_t] cores  # for each leaf its core points; for other nodes, whether any
    cdef vector[uint64_t] lonely  # for each leaf, the points that have no neighbour
    cdef vector[int] least        # the lowest label among each node's core points
    cdef vector[int] labels       # of the core points
    cdef vector[int] memory
    cdef atomic[int]* speakers    # a core point known to be linked to all the node's, or -1
    cdef Forest forest

    def __cinit__(
        self, Tree tree, const double[:, ::1] points, double radius, real inner, real outer
    ):
        self.tree, self.points = tree, points
        self.radius, self.inner, self.outer = radius, inner, outer
        self.cores.resize(tree.n_nodes())
        self.lonely.resize(tree.n_nodes())

    cdef inline uint64_t neighbours(
        self, Packet packet, const double* points, int i, const Node* leaf, uint64_t among
    ) noexcept nogil:
        """Which of the given points of a leaf are neighbours of the packet's point i."""
        cdef uint64_t hits = packet.measure(i, leaf) & among, unsure
        cdef Py_ssize_t other, d = self.tree.d
        if not hits:
            return 0
        unsure = hits & ~below(packet.line, leaf.end - leaf.start, self.inner)
        while unsure:
            other = self.tree.row_of[leaf.start + lowest_bit(unsure)]
            if not exactly_within(
                points + packet.home.row_of[packet.start + i] * d, &self.points[other, 0], d,
                self.tree.manhattan, self.radius,
            ):
                hits ^= unsure & ~(unsure - 1)
            unsure &= unsure - 1
        return hits

    def find_cores(
        self, const double[::1] row_weights, double needed, bint mixed_signs, Py_ssize_t low,
        Py_ssize_t high,
    ):
        """Mark the points whose neighbours weigh `needed`. With no negative weight, stop there."""
        cdef const double* weights = address(row_weights, self.tree.n)
        cdef Packet packet = Packet(self.tree, self.tree)
        cdef double found[LEAF]
        cdef int counts[LEAF]
        cdef const Node* leaf
        cdef uint64_t hits
        cdef Py_ssize_t index, own, i
        with nogil:
            for index in range(low, high):
                packet.begin(index, self.outer)
                own = self.tree.leaves[index]
                if not weights and self.in_dense_node(packet.start, needed):
                    self.cores[own] = packet.open
                    continue
                for i in range(packet.size):
                    found[i], counts[i] = 0, 0
                while packet.next():
                    leaf = packet.enter()
                    while leaf and packet.mask:
                        i = packet.take()
                        hits = self.neighbours(packet, &self.points[0, 0], i, leaf, ~<uint64_t>0)
                        counts[i] += count_bits(hits)
                        while weights and hits:
                            found[i] += weights[leaf.start + lowest_bit(hits)]
                            hits &= hits - 1
                        if not weights:
                            found[i] = counts[i]
                        if found[i] >= needed and not mixed_signs:
                            packet.close(i)
                for i in range(packet.size):
                    self.cores[own] |= <uint64_t>(found[i] >= needed) << i
                    self.lonely[own] |= <uint64_t>(counts[i] == 1) << i

    cdef bint in_dense_node(self, Py_ssize_t place, double needed) noexcept nogil:
        """Whether the smallest node here that has `needed` points is narrower than eps."""
        cdef const Node* nodes = self.tree.nodes
        cdef int node = 0, found = -1
        while node >= 0 and nodes[node].end - nodes[node].start >= needed:
            found, node = node, nodes[node].left
            if node >= 0 and place >= nodes[node].end:
                node = nodes[found].right
        return found >= 0 and self.tree.diameter(found) < self.inner

    def prepare_links(self):
        """Link the core points of each node that is narrower than eps."""
        cdef const Node* nodes = self.tree.nodes
        cdef int node, first, other
        self.forest = Forest(self.tree.n)
        self.memory.assign(self.tree.n_nodes(), -1)
        self.speakers = <atomic[int]*>self.memory.data()
        with nogil:
            for node in range(self.tree.n_nodes() - 1, -1, -1):
                if nodes[node].left >= 0:
                    self.cores[node] = self.cores[nodes[node].left] | self.cores[nodes[node].right]
                if not self.cores[node] or self.tree.diameter(node) >= self.inner:
                    continue
                if nodes[node].left < 0:
                    first = nodes[node].start + lowest_bit(self.cores[node])
                    self.unite_all(first, nodes[node].start, self.cores[node])
                else:
                    first, other = self.memory[nodes[node].left], self.memory[nodes[node].right]
                    if min(first, other) >= 0:
                        self.forest.unite(first, other)
                    first = max(first, other)
                self.memory[node] = first

    cdef inline void unite_all(self, int point, int start, uint64_t others) noexcept nogil:
        while others:
            self.forest.unite(point, start + lowest_bit(others))
            others &= others - 1

    def link_within(self, Py_ssize_t low, Py_ssize_t high):
        """Flood each leaf's core points. Nobody else touches these points meanwhile."""
        cdef Packet packet = Packet(self.tree, self.tree)
        cdef const Node* leaf
        cdef uint64_t waiting, hits
        cdef int own, first, floods
        cdef Py_ssize_t index
        with nogil:
            for index in range(low, high):
                own = self.tree.leaves[index]
                leaf, waiting, floods = &self.tree.nodes[own], self.cores[own], 0
                if not waiting or self.memory[own] >= 0:
                    continue
                packet.begin(index, self.outer)
                while waiting:
                    packet.ahead = 0
                    first, floods = leaf.start + lowest_bit(waiting), floods + 1
                    packet.mask = waiting & ~(waiting - 1)
                    waiting &= waiting - 1
                    while packet.mask and waiting:
                        hits = self.neighbours(
                            packet, &self.points[0, 0], packet.take(), leaf, waiting
                        )
                        packet.mask, waiting = packet.mask | hits, waiting & ~hits
                        while hits:
                            self.forest.memory[leaf.start + lowest_bit(hits)] = first
                            hits &= hits - 1
                if floods == 1:
                    self.memory[own] = first

    cdef int speaker(self, int node) noexcept nogil:
        """The node's speaker, which it gains once its core points are all linked."""
        cdef const Node* own = &self.tree.nodes[node]
        cdef uint64_t cores = self.cores[node]
        cdef int other, first = self.speakers[node].load()
        if first >= 0:
            return first
        if own.left < 0:
            first = self.forest.find(own.start + lowest_bit(cores))
            while cores:
                if self.forest.find(own.start + lowest_bit(cores)) != first:
                    return -1
                cores &= cores - 1
        else:
            first = self.speakers[own.left if self.cores[own.left] else own.right].load()
            other = self.speakers[own.right if self.cores[own.right] else own.left].load()
            if min(first, other) < 0 or not self.forest.joined(first, other):
                return -1
        self.speakers[node].store(first, memory_order_relaxed)
        return first

    def link_between(self, Py_ssize_t low, Py_ssize_t high):
        """Link each leaf's core points to those of later leaves."""
        cdef Packet packet = Packet(self.tree, self.tree)
        cdef const Node* leaf
        cdef uint64_t hits
        cdef int own, ours, theirs, i
        cdef bint earlier
        cdef Py_ssize_t index
        with nogil:
            for index in range(low, high):
                own = self.tree.leaves[index]
                if not self.cores[own]:
                    continue
                packet.begin(index, self.outer)
                packet.open, ours = self.cores[own], self.speaker(own)
                while packet.next():
                    earlier = self.tree.nodes[packet.node].end <= packet.start + packet.size
                    if earlier or not self.cores[packet.node]:
                        continue
                    theirs = self.speakers[packet.node].load()
                    if min(ours, theirs) >= 0 and self.forest.joined(ours, theirs):
                        continue
                    leaf = packet.enter()
                    if packet.mask and theirs < 0:
                        theirs = self.speaker(packet.node)
                    while leaf and packet.mask:
                        i = packet.take()
                        if theirs >= 0 and self.forest.joined(packet.start + i, theirs):
                            if ours >= 0:
                                break
                            continue
                        hits = self.neighbours(
                            packet, &self.points[0, 0], i, leaf, self.cores[packet.node]
                        )
                        self.unite_all(
                            packet.start + i, leaf.start, hits if theirs < 0 else hits & ~(hits - 1)
                        )

    def number(self, Py_ssize_t[::1] out):
        """Write the core rows' labels, in order of each cluster's lowest row, and -1 elsewhere."""
        cdef vector[int] numbers = vector[int](self.tree.n, -1)
        cdef uint64_t cores
        cdef int node, place, count = 0
        cdef Py_ssize_t row
        expect(out.shape[0] == self.tree.n)
        with nogil:
            out[:] = -1
            for node in self.tree.leaves:
                cores = self.cores[node]
                while cores:
                    place = self.tree.nodes[node].start + lowest_bit(cores)
                    out[self.tree.row_of[place]] = self.forest.find(place)
                    cores &= cores - 1
            for row in range(self.tree.n):
                if out[row] >= 0:
                    if numbers[out[row]] < 0:
                        numbers[out[row]], count = count, count + 1
                    out[row] = numbers[out[row]]

    def take_labels(self, const Py_ssize_t[::1] labels):
        """Make the rows whose label is not -1 the core points."""
        cdef const Node* own
        cdef Py_ssize_t node, place, label
        expect(labels.shape[0] == self.tree.n)
        self.labels.resize(self.tree.n)
        self.least.assign(self.tree.n_nodes(), NONE)
        with nogil:
            for node in range(self.tree.n_nodes() - 1, -1, -1):
                own = &self.tree.nodes[node]
                if own.left >= 0:
                    self.least[node] = min(self.least[own.left], self.least[own.right])
                    continue
                for place in range(own.start, own.end):
                    label = self.labels[place] = labels[self.tree.row_of[place]]
                    self.cores[node] |= <uint64_t>(label >= 0) << place - own.start
                    self.least[node] = min(self.least[node], label if label >= 0 else NONE)

    def attach(
        self, Tree home, const double[:, ::1] points, Py_ssize_t low, Py_ssize_t high,
        Py_ssize_t[::1] out,
    ):
        """Give each point of `home` that is no core point the lowest label in its reach, if any."""
        cdef Packet packet = Packet(home, self.tree)
        cdef int best[LEAF]
        cdef const Node* leaf
        cdef uint64_t hits
        cdef Py_ssize_t index, own, i
        cdef bint same = home is self.tree
        expect(out.shape[0] == home.n == points.shape[0])
        with nogil:
            for index in range(low, high):
                packet.begin(index, self.outer)
                if same:
                    own = home.leaves[index]
                    packet.open &= ~(self.cores[own] | self.lonely[own])
                for i in range(packet.size):
                    best[i] = NONE
                while packet.next():
                    if self.least[packet.node] == NONE:
                        continue
                    leaf = packet.enter()
                    while leaf and packet.mask:
                        i, hits = packet.take(), 0
                        if self.least[packet.node] < best[i]:
                            hits = self.neighbours(
                                packet, &points[0, 0], i, leaf, self.cores[packet.node]
                            )
                        while hits:
                            best[i] = min(best[i], self.labels[leaf.start + lowest_bit(hits)])
                            hits &= hits - 1
                        if best[i] == self.least[0]:
                            packet.close(i)
                for i in range(packet.size):
                    if best[i] < NONE:
                        out[home.row_of[packet.start + i]] = best[i]
