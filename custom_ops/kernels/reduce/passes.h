// The inner loops that read a tensor, compiled once in passes.cc and picked at run time.
#pragma once

#include "plan/jobs.h"
#include "simd/vec.h"

namespace poolsmith::POOLSMITH_TARGET {

// `batch` matrices of the job's input, each folded over its rows into `columns` results.
template <class Acc>
struct Block {
  int64_t offset;  // Of the first cell, in the input.
  int64_t batch, batch_stride;
  int64_t rows, row_stride;
  int64_t columns;
  Acc* out;
  int64_t out_stride;
  bool accumulate = false;       // Fold into what `out` holds.
  const Acc* centres = nullptr;  // Laid out like `out`.
};

template <class Acc>
using BlockKernel = void (*)(const Operands&, const Block<Acc>&);

// Independent accumulators: enough to hide the latency of an addition at one load a cycle.
constexpr int kChains = 4;
// Those of one contiguous run, which reads two vectors a cycle.
constexpr int kRunChains = 8;

// Additions in one chain. Longer folds start new chains, so that rounding errors stay small.
constexpr int64_t kChainLength = 128;

// One pass over the cells. `contiguous` is for one column with a row stride of 1.
template <class Acc>
struct Pass {
  BlockKernel<Acc> contiguous, strided;
  void (*merge)(Acc* into, const Acc* other, int64_t count);
  int strided_lanes = kLanes<Acc>;  // The columns that `strided` reads at once.
};

enum class Gathers {
  kSum,
  kSumOfMagnitudes,
  kSumOfSquares,
  kSumOfPowers,
  kSumOfExps,  // Of each cell less its centre.
  kProduct,
  kMax,
  kMin,
  kMaxOfNegated,  // For the read stage of a pool: `strided` only.
};

constexpr Gathers sum_of(const Power& power) {
  if (power.exponent == 1) return power.absolute ? Gathers::kSumOfMagnitudes : Gathers::kSum;
  return power.exponent == 2 ? Gathers::kSumOfSquares : Gathers::kSumOfPowers;
}

// Over the real values of the input, in float or double.
template <class Acc>
Pass<Acc> real_pass(DType type, Gathers gathers);

// Over 32- and 64-bit integers, exactly. kMin gives the largest ~cell.
Pass<int64_t> integer_pass(DType type, Gathers gathers);
Pass<double> integers_as_reals_pass(DType type, Gathers gathers);

// The largest or the smallest of ReadByteKeys.
Pass<uint8_t> byte_key_pass(bool largest);

// The sum of ReadByteKeys.
Pass<int32_t> byte_key_sum_pass();

}  // namespace poolsmith::POOLSMITH_TARGET
