"""Which kernel builds this processor and operating system can run."""

cdef extern from *:
    """
    #if defined(_M_X64)
    #include <intrin.h>
    static void cpuid(unsigned leaf, unsigned *out) { __cpuidex((int *)out, leaf, 0); }
    static unsigned saved_registers(void) { return (unsigned)_xgetbv(0); }
    #elif defined(__x86_64__)
    #include <cpuid.h>
    static void cpuid(unsigned leaf, unsigned *out) {
        __cpuid_count(leaf, 0, out[0], out[1], out[2], out[3]);
    }
    static unsigned saved_registers(void) {
        unsigned low, high;
        __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
        return low;
    }
    #else
    static void cpuid(unsigned, unsigned *out) { out[0] = out[1] = out[2] = out[3] = 0; }
    static unsigned saved_registers(void) { return 0; }
    #endif
    """
    void cpuid(unsigned leaf, unsigned* out)
    unsigned saved_registers()


cdef bint has(unsigned flags, tuple bits):
    for bit in bits:
        if not flags >> <int>bit & 1:
            return False
    return True


def supported_targets():
    """The names of the usable targets, slowest first."""
    cdef unsigned highest[4]
    cdef unsigned basic[4]
    cdef unsigned extended[4]
    targets = ["baseline"]
    cpuid(0, highest)
    if highest[0] < 7:
        return targets
    cpuid(1, basic)
    cpuid(7, extended)
    # FMA, XGETBV and AVX; BMI1, AVX2 and BMI2; the system saves the 256-bit registers.
    if not (has(basic[2], (12, 27, 28)) and has(extended[1], (3, 5, 8))):
        return targets
    if has(saved_registers(), (1, 2)):
        targets.append("avx2")
        # AVX-512 F, DQ, BW and VL; the system saves the mask and 512-bit registers.
        if has(extended[1], (16, 17, 30, 31)) and has(saved_registers(), (5, 6, 7)):
            targets.append("avx512")
    return targets
