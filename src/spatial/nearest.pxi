# Each point's nearest neighbours: the k-th for DBSCAN's eps, and the first by Ward's distance.

def kth_nearest(Tree tree, Py_ssize_t k, Py_ssize_t low, Py_ssize_t high, double[::1] out):
    """For the points of leaves low to high, the distance to the k-th nearest, itself included."""
    cdef Packet packet = Packet(tree, tree)
    cdef vector[real] heaps = vector[real](LEAF * k)
    cdef const Node* leaf
    cdef real* heap
    cdef real distance
    cdef uint64_t hits
    cdef Py_ssize_t index, i
    expect(out.shape[0] == tree.n and 0 < k <= tree.n)
    with nogil:
        for index in range(low, high):
            packet.begin(index, INFINITY)
            for i in range(packet.size * k):
                heaps[i] = INFINITY
            while packet.next():
                leaf = packet.enter()
                while leaf and packet.mask:
                    i = packet.take()
                    hits, heap = packet.measure(i, leaf), &heaps[i * k]
                    while hits:
                        distance = (<real*>packet.line)[lowest_bit(hits)]
                        hits &= hits - 1
                        if distance < heap[0]:
                            pop_heap(heap, heap + k)
                            heap[k - 1] = distance
                            push_heap(heap, heap + k)
                    packet.limits[i] = heap[0]
            for i in range(packet.size):
                out[packet.start + i] = packet.limits[i]


def ward_nearest(
    Tree tree, const double[::1] sizes, Py_ssize_t[::1] nearest, Py_ssize_t low, Py_ssize_t high,
    double smallest,
):
    """Where `nearest` is -1, write the row with the least Ward distance. `sizes` is by place."""
    cdef Packet packet = Packet(tree, tree)
    cdef double best[LEAF]
    cdef const Node* leaf
    cdef uint64_t hits
    cdef double size, distance
    cdef Py_ssize_t index, i, other
    expect(sizes.shape[0] == tree.n == nearest.shape[0])
    with nogil:
        for index in range(low, high):
            packet.begin(index, INFINITY)
            for i in range(packet.size):
                best[i] = INFINITY
                if nearest[tree.row_of[packet.start + i]] >= 0:
                    packet.close(i)
            while packet.next():
                leaf = packet.enter()
                while leaf and packet.mask:
                    i = packet.take()
                    hits, size = packet.measure(i, leaf), sizes[packet.start + i]
                    while hits:
                        other = leaf.start + lowest_bit(hits)
                        hits &= hits - 1
                        distance = (<real*>packet.line)[other - leaf.start]
                        if distance >= packet.limits[i] or other == packet.start + i:
                            continue
                        distance *= size * sizes[other] / (size + sizes[other])
                        if distance < best[i]:
                            best[i] = distance
                            packet.limits[i] = <real>(distance * (1 / size + 1 / smallest))
                            nearest[tree.row_of[packet.start + i]] = tree.row_of[other]
