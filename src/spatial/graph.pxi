# DBSCAN on given distances.

def flood_graph(
    distances, const Py_ssize_t[::1] starts, const Py_ssize_t[::1] columns, double eps,
    const unsigned char[::1] core, Py_ssize_t[::1] labels,
):
    """Label, from each core row in turn, all that it leads to. `labels` must start as -1.

    `distances` is a square matrix or, with `starts` and `columns`, a sparse one's values in a row.
    """
    cdef Matrix D = borrow(distances)
    cdef vector[Py_ssize_t] waiting
    cdef Py_ssize_t seed, row, i, other, count = 0, n_scanned = 0
    cdef bint dense = starts is None
    with nogil:
        for seed in range(labels.shape[0]):
            if labels[seed] >= 0 or not core[seed]:
                continue
            labels[seed] = count
            waiting.push_back(seed)
            while not waiting.empty():
                row = waiting.back()
                waiting.pop_back()
                n_scanned += 1
                if n_scanned % (1024 if dense else 65536) == 0:
                    with gil:
                        PyErr_CheckSignals()
                for i in range(0 if dense else starts[row], D.d if dense else starts[row + 1]):
                    other = i if dense else columns[i]
                    if entry(&D, row * dense, i) <= eps and labels[other] < 0:
                        labels[other] = count
                        if core[other]:
                            waiting.push_back(other)
            count += 1
