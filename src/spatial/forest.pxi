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

    cdef inline bint joined(self, int a, int b) noexcept nogil:
        return self.find(a) == self.find(b)

    cdef inline bint unite(self, int a, int b) noexcept nogil:
        """Return whether they were apart."""
        while True:
            a, b = self.find(a), self.find(b)
            if a == b:
                return False
            a, b = min(a, b), max(a, b)
            if self.parents[b].compare_exchange_strong(b, a):
                return True
