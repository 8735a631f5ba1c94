// What happens to a vector of finished windows on its way to memory:
//
//   sink(windows, sink.columns(i), sink.row(r))
//
// A kernel keeps whichever of the two factors its inner loop does not change.
#pragma once

#include "kernels/pool/divisors.h"
#include "kernels/readers.h"
#include "simd/shuffle.h"

namespace poolsmith::POOLSMITH_TARGET {

struct Undivided {
  using Real = float;
  static constexpr bool kDivides = false;
  POOLSMITH_INLINE int columns(int64_t) const { return 0; }
  POOLSMITH_INLINE int row(int64_t) const { return 0; }
};

template <class Acc>
struct AsIs : Undivided {
  using Out = Acc;
  AsIs() = default;
  AsIs(const PoolJob&, const Divisors<Real>&) {}
  POOLSMITH_INLINE Vec<Acc> operator()(Vec<Acc> windows, int, int) const { return windows; }
};

template <class Acc>
struct Mean {
  using Out = Acc;
  using Real = Acc;
  static constexpr bool kDivides = true;
  Divisors<Real> divisors;

  Mean(const PoolJob&, const Divisors<Real>& given) : divisors(given) {}
  POOLSMITH_INLINE Divisor<Vec<Acc>> columns(int64_t i) const {
    return {Whole::load(divisors.column_cells + i), Whole::load(divisors.column_reciprocals + i)};
  }
  POOLSMITH_INLINE Divisor<Acc> row(int64_t r) const { return divisors.rows[r]; }
  POOLSMITH_INLINE Vec<Acc> operator()(Vec<Acc> sums, Divisor<Vec<Acc>> column,
                                       Divisor<Acc> row) const {
    return divide(sums, column.cells * row.cells, column.reciprocal * row.reciprocal);
  }
};

// Square roots, which cost little while the next rows are being read.
template <class Sink>
struct Rooted : Sink {
  using Sink::Sink;
  template <class... Factors>
  POOLSMITH_INLINE Vec<float> operator()(Vec<float> sums, Factors... factors) const {
    return sqrt(Sink::operator()(sums, factors...));
  }
};

// Undoes ReadByteKeys or ReadEvenKeys.
template <class Reader>
struct Bytes : Undivided {
  using Out = uint8_t;
  uint8_t flip;

  Bytes(const PoolJob& job, const Divisors<Real>&) : flip(Reader(job).flip) {}
  POOLSMITH_INLINE auto operator()(Vec<uint8_t> keys, int, int) const { return keys ^ flip; }
  POOLSMITH_INLINE auto operator()(Vec<int16_t> keys, int, int) const {
    return saturate_to_int8(keys >> 8) ^ flip;
  }
};

// 16-bit sums of steps to the output's codes. Even and odd lanes take turns as floats in the
// 32-bit lanes that they already share, so that nothing is widened or packed across lanes.
struct CodeMean {
  using Out = uint8_t;
  using Real = float;
  static constexpr bool kDivides = true;
  // Beyond this ratio of scales, a result may not fit in 16 bits before it saturates.
  static constexpr float kMaxRatio = 120;
  struct Gains {
    Vec<float> even, odd;
  };
  Divisors<Real> divisors;
  float ratio;  // For a sum in the upper half of a lane.
  // Results saturate as int8, which takes one instruction.
  uint16_t zero_point;
  uint8_t flip;

  CodeMean(const PoolJob& job, const Divisors<Real>& given)
      : divisors(given),
        ratio(job.x.quantization.scale / job.y.quantization.scale * 0x1p-16f),
        zero_point(flipped_zero_point(job.y) - 128),
        flip(byte_flip(job.y.type) ^ 0x80) {}

  POOLSMITH_INLINE Gains columns(int64_t i) const {
    const float* from = divisors.column_reciprocals + i;
    const Vec<float> low = Whole::load(from), high = Whole::load(from + kLanes<float>);
    return {evens(low, high) * ratio, odds(low, high) * ratio};
  }
  POOLSMITH_INLINE float row(int64_t r) const { return divisors.rows[r].reciprocal; }
  POOLSMITH_INLINE auto operator()(Vec<int16_t> sums, Gains column, float row) const {
    using Pairs = Vec<uint32_t>;
    const auto round = [&](Pairs upper, Vec<float> gain) POOLSMITH_INLINE_LAMBDA {
      return (Pairs)(convert<float>((Vec<int32_t>)upper) * (gain * row) + kRoundingShift);
    };
    const Pairs even = round((Pairs)sums << 16, column.even);
    const Pairs odd = round((Pairs)sums & 0xffff0000, column.odd);
    // Unsigned, as idle lanes may wrap.
    const Vec<uint16_t> codes = (Vec<uint16_t>)((even & 0xffff) | odd << 16) + zero_point;
    return saturate_to_int8((Vec<int16_t>)codes) ^ flip;
  }
};

// Whatever is left to do for y[offset, offset + count), once a sink has put `values` in scratch.
template <class Out>
using Finish = void (*)(const PoolJob&, Out* values, int64_t count, int64_t offset);

}  // namespace poolsmith::POOLSMITH_TARGET
