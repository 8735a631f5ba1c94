// What happens to a vector of finished windows on its way to memory:
//
//   sink(windows, sink.columns(i), sink.row(r))
//
// A kernel keeps whichever of the two factors its inner loop does not change.
#pragma once

#include "kernels/divisors.h"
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

// 16-bit steps from the zero point to the output's codes.
struct Codes : Undivided {
  using Out = uint8_t;
  int16_t zero_point;
  uint8_t flip;

  Codes(const PoolJob& job, const Divisors<Real>&)
      : zero_point(flipped_zero_point(job.y)), flip(byte_flip(job.y.type)) {}
  POOLSMITH_INLINE auto operator()(Vec<int16_t> steps, int, int) const {
    return saturate_to_bytes(steps + zero_point) ^ flip;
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
  struct Reciprocals {
    Vec<float> even, odd;
  };
  Divisors<Real> divisors;
  Codes codes;
  float ratio;  // For a sum in the upper half of a lane.

  CodeMean(const PoolJob& job, const Divisors<Real>& given)
      : divisors(given),
        codes(job, given),
        ratio(job.x.quantization.scale / job.y.quantization.scale * 0x1p-16f) {}

  POOLSMITH_INLINE Reciprocals columns(int64_t i) const {
    const float* from = divisors.column_reciprocals + i;
    const Vec<float> low = Whole::load(from), high = Whole::load(from + kLanes<float>);
    return {evens(low, high), odds(low, high)};
  }
  POOLSMITH_INLINE float row(int64_t r) const { return ratio * divisors.rows[r].reciprocal; }
  POOLSMITH_INLINE auto operator()(Vec<int16_t> sums, Reciprocals column, float gain) const {
    using Pairs = Vec<uint32_t>;
    const auto round = [&](Pairs upper, Vec<float> reciprocal) POOLSMITH_INLINE_LAMBDA {
      return (Pairs)(convert<float>((Vec<int32_t>)upper) * (reciprocal * gain) + kRoundingShift);
    };
    const Pairs even = round((Pairs)sums << 16, column.even);
    const Pairs odd = round((Pairs)sums & 0xffff0000, column.odd);
    return codes((Vec<int16_t>)((even & 0xffff) | odd << 16), 0, 0);
  }
};

// Whatever is left to do for y[offset, offset + count), once a sink has put `values` in scratch.
template <class Out>
using Finish = void (*)(const PoolJob&, Out* values, int64_t count, int64_t offset);

}  // namespace poolsmith::POOLSMITH_TARGET
