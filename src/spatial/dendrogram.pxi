# From a list of merges to SciPy's matrix Z, and from that to labels and to the clusters' lives.

cdef stable_order(heights):
    """A stable argsort. Sorting integers that end in their index is fast, and leaves little."""
    mask = (<int64_t>1 << heights.size.bit_length()) - 1
    order = np.abs(heights).view(np.int64)  # not -0
    order &= ~mask
    order |= np.arange(len(heights))
    order.sort()
    order &= mask
    return order[heights[order].argsort(kind="stable")]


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
    cdef int64_t[::1] order = stable_order(np.asarray(merges)[:, 2])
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


def persistence(
    const double[:, ::1] Z, const double[::1] times, double least, double share, double last_life
):
    """After each merge, the sum over the clusters of their rows times their lives.

    A cluster has `least` rows or more. It ends when it meets a larger one, or one of `share` of its
    size, and its life is the mean time that its rows have spent in it. The root's is `last_life`.
    """
    cdef Py_ssize_t step, part, n = Z.shape[0] + 1
    cdef vector[double] sizes, entries, lives  # by merge; entries add up the rows' times of joining
    cdef vector[Py_ssize_t] heirs              # the earlier merge whose cluster this one continues
    cdef Py_ssize_t parts[2]
    cdef double large, small, score = 0
    expect(times.shape[0] == n - 1 and least > 1)
    out = np.empty(n - 1)
    cdef double[::1] scores = out
    sizes.resize(n)
    entries.resize(n)
    lives.resize(n)
    heirs.resize(n)
    with nogil:  # merge i has place i + 1, and place 0 stands for any single row
        for step in range(n - 1):
            find_parts(Z, step, parts)
            large, small = sizes[parts[0]], sizes[parts[1]]
            sizes[step + 1] = Z[step, 3] * (Z[step, 3] >= least)
            part = heirs[step + 1] = parts[small > large] * (
                min(small, large) < share * max(small, large)
            )
            entries[step + 1] = entries[part] + (sizes[step + 1] - sizes[part]) * times[step]
        lives[n - 1] = last_life
        for step in range(n - 2, -1, -1):
            find_parts(Z, step, parts)
            for part in parts:
                if part == heirs[step + 1]:
                    lives[part] = lives[step + 1]
                elif sizes[part]:
                    lives[part] = times[step] - entries[part] / sizes[part]
        for step in range(n - 1):
            find_parts(Z, step, parts)
            score += sizes[step + 1] * lives[step + 1]
            for part in parts:
                score -= sizes[part] * lives[part]
            scores[step] = score
    return out


cdef inline void find_parts(
    const double[:, ::1] Z, Py_ssize_t step, Py_ssize_t* parts
) noexcept nogil:
    cdef int side
    for side in range(2):
        parts[side] = max(0, <Py_ssize_t>Z[step, side] - Z.shape[0])
