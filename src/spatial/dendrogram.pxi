# From a list of merges to SciPy's matrix Z, and from that to labels.

def dendrogram(double[:, ::1] merges, bint nested):
    """Z from merges: (a row of one cluster, a row of the other, height).

    If they are `nested`, each joins what earlier ones made, and must stay behind those even if
    rounding or a tie says otherwise. If not, they are edges, and any order of height will do.
    """
    cdef Py_ssize_t step, merge, n = merges.shape[0] + 1
    cdef Forest forest = Forest(n)
    cdef vector[int] names = forest.memory, sizes = vector[int](n, 1)
    cdef vector[double] heights = vector[double](n if nested else 0)
    cdef int a, b
    with nogil:
        for step in range(n - 1 if nested else 0):
            a, b = forest.find(<int>merges[step, 0]), forest.find(<int>merges[step, 1])
            merges[step, 2] = heights[min(a, b)] = max(merges[step, 2], heights[a], heights[b])
            forest.memory[max(a, b)] = min(a, b)
    forest = Forest(n)
    cdef Py_ssize_t[::1] order = np.asarray(merges)[:, 2].copy().argsort(
        kind="stable" if nested else None
    )
    out = np.empty((n - 1, 4))
    cdef double[:, ::1] Z = out
    with nogil:
        for step in range(n - 1):
            merge = order[step]
            a, b = forest.find(<int>merges[merge, 0]), forest.find(<int>merges[merge, 1])
            Z[step, 0], Z[step, 1] = min(names[a], names[b]), max(names[a], names[b])
            Z[step, 2], Z[step, 3] = merges[merge, 2], sizes[a] + sizes[b]
            if sizes[a] < sizes[b]:
                a, b = b, a
            forest.memory[b], names[a], sizes[a] = a, n + step, sizes[a] + sizes[b]
    return out


def hand_down(const double[:, ::1] Z, Py_ssize_t[::1] labels):
    """Give the label of each of these merges' clusters to its two parts, from the last down."""
    cdef Py_ssize_t step, side, part, n = (labels.shape[0] + 1) // 2
    for step in range(Z.shape[0] - 1, -1, -1):
        for side in range(2):
            part = <Py_ssize_t>Z[step, side]
            expect(0 <= part < n + step < labels.shape[0])
            labels[part] = labels[n + step]
