cdef enum:
    LEAF = 64                 # the most points in a leaf: one bit each in a mask
    LEAF_VECTORS = LEAF >> 1  # enough to hold a leaf, at any width
    MEAN_SPLITS = 48          # deeper nodes split at the median, which bounds the depth
    MANY_COLUMNS = 12         # above this, little is pruned, and full, aligned leaves matter most
    STACK = MEAN_SPLITS + 40


cdef struct Node:
    int start, end
    int left, right  # -1 in a leaf
    int axis
    real cut


cdef struct Pending:
    int node, depth


cdef inline uint64_t first_bits(Py_ssize_t n) noexcept nogil:
    return ~<uint64_t>0 >> (64 - n)


@cython.final
cdef class Branch:
    """Nodes that one thread builds. The first is their root, and children follow their parent."""
    cdef vector[Node] nodes
    cdef vector[real] boxes  # for each node, its lower and then its upper corner
    cdef vector[Pending] unsplit


@cython.final
cdef class Tree:
    """Build in stages: `sprout`, `grow` each branch on any thread, and `graft`. Then `finish`."""
    cdef readonly Py_ssize_t n, d, n_leaves
    cdef readonly object rows
    cdef int[::1] row_of
    cdef vector[Lanes] columns
    cdef Py_ssize_t step, corner, leaf_size  # between columns; a corner's padded size
    cdef Metric metric
    cdef bint manhattan
    cdef Branch trunk
    cdef list branches
    cdef Node* nodes
    cdef real* boxes
    cdef vector[int] leaves

    def __cinit__(
        self, const double[:, ::1] points, const double[::1] origin, int metric, int leaf_size
    ):
        cdef Py_ssize_t i, j, first = 0
        self.n, self.d = points.shape[0], points.shape[1]
        expect(
            0 < self.n < 2**31 - 2 * LEAF and origin.shape[0] == self.d and 1 < leaf_size <= LEAF
        )
        self.metric, self.manhattan, self.leaf_size = <Metric>metric, metric == MANHATTAN, leaf_size
        self.step, self.corner = round_up(self.n + LEAF, 32) + 16, round_up(self.d, WIDTH)
        self.columns.resize(self.d * self.step // WIDTH)
        self.row_of = self.rows = np.arange(self.n, dtype=np.int32)
        self.trunk = Branch()
        with nogil:
            while first < self.n:
                for j in range(self.d):
                    for i in range(first, min(first + 64, self.n)):
                        self.column(j)[i] = <real>(points[i, j] - origin[j])
                first += 64
            for j in range(self.d):
                for i in range(self.n, self.step):
                    self.column(j)[i] = 0
        self.trunk.nodes.push_back(Node(0, self.n, -1, -1, 0, 0))
        self.trunk.boxes.resize(2 * self.corner)
        self.trunk.unsplit.push_back(Pending(0, 0))

    cdef inline real* column(self, Py_ssize_t j) noexcept nogil:
        return <real*>self.columns.data() + j * self.step

    cdef inline real* low(self, Py_ssize_t node) noexcept nogil:
        return self.boxes + 2 * node * self.corner

    cdef inline real* high(self, Py_ssize_t node) noexcept nogil:
        return self.boxes + (2 * node + 1) * self.corner

    cdef real diameter(self, Py_ssize_t node) noexcept nogil:
        cdef Lanes sum = 0.0
        cdef Py_ssize_t j
        for j in range(self.corner // WIDTH):
            add_term(
                &sum, load(self.high(node) + j * WIDTH) - load(self.low(node) + j * WIDTH),
                self.manhattan,
            )
        return total(sum)

    cdef int add_node(self, Branch branch, int start, int end) except -1 nogil:
        """Append a node with the tightest box around these points."""
        cdef Py_ssize_t i, j, place = branch.boxes.size()
        cdef const real* x
        cdef Lanes low, high
        cdef real least, most
        branch.nodes.push_back(Node(start, end, -1, -1, 0, 0))
        branch.boxes.resize(place + 2 * self.corner)
        for j in range(self.d):
            x = self.column(j)
            least = most = x[start]
            if end - start < WIDTH:
                for i in range(start, end):
                    least, most = min(least, x[i]), max(most, x[i])
            else:
                low = high = load(x + end - WIDTH)
                for i in range((end - start) // WIDTH):
                    low = minimum(low, load(x + start + i * WIDTH))
                    high = maximum(high, load(x + start + i * WIDTH))
                least, most = lowest(low), -lowest(0.0 - high)
            branch.boxes[place + j], branch.boxes[place + self.corner + j] = least, most
        return branch.nodes.size() - 1

    cdef int partition(self, Node node, vector[int]& strays) except -1 nogil:
        """Swap the points below the cut to the front, and return where the others start."""
        cdef const real* x = self.column(node.axis)
        cdef real* column
        cdef int* rows = &self.row_of[0]
        cdef int* early
        cdef int* late
        cdef int i, j, middle = node.start, count = 0, found = 0
        for i in range(node.start, node.end):
            middle += x[i] < node.cut
        if <int>strays.size() < node.end - node.start + 2:
            strays.resize(node.end - node.start + 2)
        early = strays.data()
        for i in range(node.start, middle):
            early[count] = i
            count += x[i] >= node.cut
        late = early + count
        for i in range(middle, node.end):
            late[found] = i
            found += x[i] < node.cut
        for j in range(self.d):
            column = self.column(j)
            for i in range(count):
                column[early[i]], column[late[i]] = column[late[i]], column[early[i]]
        for i in range(count):
            rows[early[i]], rows[late[i]] = rows[late[i]], rows[early[i]]
        return middle

    cdef int halve_at_mean(
        self, Node* node, real low, real high, vector[int]& strays
    ) except -1 nogil:
        cdef const real* x = self.column(node.axis) + node.start
        cdef Py_ssize_t i, size = node.end - node.start, every = 1 + size // 64
        cdef real sum = 0
        for i in range(size // every):
            sum += x[i * every] - low
        node.cut = low + sum / (size // every)
        if not low < node.cut <= high:
            node.cut = high
        return self.partition(node[0], strays)

    cdef int halve_evenly(self, Node* node, vector[int]& strays) except -1 nogil:
        """Split near the median, so that the left side is a whole number of full leaves."""
        cdef const real* x = self.column(node.axis)
        cdef Py_ssize_t size = round_up((node.end - node.start) // 2, self.leaf_size)
        cdef vector[real] copy
        cdef Node rest
        copy.assign(x + node.start, x + node.end)
        nth_element(copy.begin(), copy.begin() + size, copy.end())
        node.cut = copy[size]
        rest = node[0]
        rest.start = self.partition(node[0], strays)
        if rest.start < node.start + size:  # values equal to the cut make up the number
            rest.cut = nextafterf(node.cut, INFINITY) if SINGLE else nextafter(node.cut, INFINITY)
            self.partition(rest, strays)
        return node.start + size

    cdef int split(self, Branch branch, Pending first, Py_ssize_t stop_size) except -1 nogil:
        """Split a node and its children down to `stop_size`, listing those that are no leaves."""
        cdef vector[Pending] pending
        cdef vector[int] strays
        cdef Pending next
        cdef Node node
        cdef const real* low
        cdef const real* high
        cdef int j, middle, mean_splits = MEAN_SPLITS if self.d <= MANY_COLUMNS else 0
        pending.push_back(first)
        while not pending.empty():
            next = pending.back()
            pending.pop_back()
            node = branch.nodes[next.node]
            if node.end - node.start <= stop_size:
                if node.end - node.start > self.leaf_size:
                    branch.unsplit.push_back(next)
                continue
            low = &branch.boxes[2 * next.node * self.corner]
            high = low + self.corner
            for j in range(self.d):
                if high[j] - low[j] > high[node.axis] - low[node.axis]:
                    node.axis = j
            if high[node.axis] > low[node.axis] and next.depth < mean_splits:
                middle = self.halve_at_mean(&node, low[node.axis], high[node.axis], strays)
            else:
                middle = self.halve_evenly(&node, strays)
            node.left = self.add_node(branch, node.start, middle)
            node.right = self.add_node(branch, middle, node.end)
            branch.nodes[next.node] = node
            pending.push_back(Pending(node.right, next.depth + 1))
            pending.push_back(Pending(node.left, next.depth + 1))
        return 0

    def sprout(self):
        """Start a branch at each node that is still to be split, and return how many there are."""
        self.branches = [Branch() for _ in range(self.trunk.unsplit.size())]
        return len(self.branches)

    def grow(self, Py_ssize_t stop_size, Py_ssize_t index):
        cdef Branch branch = self.branches[index]
        cdef Pending root = self.trunk.unsplit[index]
        with nogil:
            self.add_node(
                branch, self.trunk.nodes[root.node].start, self.trunk.nodes[root.node].end
            )
            self.split(branch, Pending(0, root.depth), max(stop_size, self.leaf_size))

    def graft(self):
        """Append the branches to the trunk."""
        cdef Branch branch, trunk = self.trunk
        cdef vector[Pending] roots
        cdef Pending next
        cdef Node node
        cdef size_t index, i, count = trunk.nodes.size()
        cdef int shift, root
        roots.swap(trunk.unsplit)
        for branch in self.branches:
            count += branch.nodes.size()
        trunk.boxes.reserve(2 * count * self.corner)
        for index, branch in enumerate(self.branches):
            shift, root = trunk.nodes.size() - 1, roots[index].node
            for i in range(branch.nodes.size()):
                node = branch.nodes[i]
                if node.left >= 0:
                    node.left, node.right = node.left + shift, node.right + shift
                if i == 0:
                    trunk.nodes[root] = node
                else:
                    trunk.nodes.push_back(node)
            for i in range(<size_t>(2 * self.corner)):
                trunk.boxes[2 * root * self.corner + i] = branch.boxes[i]
            trunk.boxes.insert(
                trunk.boxes.end(), branch.boxes.begin() + 2 * self.corner, branch.boxes.end()
            )
            for next in branch.unsplit:
                next.node = next.node + shift if next.node else root
                trunk.unsplit.push_back(next)
        self.branches = None

    def finish(self):
        """List the leaves in the order of their points."""
        cdef vector[int] pending = [0]
        cdef int i
        expect(self.trunk.unsplit.empty())
        self.nodes, self.boxes = self.trunk.nodes.data(), self.trunk.boxes.data()
        while not pending.empty():
            i = pending.back()
            pending.pop_back()
            if self.nodes[i].left < 0:
                self.leaves.push_back(i)
            else:
                pending.push_back(self.nodes[i].right)
                pending.push_back(self.nodes[i].left)
        self.n_leaves = self.leaves.size()

    cdef Py_ssize_t leaf_at(self, Py_ssize_t place) noexcept nogil:
        """The index, among the leaves, of the one that holds a place."""
        cdef Py_ssize_t middle, low = 0, high = self.n_leaves
        while high - low > 1:
            middle = (low + high) >> 1
            if self.nodes[self.leaves[middle]].start <= place:
                low = middle
            else:
                high = middle
        return low

    cdef inline Py_ssize_t n_nodes(self) noexcept nogil:
        return self.trunk.nodes.size()

    cdef inline void add_up(
        self, const real** points, int n_points, Py_ssize_t step, Py_ssize_t start, int count,
        bint manhattan, Lanes* out,
    ) noexcept nogil:
        cdef Lanes sums[SMALL_GROUP][4]
        cdef Lanes x
        cdef const real* first = self.column(0) + start
        cdef Py_ssize_t j, between = self.step
        cdef int p, v
        for p in range(n_points):
            clear(sums[p], count)
        for j in range(self.d):
            for v in range(count):
                x = load(first + j * between + v * WIDTH)
                for p in range(n_points):
                    add_term(&sums[p][v], x - points[p][j * step], manhattan)
        for p in range(n_points):
            for v in range(count):
                out[p * LEAF_VECTORS + v] = sums[p][v]

    cdef inline void measure(
        self, const real** points, int n_points, Py_ssize_t step, const Node* leaf, Lanes* out
    ) noexcept nogil:
        """A line of distances from each point, whose values are `step` apart, to a leaf's."""
        cdef Py_ssize_t start = leaf.start
        while start < leaf.end:
            if self.manhattan:
                self.add_up(points, n_points, step, start, 4, True, out)
            elif leaf.end - start <= 2 * WIDTH:
                self.add_up(points, n_points, step, start, 2, False, out)
            else:
                self.add_up(points, n_points, step, start, 4, False, out)
            start += 4 * WIDTH
            out += 4

    cdef inline void measure_one(
        self, const real* point, const Node* leaf, Lanes* out
    ) noexcept nogil:
        self.measure(&point, 1, 1, leaf, out)


cdef inline uint64_t below(const Lanes* line, Py_ssize_t count, real limit) noexcept nogil:
    """A bit for each of the first `count` values that is under the limit."""
    cdef uint64_t bits = 0
    cdef Py_ssize_t v
    for v in range((count + WIDTH - 1) // WIDTH):
        bits |= <uint64_t>less_bits(line[v], limit) << v * WIDTH
    return bits & first_bits(count)
