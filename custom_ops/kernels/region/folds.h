// The reductions of a region. Each is written once, for cells along a row or down columns.
//
// `partial` sums up one tile in float32, and `merged` joins the tiles' results in float64.
#pragma once

#include "kernels/region/maps.h"
#include "simd/shuffle.h"

namespace poolsmith::POOLSMITH_TARGET {
namespace folds {

using V = Vec<float>;
using D = Vec<double>;
constexpr float kInfinity = __builtin_inff();

struct Sum {
  static constexpr float kStart = 0;
  template <class T>
  static POOLSMITH_INLINE T of(T a, T b) {
    return a + b;
  }
};
struct Product {
  static constexpr float kStart = 1;
  template <class T>
  static POOLSMITH_INLINE T of(T a, T b) {
    return a * b;
  }
};
struct Max {
  static constexpr float kStart = -kInfinity;
  template <class T>
  static POOLSMITH_INLINE T of(T a, T b) {
    return b != b ? b : b > a ? b : a;
  }
};
// Passes over NaN, and so is one instruction.
struct Peak {
  static constexpr float kStart = -kInfinity;
  template <class T>
  static POOLSMITH_INLINE T of(T a, T b) {
    return b > a ? b : a;
  }
};

struct Pair {
  V first, second = {};
};

constexpr auto kItself = [](V x, V) POOLSMITH_INLINE_LAMBDA { return x; };

template <class Op>
struct Plain {
  static constexpr bool kHasSecond = false;
  template <class Cells>
  static POOLSMITH_INLINE Pair partial(const Cells& cells, bool) {
    return {cells.template fold<Op>(kItself)};
  }
  template <class Parts>
  static POOLSMITH_INLINE D joined(const Parts& parts) {
    D total = parts.first(0);
    for (int64_t part = 1; part < parts.count; ++part) total = Op::of(total, parts.first(part));
    return total;
  }
  template <class Parts>
  static POOLSMITH_INLINE auto merged(const Parts& parts) {
    return convert<float>(joined(parts));
  }
};

using reduce_sum = Plain<Sum>;
using reduce_prod = Plain<Product>;
using reduce_max = Plain<Max>;
using reduce_peak = Plain<Peak>;

struct reduce_mean : Plain<Sum> {
  template <class Parts>
  static POOLSMITH_INLINE auto merged(const Parts& parts) {
    return convert<float>(joined(parts) * parts.share);
  }
};

struct reduce_sum_square : Plain<Sum> {
  template <class Cells>
  static POOLSMITH_INLINE Pair partial(const Cells& cells, bool) {
    return {cells.template fold<Sum>([](V x, V) POOLSMITH_INLINE_LAMBDA { return x * x; })};
  }
};

// Each tile is centred on its own mean while it is in L1, so one pass over memory is stable.
// The second result is the mean.
struct reduce_variance {
  static constexpr bool kHasSecond = true;
  template <class Cells>
  static POOLSMITH_INLINE Pair partial(const Cells& cells, bool) {
    const V sum = cells.template fold<Sum>(kItself);
    const V mean = abs(sum) == kInfinity ? sum : divide(sum, cells.count, cells.share);
    const auto square = [=](V x, V) POOLSMITH_INLINE_LAMBDA { return (x - mean) * (x - mean); };
    return {cells.template fold<Sum>(square), mean};
  }
  template <class Parts>
  static POOLSMITH_INLINE auto merged(const Parts& parts) {
    // About the first tile's mean, which lies among the data.
    D squares = parts.first(0), shifts = {}, sum = parts.second(0) * parts.cells[0];
    for (int64_t part = 1; part < parts.count; ++part) {
      const D shift = parts.second(part) - parts.second(0), weighted = shift * parts.cells[part];
      squares += parts.first(part) + weighted * shift;
      shifts += weighted;
      sum += parts.second(part) * parts.cells[part];
    }
    parts.at.store(parts.data + parts.size, convert<float>(sum * parts.share));
    return convert<float>((squares - shifts * shifts * parts.share) * parts.share);
  }
};

// As in onnxruntime, a NaN wins only if it comes first.
template <bool kLast>
struct ArgMax {
  static constexpr bool kHasSecond = true;
  template <class Cells>
  static POOLSMITH_INLINE Pair partial(const Cells& cells, bool is_first_part) {
    const V peak = cells.template fold<Peak>(kItself), none = splat(-kInfinity);
    const V rank = cells.template fold<Peak>([=](V x, V position) POOLSMITH_INLINE_LAMBDA {
      return x == peak ? (kLast ? position : -position) : none;
    });
    const V start = is_first_part ? cells.start() : V{};
    const auto is_void = (rank == none) | (start != start);
    return {is_void ? splat(__builtin_nanf("")) : peak, is_void ? V{} : abs(rank)};
  }
  template <class Parts>
  static POOLSMITH_INLINE auto merged(const Parts& parts) {
    D best = parts.first(0), index = parts.second(0);
    double position = 0;
    for (int64_t part = 1; part < parts.count; ++part) {
      position += parts.cells[part - 1];
      const D peak = parts.first(part);
      const auto wins = kLast ? peak >= best : peak > best;
      best = wins ? peak : best;
      index = wins ? parts.second(part) + position : index;
    }
    return bit_cast<Vec<float, kLanes<double>>>(convert<int32_t>(index));
  }
};

using arg_max = ArgMax<false>;
using arg_max_last = ArgMax<true>;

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
        return at.keep(term(at.load(x + i), lanes + static_cast<float>(i)), nothing);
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
      even = Op::of(even, term(at.load(x), position));
      odd = Op::of(odd, term(at.load(x + row_stride), position + 1));
    }
    if (rows % 2) even = Op::of(even, term(at.load(x), position));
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
void fold_tile(const region::Strip& y, int64_t size, const region::Strip& x, region::Extent extent,
               bool is_first_part) {
  const bool keeps_rows = y.row_stride, keeps_columns = y.column_stride;
  const int64_t results = keeps_rows ? extent.rows : 1, to_next = y.row_stride, step = x.row_stride;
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
    sweep_once<kLanes<float>>(extent.columns, [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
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
