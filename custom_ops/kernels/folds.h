// The ways of combining two values, each with the value that changes nothing.
#pragma once

#include <limits>

#include "simd/math.h"
#include "simd/shuffle.h"

namespace poolsmith::POOLSMITH_TARGET {

template <class T>
struct Add {
  using Acc = T;
  static constexpr bool kRepeatsAreHarmless = false;
  static constexpr T kIdentity = 0;
  POOLSMITH_INLINE Vec<T> operator()(Vec<T> a, Vec<T> b) const { return a + b; }
};

template <class T>
struct Multiply {
  using Acc = T;
  static constexpr bool kRepeatsAreHarmless = false;
  static constexpr T kIdentity = 1;
  POOLSMITH_INLINE Vec<T> operator()(Vec<T> a, Vec<T> b) const { return a * b; }
};

template <class T>
struct Max {
  using Acc = T;
  using Limits = std::numeric_limits<T>;
  static constexpr bool kRepeatsAreHarmless = true;
  static constexpr T kIdentity = Limits::has_infinity ? -Limits::infinity() : Limits::min();
  POOLSMITH_INLINE Vec<T> operator()(Vec<T> a, Vec<T> b) const { return max(a, b); }
};

template <class T>
struct Min {
  using Acc = T;
  using Limits = std::numeric_limits<T>;
  static constexpr bool kRepeatsAreHarmless = true;
  static constexpr T kIdentity = Limits::has_infinity ? Limits::infinity() : Limits::max();
  POOLSMITH_INLINE Vec<T> operator()(Vec<T> a, Vec<T> b) const { return min(a, b); }
};

// Max or Min for reductions, whose tiles are too large to be redone for a NaN.
template <class Fold>
struct OrNan : Fold {
  template <class V>
  POOLSMITH_INLINE V operator()(V a, V b) const {
    return extreme_or_nan<(Fold::kIdentity < 0)>(a, b);
  }
};

// term(kFirst), ..., term(kFirst + N - 1) combined as a tree, whose halves run side by side.
template <class Fold, int N, int kFirst = 0, class F>
POOLSMITH_INLINE Vec<typename Fold::Acc> fold_terms(const F& term) {
  if constexpr (N == 1) {
    return term(kFirst);
  } else {
    return Fold{}(fold_terms<Fold, N / 2, kFirst>(term),
                  fold_terms<Fold, N - N / 2, kFirst + N / 2>(term));
  }
}

// Neighbouring lanes of `a`, then of `b`, folded.
template <class Fold>
struct Pairwise {
  using Acc = typename Fold::Acc;
  POOLSMITH_INLINE Vec<Acc> operator()(Vec<Acc> a, Vec<Acc> b) const {
    return Fold{}(evens(a, b), odds(a, b));
  }
};

// Lane i of the result is the fold of all lanes of rows[i], for the first `count` rows. Folding
// them together takes two shuffles a row, where each on its own would take one for every halving.
template <class Fold>
__attribute__((noinline)) Vec<typename Fold::Acc> fold_lanes(Vec<typename Fold::Acc>* rows,
                                                             int count) {
  using V = Vec<typename Fold::Acc>;
  if constexpr (kLanesOf<V> <= 16) {
    if (count == kLanesOf<V>) {
      return fold_terms<Pairwise<Fold>, kLanesOf<V>>(
          [&](int i) POOLSMITH_INLINE_LAMBDA { return rows[i]; });
    }
  }
  for (int lanes = kLanesOf<V>; lanes > 1; lanes /= 2, count = (count + 1) / 2) {
    for (int i = 0; i < count; i += 2) {
      rows[i / 2] = Pairwise<Fold>{}(rows[i], i + 1 < count ? rows[i + 1] : splat(Fold::kIdentity));
    }
  }
  return rows[0];
}

// Calls body with `count`, which is in [1, kMost], as a constant.
template <int kMost, class F>
POOLSMITH_INLINE void with_constant(int64_t count, const F& body) {
  if constexpr (kMost > 1) {
    if (count < kMost) return with_constant<kMost - 1>(count, body);
  }
  body(std::integral_constant<int, kMost>{});
}

}  // namespace poolsmith::POOLSMITH_TARGET
