/* A vector of LANES doubles, one subject in each lane, and the operations on it that C has no operator for. */
#ifndef SKGROWTH_SIMD_H
#define SKGROWTH_SIMD_H

#include <math.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))

/* exp() of anything smaller is returned as 0, which keeps slow subnormal numbers out of the sums. */
#define EXP_FLOOR (-200.0)

/* On a processor with two lanes, Clang keeps two vectors in flight if it is given four. GCC then spills them. */
#ifndef LANES
#ifdef __clang__
#define LANES 4
#else
#define LANES 2
#endif
#endif

#if LANES == 8
#include <immintrin.h>
#endif

typedef double vec __attribute__((vector_size(8 * LANES)));
typedef uint64_t bits __attribute__((vector_size(8 * LANES)));

INLINE vec splat(double x) { return x - (vec){0}; }
INLINE double lane(vec x, int index) { return x[index]; }

INLINE vec where_less(vec a, vec b, vec yes, vec no)
{
#if LANES == 8
    return _mm512_mask_blend_pd(_mm512_cmp_pd_mask(a, b, _CMP_LT_OQ), no, yes);
#else
    bits less = (bits)(a < b);
    return (vec)((less & (bits)yes) | (~less & (bits)no));
#endif
}

INLINE vec square_root(vec x)
{
    for (int index = 0; index < LANES; index++) x[index] = sqrt(x[index]);
    return x;
}

#if LANES == 8
/* exp(x) for x < 709, as 2^(n / 16) exp(r) with |r| <= ln(2) / 32. Two registers hold 2^(j / 16) for j < 16. */
INLINE vec exp_negative(vec x)
{
    const vec low = {
        1.0, 1.0442737824274138, 1.0905077326652577, 1.1387886347566916,
        1.189207115002721, 1.241857812073484, 1.2968395546510096, 1.3542555469368927,
    };
    const vec high = {
        1.4142135623730951, 1.4768261459394993, 1.5422108254079407, 1.6104903319492543,
        1.681792830507429, 1.7562521603732995, 1.8340080864093424, 1.9152065613971474,
    };
    const double to_sixteenths = 422212465065984.0; /* adding 1.5 * 2^48 rounds, and leaves n in the low bits */
    vec shifted = x * 1.4426950408889634 + to_sixteenths;
    vec exponent = shifted - to_sixteenths;
    vec r = x - exponent * 0.6931471805599453;
    vec entry = _mm512_permutex2var_pd(low, (__m512i)shifted, high);
    vec series = 1.0 + r * (1.0 + r * (1.0 / 2 + r * (1.0 / 6 + r * (1.0 / 24 + r * (1.0 / 120 + r * (1.0 / 720))))));
    return _mm512_maskz_scalef_pd(_mm512_cmp_pd_mask(x, splat(EXP_FLOOR), _CMP_NLT_UQ), entry * series, exponent);
}
#else
/* exp(x) for x < 709, as 2^n exp(r) with |r| <= ln(2) / 2 and a Taylor series of degree 12 for exp(r). */
INLINE vec exp_negative(vec x)
{
    const double to_integer = 6755399441055744.0; /* adding 1.5 * 2^52 rounds, and leaves n in the low bits */
    vec shifted = x * 1.4426950408889634 + to_integer;
    vec n = shifted - to_integer;
    vec r = (x - n * 0.693145751953125) - n * 1.4286068203094173e-6; /* ln 2 in two parts; n times the first is exact */
    vec r2 = r * r;
    vec even = 1.0 / 24 + r2 * (1.0 / 720 + r2 * (1.0 / 40320 + r2 * (1.0 / 3628800 + r2 * (1.0 / 479001600))));
    vec odd = 1.0 / 120 + r2 * (1.0 / 5040 + r2 * (1.0 / 362880 + r2 * (1.0 / 39916800)));
    vec series = (1.0 + r2 * (1.0 / 2 + r2 * even)) + r * (1.0 + r2 * (1.0 / 6 + r2 * odd));
    vec power = (vec)(((bits)shifted + 1023) << 52);
    return where_less(x, splat(EXP_FLOOR), splat(0.0), series * power);
}
#endif

/* log(x) for normal x > 0, as e ln 2 + 2 atanh((m - 1) / (m + 1)) with x = 2^e m and m within sqrt(2) of 1. */
INLINE vec log_positive(vec x)
{
    const uint64_t one = 0x3FF0000000000000, root_half = 0x3FE6A09E667F3BCD, two_to_52 = 0x4330000000000000;
    bits biased = ((bits)x + (one - root_half)) >> 52;
    vec e = (vec)(biased | two_to_52) - (4503599627370496.0 + 1023.0);
    vec m = (vec)((bits)x - (biased << 52) + one);
    vec s = (m - 1.0) / (m + 1.0);
    vec z = s * s, z2 = z * z, z4 = z2 * z2;
    vec low = (2.0 + z * (2.0 / 3)) + z2 * (2.0 / 5 + z * (2.0 / 7));
    vec middle = (2.0 / 9 + z * (2.0 / 11)) + z2 * (2.0 / 13 + z * (2.0 / 15));
    vec series = low + z4 * (middle + z4 * (2.0 / 17 + z * (2.0 / 19)));
    return s * series + (e * 0.6931471805599453 + 0.0 * x); /* 0 * x hands a NaN or an infinity on as NaN */
}

/* Both give b if either is NaN. */
#if LANES == 8
INLINE vec smaller(vec a, vec b) { return _mm512_min_pd(a, b); }
INLINE vec larger(vec a, vec b) { return _mm512_max_pd(a, b); }
#else
INLINE vec smaller(vec a, vec b) { return where_less(a, b, a, b); }
INLINE vec larger(vec a, vec b) { return where_less(b, a, a, b); }
#endif

/* exp(x) for any x; from 700 on, a huge finite number. */
INLINE vec exponential(vec x) { return exp_negative(smaller(splat(700.0), x)); }

INLINE double least_lane(vec x)
{
    double least = INFINITY;
    for (int index = 0; index < LANES; index++) least = lane(x, index) < least ? lane(x, index) : least;
    return least;
}

INLINE int any_less(vec a, vec b)
{
#if LANES == 8
    return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ) != 0;
#else
    int any = 0;
    for (int index = 0; index < LANES; index++) any |= lane(a, index) < lane(b, index);
    return any;
#endif
}

INLINE double sum_lanes(vec x)
{
    double halves[2] = {0.0, 0.0};
    for (int index = 0; index < LANES; index++) halves[index % 2] += lane(x, index);
    return halves[0] + halves[1];
}

#endif
