# What the sorted values of each column say about its scale and its ties.

cdef double densest(const vector[double]& values, Py_ssize_t gaps) noexcept nogil:
    """The variance of a Gaussian that is as dense as the densest run of so many gaps."""
    cdef Py_ssize_t i, n = values.size()
    cdef double width = INFINITY
    gaps = min(gaps, n - 1)
    for i in range(n - gaps):
        width = min(width, values[i + gaps] - values[i])
    return (width * n / gaps) ** 2 / (2 * M_PI)


cdef double grid_step(const vector[double]& values, vector[double]& gaps) noexcept nogil:
    """The step of the grid that most values lie on, or else minus their least gap.

    On a grid, the lower quartile of the gaps is their median, but for rounding.
    """
    cdef Py_ssize_t i, last = values.size() - 2
    cdef double least = INFINITY, median
    cdef Py_ssize_t narrower = 0
    gaps.resize(last + 1)
    for i in range(last + 1):
        gaps[i] = values[i + 1] - values[i]
        least = min(least, gaps[i])
    nth_element(gaps.begin(), gaps.begin() + last // 2, gaps.end())
    median = gaps[last // 2]
    for i in range(last // 2):
        narrower += gaps[i] < 0.99 * median
    return median if narrower <= last // 4 else -least


def describe_columns(const double[:, ::1] columns, double drawn, Py_ssize_t fewest, double share):
    """For sorted columns, in which NaN comes last, a line each of:

    0. the median
    1. the variance
    2. the number of different values
    3. the most values that are equal
    4. `grid_step`, if at least `fewest` of the `drawn` rows repeat a value
    5. `densest` for runs of `fewest` gaps
    6. the same for runs that hold `share` of the values, if those are longer
    7. the commonest value
    """
    described = np.zeros((8, columns.shape[0]))
    cdef double[:, ::1] out = described
    cdef vector[double] values, gaps
    cdef const double* x
    cdef Py_ssize_t j, i, n, run, longest
    cdef double mean, squares
    values.reserve(columns.shape[1])
    with nogil:
        for j in range(columns.shape[0]):
            x, n = &columns[j, 0], columns.shape[1]
            while n and x[n - 1] != x[n - 1]:
                n -= 1
            values.clear()
            mean = squares = 0
            run = longest = 0
            for i in range(n):
                mean += x[i] - x[n // 2]
                squares += (x[i] - x[n // 2]) ** 2
                run = run + 1 if i and x[i] == x[i - 1] else 1
                if run > longest:
                    longest, out[7, j] = run, x[i]
                if run == 1:
                    values.push_back(x[i])
            out[0, j], out[2, j], out[3, j] = x[n // 2], values.size(), longest
            if values.size() > 1:
                out[1, j] = squares / n - (mean / n) ** 2
                out[4, j] = grid_step(values, gaps) if drawn - values.size() >= fewest else 0
                out[5, j] = densest(values, fewest)
                out[6, j] = densest(values, max(fewest, <Py_ssize_t>(share * values.size())))
    return described
