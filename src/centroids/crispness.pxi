# What the partition coefficient and entropy need from a table of memberships u.

def crispness(block):
    """The sums of u^2 and of -u log u; None unless each row is non-negative and adds up to 1."""
    cdef Matrix U = borrow(block)
    cdef vector[Lanes] columns = vector[Lanes](U.d * VECTORS)
    cdef Lanes weights[VECTORS]
    cdef Lanes u, mass, squares = 0.0, entropy = 0.0
    cdef Py_ssize_t start = 0, rows, c, v
    cdef unsigned wrong = 0
    with nogil:
        while start < U.n:
            rows = load_columns(&U, start, columns.data())
            load_weights(NULL, start, rows, weights)
            for v in range(vectors_for(rows)):
                mass = -1.0
                for c in range(U.d):
                    u = columns[c * VECTORS + v]
                    mass += u
                    wrong |= less_bits(u, 0.0)
                    squares += weights[v] * u * u
                    entropy += weights[v] * u * logarithm(maximum(1.0, 1.0 / maximum(1e-300, u)))
                wrong |= ~less_bits(absolute(mass), 1e-4) & (1 << WIDTH) - 1
            start += rows
    return None if wrong else (total(squares), total(entropy))
