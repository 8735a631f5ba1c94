// The ways in which a reduction walks over a tile, and over the tiles' partial results.
#pragma once

#include "kernels/region/folds.h"
#include "kernels/region/maps.h"
#include "simd/transpose.h"

namespace poolsmith::POOLSMITH_TARGET {
namespace folds {

// Rows of cells that give one result, in every lane.
struct AlongRows {
  const float* data;
  int64_t row_stride;
  region::Extent extent;
  V count, share;

  V start() const { return splat(*data); }

  template <class Op, class Term>
  POOLSMITH_INLINE V fold(const Term& term) const {
    constexpr int L = kLanes<float>;
    const V nothing = splat(Op::kStart), lanes = convert<float>(lane_numbers<Vec<int32_t>>());
    V totals[] = {nothing, nothing, nothing, nothing};  // An addition takes four cycles.
    for (int64_t row = 0; row < extent.rows; ++row) {
      const float* x = data + row * row_stride;
      const auto cell = [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
        return at.keep(term(at.load(x + i), Cell{lanes + static_cast<float>(i)}), nothing);
      };
      int64_t i = 0;
      for (; i + 4 * L <= extent.columns; i += 4 * L) {
        unroll<4>([&](int k) POOLSMITH_INLINE_LAMBDA {
          totals[k] = Op::of(totals[k], cell(i + k * L, Whole{}));
        });
      }
      for (; i + L <= extent.columns; i += L) totals[0] = Op::of(totals[0], cell(i, Whole{}));
      if (i < extent.columns)
        totals[1] = Op::of(totals[1], cell(i, Partial{static_cast<int>(extent.columns - i)}));
    }
    return across<Op>(Op::of(Op::of(totals[0], totals[1]), Op::of(totals[2], totals[3])));
  }

  template <class Op, int kDistance = kLanes<float> / 2>
  static POOLSMITH_INLINE V across(V v) {
    v = Op::of(v, shift_in<kDistance>(v, v));
    if constexpr (kDistance > 1) return across<Op, kDistance / 2>(v);
    return v;
  }
};

// Short rows that give one lane each. Folding across lanes would cost more than a row itself, so
// all rows share that work.
struct ShortRows {
  const float* data;
  int64_t row_stride;
  region::Extent extent;
  V count, share;

  V start() const {
    V first{};
    for (int row = 0; row < extent.rows; ++row) first[row] = data[row * row_stride];
    return first;
  }

  template <class Op, class Term>
  POOLSMITH_INLINE V fold(const Term& term) const {
    constexpr int L = kLanes<float>;
    const V nothing = splat(Op::kStart), lanes = convert<float>(lane_numbers<Vec<int32_t>>());
    const int64_t whole = (extent.columns - 1) / L * L;
    const Partial last{static_cast<int>(extent.columns - whole)};
    V totals[L];
    for (int row = 0; row < extent.rows; ++row) {
      const float* x = data + row * row_stride;
      const auto cell = [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
        return at.keep(term(at.load(x + i), CellOfRow{lanes + static_cast<float>(i), row}),
                       nothing);
      };
      V total = Op::of(nothing, cell(whole, last));
      for (int64_t i = 0; i < whole; i += L) total = Op::of(total, cell(i, Whole{}));
      totals[row] = total;
    }
    for (int row = extent.rows; row < L; ++row) totals[row] = nothing;
    return across<Op>(totals);
  }

  // A transposition that folds each pair of vectors as it trades their blocks.
  template <class Op, int kBlock = kLanes<float> / 2>
  static POOLSMITH_INLINE V across(V* rows) {
    unroll<kBlock>([&](int i) POOLSMITH_INLINE_LAMBDA {
      const V a = rows[i], b = rows[i + kBlock];
      rows[i] = Op::of(shuffle<Trade<kBlock, 0>>(a, b), shuffle<Trade<kBlock, 1>>(a, b));
    });
    if constexpr (kBlock > 1) return across<Op, kBlock / 2>(rows);
    return rows[0];
  }
};

// A vector of columns that give one result each.
template <class At>
struct DownColumns {
  const float* data;
  int64_t row_stride, rows;
  V count, share;
  At at;

  V start() const { return at.load(data); }

  template <class Op, class Term>
  POOLSMITH_INLINE V fold(const Term& term) const {
    V even = splat(Op::kStart), odd = even, position = {};
    const float* x = data;
    for (int64_t pairs = rows / 2; pairs--; x += 2 * row_stride, position += 2) {
      even = Op::of(even, term(at.load(x), Cell{position}));
      odd = Op::of(odd, term(at.load(x + row_stride), Cell{position + 1}));
    }
    if (rows % 2) even = Op::of(even, term(at.load(x), Cell{position}));
    return Op::of(even, odd);
  }
};

template <class At>
struct PartsAt {
  float* data;
  int64_t size, count;
  const double* cells;
  double share;  // Of one cell in all.
  At at;

  POOLSMITH_INLINE D plane(int64_t index) const {
    return convert<double>(at.template load_lanes<kLanes<double>>(data + index * size));
  }
  POOLSMITH_INLINE D first(int64_t part) const { return plane(2 * part); }
  POOLSMITH_INLINE D second(int64_t part) const { return plane(2 * part + 1); }
};

}  // namespace folds

template <class Fold>
void fold_short_rows(float* to, int64_t size, region::Strip x, region::Extent extent,
                     bool is_first_part) {
  constexpr int L = kLanes<float>;
  const float cells = extent.columns;
  for (int64_t row = 0; row < extent.rows; row += L) {
    const Partial some{static_cast<int>(std::min<int64_t>(L, extent.rows - row))};
    const folds::ShortRows rows{static_cast<const float*>(x.data) + row * x.row_stride,
                                x.row_stride,
                                {some.count, extent.columns},
                                splat(cells),
                                splat(1 / cells)};
    const auto pair = Fold::partial(rows, is_first_part);
    some.store(to + row, pair.first);
    if (Fold::kHasSecond) some.store(to + size + row, pair.second);
  }
}

// An ArgMax down columns, in one pass over whole cache lines. Rows are often a multiple of 4 KB
// apart, and then none stays in L1 for a second visit. Returns how many columns it has done.
template <class Fold>
int64_t find_leaders(float* to, int64_t size, const float* x, int64_t row_stride,
                     int64_t columns_ahead, region::Extent extent, bool is_first_part) {
  constexpr int L = kLanes<float>, kVectors = 4;
  int64_t i = 0;
  for (; i + kVectors * L <= extent.columns; i += kVectors * L) {
    typename Fold::Leader leaders[kVectors];
    Vec<float> position{};
    const float* cells = x + i;
    for (int64_t left = extent.rows; left > 0; --left, cells += row_stride, position += 1) {
      prefetch<Cache::kL2>(cells + columns_ahead, kVectors * L);
      unroll<kVectors>([&](int v) POOLSMITH_INLINE_LAMBDA {
        leaders[v].meet(Whole::load(cells + v * L), position);
      });
    }
    unroll<kVectors>([&](int v) POOLSMITH_INLINE_LAMBDA {
      const Vec<float> start = is_first_part ? Whole::load(x + i + v * L) : Vec<float>{};
      const auto pair = Fold::of_rank(leaders[v].peak, leaders[v].rank, start);
      Whole::store(to + i + v * L, pair.first);
      Whole::store(to + size + i + v * L, pair.second);
    });
  }
  return i;
}

template <class Fold>
void fold_tile(const region::Strip& y, int64_t size, const region::Strip& x, int64_t columns_ahead,
               region::Extent extent, bool is_first_part) {
  const bool keeps_rows = y.row_stride, keeps_columns = y.column_stride;
  const int64_t results = keeps_rows ? extent.rows : 1, to_next = y.row_stride, step = x.row_stride;
  if (to_next == 1 && !keeps_columns && extent.columns <= 12 * kLanes<float> &&
      extent.rows >= kLanes<float> / 2) {
    return fold_short_rows<Fold>(static_cast<float*>(y.data), size, x, extent, is_first_part);
  }
  if (keeps_rows) extent.rows = 1;
  if (!keeps_columns && is_one_run(x, extent)) extent = {1, extent.rows * extent.columns};
  const float cells = extent.rows * (keeps_columns ? 1 : extent.columns);
  const Vec<float> count = splat(cells), share = splat(1 / cells);

  const float* from = static_cast<const float*>(x.data);
  float* to = static_cast<float*>(y.data);
  for (int64_t result = 0; result < results; ++result, from += step, to += to_next) {
    if (!keeps_columns) {
      const auto pair =
          Fold::partial(folds::AlongRows{from, step, extent, count, share}, is_first_part);
      to[0] = pair.first[0];
      if (Fold::kHasSecond) to[size] = pair.second[0];
      continue;
    }
    int64_t done = 0;
    if constexpr (folds::kIsArgMax<Fold>)
      done = find_leaders<Fold>(to, size, from, step, columns_ahead, extent, is_first_part);
    sweep_once<kLanes<float>>(extent.columns - done, [&](int64_t i,
                                                         auto at) POOLSMITH_INLINE_LAMBDA {
      i += done;
      if (columns_ahead && i * sizeof(float) % kCacheLine == 0) {
        for (int64_t row = 0; row < extent.rows; ++row)
          prefetch<Cache::kL2>(from + row * step + i + columns_ahead, 1);
      }
      const folds::DownColumns<decltype(at)> columns{from + i, step, extent.rows, count, share, at};
      const auto pair = Fold::partial(columns, is_first_part);
      at.store(to + i, pair.first);
      if (Fold::kHasSecond) at.store(to + size + i, pair.second);
    });
  }
}

template <class Fold>
void merge_parts(const region::Parts& parts) {
  sweep_once<kLanes<double>>(parts.size, [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
    const folds::PartsAt<decltype(at)> some{parts.data + i, parts.size,  parts.count,
                                            parts.cells,    parts.share, at};
    at.store(parts.data + i, Fold::merged(some));
  });
}

}  // namespace poolsmith::POOLSMITH_TARGET
