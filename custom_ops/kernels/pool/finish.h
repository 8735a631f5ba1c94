// The last stage of a pool over real values: roots, meeting the input, and the output's type.
#pragma once

#include "kernels/pool/sinks.h"
#include "kernels/writers.h"

namespace poolsmith::POOLSMITH_TARGET {

template <class Acc>
void meet_input(const PoolJob& job, const Acc* values, int64_t count, int64_t offset) {
  using V = Vec<Acc>;
  const ReadNumbers<float, Acc> read(job);
  const float* x = static_cast<const float*>(job.x.data) + offset;
  const auto write = [&](auto* y, const auto& meet) {
    sweep<kLanes<Acc>>(count, [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
      at.store(y + offset + i, meet(at.load(values + i), read(x + i, at)));
    });
  };
  if (job.with_input == WithInput::kEqual) {
    write(static_cast<uint8_t*>(job.y.data),
          [](V pooled, V cell) { return convert<uint8_t>((pooled == cell) & 1); });
  } else if (job.with_input == WithInput::kSubtract) {
    write(static_cast<float*>(job.y.data),
          [](V pooled, V cell) { return convert<float>(pooled - cell); });
  } else {
    write(static_cast<float*>(job.y.data),
          [](V pooled, V cell) { return convert<float>(pooled * cell); });
  }
}

template <class Acc>
void finish_reals(const PoolJob& job, Acc* values, int64_t count, int64_t offset) {
  if (job.kind == PoolKind::kMin) transform(values, count, values, [](Vec<Acc> v) { return -v; });
  if (!job.root.is_identity()) {
    const bool is_last = job.y.type == kTypeOf<Acc> && job.with_input == WithInput::kNothing;
    apply_root(job.root, values, count, is_last ? static_cast<Acc*>(job.y.data) + offset : values);
    if (is_last) return;
  }
  if (job.with_input != WithInput::kNothing) return meet_input(job, values, count, offset);
  write_output(values, count, job.y, offset);
}

// Null if results can go straight to the output.
template <class Acc>
Finish<Acc> real_finish(const PoolJob& job) {
  const bool is_done = job.y.type == kTypeOf<Acc> && job.kind != PoolKind::kMin &&
                       job.root.is_identity() && job.with_input == WithInput::kNothing;
  return is_done ? nullptr : finish_reals<Acc>;
}

}  // namespace poolsmith::POOLSMITH_TARGET
