// Rows of a table, from kernels that work through a Redo: kernel(job, threads, redo).
#pragma once

#include "plan/tasks.h"

namespace poolsmith::POOLSMITH_TARGET {

// For a kernel that is right on any data.
template <auto kKernel, class Job>
void in_one_round(const Job& job, const Threads& threads) {
  Redo all;
  kKernel(job, threads, all);
}

// `careful` redoes the results for which `fast` raised a watched flag.
template <class Job, class Fast, class Careful>
void in_two_rounds(const Job& job, const Threads& threads, Watch watch, const Fast& fast,
                   const Careful& careful) {
  Redo redo(watch, job.geometry.output_elements());
  fast(job, threads, redo);
  if (redo.turn()) careful(job, threads, redo);
}

}  // namespace poolsmith::POOLSMITH_TARGET
