# Single linkage is a minimum spanning tree. In each of Boruvka's rounds, every component takes
# the shortest edge that leaves it.

cdef enum:
    REMEMBERED = 512  # components whose shortest edge a search keeps in mind


@cython.final
cdef class Spanning:
    """Alternate `search`, on any threads, with `merge`, until that returns 1.

    With `floors`, by place, no edge is shorter than the floor of either of its ends.
    """
    cdef Tree tree
    cdef Forest forest
    cdef vector[int] component  # of each point
    cdef vector[int] uniform    # the component of all a node's points, or -1
    cdef vector[int] partner    # each point's nearest in another component, or -1 if unknown,
    cdef vector[real] reach     # and its distance, or else a lower bound on that
    cdef vector[real] shortest  # for each component, among the edges that are known
    cdef vector[int] owner
    cdef vector[real] floors
    cdef Py_ssize_t n_edges
    cdef readonly object edges  # (row, row, distance)

    def __cinit__(self, Tree tree, const double[::1] floors=None):
        self.tree, self.forest, self.edges = tree, Forest(tree.n), np.empty((tree.n - 1, 3))
        self.component = self.forest.memory
        self.uniform.assign(tree.n_nodes(), -1)
        self.partner.assign(tree.n, -1)
        self.reach.resize(tree.n)
        if address(floors, tree.n):
            self.reach.assign(&floors[0], &floors[0] + tree.n)
            self.floors = self.reach
        self.shortest.assign(tree.n, INFINITY)
        self.owner.resize(tree.n)

    def search(self, Py_ssize_t low, Py_ssize_t high):
        """Look for a partner for each point that might still beat its component's shortest edge."""
        cdef Packet packet = Packet(self.tree, self.tree)
        cdef vector[int] known = vector[int](REMEMBERED, -1)
        cdef real bounds[REMEMBERED]
        cdef const int* component = self.component.data()
        cdef int* partner = self.partner.data()
        cdef uint64_t searching
        cdef Py_ssize_t index, i, point, slot
        with nogil:
            for index in range(low, high):
                packet.begin(index, 0)
                for i in range(packet.size):
                    point = packet.start + i
                    slot = component[point] % REMEMBERED
                    packet.limits[i] = self.shortest[component[point]]
                    if known[slot] == component[point]:
                        packet.limits[i] = bounds[slot]
                    if partner[point] >= 0 or self.reach[point] >= packet.limits[i]:
                        packet.close(i)
                searching = packet.open
                self.walk(packet, self.uniform[self.tree.leaves[index]])
                packet.mask = searching
                while packet.mask:
                    i = packet.take()
                    point = packet.start + i
                    slot = component[point] % REMEMBERED
                    self.reach[point] = max(self.reach[point], packet.limits[i])
                    if partner[point] >= 0 and (
                        known[slot] != component[point] or packet.limits[i] < bounds[slot]
                    ):
                        known[slot], bounds[slot] = component[point], packet.limits[i]

    cdef void walk(self, Packet packet, int own) noexcept nogil:
        cdef const int* component = self.component.data()
        cdef int* partner = self.partner.data() + packet.start
        cdef const real* floors = self.floors.data()
        cdef bint floored = not self.floors.empty()
        cdef const Node* leaf
        cdef uint64_t hits
        cdef real distance
        cdef int i, j, ours, theirs
        while packet.next():
            theirs = self.uniform[packet.node]
            if theirs == own >= 0:
                continue
            leaf = packet.enter()
            while leaf and packet.mask:
                i = packet.take()
                ours = component[packet.start + i]
                hits = 0 if ours == theirs else packet.measure(i, leaf)
                while hits:
                    j = lowest_bit(hits)
                    hits &= hits - 1
                    distance = (
                        (<real*>packet.line)[j] if component[leaf.start + j] != ours else INFINITY
                    )
                    if floored:
                        distance = max(distance, floors[leaf.start + j], floors[packet.start + i])
                    partner[i] = leaf.start + j if distance < packet.limits[i] else partner[i]
                    packet.limits[i] = min(packet.limits[i], distance)
                if packet.limits[i] <= self.reach[packet.start + i]:  # nothing can be nearer
                    packet.close(i)

    cdef void find_shortest(self) noexcept nogil:
        cdef int point, own
        for point in range(self.tree.n):
            own = self.component[point]
            if self.partner[point] >= 0 and self.component[self.partner[point]] == own:
                self.partner[point] = -1
            if self.partner[point] >= 0 and self.reach[point] < self.shortest[own]:
                self.shortest[own], self.owner[own] = self.reach[point], point

    def merge(self):
        """Take the shortest edges, and return the number of components that are left."""
        cdef double[:, ::1] edges = self.edges
        cdef const Node* own
        cdef int point, other, node
        with nogil:
            self.find_shortest()
            for node in range(self.tree.n):
                point = self.owner[node]
                if self.shortest[node] < INFINITY and self.forest.unite(point, self.partner[point]):
                    edges[self.n_edges, 0] = self.tree.row_of[point]
                    edges[self.n_edges, 1] = self.tree.row_of[self.partner[point]]
                    edges[self.n_edges, 2] = self.reach[point]
                    self.n_edges += 1
                self.shortest[node] = INFINITY
            for point in range(self.tree.n):  # a parent is lower, so it is done already
                other = self.forest.memory[point]
                self.forest.memory[point] = self.component[point] = self.forest.memory[other]
            for node in range(self.tree.n_nodes() - 1, -1, -1):
                own = &self.tree.nodes[node]
                if own.left >= 0:
                    other = self.uniform[own.left]
                    self.uniform[node] = other if other == self.uniform[own.right] else -1
                    continue
                other = self.component[own.start]
                for point in range(own.start, own.end):
                    other = other if self.component[point] == other else -1
                self.uniform[node] = other
            self.find_shortest()
        return self.tree.n - self.n_edges
