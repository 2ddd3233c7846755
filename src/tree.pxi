cdef enum:
    LEAF = 64            # the most points in a leaf: one bit each in a mask
    MEAN_SPLITS = 48     # deeper nodes split at the median, which bounds the depth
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
    """Build with `plant`, then `grow` each branch on any thread, then `join`."""
    cdef readonly Py_ssize_t n, d, n_leaves
    cdef readonly object rows
    cdef int[::1] row_of
    cdef real[:, ::1] columns
    cdef Py_ssize_t step, corner, leaf_size  # between columns; a corner's padded size
    cdef Metric metric
    cdef bint manhattan
    cdef Branch trunk
    cdef list branches
    cdef Node* nodes
    cdef real* boxes
    cdef vector[int] leaves

    def __cinit__(self, const double[:, ::1] points, const double[::1] origin, int metric, int leaf_size):
        cdef Py_ssize_t i, j, first = 0
        self.n, self.d = points.shape[0], points.shape[1]
        expect(0 < self.n < 2**31 - 2 * LEAF and origin.shape[0] == self.d and 1 < leaf_size <= LEAF)
        self.metric, self.manhattan, self.leaf_size = <Metric>metric, metric == MANHATTAN, leaf_size
        self.step, self.corner = round_up(self.n + LEAF, 32) + 16, round_up(self.d, WIDTH)
        self.columns = np.empty((self.d, self.step), "float32" if SINGLE else "float64")
        self.row_of = self.rows = np.arange(self.n, dtype=np.int32)
        with nogil:
            while first < self.n:
                for j in range(self.d):
                    for i in range(first, min(first + 64, self.n)):
                        self.columns[j, i] = <real>(points[i, j] - origin[j])
                first += 64
            self.columns[:, self.n:] = 0

    cdef inline real* column(self, Py_ssize_t j) noexcept nogil:
        return &self.columns[0, 0] + j * self.step

    cdef inline real* low(self, Py_ssize_t node) noexcept nogil:
        return self.boxes + 2 * node * self.corner

    cdef inline real* high(self, Py_ssize_t node) noexcept nogil:
        return self.boxes + (2 * node + 1) * self.corner

    cdef real diameter(self, Py_ssize_t node) noexcept nogil:
        cdef Lanes sum = 0.0
        cdef Py_ssize_t j
        for j in range(self.corner // WIDTH):
            add_term(&sum, load(self.high(node) + j * WIDTH) - load(self.low(node) + j * WIDTH), self.manhattan)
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

    cdef real choose_cut(self, Node node, int depth, real low, real high) except? -1 nogil:
        """A value in (low, high]: about the mean, or deep in the tree the median."""
        cdef const real* x = self.column(node.axis) + node.start
        cdef Py_ssize_t i, size = node.end - node.start, every = 1 + size // 64
        cdef vector[real] copy
        cdef real cut = 0
        if depth < MEAN_SPLITS:
            for i in range(size // every):
                cut += x[i * every] - low
            cut = low + cut / (size // every)
        else:
            copy.assign(x, x + size)
            nth_element(copy.begin(), copy.begin() + size // 2, copy.end())
            cut = copy[size // 2]
        return cut if low < cut <= high else high

    cdef int split(self, Branch branch, Pending first, Py_ssize_t stop_size) except -1 nogil:
        """Split a node and its children down to `stop_size`, listing those that are no leaves."""
        cdef vector[Pending] pending
        cdef vector[int] strays
        cdef Pending next
        cdef Node node
        cdef const real* low
        cdef const real* high
        cdef int j, middle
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
            middle = node.start + (node.end - node.start) // 2  # equal points split anywhere
            if high[node.axis] > low[node.axis] and next.depth < STACK - 32:
                node.cut = self.choose_cut(node, next.depth, low[node.axis], high[node.axis])
                middle = self.partition(node, strays)
            node.left = self.add_node(branch, node.start, middle)
            node.right = self.add_node(branch, middle, node.end)
            branch.nodes[next.node] = node
            pending.push_back(Pending(node.right, next.depth + 1))
            pending.push_back(Pending(node.left, next.depth + 1))
        return 0

    def plant(self, Py_ssize_t branch_size):
        """Split the top of the tree, and return how many branches are left to grow."""
        cdef Branch trunk = Branch()
        self.trunk = trunk
        with nogil:
            self.add_node(trunk, 0, self.n)
            self.split(trunk, Pending(0, 0), max(branch_size, self.leaf_size))
        self.branches = [Branch() for _ in range(trunk.unsplit.size())]
        return len(self.branches)

    def grow(self, Py_ssize_t index):
        cdef Branch branch = self.branches[index]
        cdef Pending root = self.trunk.unsplit[index]
        with nogil:
            self.add_node(branch, self.trunk.nodes[root.node].start, self.trunk.nodes[root.node].end)
            self.split(branch, Pending(0, root.depth), self.leaf_size)

    def join(self):
        """Append the branches to the trunk, and list the leaves in the order of their points."""
        cdef Branch branch, trunk = self.trunk
        cdef vector[int] pending = [0]
        cdef Node node
        cdef size_t index, i, count = trunk.nodes.size()
        cdef int shift
        for branch in self.branches:
            count += branch.nodes.size()
        trunk.boxes.reserve(2 * count * self.corner)
        for index, branch in enumerate(self.branches):
            shift = trunk.nodes.size() - 1
            for i in range(branch.nodes.size()):
                node = branch.nodes[i]
                if node.left >= 0:
                    node.left, node.right = node.left + shift, node.right + shift
                if i == 0:
                    trunk.nodes[trunk.unsplit[index].node] = node
                else:
                    trunk.nodes.push_back(node)
            trunk.boxes.insert(trunk.boxes.end(), branch.boxes.begin() + 2 * self.corner, branch.boxes.end())
        self.branches, self.nodes, self.boxes = None, trunk.nodes.data(), trunk.boxes.data()
        while not pending.empty():
            i = pending.back()
            pending.pop_back()
            if self.nodes[i].left < 0:
                self.leaves.push_back(i)
            else:
                pending.push_back(self.nodes[i].right)
                pending.push_back(self.nodes[i].left)
        self.n_leaves = self.leaves.size()

    cdef inline Py_ssize_t n_nodes(self) noexcept nogil:
        return self.trunk.nodes.size()

    cdef inline void add_up(
        self, const real* point, Py_ssize_t step, Py_ssize_t start, int count, bint manhattan,
        Lanes* out,
    ) noexcept nogil:
        cdef Lanes sums[4]
        cdef const real* x = self.column(0) + start
        cdef Py_ssize_t j, between = self.step
        cdef int v
        clear(sums, count)
        for j in range(self.d):
            for v in range(count):
                add_term(&sums[v], load(x + j * between + v * WIDTH) - point[j * step], manhattan)
        for v in range(count):
            out[v] = sums[v]

    cdef inline void measure(
        self, const real* point, Py_ssize_t step, const Node* leaf, Lanes* out
    ) noexcept nogil:
        """The distances from a point, whose values are `step` apart, to a leaf's and a few more."""
        cdef Py_ssize_t start = leaf.start
        while start < leaf.end:
            if self.manhattan:
                self.add_up(point, step, start, 4, True, out)
            elif leaf.end - start <= 2 * WIDTH:
                self.add_up(point, step, start, 2, False, out)
            else:
                self.add_up(point, step, start, 4, False, out)
            start += 4 * WIDTH
            out += 4


cdef inline uint64_t below(const Lanes* line, Py_ssize_t count, real limit) noexcept nogil:
    """A bit for each of the first `count` values that is under the limit."""
    cdef uint64_t bits = 0
    cdef Py_ssize_t v
    for v in range((count + WIDTH - 1) // WIDTH):
        bits |= <uint64_t>less_bits(line[v], limit) << v * WIDTH
    return bits & first_bits(count)


@cython.final
cdef class Forest:
    """Union-find that threads can share. A set's root is its lowest member."""
    cdef vector[int] memory
    cdef atomic[int]* parents

    def __cinit__(self, int n):
        cdef int i
        self.memory.resize(n)
        for i in range(n):
            self.memory[i] = i
        self.parents = <atomic[int]*>self.memory.data()

    cdef inline int find(self, int i) noexcept nogil:
        cdef int grandparent, parent = self.parents[i].load()
        while parent != i:
            grandparent = self.parents[parent].load()
            if grandparent != parent:
                self.parents[i].store(grandparent, memory_order_relaxed)
            i, parent = parent, grandparent
        return i

    cdef inline bint unite(self, int a, int b) noexcept nogil:
        """Return whether they were apart."""
        while True:
            a, b = self.find(a), self.find(b)
            if a == b:
                return False
            a, b = min(a, b), max(a, b)
            if self.parents[b].compare_exchange_strong(b, a):
                return True
