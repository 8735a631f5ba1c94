// Elementary functions of float32 vectors, over their whole range. NaN gives NaN.
//
// The polynomials are minimax fits. docs/regions.md gives each function's error, and
// tests/kernels/regions/test_functions.py holds it to that.
#pragma once

#include "simd/math.h"
#include "simd/normal_tail.h"

namespace poolsmith::POOLSMITH_TARGET::elementary {

using V = Vec<float>;
using Bits = Vec<uint32_t>;
using Wide = Vec<double, kLanes<float>>;

POOLSMITH_INLINE V with_sign_of(V magnitude, V x) {
  return (V)((Bits)magnitude | ((Bits)x & 0x80000000));
}

// Halves go to even. From 2^23 on, every float is whole.
POOLSMITH_INLINE V round(V x) {
  const V size = abs(x);
  return size < 0x1p23f ? with_sign_of((size + 0x1p23f) - 0x1p23f, x) : x;
}

POOLSMITH_INLINE V floor(V x) {
  const V nearest = round(x);
  return nearest > x ? nearest - 1 : nearest;
}

// For x <= 89. From -87.7 down the exponent's bits are zero, and so is the result: a subnormal one
// would take a hundred cycles.
POOLSMITH_INLINE V decay(V x) { return POOLSMITH_TARGET::exp(max(splat(-88.0f), x)); }

// 2^n in two factors, so that the product can be subnormal or infinite.
POOLSMITH_INLINE V times_power_of_two(V x, Vec<int32_t> n) {
  const Vec<int32_t> half = n >> 1;
  return x * (V)((Bits)(half + 127) << 23) * (V)((Bits)(n - half + 127) << 23);
}

POOLSMITH_INLINE V exp(V x) {
  const auto vanishes = x < -104.0f;
  x = vanishes ? V{} : x > 89.0f ? splat(89.0f) : x;
  const V shifted = x * 1.44269504f + kRoundingShift, n = shifted - kRoundingShift;
  const V near_one = POOLSMITH_TARGET::exp((x - n * kLn2High) - n * kLn2Low);
  const auto power = (Vec<int32_t>)((Bits)shifted << 16) >> 16;
  return vanishes ? V{} : times_power_of_two(near_one, power);
}

// 1 + e^-x. From -88.4 down the exponent's bits are all ones, and the result is infinite.
POOLSMITH_INLINE V logistic_divisor(V x) { return decay(-max(splat(-89.0f), x)) + 1; }

POOLSMITH_INLINE V sigmoid(V x) { return 1 / logistic_divisor(x); }
POOLSMITH_INLINE V silu(V x) { return x / logistic_divisor(x); }

POOLSMITH_INLINE V tanh(V x) {
  const V size = abs(x), small = decay(-2 * size);
  const V near = size < 0.625f ? size : V{};
  const V series = polynomial(near * near, 1, -0.333332839f, 0.133314911f, -0.0537434784f,
                              0.020650519f, -0.00571696461f);
  return with_sign_of(size < 0.625f ? near * series : (1 - small) / (1 + small), x);
}

// log(1 + e^x), with log(1 + t) = 2 atanh(t / (2 + t)).
POOLSMITH_INLINE V softplus(V x) {
  const V small = decay(-abs(x)), s = small / (small + 2);
  const V square = s < 0x1p-20f ? V{} : s;
  return (x < 0 ? V{} : x) +
         s * polynomial(square * square, 2, 0.666664131f, 0.400217024f, 0.279990807f, 0.280247833f);
}

POOLSMITH_INLINE V gelu(V x) {
  const V tail = normal_tail(abs(x));
  return x * (x > 0 ? 1 - tail : tail);
}

POOLSMITH_INLINE V erf(V x) {
  const V size = abs(x);
  const V series =
      polynomial(x * x, 1.12837909f, -0.376119672f, 0.112740649f, -0.0263695416f, 0.0041670356f);
  return size >= 0.75f ? with_sign_of(1 - 2 * normal_tail(size * 1.41421356f), x) : x * series;
}

// sin(x + kQuarterTurns pi / 2). The multiples of pi come off in float64.
template <int kQuarterTurns>
POOLSMITH_INLINE V sine(V x) {
  const V shifted = x * 0.318309886f + 0.5f * kQuarterTurns + kRoundingShift;
  const V turns = (shifted - kRoundingShift) - 0.5f * kQuarterTurns;
  const V r = convert<float>(convert<double>(x) - convert<double>(turns) * 3.14159265358979323846);
  const V series =
      polynomial(r * r, 1, -0.166666592f, 0.00833305651f, -0.000198088446f, 2.60401704e-06f);
  return patch_lanes((V)((Bits)(r * series) ^ (Bits)shifted << 31), ~(abs(x) < 1e5f),
                     [=](int i) { return kQuarterTurns ? std::cos(x[i]) : std::sin(x[i]); });
}

// With x = m 2^e, as 2^(y e + y log2 m). The series are good to 2^-28 and run in float64, so that a
// power that float32 can hold, such as 7^4, is exact.
inline V pow(V x, V y) {
  const auto is_zero = (x == 0) & (y > 0);
  const V base = is_zero ? splat(1.0f) : x;
  const Vec<int32_t> e = (Vec<int32_t>)((Bits)base - 0x3f3504f3) >> 23;
  const Wide m = convert<double>((V)((Bits)base - ((Bits)e << 23))), s = (m - 1) / (m + 1);
  const Wide log2_m = s * polynomial(s * s, 2.88539008179, 0.961796673445, 0.577083567388,
                                     0.411673675658, 0.34071383305);
  // Through float32: without optimisation, GCC 12 crashes on widening 16 integers directly.
  const Wide power = (convert<double>(convert<float>(e)) + log2_m) * convert<double>(y);
  const V rough = convert<float>(power), shifted = rough + (kRoundingShift + 127);
  const Wide rest = power - convert<double>(shifted - (kRoundingShift + 127));
  const Wide near_one = polynomial(rest, 1, 0.693147206706, 0.240226509223, 0.0555032721997,
                                   0.00961805667259, 0.00134004308581, 0.000154614470572);
  const V result = convert<float>(near_one) * (V)((Bits)shifted << 23);
  return patch_lanes(is_zero ? V{} : result, ~(is_positive_normal(base) & (abs(rough) < 125.0f)),
                     [=](int i) { return std::pow(x[i], y[i]); });
}

}  // namespace poolsmith::POOLSMITH_TARGET::elementary
