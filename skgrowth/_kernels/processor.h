/* Which wide vectors this processor and its system support. Zig's runtime denies them all to __builtin_cpu_supports. */
#ifdef __x86_64__

#include <cpuid.h>

/* Whether the processor has FMA and these extended features, and the system saves these registers between threads. */
static int supports(unsigned features, unsigned registers)
{
    const unsigned basics = bit_FMA | bit_OSXSAVE;
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & basics) != basics) return 0;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    if ((a & registers) != registers) return 0;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & features) == features;
}

static int runs_avx2(void) { return supports(bit_AVX2, 0x06); }
static int runs_avx512(void) { return supports(bit_AVX512F | bit_AVX512DQ, 0xE6); }

#else

static int runs_avx2(void) { return 0; }
static int runs_avx512(void) { return 0; }

#endif
