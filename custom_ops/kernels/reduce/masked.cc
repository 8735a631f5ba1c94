// The two operators that take a mask as a second input.
#include "kernels/tables.h"
#include "plan/scratch.h"
#include "simd/convert.h"
#include "simd/memory.h"

namespace poolsmith::POOLSMITH_TARGET {
namespace {

// Sums in double, which is accurate at any length and keeps up with the cache.
void masked_mean(const MaskedMeanJob& job, const Threads& threads) {
  constexpr int L = kLanes<double>;
  constexpr int64_t kColumns = 1024;
  const int64_t tiles = ceil_div(job.inner, kColumns), items = job.outer * tiles;
  const int64_t tasks = task_count(items, job.outer * job.rows * job.inner);
  for_each_range(threads, items, tasks, kWatchNothing, [&](int64_t first, int64_t last) {
    const Scratch<double> scratch(kColumns);
    double* const sums = scratch.data();
    for (int64_t item = first; item < last; ++item) {
      const int64_t outer = item / tiles, column = item % tiles * kColumns;
      const int64_t columns = std::min(kColumns, job.inner - column);
      fill(sums, round_up(columns, L), 0.0);
      double count = 0;
      for (int64_t row = outer * job.rows; row < (outer + 1) * job.rows; ++row) {
        const float* x = job.x + row * job.inner + column;
        const double weight = job.mask[row];
        count += weight;
        sweep_once<L>(columns, [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
          const Vec<double> cells = convert<double>(at.template load_lanes<L>(x + i));
          Whole::store(sums + i, Whole::load(sums + i) + cells * weight);
        });
      }
      count = std::max<double>(count, job.least_count);
      sweep<L>(columns, [&](int64_t i, auto at) {
        at.store(job.y + outer * job.inner + column + i, convert<float>(at.load(sums + i) / count));
      });
    }
  });
}

void select(const SelectJob& given, const Threads& threads) {
  const int64_t tasks = task_count(given.size, 2 * given.size);
  for_each_range(threads, given.size, tasks, kWatchNothing, [&](int64_t first, int64_t last) {
    const SelectJob job = given;
    const Vec<float> one_x = splat(*job.x), one_other = splat(*job.other);
    sweep<kLanes<float>>(last - first, [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
      i += first;
      const auto chosen = convert<int32_t>(at.template load_lanes<kLanes<float>>(job.mask + i));
      const Vec<float> x = job.x_step ? at.load(job.x + i) : one_x;
      const Vec<float> other = job.other_step ? at.load(job.other + i) : one_other;
      at.store(job.y + i, chosen != 0 ? x : other);
    });
  });
}

constexpr Row<MaskedMeanJob> kMaskedMeanRows[] = {{"masked_mean", always, masked_mean}};
constexpr Row<SelectJob> kSelectRows[] = {{"select", always, select}};

}  // namespace

constexpr Table<MaskedMeanJob> kMaskedMeanTable{kMaskedMeanRows};
constexpr Table<SelectJob> kSelectTable{kSelectRows};

}  // namespace poolsmith::POOLSMITH_TARGET
