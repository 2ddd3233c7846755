# Each point's k-th nearest neighbour, for DBSCAN's eps.

def kth_nearest(Tree tree, Py_ssize_t k, Py_ssize_t first, Py_ssize_t end, double[::1] out):
    """For the places first to end, the distance to the k-th nearest point, itself included.

    Each point gathers the distances under its limit. When it has some to spare, the k-th of them
    becomes the limit, and the greater ones go.
    """
    cdef Packet packet = Packet(tree, tree)
    cdef Py_ssize_t enough = k + k // 2, room = enough + LEAF, index, i, low, high
    cdef Py_ssize_t counts[LEAF]
    cdef vector[real] gathered
    cdef const Node* leaf
    cdef real* own
    cdef uint64_t hits
    expect(out.shape[0] == tree.n and 0 < k <= tree.n and 0 <= first <= end <= tree.n)
    with nogil:
        gathered.resize(min(<Py_ssize_t>LEAF, end - first) * room)
        index = tree.leaf_at(first)
        while first < end:
            packet.begin(index, INFINITY)
            low, high = first - packet.start, min(packet.size, end - packet.start)
            packet.open = first_bits(high) >> low << low
            for i in range(low, high):
                counts[i] = 0
            while packet.next():
                leaf = packet.enter()
                while leaf and packet.mask:
                    i = packet.take()
                    hits, own = packet.measure(i, leaf), &gathered[(i - low) * room]
                    while hits:
                        own[counts[i]] = (<real*>packet.line)[lowest_bit(hits)]
                        counts[i] += 1
                        hits &= hits - 1
                    if counts[i] >= enough:
                        packet.limits[i], counts[i] = keep_least(own, counts[i], k), k
            for i in range(low, high):
                out[packet.start + i] = keep_least(&gathered[(i - low) * room], counts[i], k)
            first, index = packet.start + high, index + 1


cdef inline real keep_least(real* values, Py_ssize_t count, Py_ssize_t k) noexcept nogil:
    """Move the k least values to the front, and return the greatest of them.

    This is quickselect, partitioned without branches since they could not be predicted.
    """
    cdef Py_ssize_t i, middle, low = 0, high = count
    cdef real pivot, x
    while high - low > 1:
        pivot, middle = values[(low + high) >> 1], low
        for i in range(low, high):
            x = values[i]
            values[i], values[middle] = values[middle], x
            middle += x < pivot
        if middle >= k:
            high = middle
        elif middle > low:
            low = middle
        else:  # the pivot is the least: set its equals aside
            for i in range(low, high):
                x = values[i]
                values[i], values[middle] = values[middle], x
                middle += x <= pivot
            if middle >= k:
                return pivot
            low = middle
    return values[low]
