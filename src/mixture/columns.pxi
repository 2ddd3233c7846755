# What the sorted values of each column say about its scale and its ties.

cdef double narrowest(const vector[double]& values, Py_ssize_t gaps) noexcept nogil:
    """The deviation of a Gaussian that is as dense as the densest run of so many gaps."""
    cdef Py_ssize_t i, n = values.size()
    cdef double width = INFINITY
    gaps = min(gaps, n - 1)
    for i in range(n - gaps):
        width = min(width, values[i + gaps] - values[i])
    return width * n / gaps / sqrt(2 * M_PI)


def describe_columns(const double[:, ::1] columns, Py_ssize_t fewest, double share):
    """For sorted columns, in which NaN comes last, a line each of:

    0. the median
    1. the variance
    2. the interquartile range
    3. the number of different values
    4. the most values that are equal
    5. the step of the grid that most values lie on, or else minus the least gap
    6. `narrowest` for runs of `fewest` gaps
    7. the same for runs that hold `share` of the values, if those are longer
    """
    out_array = np.zeros((8, columns.shape[0]))
    cdef double[:, ::1] out = out_array
    cdef vector[double] values, gaps
    cdef const double* x
    cdef Py_ssize_t j, i, n, m, run, longest
    cdef double mean, squares, median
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
                longest = max(longest, run)
                if run == 1:
                    values.push_back(x[i])
            m = values.size()
            out[3, j], out[4, j] = m, longest
            out[0, j] = x[n // 2]
            if m < 2:
                continue
            out[1, j], out[2, j] = squares / n - (mean / n) ** 2, x[n - 1 - n // 4] - x[n // 4]
            out[6, j] = narrowest(values, fewest)
            out[7, j] = narrowest(values, max(fewest, <Py_ssize_t>(share * m)))
            gaps.resize(m - 1)
            out[5, j] = -INFINITY
            for i in range(m - 1):
                gaps[i] = values[i + 1] - values[i]
                out[5, j] = max(out[5, j], -gaps[i])
            if m < n or m < 1 / share / share:  # on a grid, the lower quartile of the gaps is their median
                nth_element(gaps.begin(), gaps.begin() + (m - 2) // 2, gaps.end())
                median = gaps[(m - 2) // 2]
                nth_element(gaps.begin(), gaps.begin() + (m - 2) // 4, gaps.begin() + (m - 2) // 2 + 1)
                if gaps[(m - 2) // 4] > 0.99 * median:
                    out[5, j] = median
    return out_array
