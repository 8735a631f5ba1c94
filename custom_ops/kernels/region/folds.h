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
constexpr auto kSquare = [](V x, auto) POOLSMITH_INLINE_LAMBDA { return x * x; };

template <class Op>
struct Plain {
  static constexpr bool kHasSecond = false;
  template <class Cells>
  static POOLSMITH_INLINE Pair partial(const Cells& cells, bool) {
    return {cells.template fold<Op>(kItself)};
  }
  template <class Parts>
  static POOLSMITH_INLINE auto merged(const Parts& parts) {
    D total = parts.first(0);
    for (int64_t part = 1; part < parts.count; ++part) total = Op::of(total, parts.first(part));
    return convert<float>(total);
  }
};

using reduce_prod = Plain<Product>;
using reduce_max = Plain<Max>;
using reduce_peak = Plain<Peak>;

struct reduce_sum_square : Plain<Sum> {
  template <class Cells>
  static POOLSMITH_INLINE Pair partial(const Cells& cells, bool) {
    return {cells.template fold<Sum>(kSquare)};
  }
};

POOLSMITH_INLINE Mask<V> is_finite(V x) { return abs(x) < kInfinity; }

// A norm divides the error of a mean by the cells' spread, so it matters if that is below this
// share of the mean, as in padding or a flat image.
constexpr float kLeastSpread = 0x1p-12f;

// The mean of terms whose `sum` has overflowed or is too rough. That of equal terms is exact.
template <class Cells, class Term>
POOLSMITH_INLINE V careful_mean(const Cells& cells, const Term& term, V sum) {
  const V scale = is_finite(sum) ? splat(1.0f) : splat(0x1p-16f);
  const auto mean_about = [&](V centre) POOLSMITH_INLINE_LAMBDA {
    return cells.share * cells.template fold<Sum>([&](V x, auto cell) POOLSMITH_INLINE_LAMBDA {
      return term(x, cell) * cell.own(scale) - cell.own(centre);
    });
  };
  V guess = sum * cells.share;
  if (any(~is_finite(sum))) guess = is_finite(sum) ? guess : mean_about(V{});
  const V correction = mean_about(guess);
  return (is_finite(correction) ? guess + correction : guess) / scale;
}

// A tile's sum is the product of its two results, and so may be beyond the range of float32.
struct reduce_sum {
  static constexpr bool kHasSecond = true;
  template <class Cells>
  static POOLSMITH_INLINE Pair factors(const Cells& cells, V sum, Mask<V> is_usable) {
    const V one = splat(1.0f);
    if (__builtin_expect(!any(~is_usable), 1)) return {sum, one};
    return {is_usable ? sum : careful_mean(cells, kItself, sum), is_usable ? one : cells.count};
  }
  template <class Cells>
  static POOLSMITH_INLINE Pair partial(const Cells& cells, bool) {
    const V sum = cells.template fold<Sum>(kItself);
    return factors(cells, sum, is_finite(sum));
  }
  template <class Parts>
  static POOLSMITH_INLINE D joined(const Parts& parts) {
    D total = parts.first(0) * parts.second(0);
    for (int64_t part = 1; part < parts.count; ++part)
      total += parts.first(part) * parts.second(part);
    return total;
  }
  template <class Parts>
  static POOLSMITH_INLINE auto merged(const Parts& parts) {
    return convert<float>(joined(parts));
  }
};

struct reduce_log_sum : reduce_sum {
  template <class Parts>
  static POOLSMITH_INLINE auto merged(const Parts& parts) {
    return convert<float>(log(joined(parts)));
  }
};

struct reduce_mean : reduce_sum {
  template <class Cells>
  static POOLSMITH_INLINE Pair partial(const Cells& cells, bool) {
    const V sum = cells.template fold<Sum>(kItself);
    const V first = cells.start();
    const auto is_spread = abs(sum * cells.share - first) > abs(first) * kLeastSpread;
    return factors(cells, sum, is_finite(sum) & (is_spread | (sum == 0)));
  }
  template <class Parts>
  static POOLSMITH_INLINE auto merged(const Parts& parts) {
    return convert<float>(joined(parts) * parts.share);
  }
};

// Cells whose squares leave the range of float32 are scaled. The second result is their unit.
struct reduce_l2 {
  static constexpr bool kHasSecond = true;
  template <class Cells>
  static POOLSMITH_INLINE Pair partial(const Cells& cells, bool) {
    const V sum = cells.template fold<Sum>(kSquare), one = splat(1.0f);
    const V scale = sum < 0x1p-80f ? splat(0x1p100f) : sum == kInfinity ? splat(0x1p-72f) : one;
    if (!any(scale != 1)) return {sum, one};
    const auto square = [=](V x, auto cell)
                            POOLSMITH_INLINE_LAMBDA { return kSquare(x * cell.own(scale), cell); };
    return {cells.template fold<Sum>(square), 1 / scale};
  }
  template <class Parts>
  static POOLSMITH_INLINE auto merged(const Parts& parts) {
    D total = {};
    for (int64_t part = 0; part < parts.count; ++part)
      total += parts.first(part) * parts.second(part) * parts.second(part);
    return convert<float>(sqrt(total));
  }
};

POOLSMITH_INLINE auto squared_deviation_from(V mean) {
  return [=](V x, auto cell) POOLSMITH_INLINE_LAMBDA { return kSquare(x - cell.own(mean), cell); };
}

// Each tile is centred on its own mean while it is in L1, so one pass over memory is stable.
// The second result is the mean.
struct reduce_variance {
  static constexpr bool kHasSecond = true;
  template <class Cells>
  static POOLSMITH_INLINE Pair partial(const Cells& cells, bool) {
    const V sum = cells.template fold<Sum>(kItself), mean = divide(sum, cells.count, cells.share);
    const V variance =
        divide(cells.template fold<Sum>(squared_deviation_from(mean)), cells.count, cells.share);
    const V least = mean * kLeastSpread;
    const auto is_usable = (variance < kInfinity) & ((variance > least * least) | (sum == 0));
    if (__builtin_expect(!any(~is_usable), 1)) return {variance, mean};
    const Pair redone = careful(cells, sum);
    return {is_usable ? variance : redone.first, is_usable ? mean : redone.second};
  }
  template <class Cells>
  static POOLSMITH_INLINE Pair careful(const Cells& cells, V sum) {
    const V mean = careful_mean(cells, kItself, sum);
    const V squares = cells.template fold<Sum>(squared_deviation_from(mean));
    if (!any(~is_finite(squares))) return {squares / cells.count, mean};
    const V large = careful_mean(cells, squared_deviation_from(mean), squares);
    return {is_finite(squares) ? squares / cells.count : large, mean};
  }
  template <class Parts>
  static POOLSMITH_INLINE auto merged(const Parts& parts) {
    // About the first tile's mean, which lies among the data.
    D squares = parts.first(0) * parts.cells[0], sum = parts.second(0) * parts.cells[0];
    D shifts = {};
    for (int64_t part = 1; part < parts.count; ++part) {
      const D shift = parts.second(part) - parts.second(0);
      squares += (parts.first(part) + shift * shift) * parts.cells[part];
      shifts += shift * parts.cells[part];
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
    return of_rank(peak, rank, is_first_part ? cells.start() : V{});
  }
  // `rank` is the position with either sign, or minus infinity if no cell was a number.
  static POOLSMITH_INLINE Pair of_rank(V peak, V rank, V start) {
    const auto is_void = (rank == -kInfinity) | (start != start);
    return {is_void ? splat(__builtin_nanf("")) : peak, is_void ? V{} : abs(rank)};
  }

  // The same in one pass, where each lane meets its cells in order.
  struct Leader {
    V peak = splat(-kInfinity), rank = kLast ? peak : V{};

    POOLSMITH_INLINE void meet(V x, V position) {
      rank = (kLast ? x >= peak : x > peak) ? position : rank;
      peak = Peak::of(peak, x);
    }
  };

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

template <class Fold>
constexpr bool kIsArgMax = false;
template <bool kLast>
constexpr bool kIsArgMax<ArgMax<kLast>> = true;

using arg_max = ArgMax<false>;
using arg_max_last = ArgMax<true>;

}  // namespace poolsmith::POOLSMITH_TARGET::folds
