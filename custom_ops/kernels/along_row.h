// The horizontal half of a pool: windows along rows that are in cache, with their padding in place.
#pragma once

#include "kernels/folds.h"
#include "kernels/pool/runs.h"
#include "kernels/pool/sinks.h"
#include "plan/geometry/ladder.h"

namespace poolsmith::POOLSMITH_TARGET {

// `rows` rows of windows, and where their results go.
template <class Sink>
struct Lines {
  int64_t rows, in_pitch;
  int64_t windows, stride, inner;
  typename Sink::Out* out;
  int64_t out_pitch;
  Sink sink;

  // What stores a vector of windows into row r.
  POOLSMITH_INLINE auto row(int64_t r) const {
    typename Sink::Out* const to = out + r * out_pitch;
    if constexpr (Sink::kDivides) {
      const auto by = sink.row(r);
      const auto inside = sink.factor(sink.columns(sink.divisors.first_inside), by);
      return [this, to, by, inside](int64_t i, auto folded, auto at) POOLSMITH_INLINE_LAMBDA {
        const bool is_inside = __builtin_expect(sink.divisors.is_inside(i), true);
        at.store(to + i, sink(folded, is_inside ? inside : sink.factor(sink.columns(i), by)));
      };
    } else {
      return [to](int64_t i, auto folded, auto at)
                 POOLSMITH_INLINE_LAMBDA { at.store(to + i, folded); };
    }
  }
};

// Window w of row r is the fold of taps[t][r * in_pitch + w * stride * inner] over t.
// With `inner` 1, windows are computed at every cell and the stride picks among them.
template <class Fold, int kTaps, class Sink>
void fold_taps(const typename Fold::Acc* const* given_taps, const Lines<Sink>& given) {
  using Acc = typename Fold::Acc;
  constexpr int L = kLanes<Acc>;
  const Lines<Sink> lines = given;
  const Acc* taps[kTaps];
  unroll<kTaps>([&](int t) POOLSMITH_INLINE_LAMBDA { taps[t] = given_taps[t]; });
  const auto window = [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
    return fold_terms<Fold, kTaps>([&](int t)
                                       POOLSMITH_INLINE_LAMBDA { return at.load(taps[t] + i); });
  };

  for (int64_t r = 0; r < lines.rows; ++r) {
    const auto store = lines.row(r);
    if (lines.stride == 1) {
      sweep<L>(lines.windows * lines.inner,
               [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA { store(i, window(i, at), at); });
    } else if (lines.inner == 1) {
      const int stride = lines.stride;
      sweep<L>(lines.windows, [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
        const auto windows = [&](int v) POOLSMITH_INLINE_LAMBDA {
          return window(i * stride + v * L, spread(at, stride, v, L));
        };
        store(i,
              stride == 2 && sizeof(Acc) != 4 ? evens(windows(0), windows(1))
                                              : pick_strided<Acc>(stride, windows),
              at);
      });
    } else {
      for (int64_t w = 0; w < lines.windows; ++w) {
        sweep<L>(lines.inner, [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
          store(w * lines.inner + i, window(w * lines.stride * lines.inner + i, at), at);
        });
      }
    }
    unroll<kTaps>([&](int t) POOLSMITH_INLINE_LAMBDA { taps[t] += lines.in_pitch; });
  }
}

template <class Fold, class Sink>
void fold_taps(const typename Fold::Acc* const* taps, int count, const Lines<Sink>& lines) {
  with_constant<Ladder::kMaxTaps>(
      count, [&](auto n) { fold_taps<Fold, decltype(n)::value>(taps, lines); });
}

// Windows of 2, 4 or 8 cells that lie end to end. Halving computes no window that is then skipped.
template <class Fold, class Sink>
void fold_end_to_end(const typename Fold::Acc* first, const Lines<Sink>& given) {
  constexpr int L = kLanes<typename Fold::Acc>;
  const Lines<Sink> lines = given;
  with_constant<3>(__builtin_ctzll(lines.stride), [&](auto halvings) POOLSMITH_INLINE_LAMBDA {
    constexpr int kCells = 1 << halvings;
    for (int64_t r = 0; r < lines.rows; ++r) {
      const auto store = lines.row(r);
      sweep<L>(lines.windows, [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
        const auto* const cells = first + r * lines.in_pitch + i * kCells;
        const auto vector = [&](int v) POOLSMITH_INLINE_LAMBDA {
          return spread(at, kCells, v, L).load(cells + v * L);
        };
        store(i, fold_terms<Pairwise<Fold>, kCells>(vector), at);
      });
    }
  });
}

// Where a vector is as long as a cache line, every unaligned tap is two loads and a shuffle is
// cheaper. Narrower vectors do better on the ladder.
template <class Acc>
constexpr int kMaxRun = std::is_same_v<Acc, float> && kShiftsFreely ? 64 : 0;

// Windows of kCells neighbouring cells, at a stride of 1. A row has at least a vector of them.
template <class Fold, int kCells, class Sink>
void fold_runs(const typename Fold::Acc* cells, const Lines<Sink>& given) {
  constexpr int L = kLanes<typename Fold::Acc>, kHead = (kCells - 1) % L;
  const Lines<Sink> lines = given;
  for (int64_t r = 0; r < lines.rows; ++r, cells += lines.in_pitch) {
    const auto store = lines.row(r);
    Run<Fold, kCells> run;
    if constexpr (kHead > 0) run(shift_in<kHead>(Vec<typename Fold::Acc>{}, Whole::load(cells)));
    unroll<(kCells - 1) / L>(
        [&](int i) POOLSMITH_INLINE_LAMBDA { run(Whole::load(cells + kHead + i * L)); });
    sweep_once<L>(lines.windows, [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
      store(i, run(at.load(cells + kCells - 1 + i)), at);
    });
  }
}

template <class Fold, class Sink, int... kLess>
void fold_runs(int cells, const typename Fold::Acc* first, const Lines<Sink>& lines,
               std::integer_sequence<int, kLess...>) {
  using Kernel = void (*)(const typename Fold::Acc*, const Lines<Sink>&);
  static constexpr Kernel kKernels[] = {fold_runs<Fold, kLess + 1, Sink>...};
  kKernels[cells - 1](first, lines);
}

// Sliding windows of any width. `cells` is where the first window starts; `length` cells from
// there hold all rows and the padding between them, and the ladder climbs them as one long row.
// Each rung has `rung_size` cells of `spare`.
template <class Fold, class Sink>
void fold_sliding(const Ladder& ladder, const typename Fold::Acc* cells, int64_t length,
                  typename Fold::Acc* spare, int64_t rung_size, const Lines<Sink>& lines) {
  using Acc = typename Fold::Acc;
  if constexpr (kMaxRun<Acc> > 0) {
    constexpr auto kRuns = std::make_integer_sequence<int, kMaxRun<Acc>>{};
    if (ladder.is_one_run()) return fold_runs<Fold>(ladder.first_run(), cells, lines, kRuns);
    if constexpr (Fold::kRepeatsAreHarmless) {
      if (ladder.first_run() > 1) {
        const Lines<AsIs<Acc>> whole{1, 0, length - ladder.first_run() + 1, 1, 1, spare, 0, {}};
        fold_runs<Fold>(ladder.first_run(), cells, whole, kRuns);
        cells = std::exchange(spare, spare + rung_size);
      }
    }
  }
  const Acc* taps[Ladder::kMaxTaps];
  const auto aim = [&](const Ladder::Step& step) {
    for (int t = 0; t < step.count; ++t) {
      const Ladder::Tap tap = step.taps[t];
      taps[t] = (tap.rung ? spare + (tap.rung - 1) * rung_size : cells) + tap.offset;
    }
    return step.count;
  };
  for (int rung = 0; rung < ladder.rungs(); ++rung) {
    const Ladder::Step& step = ladder.step(rung);
    const Lines<AsIs<Acc>> whole{1, 0, length - step.reach, 1, 1, spare + rung * rung_size, 0, {}};
    fold_taps<Fold>(taps, aim(step), whole);
  }
  fold_taps<Fold>(taps, aim(ladder.step(ladder.rungs())), lines);
}

// Windows given one by one, in pixels from `cells`: for uneven bins and for long strides.
template <class Fold, class Sink>
void fold_spans(const typename Fold::Acc* cells, const Span* spans, int64_t dilation,
                const Lines<Sink>& given) {
  using Acc = typename Fold::Acc;
  constexpr int L = kLanes<Acc>;
  const Lines<Sink> lines = given;
  const Vec<Acc> identity = splat(Fold::kIdentity);
  const Fold fold;

  for (int64_t r = 0; r < lines.rows; ++r, cells += lines.in_pitch) {
    const auto store = lines.row(r);
    if (lines.inner == 1 && dilation == 1) {
      for (int64_t first = 0; first < lines.windows; first += L) {
        const int count = std::min<int64_t>(L, lines.windows - first);
        Vec<Acc> totals[L];
        for (int w = 0; w < count; ++w) {
          const Span span = spans[first + w];
          Vec<Acc> total = identity;
          sweep_once<L>(span.count, [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
            total = fold(total, at.keep(at.load(cells + span.first + i), identity));
          });
          totals[w] = total;
        }
        store(first, fold_lanes<Fold>(totals, count), Partial{count});
      }
      continue;
    }
    for (int64_t w = 0; w < lines.windows; ++w) {
      const Span span = spans[w];
      sweep<L>(lines.inner, [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
        Vec<Acc> total = identity;
        for (int64_t t = 0; t < span.count; ++t) {
          total = fold(total, at.load(cells + (span.first + t * dilation) * lines.inner + i));
        }
        store(w * lines.inner + i, total, at);
      });
    }
  }
}

}  // namespace poolsmith::POOLSMITH_TARGET
