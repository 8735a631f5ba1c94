// The reductions of a region. Each is written once, for all the walks of fold_walks.h.
//
// `partial` sums up one tile in float32, and `merged` joins the tiles' results in float64.
#pragma once

#include "simd/math.h"

namespace poolsmith::POOLSMITH_TARGET::folds {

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

// Where a vector of cells lies along the reduced axis. `own` lines an earlier result up with it.
struct Cell {
  V position;
  POOLSMITH_INLINE V own(V result) const { return result; }
};
struct CellOfRow {
  V position;
  int row;
  POOLSMITH_INLINE V own(V results) const { return splat(results[row]); }
};

constexpr auto kItself = [](V x, auto) POOLSMITH_INLINE_LAMBDA { return x; };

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
    return {cells.template fold<Sum>([](V x, auto) POOLSMITH_INLINE_LAMBDA { return x * x; })};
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
    const auto square = [=](V x, auto cell) POOLSMITH_INLINE_LAMBDA {
      const V deviation = x - cell.own(mean);
      return deviation * deviation;
    };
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
    const V rank = cells.template fold<Peak>([=](V x, auto cell) POOLSMITH_INLINE_LAMBDA {
      return x == cell.own(peak) ? (kLast ? cell.position : -cell.position) : none;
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

}  // namespace poolsmith::POOLSMITH_TARGET::folds
