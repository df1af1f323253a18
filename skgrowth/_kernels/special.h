/* Special functions in every lane. */
#ifndef SKGROWTH_SPECIAL_H
#define SKGROWTH_SPECIAL_H

#include <string.h>

#include "simd.h"

INLINE vec magnitude(vec x) { return larger(x, -x); }

static inline vec in_each_lane(double (*function)(double), vec x)
{
    double values[LANES];
    for (int index = 0; index < LANES; index++) values[index] = function(lane(x, index));
    memcpy(&x, values, sizeof x);
    return x;
}

INLINE vec sine(vec x) { return in_each_lane(sin, x); }
INLINE vec cosine(vec x) { return in_each_lane(cos, x); }

/* log(1 + x), with the rounding of the sum put right. */
INLINE vec log_one_plus(vec x)
{
    vec sum = 1.0 + x;
    return log_positive(sum) + (x - (sum - 1.0)) / sum;
}

/* exp(x^2) erfc(x) for x >= 0. Times 1 + 2x, it is smooth in (x - 4) / (x + 4): this is its Chebyshev interpolant. */
INLINE vec scaled_erfc(vec x)
{
    static const double coefficients[22] = {
        -7.2254063057956135e-09, -7.699101189697329e-09, 9.417723720342785e-08, 5.0511969022145394e-08,
        -8.047794759057995e-07, 3.2578206723686485e-07, 5.693021036482572e-06, -1.1248303689857036e-05,
        -2.4390486829861422e-05, 0.0001506355541525296, -0.00019925963516393932, -0.0007577780037062747,
        0.005031970598279671, -0.016197733057153725, 0.03716751546084509, -0.06633036593637169,
        0.09373283500322417, -0.1010390660283861, 0.06809705425457126, 0.015379652102422313,
        -0.139621116840562, 1.2329951186255532,
    };
    vec q = (x - 4.0) / (x + 4.0), square = q * q, odd = splat(coefficients[0]), even = splat(coefficients[1]);
    for (int j = 2; j < 22; j += 2) {
        odd = odd * square + coefficients[j];
        even = even * square + coefficients[j + 1];
    }
    return (odd * q + even) / (1.0 + 2.0 * x);
}

/* For x >= 8, what Stirling's series adds to (x - 1/2) log x - x + log(2 pi) / 2, and its two derivatives. */
INLINE vec stirling(vec x, vec *slope, vec *bend)
{
    vec i = 1.0 / x, s = i * i;
    *slope = s * (-1.0 / 12 + s * (1.0 / 120 + s * (-1.0 / 252 + s * (1.0 / 240 + s * (-1.0 / 132 + s * 691 / 32760.0)))));
    *bend = s * i * (1.0 / 6 + s * (-1.0 / 30 + s * (1.0 / 42 + s * (-1.0 / 30 + s * (5.0 / 66 - s * 691 / 2730.0)))));
    return i * (1.0 / 12 + s * (-1.0 / 360 + s * (1.0 / 1260 + s * (-1.0 / 1680 + s * (1.0 / 1188 - s * 691 / 360360.0)))));
}

/* log Gamma(x) and its two derivatives for x > 0, from those at x + 8. */
INLINE vec log_gamma(vec x, vec *digamma, vec *trigamma)
{
    vec product = x, first = splat(1.0), second = splat(0.0), slope, bend;
    for (int j = 1; j < 8; j++) {
        second = second * (x + (double)j) + 2.0 * first;
        first = first * (x + (double)j) + product;
        product = product * (x + (double)j);
    }
    vec far = x + 8.0, inverse = 1.0 / far, logarithm = log_positive(far), series = stirling(far, &slope, &bend);
    first = first / product;
    *digamma = logarithm - 0.5 * inverse + slope - first;
    *trigamma = inverse * (1.0 + 0.5 * inverse) + bend + first * first - second / product;
    return (far - 0.5) * logarithm - far + 0.9189385332046727 + series - log_positive(product);
}

/* log(Gamma(r + y) / (Gamma(r) r^y)) and its derivative in r, with no cancellation as r grows without bound. */
INLINE vec log_rising(vec r, vec y, vec *slope)
{
    vec far = r + 8.0, ratio = splat(1.0), sum = splat(0.0), upper, lower, unused;
    for (int j = 0; j < 8; j++) {
        vec inverse = 1.0 / (r + (double)j);
        ratio = ratio * (1.0 + y * inverse);
        sum = sum + y * inverse / (r + y + (double)j);
    }
    vec growth = log_one_plus(y / far), series = stirling(far + y, &upper, &unused) - stirling(far, &lower, &unused);
    *slope = growth + 0.5 * y / (far * (far + y)) + upper - lower + sum - y / r;
    return (far + y - 0.5) * growth - y + y * log_one_plus(8.0 / r) + series - log_positive(ratio);
}

#endif
