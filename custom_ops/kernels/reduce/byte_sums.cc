// Sums of bytes, a whole vector of them at a time, where widening them first would take four.
#include "kernels/reduce/block.h"
#include "simd/transpose.h"

namespace poolsmith::POOLSMITH_TARGET {

struct ReadKeySums : ReadByteKeys {
  using ReadByteKeys::ReadByteKeys;
  template <class At>
  POOLSMITH_INLINE Vec<int32_t> operator()(const In* from, At at) const {
    return sum_bytes(at.keep(ReadByteKeys::operator()(from, at), Vec<uint8_t>{}));
  }
};
template <>
constexpr int kCellsPerVector<ReadKeySums, int32_t> = kVectorBytes;

namespace {

// Neighbouring bytes are added as one 16-bit number, and the upper ones again on their own.
// The difference is the sum of the lower ones.
void sum_strided(const Operands& job, const Block<int32_t>& given) {
  using Pairs = Vec<uint16_t>;
  constexpr int L = kLanes<int32_t>;
  constexpr int64_t kRowsAtOnce = 32;
  const Block<int32_t> block = given;
  const ReadByteKeys read(job);

  for (int64_t item = 0; item < block.batch; ++item) {
    const auto* matrix =
        static_cast<const uint8_t*>(job.x.data) + block.offset + item * block.batch_stride;
    int32_t* const out = block.out + item * block.out_stride;
    if (!block.accumulate) fill(out, block.columns, 0);
    for (int64_t row = 0; row < block.rows; row += kRowsAtOnce) {
      sweep_once<kVectorBytes>(block.columns, [&](int64_t column, auto at) POOLSMITH_INLINE_LAMBDA {
        const uint8_t* cells = matrix + row * block.row_stride + column;
        Pairs both{}, upper{};
        for (int left = std::min(kRowsAtOnce, block.rows - row); left--;
             cells += block.row_stride) {
          const auto pairs = (Pairs)read(cells, at);
          both += pairs, upper += pairs >> 8;
        }
        const Pairs lower = both - (upper << 8);
        const Pairs halves[] = {shuffle<Interleave<2 * L, 0>>(lower, upper),
                                shuffle<Interleave<2 * L, 1>>(lower, upper)};
        unroll<4>([&](int i) POOLSMITH_INLINE_LAMBDA {
          const auto sums = Whole::load_lanes<L>(reinterpret_cast<const uint16_t*>(halves) + i * L);
          const auto part = spread(at, 1, i, L);
          part.store(out + column + i * L,
                     part.load(out + column + i * L) + convert<int32_t>(sums));
        });
      });
    }
  }
}

}  // namespace

Pass<int32_t> byte_key_sum_pass() {
  return {fold_contiguous<Add<int32_t>, ReadKeySums, Itself>, sum_strided, merge<Add<int32_t>>,
          kVectorBytes};
}

}  // namespace poolsmith::POOLSMITH_TARGET
