// Passes over 32- and 64-bit integers. Their folds may be reordered freely, so these plain loops
// are left to the compiler's vectoriser.
#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/reduce/passes.h"

namespace poolsmith::POOLSMITH_TARGET {
namespace {

// A Rule has the Acc that results are held in, `kIdentity`, `fold(a, b)` and `term(cell, centre)`.
template <class In, class Rule>
void fold_block(const Operands& job, const Block<typename Rule::Acc>& given) {
  using Acc = typename Rule::Acc;
  const Block<Acc> block = given;
  for (int64_t item = 0; item < block.batch; ++item) {
    const In* cells = static_cast<const In*>(job.x.data) + block.offset + item * block.batch_stride;
    Acc* __restrict out = block.out + item * block.out_stride;
    const auto term = [&](In cell, int64_t column) {
      return Rule::term(cell, Rule::kCentred ? block.centres[item * block.out_stride + column] : 0);
    };
    if (!block.accumulate) std::fill_n(out, block.columns, Rule::kIdentity);
    if (block.columns == 1 && block.row_stride == 1) {
      Acc total = *out;
      for (int64_t row = 0; row < block.rows; ++row) total = Rule::fold(total, term(cells[row], 0));
      *out = total;
      continue;
    }
    for (int64_t row = 0; row < block.rows; ++row, cells += block.row_stride) {
      for (int64_t i = 0; i < block.columns; ++i) out[i] = Rule::fold(out[i], term(cells[i], i));
    }
  }
}

template <class In, class Rule, class Acc = typename Rule::Acc>
constexpr Pass<Acc> kLoops{fold_block<In, Rule>, fold_block<In, Rule>,
                           [](Acc* into, const Acc* other, int64_t count) {
                             for (int64_t i = 0; i < count; ++i)
                               into[i] = Rule::fold(into[i], other[i]);
                           }};

template <class T, Gathers kGathers>
struct Sums {
  using Acc = T;
  // Integers wrap, which only unsigned arithmetic may.
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  static constexpr bool kCentred = kGathers == Gathers::kSumOfExps;
  static constexpr T kIdentity = kGathers == Gathers::kProduct;
  static T fold(Wrapping a, Wrapping b) { return kGathers == Gathers::kProduct ? a * b : a + b; }
  template <class In>
  static T term(In cell, T centre) {
    const Wrapping x = cell;
    if constexpr (kCentred) return std::exp(x - centre);
    if constexpr (kGathers == Gathers::kSumOfMagnitudes && std::is_signed_v<In>)
      return cell < 0 ? -x : x;
    return kGathers == Gathers::kSumOfSquares ? x * x : x;
  }
};

// Compares as Order, since int64 also holds the bits of a uint64. Integers are negated by ~.
template <class T, class Order, bool kNegated>
struct Largest {
  using Acc = T;
  static constexpr bool kCentred = false;
  static constexpr T kIdentity = std::numeric_limits<Order>::lowest();
  static T fold(T a, T b) { return std::max<Order>(a, b); }
  static T term(Order cell, T) {
    if constexpr (kNegated) cell = ~cell;
    return cell;
  }
};

template <class In>
Pass<int64_t> exact_pass(Gathers gathers) {
  switch (gathers) {
    case Gathers::kMax:
      return kLoops<In, Largest<int64_t, In, false>>;
    case Gathers::kMin:
      return kLoops<In, Largest<int64_t, In, true>>;
    case Gathers::kProduct:
      return kLoops<In, Sums<int64_t, Gathers::kProduct>>;
    case Gathers::kSumOfMagnitudes:
      return kLoops<In, Sums<int64_t, Gathers::kSumOfMagnitudes>>;
    case Gathers::kSumOfSquares:
      return kLoops<In, Sums<int64_t, Gathers::kSumOfSquares>>;
    case Gathers::kSum:
      return kLoops<In, Sums<int64_t, Gathers::kSum>>;
    default:
      throw Error("integers have no such exact reduction");
  }
}

template <class In>
Pass<double> rounded_pass(Gathers gathers) {
  switch (gathers) {
    case Gathers::kMax:
      return kLoops<In, Largest<double, double, false>>;
    case Gathers::kSumOfExps:
      return kLoops<In, Sums<double, Gathers::kSumOfExps>>;
    case Gathers::kSumOfSquares:
      return kLoops<In, Sums<double, Gathers::kSumOfSquares>>;
    case Gathers::kSum:
      return kLoops<In, Sums<double, Gathers::kSum>>;
    default:
      throw Error("integers have no such rounded reduction");
  }
}

template <class F>
auto with_integer_type(DType type, const F& body) {
  if (type == DType::kInt32) return body(int32_t{});
  if (type == DType::kUint32) return body(uint32_t{});
  if (type == DType::kInt64) return body(int64_t{});
  if (type == DType::kUint64) return body(uint64_t{});
  refuse_type(type);
}

}  // namespace

Pass<int64_t> integer_pass(DType type, Gathers gathers) {
  return with_integer_type(type, [=](auto in) { return exact_pass<decltype(in)>(gathers); });
}

Pass<double> integers_as_reals_pass(DType type, Gathers gathers) {
  return with_integer_type(type, [=](auto in) { return rounded_pass<decltype(in)>(gathers); });
}

}  // namespace poolsmith::POOLSMITH_TARGET
