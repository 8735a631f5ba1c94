// The share of a standard normal distribution above `size` >= 0. It is 0 from 6 on, and for NaN.
#pragma once

#include "simd/math.h"
#include "simd/shuffle.h"

namespace poolsmith::POOLSMITH_TARGET::elementary {

#if defined(__AVX512F__)

// One shuffle looks a coefficient up among 32, which takes half as long as an exponential does.
// Piece i is a polynomial in r = size * kPerUnit - i, for |r| <= 1/2. The last is 0.
struct TailPieces {
  static constexpr int kCount = 32, kTerms = 5;
  static constexpr float kPerUnit = 5.09375f;
  float terms[kTerms][kCount] = {};

  constexpr TailPieces() {
    constexpr double kWidth = 1.0 / kPerUnit;
    for (int i = 0; i < kCount - 1; ++i) {
      // The series of e^(s^2 / 2), and of the share between 0 and s over the density at s.
      const double s = i * kWidth;
      double growth = 0, ratio = 0, even = 1, odd = s;
      for (int n = 2; n < 200; n += 2) {
        growth += even, ratio += odd;
        even *= s * s / n, odd *= s * s / (n + 1);
      }
      // Taylor's coefficients, by the recurrence of Hermite's polynomials.
      const double density = 0.3989422804014327 / growth;
      double taylor[kTerms + 1] = {0.5 - density * ratio, -density * kWidth};
      for (int k = 2; k <= kTerms; ++k) {
        taylor[k] = -kWidth / k * (s * taylor[k - 1] + kWidth * (k - 2) / (k - 1) * taylor[k - 2]);
      }
      // After Chebyshev, r^5 is nearly 5/16 r^3 - 5/256 r.
      taylor[3] += taylor[5] * 5 / 16, taylor[1] -= taylor[5] * 5 / 256;
      for (int k = 0; k < kTerms; ++k) terms[k][i] = taylor[k];
    }
  }
};

POOLSMITH_INLINE Vec<float> normal_tail(Vec<float> size) {
  static constexpr TailPieces kPieces;
  size = min(size, splat(6.0f));
  const Vec<float> shifted = size * kPieces.kPerUnit + kRoundingShift;
  const Vec<float> r = size * kPieces.kPerUnit - (shifted - kRoundingShift);
  Vec<float> tail;
  unroll<kPieces.kTerms>([&](int i) POOLSMITH_INLINE_LAMBDA {
    const float* const row = kPieces.terms[kPieces.kTerms - 1 - i];
    const Vec<float> term =
        pick(Whole::load(row), Whole::load(row + kLanes<float>), (Vec<int32_t>)shifted);
    tail = i ? tail * r + term : term;
  });
  return tail;
}

#else

// By a minimax fit of its logarithm, whose even and odd terms run side by side.
POOLSMITH_INLINE Vec<float> normal_tail(Vec<float> size) {
  const auto counts = size < 6.0f;
  const Vec<float> s = counts ? size : Vec<float>{}, q = s * s;
  const Vec<float> even =
      polynomial(q, -0.693147181f, -0.318237783f, 0.00524458159f, -9.45125085e-06f);
  const Vec<float> odd =
      polynomial(q, -0.797890803f, -0.0366053654f, -0.000377801324f, 2.4890105e-06f);
  return counts ? POOLSMITH_TARGET::exp(odd * s + even) : Vec<float>{};
}

#endif

}  // namespace poolsmith::POOLSMITH_TARGET::elementary
