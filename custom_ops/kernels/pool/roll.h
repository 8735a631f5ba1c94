// Small square windows in registers. A vector of neighbouring windows rolls down the plane: each
// input row is read once, and kept for as long as windows need it.
#pragma once

#include "kernels/pool/row_reader.h"
#include "kernels/pool/sinks.h"

namespace poolsmith::POOLSMITH_TARGET {

// The same rows of some consecutive planes.
template <class In, class Sink>
struct Patch {
  Sink sink;
  typename Sink::Out* out;
  int64_t planes, first_row, rows;
  const In* cells = nullptr;  // Column 0 of input row `top`, in the first plane.
  int64_t top = 0, plane_step = 0;
  int64_t slices = 1, slice_step = 0;      // Of a 3-D window.
  int64_t cells_ahead = 0, out_ahead = 0;  // To the same place in the next patch.
};

// `count` runs of `length` output elements, from element `first` of a row. All their vectors must
// have the same padding. Only a row that is shorter than a vector makes a shorter run.
struct Columns {
  int64_t first, length, count = 1;
};

// Some columns of every row of a patch. The top padding must be no deeper than the rows that one
// window hands to the next.
template <class Fold, class Reader, class Term, class Window, bool kAtEdge, class Sink>
void roll(const PoolJob& job, const Patch<typename Reader::In, Sink>& given, Columns columns) {
  using Rows = RowReader<Fold, Reader, Term, Window, kAtEdge>;
  using Row = typename Rows::Row;
  using In = typename Reader::In;
  constexpr int L = kLanes<typename Fold::Acc>, kSize = Window::kSize, kStride = Window::kStride;
  constexpr int kKept = kSize - kStride;
  constexpr bool kSkips = !Window::kOneVector;  // Over the rest of each row.
  const PoolGeometry& g = job.geometry;
  const auto patch = given;
  const Sink sink = patch.sink;
  const int64_t start = columns.first * kStride - g.width.pad_begin * g.inner;
  const Rows reader(job, start);
  // With dilation, every `phases`-th output row shares its input rows.
  const int64_t height = g.height.in, phases = kStride == 1 ? g.height.dilation : 1;
  const int64_t in_row = g.width.in * g.inner, out_row = g.width.out * g.inner;
  const int64_t in_step = phases * in_row, out_step = phases * out_row;
  const int64_t top = g.height.start(patch.first_row), out_plane = g.height.out * out_row;
  // In rows [steady, overhang) of the patch, all new input rows exist and the factor stays the
  // same.
  const int64_t steady = Sink::kDivides && top < 0 ? ceil_div(-top, kStride) : 0;
  const int64_t overhang =
      std::min(patch.rows, (height - top - (kSize - 1) * phases + kStride - 1) / kStride);
  const auto column_factor = sink.columns(columns.first);
  const auto steady_factor = sink.factor(column_factor, sink.row(steady < overhang ? steady : 0));
  const Partial narrow{static_cast<int>(std::min<int64_t>(out_row, L))};
  // Narrow rows are written in order, so a whole vector may run on into those that follow. A mask
  // over single bytes is slow everywhere.
  const bool masks_freely = kMasksFreely && sizeof(*patch.out) == sizeof(float);
  const int64_t size = (patch.planes - 1) * out_plane + patch.rows * out_row;
  const auto* const first_masked = patch.out + (out_row >= L ? size
                                                : phases > 1 ? 0
                                                             : std::max<int64_t>(size - L + 1, 0));

  const auto read = [&](const In* cells) POOLSMITH_INLINE_LAMBDA {
    Row row = Window::kDeep ? Rows::padding() : reader.read(cells);
    for (int64_t z = 0; z < (Window::kDeep ? patch.slices : 1); ++z, cells += patch.slice_step) {
      // The hardware cannot foresee a walk down columns. Three slices leave no room in L1.
      constexpr Cache kInto = Window::kDeep && kSize == 3 ? Cache::kL2 : Cache::kL1;
      if (kSkips) prefetch<kInto>(cells + patch.cells_ahead, Window::kLaneStep * L);
      if constexpr (Window::kDeep) {
        const Row slice = reader.read(cells);
        row = Rows::row_of(
            [&](int i) POOLSMITH_INLINE_LAMBDA { return Fold{}(row.parts[i], slice.parts[i]); });
      }
    }
    return row;
  };

  // One vector of windows, down one plane from row r.
  const auto roll_down = [&](const In* cells, auto* out, int64_t r) POOLSMITH_INLINE_LAMBDA {
    Row rows[kSize];
    const auto take = [&](int i, bool surely_exists) POOLSMITH_INLINE_LAMBDA {
      const uint64_t y = top + r * kStride + i * phases;
      rows[i] = surely_exists || y < static_cast<uint64_t>(height) ? read(cells) : Rows::padding();
      cells += in_step;
    };
    const auto step = [&](bool is_steady, auto factor) POOLSMITH_INLINE_LAMBDA {
      unroll<kStride>([&](int i) POOLSMITH_INLINE_LAMBDA { take(kKept + i, is_steady); });
      const Row folded = Rows::row_of([&](int part) POOLSMITH_INLINE_LAMBDA {
        return fold_terms<Fold, kSize>([&](int i)
                                           POOLSMITH_INLINE_LAMBDA { return rows[i].parts[part]; });
      });
      const auto results = sink(reader.windows(folded), factor);
      if (kSkips) prefetch(out + patch.out_ahead, L);
      const bool is_narrow =
          kAtEdge && (masks_freely || __builtin_expect(out >= first_masked, false));
      is_narrow ? narrow.store(out, results) : Whole::store(out, results);
      unroll<kKept>([&](int i) POOLSMITH_INLINE_LAMBDA { rows[i] = rows[i + kStride]; });
      r += phases, out += out_step;
    };
    unroll<kKept>([&](int i) POOLSMITH_INLINE_LAMBDA { take(i, false); });
    for (;;) {
      if (r >= steady) {
        while (r < overhang) step(true, steady_factor);
      }
      if (r >= patch.rows) return;
      step(false, sink.factor(column_factor, sink.row(r)));
    }
  };

  const int64_t last = std::max<int64_t>(columns.length - L, 0);
  for (int64_t phase = 0; phase < std::min(phases, patch.rows); ++phase) {
    const In* cells = patch.cells + (top + phase - patch.top) * in_row + start;
    auto* out = patch.out + phase * out_row + columns.first;
    for (int64_t run = 0; run < columns.count; ++run) {
      for (int64_t i = 0;; i = std::min(i + L, last)) {
        for (int64_t plane = 0; plane < patch.planes; ++plane) {
          roll_down(cells + plane * patch.plane_step + i * Window::kLaneStep,
                    out + plane * out_plane + i, phase);
        }
        if (i == last) break;
      }
      cells += columns.length * kStride, out += columns.length;
    }
  }
}

}  // namespace poolsmith::POOLSMITH_TARGET
