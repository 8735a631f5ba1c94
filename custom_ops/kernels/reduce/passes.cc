#include "kernels/reduce/passes.h"

#include "kernels/pool/block.h"

namespace poolsmith::POOLSMITH_TARGET {

// Sums a whole vector of codes at a time, where widening would take four.
struct ReadCodeSums {
  using In = uint8_t;
  ReadByteKeys keys;
  int32_t zero_point;
  explicit ReadCodeSums(const Operands& job) : keys(job), zero_point(flipped_zero_point(job.x)) {}
  template <class At>
  POOLSMITH_INLINE Vec<int32_t> operator()(const In* from, At at) const {
    // Idle bytes read as the zero point, so that every lane owes the same four of them.
    return sum_bytes(at.keep(keys(from, at), splat<uint8_t>(zero_point))) - 4 * zero_point;
  }
};
template <>
constexpr int kCellsPerVector<ReadCodeSums, int32_t> = kVectorBytes;

namespace {

// Every pass is compiled for every instruction set, so each reader gets only those it can meet.
// Cheap powers have passes of their own only in float, where they are as fast as the memory.
template <class Acc, class Reader>
Pass<Acc> pass_with(Gathers gathers) {
  using In = typename Reader::In;
  constexpr bool kCodes = std::is_same_v<Reader, ReadCodes<Acc>>;
  if (gathers == Gathers::kSum) return kPass<Add<Acc>, Reader>;
  if (gathers == Gathers::kMax) return kPass<Max<Acc>, Reader>;
  if constexpr (!kCodes) {
    if (gathers == Gathers::kMaxOfNegated) return kPass<Max<Acc>, Reader, Negated>;
    if (gathers == Gathers::kProduct) return kPass<Multiply<Acc>, Reader>;
    if (gathers == Gathers::kSumOfExps) return kPass<Add<Acc>, Reader, ExpBelowPeak>;
  }
  if constexpr (!kCodes && (std::is_same_v<Acc, float> || std::is_same_v<In, double>)) {
    if (gathers == Gathers::kSumOfMagnitudes) return kPass<Add<Acc>, Reader, Magnitude>;
    if (gathers == Gathers::kSumOfSquares) return kPass<Add<Acc>, Reader, Squared>;
  }
  if constexpr (std::is_same_v<In, float>) {
    if (gathers == Gathers::kSumOfSquaredDeviations)
      return kPass<Add<Acc>, Reader, SquaredDeviation>;
  }
  return kPass<Add<Acc>, Reader, Raised>;
}

}  // namespace

template <class Acc>
Pass<Acc> real_pass(DType type, Gathers gathers) {
  if constexpr (std::is_same_v<Acc, double>) {
    if (is_wide_integer(type)) return integers_as_reals_pass(type, gathers);
  }
  return with_real_reader<Acc>(
      type, [=](auto reader) { return pass_with<Acc, typename decltype(reader)::Type>(gathers); });
}
template Pass<float> real_pass(DType, Gathers);
template Pass<double> real_pass(DType, Gathers);

Pass<uint8_t> byte_key_pass(bool largest) {
  return largest ? kPass<Max<uint8_t>, ReadByteKeys> : kPass<Min<uint8_t>, ReadByteKeys>;
}

Pass<int32_t> code_sum_pass() {
  using Sum = Add<int32_t>;
  return {fold_contiguous<Sum, ReadCodeSums, Itself>, fold_strided<Sum, ReadCodes<int32_t>, Itself>,
          merge<Sum>};
}

}  // namespace poolsmith::POOLSMITH_TARGET
