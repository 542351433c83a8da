/* Finding which instruction sets this CPU and its operating system can run. */
#include "kernels.h"

#ifdef FR_X86
#ifdef _MSC_VER
#include <intrin.h>
#else
#include <cpuid.h>
#endif

enum { EBX = 1, ECX = 2 };

/* Returns one register of a CPUID leaf. */
static unsigned cpuid(int leaf, int which)
{
#ifdef _MSC_VER
    int registers[4];
    __cpuidex(registers, leaf, 0);
#else
    unsigned registers[4];
    __cpuid_count(leaf, 0, registers[0], registers[1], registers[2], registers[3]);
#endif
    return (unsigned)registers[which];
}

/* Returns whether the operating system saves these sets of registers when it switches threads. */
static int system_saves(unsigned register_sets)
{
#if defined(_MSC_VER) && !defined(__clang__)
    unsigned saved = (unsigned)_xgetbv(0);
#else
    unsigned saved, high;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(high) : "c"(0));
#endif
    return (saved & register_sets) == register_sets;
}

/* Returns whether AVX2 and FMA can both be used. */
static int has_avx2(void)
{
    const unsigned fma_osxsave_avx = 1u << 12 | 1u << 27 | 1u << 28;
    return cpuid(0, 0) >= 7 && (cpuid(1, ECX) & fma_osxsave_avx) == fma_osxsave_avx &&
           (cpuid(7, EBX) & 1u << 5) && system_saves(0x06);
}
#endif

const fr_kernels *fr_simd;

const fr_kernels *fr_path(int rank)
{
    const fr_kernels *paths[4];
    int count = 0;
#ifdef FR_AVX512
    if (has_avx2() && (cpuid(7, EBX) & 1u << 16) && system_saves(0xE6))
        paths[count++] = &fr_avx512;
#endif
#ifdef FR_X86
    if (has_avx2())
        paths[count++] = &fr_avx2;
    paths[count++] = &fr_sse2;
#endif
#ifdef FR_ARM64
    paths[count++] = &fr_neon;
#endif
    paths[count++] = &fr_scalar;
    return rank < count ? paths[rank] : NULL;
}
