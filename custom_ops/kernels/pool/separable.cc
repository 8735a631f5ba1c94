// The separable pool for each kind of accumulator.
#include "kernels/pool/separable.h"
#include "kernels/pool/finish.h"
#include "kernels/pool/rows.h"
#include "kernels/reduce/block.h"
#include "kernels/writers.h"

namespace poolsmith::POOLSMITH_TARGET {
namespace {

template <class Acc>
void pool_reals(const PoolJob& job, const Threads& threads, Redo& redo) {
  const Gathers gathers = job.adds()                   ? sum_of(job.power)
                          : job.kind == PoolKind::kMax ? Gathers::kMax
                                                       : Gathers::kMaxOfNegated;
  const bool input_is_ready =
      job.x.type == kTypeOf<Acc> && (gathers == Gathers::kSum || gathers == Gathers::kMax);
  const Stages<Acc, Acc> stages{real_pass<Acc>(job.x.type, gathers).strided, input_is_ready,
                                real_finish<Acc>(job)};
  job.adds() ? SeparablePool<Add<Acc>, Mean<Acc>>::run(job, threads, stages, redo)
             : SeparablePool<Max<Acc>, AsIs<Acc>>::run(job, threads, stages, redo);
}

}  // namespace

void separable_f32(const PoolJob& job, const Threads& threads) {
  const Watch watch = job.power.exponent == 1 ? kWatchValues : kWatchPowers;
  in_two_rounds(job, threads, watch, pool_reals<float>, separable_f64);
}

void separable_f64(const PoolJob& job, const Threads& threads, Redo& redo) {
  pool_reals<double>(job, threads, redo);
}

void separable_u8_max(const PoolJob& job, const Threads& threads, Redo& redo) {
  Stages<uint8_t, uint8_t> stages{byte_key_pass(true).strided, true, nullptr};
  if (byte_flip(job.x.type)) {
    stages.input_is_ready = false;
    stages.finish = [](const PoolJob& done, uint8_t* keys, int64_t count, int64_t offset) {
      write_byte_keys(keys, count, done.y, offset);
    };
  }
  SeparablePool<Max<uint8_t>, AsIs<uint8_t>>::run(job, threads, stages, redo);
}

void separable_u8_mean(const PoolJob& job, const Threads& threads, Redo& redo) {
  SeparablePool<Add<int16_t>, CodeMean>::run(
      job, threads, {fold_strided<Add<int16_t>, ReadCodes<int16_t>, Itself>, false, nullptr}, redo);
}

}  // namespace poolsmith::POOLSMITH_TARGET
