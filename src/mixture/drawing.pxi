# Random rows from Gaussians. The generator encrypts a counter, so it has no state to pass from
# one lane, block or thread to the next.

cdef enum:
    PAIRS = 64  # of normal values in a batch; the same on every target, and so are the values


cdef inline void mix(uint64_t* a, uint64_t* b, int bits) noexcept nogil:
    a[0] += b[0]
    b[0] = (b[0] << bits | b[0] >> 64 - bits) ^ a[0]


cdef inline void threefry(const uint64_t* keys, uint64_t* a, uint64_t* b) noexcept nogil:
    """Encrypt each lane's counter (a, b) by Threefry-2x64-20 (Salmon et al. 2011)."""
    cdef int group, i
    for group in range(6):
        for i in range(PAIRS):
            if group:
                mix(a + i, b + i, 16)
                mix(a + i, b + i, 42 if group % 2 else 32)
                mix(a + i, b + i, 12 if group % 2 else 24)
                mix(a + i, b + i, 31 if group % 2 else 21)
            a[i] += keys[group % 3]
            b[i] += keys[(group + 1) % 3] + group


cdef inline double uniform(uint64_t bits) noexcept nogil:
    """In (0, 1], from the top 52 bits as the mantissa of a number in [1, 2)."""
    cdef double value
    bits = bits >> 12 | <uint64_t>1023 << 52
    memcpy(&value, &bits, 8)
    return 2 - value


cdef inline void turn(Lanes share, Lanes* cosine, Lanes* sine) noexcept nogil:
    """Of the angle 2 pi (share - 1/2): Taylor's series for a quarter of it, doubled twice."""
    cdef Lanes angle = (share - 0.5) * (M_PI / 2), square = angle * angle, c = 0.0, s = 0.0
    cdef double factorial = 1307674368000  # of n
    cdef int n
    for n in range(15, 0, -2):
        s, c = 1 / factorial - s * square, n / factorial - c * square
        factorial /= max(1, n * (n - 1))
    s = s * angle
    for n in range(2):
        c, s = (c - s) * (c + s), 2.0 * s * c
    cosine[0], sine[0] = c, s


cdef void draw_batch(
    double* values, const uint64_t* keys, uint64_t stream, uint64_t batch
) noexcept nogil:
    """Box and Muller (1958): the cosine of each pair, and then each one's sine."""
    cdef uint64_t a[PAIRS]
    cdef uint64_t b[PAIRS]
    cdef Lanes radius, cosine, sine
    cdef int i
    for i in range(PAIRS):
        a[i], b[i] = batch * PAIRS + i, stream
    threefry(keys, a, b)
    for i in range(PAIRS):
        values[i], values[PAIRS + i] = 1 / uniform(a[i]), uniform(b[i])
    for i in range(PAIRS // WIDTH):  # in short loops, the processor overlaps the long chains
        store(values + i * WIDTH, square_root(2.0 * logarithm(load(values + i * WIDTH))))
    for i in range(PAIRS // WIDTH):
        radius = load(values + i * WIDTH)
        turn(load(values + PAIRS + i * WIDTH), &cosine, &sine)
        store(values + i * WIDTH, radius * cosine)
        store(values + PAIRS + i * WIDTH, radius * sine)


def normals(double[::1] out, uint64_t key, uint64_t stream):
    """Write standard normal values. Those of different keys or streams are independent."""
    cdef uint64_t[3] keys = [key, 0, key ^ 0x1BD11BDAA9FC1A22ULL]
    cdef Py_ssize_t batch, whole = out.shape[0] // (2 * PAIRS), rest = out.shape[0] % (2 * PAIRS)
    cdef double last[2 * PAIRS]
    with nogil:
        for batch in range(whole):
            draw_batch(&out[batch * 2 * PAIRS], keys, stream, batch)
        if rest:
            draw_batch(last, keys, stream, whole)
            memcpy(&out[whole * 2 * PAIRS], last, rest * sizeof(double))


def colour(
    double[:, ::1] rows, Py_ssize_t[::1] labels, const Py_ssize_t[::1] ends,
    const double[:, ::1] means, const double[:, ::1] factors,
):
    """In place, turn standard normal rows z into the x with U'(x - mean) = z, and label them.

    Component c's rows end at ends[c]. `factors` has a line for each component, or one for all.
    """
    cdef Py_ssize_t c, i, count, first = 0, n = rows.shape[0], d = rows.shape[1]
    cdef SlabRoom room
    cdef Doubles* slab = room.reserve(d)
    expect(labels.shape[0] == n and ends.shape[0] == means.shape[0] and means.shape[1] == d)
    expect(factors.shape[1] in (1, d, d * d))
    with nogil:
        for c in range(ends.shape[0]):
            while first < min(ends[c], n):
                count = min(min(ends[c], n) - first, <Py_ssize_t>SLAB_WIDTH)
                colour_rows(
                    &rows[first, 0], count, d, &means[c, 0], &factors[c % factors.shape[0], 0],
                    factors.shape[1], slab,
                )
                for i in range(first, first + count):
                    labels[i] = c
                first += count


cdef inline void colour_rows(
    double* rows, Py_ssize_t n, Py_ssize_t d, const double* mean, const double* factor,
    Py_ssize_t size, Doubles* slab,
) noexcept nogil:
    """`factor` is U, its diagonal, or one value for all of that. A lane of the slab is a row."""
    cdef double* values = <double*>slab
    cdef double scale = 1
    cdef Py_ssize_t i, j
    if n < SLAB_WIDTH:
        clear_slab(slab, 0, d)
    for j in range(d):
        for i in range(n):
            values[j * SLAB_WIDTH + i] = rows[i * d + j]
    if size > d:
        divide_slab(slab, d, by_columns(factor, d))
    for j in range(d):
        if size <= d:
            scale = 1 / factor[j if size > 1 else 0]
        for i in range(n):
            rows[i * d + j] = mean[j] + scale * values[j * SLAB_WIDTH + i]
