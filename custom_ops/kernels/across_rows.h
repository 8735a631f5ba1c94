// The vertical half of a pool: each output row is a fold of whole input rows.
#pragma once

#include "kernels/folds.h"
#include "plan/geometry/window.h"
#include "simd/memory.h"

namespace poolsmith::POOLSMITH_TARGET {

template <class Acc>
struct RowWindows {
  const Acc* in;  // Row `first_row` of the plane.
  int64_t first_row, in_pitch, dilation;
  const Span* spans;
  int64_t count, width;
  Acc* out;
  int64_t out_pitch;

  const Acc* row(int64_t y) const { return in + (y - first_row) * in_pitch; }
};

// Reads every row of every window.
template <class Fold>
void fold_rows_directly(const RowWindows<typename Fold::Acc>& given) {
  using Acc = typename Fold::Acc;
  constexpr int kUnrolled = 5;
  const RowWindows<Acc> w = given;
  const int64_t step = w.dilation * w.in_pitch;

  for (int64_t first = 0, last; first < w.count; first = last) {
    // Windows of one height are done together, which keeps the choice out of the loop.
    const int64_t height = w.spans[first].count;
    for (last = first + 1; last < w.count && w.spans[last].count == height;) ++last;
    const auto for_each_vector = [&](const auto& fold_column) POOLSMITH_INLINE_LAMBDA {
      for (int64_t window = first; window < last; ++window) {
        const Acc* top = w.row(height ? w.spans[window].first : w.first_row);
        Acc* out = w.out + window * w.out_pitch;
        sweep<kLanes<Acc>>(w.width, [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
          at.store(out + i, fold_column([&](int64_t tap) POOLSMITH_INLINE_LAMBDA {
                     return at.load(top + tap * step + i);
                   }));
        });
      }
    };
    if (height >= 1 && height <= kUnrolled) {
      with_constant<kUnrolled>(height, [&](auto taps) POOLSMITH_INLINE_LAMBDA {
        for_each_vector([](const auto& tap) POOLSMITH_INLINE_LAMBDA {
          return fold_terms<Fold, decltype(taps)::value>(tap);
        });
      });
      continue;
    }
    for_each_vector([&](const auto& tap) POOLSMITH_INLINE_LAMBDA {
      Vec<Acc> total = height % 2 ? tap(0) : splat(Fold::kIdentity);
      for (int64_t t = height % 2; t < height; t += 2)
        total = Fold{}(total, Fold{}(tap(t), tap(t + 1)));
      return total;
    });
  }
}

// Windows [first, last) all reach the row boundary `pivot`. Each is then a suffix of the rows above
// it and a prefix of those below, and both grow by one row at a time (van Herk, Gil and Werman).
// Unlike a running sum, nothing is ever subtracted.
template <class Fold, int kVectors, class At>
POOLSMITH_INLINE void fold_around_pivot(const RowWindows<typename Fold::Acc>& w, int64_t first,
                                        int64_t last, int64_t pivot, int64_t column, At at) {
  using Acc = typename Fold::Acc;
  constexpr int L = kLanes<Acc>;
  const Fold fold;
  int64_t columns[kVectors];
  Vec<Acc> running[kVectors], totals[kVectors];
  const auto each = [](const auto& body) POOLSMITH_INLINE_LAMBDA { unroll<kVectors>(body); };
  const auto take = [&](const Acc* row) POOLSMITH_INLINE_LAMBDA {
    each([&](int v)
             POOLSMITH_INLINE_LAMBDA { running[v] = fold(running[v], at.load(row + columns[v])); });
  };
  each([&](int v) POOLSMITH_INLINE_LAMBDA {
    columns[v] = std::max<int64_t>(0, std::min(column + v * L, w.width - L));
    running[v] = splat(Fold::kIdentity);
  });

  for (int64_t window = last - 1, y = pivot; window >= first; --window) {
    while (y > w.spans[window].first) take(w.row(--y));
    Acc* out = w.out + window * w.out_pitch;
    each([&](int v) POOLSMITH_INLINE_LAMBDA { at.store(out + columns[v], running[v]); });
  }
  each([&](int v) POOLSMITH_INLINE_LAMBDA { running[v] = splat(Fold::kIdentity); });
  for (int64_t window = first + 1, y = pivot; window < last; ++window) {
    while (y < w.spans[window].first + w.spans[window].count) take(w.row(y++));
    Acc* out = w.out + window * w.out_pitch;
    // All loads come first, as the last vectors of a row may overlap.
    each([&](int v)
             POOLSMITH_INLINE_LAMBDA { totals[v] = fold(running[v], at.load(out + columns[v])); });
    each([&](int v) POOLSMITH_INLINE_LAMBDA { at.store(out + columns[v], totals[v]); });
  }
}

// Reads each row twice, however tall the windows are. There must be no dilation.
template <class Fold>
void fold_rows_by_pivots(const RowWindows<typename Fold::Acc>& given) {
  constexpr int L = kLanes<typename Fold::Acc>;
  const auto w = given;
  for (int64_t first = 0, last; first < w.count; first = last) {
    const int64_t pivot = w.spans[first].first + w.spans[first].count;
    for (last = first + 1; last < w.count && w.spans[last].first < pivot;) ++last;
    if (w.width < L) {
      fold_around_pivot<Fold, 1>(w, first, last, pivot, 0, Partial{static_cast<int>(w.width)});
      continue;
    }
    int64_t column = 0;
    for (; w.width - column > 2 * L; column += 4 * L) {
      fold_around_pivot<Fold, 4>(w, first, last, pivot, column, Whole{});
    }
    if (column < w.width) fold_around_pivot<Fold, 2>(w, first, last, pivot, column, Whole{});
  }
}

}  // namespace poolsmith::POOLSMITH_TARGET
