// Small square windows in registers. A vector of neighbouring windows rolls down the plane: each
// input row is read once, and kept for as long as windows need it.
#pragma once

#include "kernels/folds.h"
#include "kernels/pool/sinks.h"
#include "kernels/terms.h"

namespace poolsmith::POOLSMITH_TARGET {

// The same rows of some consecutive planes.
template <class In, class Sink>
struct Patch {
  Sink sink;
  typename Sink::Out* out;
  int64_t planes, first_row, rows;
  const In* cells = nullptr;  // Column 0 of input row `top`, in the first plane.
  int64_t top = 0;
  int64_t slices = 1, slice_step = 0;      // Of a 3-D window.
  int64_t cells_ahead = 0, out_ahead = 0;  // To the same place in the next patch.
};

template <int kSize_, int kStride_, bool kDeep_ = false, bool kStartsOdd_ = false>
struct Square {
  static constexpr int kSize = kSize_, kStride = kStride_;
  static constexpr bool kDeep = kDeep_;  // Whether it spans several slices.
  // For 3x3 at a stride of 2 behind a pad: loads then start a cell later, where they are aligned.
  static constexpr bool kStartsOdd = kStartsOdd_;
};

// What a vector of windows takes from one input row. Loads run past the ends of the row into its
// neighbours; at an edge, those lanes are masked.
template <class Fold, class Reader, class Term, class Window, bool kAtEdge>
class RowReader {
  using V = Vec<typename Fold::Acc>;
  static constexpr int L = kLanesOf<V>, kSize = Window::kSize, kStride = Window::kStride;
  static constexpr bool kIsDense = kStride == kReaderStride<Reader>;

 public:
  // If a load gives one cell for each window, the row is folded at once. Otherwise its vectors stay
  // apart, so that the shuffles come after the rows have been folded, once for all of them.
  static constexpr int kParts = kIsDense ? 1 : kSize;
  struct Row {
    V parts[kParts];
  };

  // `start` is the first window's first cell in the row.
  POOLSMITH_INLINE RowReader(const PoolJob& job, int64_t start)
      : read_(job), term_(job), spacing_(job.geometry.width.dilation * job.geometry.inner) {
    const Mask<V> steps = lane_numbers<Mask<V>>() * kStride;
    unroll<kSize>([&](int tap) POOLSMITH_INLINE_LAMBDA {
      const auto step_to = [&](int64_t cell) -> Lane<Mask<V>> {
        return std::clamp<int64_t>(cell - start - tap * spacing_, 0, kStride * L);
      };
      inside_[tap] =
          (steps >= step_to(0)) & (steps < step_to(job.geometry.width.in * job.geometry.inner));
    });
  }

  template <class F>
  static POOLSMITH_INLINE Row row_of(const F& part) {
    Row row;
    unroll<kParts>([&](int i) POOLSMITH_INLINE_LAMBDA { row.parts[i] = part(i); });
    return row;
  }
  static POOLSMITH_INLINE Row padding() {
    return row_of([](int) POOLSMITH_INLINE_LAMBDA { return splat(Fold::kIdentity); });
  }

  POOLSMITH_INLINE Row read(const typename Reader::In* cells) const {
    return row_of([&](int part) POOLSMITH_INLINE_LAMBDA {
      const auto load = [&](int64_t i) POOLSMITH_INLINE_LAMBDA {
        return term_(read_(cells + i, Whole{}), V{});
      };
      if constexpr (kIsDense) {
        return fold_taps([&](int tap) POOLSMITH_INLINE_LAMBDA { return load(tap * spacing_); });
      } else {
        return load(part * L + (Window::kStartsOdd ? 1 - L : 0));
      }
    });
  }

  POOLSMITH_INLINE V windows(const Row& folded) const {
    const V* parts = folded.parts;
    if constexpr (kIsDense) {
      return parts[0];
    } else if constexpr (Window::kStartsOdd) {
      const V last = odds(parts[1], parts[2]);
      return fold_taps([&](int tap) POOLSMITH_INLINE_LAMBDA {
        return tap == 2   ? last
               : tap == 1 ? evens(parts[1], parts[2])
                          : shift_in<L - 1>(parts[0], last);
      });
    } else {
      const V first = evens(parts[0], parts[1]);
      return fold_taps([&](int tap) POOLSMITH_INLINE_LAMBDA {
        return tap == 0   ? first
               : tap == 1 ? odds(parts[0], parts[1])
                          : shift_in(first, parts[kParts - 1]);
      });
    }
  }

 private:
  template <class F>
  POOLSMITH_INLINE V fold_taps(const F& tap) const {
    return fold_terms<Fold, kSize>([&](int t) POOLSMITH_INLINE_LAMBDA {
      return kAtEdge ? (inside_[t] ? tap(t) : splat(Fold::kIdentity)) : tap(t);
    });
  }

  const Reader read_;
  const Term term_;
  const int64_t spacing_;
  Mask<V> inside_[kSize];
};

// Output elements [column, column + lanes) of every row of a patch. The top padding must be no
// deeper than the rows that one window hands to the next.
template <class Fold, class Reader, class Term, class Window, bool kAtEdge, class Sink>
void roll(const PoolJob& job, const Patch<typename Reader::In, Sink>& given, int64_t column) {
  using Rows = RowReader<Fold, Reader, Term, Window, kAtEdge>;
  using Row = typename Rows::Row;
  constexpr int L = kLanes<typename Fold::Acc>, kSize = Window::kSize, kStride = Window::kStride;
  constexpr int kKept = kSize - kStride;
  const PoolGeometry& g = job.geometry;
  const auto patch = given;
  const int64_t start = column * kStride - g.width.pad_begin * g.inner;
  const Rows reader(job, start);
  // With dilation, every `phases`-th output row shares its input rows.
  const int64_t height = g.height.in, phases = kStride == 1 ? g.height.dilation : 1;
  const int64_t in_row = g.width.in * g.inner, out_row = g.width.out * g.inner;
  const int64_t in_step = phases * in_row, out_step = phases * out_row;
  const int64_t top = g.height.start(patch.first_row), out_plane = g.height.out * out_row;
  // Windows from this row of the patch on hang over the bottom of the plane.
  const int64_t overhang =
      std::min(patch.rows, (height - top - (kSize - 1) * phases + kStride - 1) / kStride);
  const auto column_factor = patch.sink.columns(column);
  const Partial narrow{static_cast<int>(std::min<int64_t>(out_row, L))};

  const auto read = [&](const typename Reader::In* cells) POOLSMITH_INLINE_LAMBDA {
    Row row = Window::kDeep ? Rows::padding() : reader.read(cells);
    for (int64_t z = 0; z < (Window::kDeep ? patch.slices : 1); ++z, cells += patch.slice_step) {
      // The hardware cannot foresee a walk down columns. Three slices leave no room in L1.
      prefetch<Window::kDeep && kSize == 3 ? Cache::kL2 : Cache::kL1>(cells + patch.cells_ahead,
                                                                      kStride * L);
      if constexpr (Window::kDeep) {
        const Row slice = reader.read(cells);
        row = Rows::row_of(
            [&](int i) POOLSMITH_INLINE_LAMBDA { return Fold{}(row.parts[i], slice.parts[i]); });
      }
    }
    return row;
  };

  for (int64_t phase = 0; phase < std::min(phases, patch.rows); ++phase) {
    for (int64_t plane = 0; plane < patch.planes; ++plane) {
      const auto* cells = patch.cells + (plane * height + top + phase - patch.top) * in_row + start;
      auto* out = patch.out + plane * out_plane + phase * out_row + column;
      int64_t r = phase;
      Row rows[kSize];
      const auto take = [&](int i, bool exists) POOLSMITH_INLINE_LAMBDA {
        rows[i] = exists ? read(cells) : Rows::padding();
        cells += in_step;
      };
      const auto is_in_plane = [&](int i) POOLSMITH_INLINE_LAMBDA {
        return static_cast<uint64_t>(top + r * kStride + i * phases) <
               static_cast<uint64_t>(height);
      };
      const auto roll_to = [&](int64_t end, bool all_exist) POOLSMITH_INLINE_LAMBDA {
        for (; r < end; r += phases, out += out_step) {
          unroll<kStride>([&](int i) POOLSMITH_INLINE_LAMBDA {
            take(kKept + i, all_exist || is_in_plane(kKept + i));
          });
          const Row folded = Rows::row_of([&](int part) POOLSMITH_INLINE_LAMBDA {
            return fold_terms<Fold, kSize>(
                [&](int i) POOLSMITH_INLINE_LAMBDA { return rows[i].parts[part]; });
          });
          const auto results = patch.sink(reader.windows(folded), column_factor, patch.sink.row(r));
          prefetch(out + patch.out_ahead, L);
          const bool is_narrow = kAtEdge && narrow.count < L;
          is_narrow ? narrow.store(out, results) : Whole::store(out, results);
          unroll<kKept>([&](int i) POOLSMITH_INLINE_LAMBDA { rows[i] = rows[i + kStride]; });
        }
      };
      unroll<kKept>([&](int i) POOLSMITH_INLINE_LAMBDA { take(i, is_in_plane(i)); });
      roll_to(overhang, true);
      roll_to(patch.rows, false);
    }
  }
}

}  // namespace poolsmith::POOLSMITH_TARGET
