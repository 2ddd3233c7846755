# Random rows from a Gaussian. The normal values in row i and columns 2j and 2j + 1 depend only on
# a key and (i, j), so rows can be drawn in any order, and a slab of them at once.

cdef inline void mix(uint64_t* a, uint64_t* b, int bits) noexcept nogil:
    a[0] += b[0]
    b[0] = (b[0] << bits | b[0] >> 64 - bits) ^ a[0]


cdef inline void threefry(const uint64_t* keys, uint64_t* a, uint64_t* b) noexcept nogil:
    """Encrypt the counter (a, b) with Threefry-2x64-20 (Salmon, Moraes, Dror and Shaw 2011)."""
    cdef int group
    a[0] += keys[0]
    b[0] += keys[1]
    for group in range(1, 6):
        mix(a, b, 16)
        mix(a, b, 42 if group % 2 else 32)
        mix(a, b, 12 if group % 2 else 24)
        mix(a, b, 31 if group % 2 else 21)
        a[0] += keys[group % 3]
        b[0] += keys[(group + 1) % 3] + group


cdef inline double uniform(uint64_t bits) noexcept nogil:
    """In (0, 1], from the top 52 bits as the mantissa of a number in [1, 2)."""
    cdef double value
    bits = bits >> 12 | <uint64_t>1023 << 52
    memcpy(&value, &bits, 8)
    return 2 - value


cdef inline void turn(Lanes share, Lanes* cosine, Lanes* sine) noexcept nogil:
    """Of the angle 2 pi (share - 1/2): Taylor's series for a quarter of it, doubled twice."""
    cdef Lanes angle = (share - 0.5) * (M_PI / 2), square = angle * angle, c = 1.0, s = 1.0
    cdef int n
    for n in range(14, 0, -2):
        c = 1.0 - c * (square * (1.0 / (n * (n - 1))))
        s = 1.0 - s * (square * (1.0 / (n * (n + 1))))
    s = s * angle
    for n in range(2):
        c, s = (c - s) * (c + s), 2.0 * s * c
    cosine[0], sine[0] = c, s


cdef void draw_normals(
    Doubles* slab, Py_ssize_t pairs, const uint64_t* keys, Py_ssize_t first
) noexcept nogil:
    """Fill pairs of the slab's rows, whose lanes stand for the rows drawn (Box and Muller 1958)."""
    cdef double* values = <double*>slab
    cdef Lanes radius, cosine, sine
    cdef Py_ssize_t pair, i
    cdef uint64_t a, b
    for pair in range(pairs):
        for i in range(SLAB_WIDTH):
            a, b = first + i, pair
            threefry(keys, &a, &b)
            values[i], values[SLAB_WIDTH + i] = uniform(a), uniform(b)
        for i in range(SLAB_VECTORS):
            radius = square_root(2.0 * logarithm(1.0 / load(values + i * WIDTH)))
            turn(load(values + SLAB_WIDTH + i * WIDTH), &cosine, &sine)
            store(values + i * WIDTH, radius * cosine)
            store(values + SLAB_WIDTH + i * WIDTH, radius * sine)
        values += 2 * SLAB_WIDTH


cdef void colour(Doubles* slab, Py_ssize_t d, const double* factor, Py_ssize_t size) noexcept nogil:
    """From z to the x with U'x = z. `factor` is U, its diagonal, or one value for all of that."""
    cdef Py_ssize_t j, v
    cdef double deviation
    if size > d:
        divide_slab(slab, d, by_columns(factor, d))
        return
    for j in range(d):
        deviation = 1 / factor[j if size > 1 else 0]
        for v in range(j * SLAB_VECTORS, (j + 1) * SLAB_VECTORS):
            slab[v] = deviation * slab[v]


def draw(
    double[:, ::1] out, const Py_ssize_t[::1] labels, const double[:, ::1] means,
    const double[:, ::1] factors, uint64_t key, Py_ssize_t start,
):
    """Write row `start` of a sample and those after it, each from the Gaussian that labels it.

    Labels come in runs, and `factors` has a line for each component or one for all.
    """
    cdef Py_ssize_t c, i, j, count, first = 0, n = out.shape[0], d = out.shape[1]
    cdef uint64_t[3] keys = [key, 0, key ^ 0x1BD11BDAA9FC1A22ULL]
    cdef SlabRoom room
    cdef Doubles* slab = room.reserve(d + 1)
    expect(labels.shape[0] == n and means.shape[1] == d and factors.shape[1] in (1, d, d * d))
    with nogil:
        while first < n:
            c, count = labels[first], 1
            while count < min(<Py_ssize_t>SLAB_WIDTH, n - first) and labels[first + count] == c:
                count += 1
            draw_normals(slab, (d + 1) // 2, keys, start + first)
            colour(slab, d, &factors[c % factors.shape[0], 0], factors.shape[1])
            for i in range(count):
                for j in range(d):
                    out[first + i, j] = means[c, j] + (<double*>slab)[j * SLAB_WIDTH + i]
            first += count
