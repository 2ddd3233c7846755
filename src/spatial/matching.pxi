# The assignment problem, by shortest augmenting paths (Jonker and Volgenant 1987). Many rows can
# search at once, as in Hopcroft and Karp (1973): each grows a tree, and all the paths that tie for
# the shortest are taken. That makes a sparse problem in whole numbers about linear.

cdef struct Column:
    double price, distance
    int owner, came_from  # rows
    bint settled


cdef struct Exit:
    # The nearest end of a tree's paths: a row takes a free column or, if that is -1, goes without.
    double distance
    int row, column


@cython.final
cdef class Matching:
    """Gives rows different columns at the least total cost. A row without one costs `forfeit`.

    Row i's columns and their costs are at starts[i] : starts[i + 1]. If `starts` is None, it has
    all the columns, and the function `costs(i)` returns its line.
    """
    cdef const Py_ssize_t[::1] starts, columns
    cdef const double[::1] costs
    cdef object line
    cdef bint dense
    cdef double forfeit, shortest
    cdef readonly object matches  # each row's column, or -1
    cdef Py_ssize_t[::1] column_of
    cdef vector[double] levels  # of the rows: with the prices, the dual solution
    cdef vector[int] roots      # the row whose tree each row is in
    cdef vector[Exit] exits     # by root
    cdef vector[Column] state
    cdef vector[int] reached
    cdef vector[pair[pair[double, Py_ssize_t], int]] queue  # ((-distance, -turn), column)
    cdef Py_ssize_t turn

    def __cinit__(self, Py_ssize_t n, Py_ssize_t m, costs, starts, columns, double forfeit):
        cdef Py_ssize_t row, i
        self.dense, self.forfeit = starts is None, forfeit
        self.levels.resize(n)
        if self.dense:
            self.line, self.columns = costs, np.arange(m, dtype=np.intp)
        else:
            self.starts, self.columns, self.costs = starts, columns, costs
            expect(len(starts) == n + 1 and starts[n] == len(columns) == len(costs))
            for row in range(n):  # so that all the rows' best choices tie
                for i in range(self.starts[row], self.starts[row + 1]):
                    self.levels[row] = min(self.levels[row], self.costs[i])
        self.column_of = self.matches = np.full(n, -1, np.intp)
        self.roots.resize(n)
        self.exits.resize(n)
        self.state.assign(m, Column(0, INFINITY, -1, -1, False))

    def advance(self, Py_ssize_t[::1] rows):
        """Settle at least one of these new rows. Move the rest to the front, and count them."""
        cdef Py_ssize_t i, row, left = 0
        with nogil:
            self.queue.clear()
            self.shortest = INFINITY
            for i in range(rows.shape[0]):
                row = rows[i]
                self.exits[row] = Exit(INFINITY, row, -1)
                self.scan(row, row, 0)
            self.search()
            self.update_prices()
            for i in range(rows.shape[0]):
                row = rows[i]
                self.levels[row] += self.shortest
                if self.exits[row].distance == self.shortest:
                    self.augment(row)
                else:
                    rows[left], left = row, left + 1
        return left

    cdef int search(self) except -1 nogil:
        """Dijkstra's search, on through the owners of the columns that have been reached."""
        cdef Column* column
        cdef int root
        while not self.queue.empty() and -self.queue.front().first.first <= self.shortest:
            column = &self.state[self.queue.front().second]
            pop_heap(self.queue.begin(), self.queue.end())
            self.queue.pop_back()
            root = self.roots[column.came_from]
            if not column.settled and column.distance < self.exits[root].distance:
                column.settled = True
                self.scan(column.owner, root, column.distance)
        return 0

    cdef int scan(self, int row, int root, double so_far) except -1 nogil:
        """Add a row to a tree, and reach its columns: the free first, to keep the queue short."""
        cdef Py_ssize_t i, column, start = 0, end = self.columns.shape[0]
        cdef double distance
        if self.dense:
            with gil:
                self.costs = self.line(row)
                expect(self.costs.shape[0] == end)
        else:
            start, end = self.starts[row], self.starts[row + 1]
        self.roots[row], so_far = root, so_far - self.levels[row]
        if self.is_hopeful(root, so_far + self.forfeit):
            self.shortest = so_far + self.forfeit
            self.exits[root] = Exit(self.shortest, row, -1)
        for i in range(start, end):
            column, distance = self.columns[i], so_far + self.costs[i]
            if self.state[column].owner < 0 and self.reach(column, row, distance):
                self.exits[root], self.shortest = Exit(distance, row, column), distance
        for i in range(start, end):
            column = self.columns[i]
            distance = so_far + self.costs[i] + self.state[column].price
            if self.reach(column, row, distance):
                self.turn += 1
                self.queue.resize(self.queue.size() + 1)
                self.queue.back().first.first = -distance
                self.queue.back().first.second = -self.turn  # ties go breadth first
                self.queue.back().second = column
                push_heap(self.queue.begin(), self.queue.end())
        return 0

    cdef inline bint is_hopeful(self, int root, double distance) noexcept nogil:
        return distance <= self.shortest and distance < self.exits[root].distance

    cdef inline bint reach(self, int index, int row, double distance) except -1 nogil:
        """Record this way to a column, if it is hopeful and the best so far."""
        cdef Column* column = &self.state[index]
        if column.settled or not (
            distance < column.distance and self.is_hopeful(self.roots[row], distance)
        ):
            return False
        if column.distance == INFINITY:
            self.reached.push_back(index)
        column.distance, column.came_from = distance, row
        return True

    cdef void update_prices(self) noexcept nogil:
        """Make the shortest paths cost nothing, and no other less. Then clear the search."""
        cdef Column* column
        cdef int index
        for index in self.reached:
            column = &self.state[index]
            if column.settled and self.shortest < INFINITY:
                column.price += self.shortest - column.distance
                self.levels[column.owner] += self.shortest - column.distance
            column.settled, column.distance = False, INFINITY
        self.reached.clear()

    cdef void augment(self, int root) noexcept nogil:
        """Each row on the path takes the column that the next gives up."""
        cdef Py_ssize_t row = self.exits[root].row, column = self.exits[root].column
        while True:
            if column >= 0:
                self.state[column].owner = row
            self.column_of[row], column = column, self.column_of[row]
            if row == root:
                return
            row = self.state[column].came_from
