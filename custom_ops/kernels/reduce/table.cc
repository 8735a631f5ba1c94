// The Reduce operators and the global pools.
#include "kernels/folds.h"
#include "kernels/reduce/reducer.h"
#include "kernels/rounds.h"
#include "kernels/tables.h"
#include "kernels/writers.h"

namespace poolsmith::POOLSMITH_TARGET {

namespace {

bool is_extreme(const ReduceJob& job) {
  return job.kind == ReduceKind::kMax || job.kind == ReduceKind::kMin;
}

// The mean of no cells is 0, as in onnxruntime.
int64_t divisor_of_mean(const ReduceJob& job) {
  return std::max<int64_t>(job.geometry.cells_per_output(), 1);
}

Gathers first_pass(const ReduceJob& job) {
  if (job.kind == ReduceKind::kMax || job.kind == ReduceKind::kLogSumExp) return Gathers::kMax;
  if (job.kind == ReduceKind::kMin) return Gathers::kMin;
  return job.kind == ReduceKind::kProduct ? Gathers::kProduct : sum_of(job.power);
}

template <class Acc>
void add_log_sum_exp(Reducer<Acc>& reducer, const Pass<Acc>& pass, const Tile& tile, Acc* peaks) {
  using V = Vec<Acc>;
  Scratch<Acc> scratch(2 * tile.size());
  Acc *centres = scratch.data(), *sums = centres + tile.size();
  // An infinite peak is the answer already, and subtracting it would make NaN.
  transform(peaks, tile.size(), centres,
            [](V peak) { return abs(peak) < Min<Acc>::kIdentity ? peak : V{}; });
  reducer.fold(pass, tile, sums, centres);
  sweep_once<kLanes<Acc>>(tile.size(), [&](int64_t i, auto at) {
    const V peak = at.load(peaks + i), sum = at.keep(at.load(sums + i), splat<Acc>(1));
    at.store(peaks + i, abs(peak) < Min<Acc>::kIdentity ? peak + log(sum) : peak);
  });
}

template <class Acc>
void reduce_reals(const ReduceJob& job, const Threads& threads, Redo& redo) {
  using V = Vec<Acc>;
  const Pass<Acc> pass = real_pass<Acc>(job.x.type, first_pass(job));
  const Acc cells = divisor_of_mean(job);
  Reducer<Acc> reducer(job, job.geometry, threads, redo, job.kind == ReduceKind::kLogSumExp);
  reducer.for_each_tile([&](const Tile& tile) {
    const bool is_direct = job.y.type == kTypeOf<Acc>;
    const Scratch<Acc> scratch(is_direct ? 0 : tile.size());
    Acc* values = is_direct ? static_cast<Acc*>(job.y.data) + tile.output_offset : scratch.data();
    reducer.fold(pass, tile, values);
    if (job.kind == ReduceKind::kMean) {
      transform(values, tile.size(), values, [=](V sum) { return sum / cells; });
    } else if (job.kind == ReduceKind::kLogSum) {
      transform(values, tile.size(), values, [](V sum) { return log(sum); });
    } else if (job.kind == ReduceKind::kLogSumExp) {
      add_log_sum_exp(reducer, real_pass<Acc>(job.x.type, Gathers::kSumOfExps), tile, values);
    }
    if (!job.root.is_identity()) apply_root(job.root, values, tile.size(), values);
    write_output(values, tile.size(), job.y, tile.output_offset);
  });
}

void reduce_f32(const ReduceJob& job, const Threads& threads) {
  const bool can_underflow = job.power.exponent != 1 || job.kind == ReduceKind::kProduct;
  Watch watch = can_underflow ? kWatchPowers : kWatchValues;
  if (is_extreme(job) && kKeepsNanFreely) watch = kWatchNothing;
  in_two_rounds(job, threads, watch, reduce_reals<float>, reduce_reals<double>);
}

// One exact pass, then finish(values, tile).
template <class Acc, class F>
void reduce_exactly(const ReduceJob& job, const Threads& threads, const Pass<Acc>& pass,
                    const F& finish) {
  Redo all;
  Reducer<Acc> reducer(job, job.geometry, threads, all);
  reducer.for_each_tile([&](const Tile& tile) {
    const Scratch<Acc> values(tile.size());
    reducer.fold(pass, tile, values.data());
    finish(values.data(), tile);
  });
}

bool is_byte_extreme(const ReduceJob& job) {
  return is_byte(job.x.type) && is_extreme(job) && job.keeps_codes();
}

void byte_extreme(const ReduceJob& job, const Threads& threads) {
  const Pass<uint8_t> pass = byte_key_pass(job.kind == ReduceKind::kMax);
  const bool is_empty_all = job.x.type == DType::kBool && job.kind == ReduceKind::kMin &&
                            job.geometry.cells_per_output() == 0;
  reduce_exactly(job, threads, pass, [&](uint8_t* keys, const Tile& tile) {
    if (is_empty_all) fill<uint8_t>(keys, tile.size(), true);
    write_byte_keys(keys, tile.size(), job.y, tile.output_offset);
  });
}

bool is_code_mean(const ReduceJob& job) {
  return is_byte(job.x.type) && job.kind == ReduceKind::kMean && job.power.is_identity() &&
         job.geometry.cells_per_output() <= INT32_MAX / 255;
}

void code_mean(const ReduceJob& job, const Threads& threads) {
  const float cells = divisor_of_mean(job), scale = job.x.quantization.scale;
  const int32_t zero_points = flipped_zero_point(job.x) * job.geometry.cells_per_output();
  reduce_exactly(job, threads, byte_key_sum_pass(), [&](const int32_t* sums, const Tile& tile) {
    const Scratch<float> means(tile.size());
    transform(sums, tile.size(), means.data(),
              [=](Vec<int32_t> sum) { return convert<float>(sum - zero_points) / cells * scale; });
    write_output(means.data(), tile.size(), job.y, tile.output_offset);
  });
}

// Roots and logarithms of integers are taken in double.
bool is_exact_in_integers(const ReduceJob& job) {
  return is_wide_integer(job.x.type) && job.root.is_identity() && job.kind != ReduceKind::kLogSum &&
         job.kind != ReduceKind::kLogSumExp;
}

// Integers fold in 64 bits, and wrap when they are written.
void reduce_integers(const ReduceJob& job, const Threads& threads) {
  const int64_t cells = divisor_of_mean(job);
  const Pass<int64_t> pass = integer_pass(job.x.type, first_pass(job));
  reduce_exactly(job, threads, pass, [&](int64_t* values, const Tile& tile) {
    for (int64_t* value = values; value < values + tile.size(); ++value) {
      if (job.kind == ReduceKind::kMin) *value = ~*value;
      if (job.kind != ReduceKind::kMean) continue;
      *value = job.x.type == DType::kUint64
                   ? static_cast<int64_t>(static_cast<uint64_t>(*value) / cells)
                   : *value / cells;
    }
    write_output(values, tile.size(), job.y, tile.output_offset);
  });
}

// A run of a few cells fills no vector, but a pool whose stride is its width slides over many.
bool has_short_runs(const ReduceJob& job) {
  const ReduceGeometry& g = job.geometry;
  const bool is_pool =
      job.kind == ReduceKind::kSum || job.kind == ReduceKind::kMean || is_extreme(job);
  return is_pool && job.x.type == DType::kFloat && g.inner == 1 && g.slabs.size() == 1 &&
         g.rows > 0 && g.rows <= kMaxShortRun;
}

void pool_short_runs(const ReduceJob& job, const Threads& threads) {
  const int64_t run = job.geometry.rows;
  PoolJob pool{job};
  pool.kind = job.kind == ReduceKind::kSum    ? PoolKind::kSum
              : job.kind == ReduceKind::kMean ? PoolKind::kMean
              : job.kind == ReduceKind::kMax  ? PoolKind::kMax
                                              : PoolKind::kMin;
  pool.geometry.width = Axis::sliding({run, run}, run * job.geometry.batch);
  kPoolTable.run(pool, threads);
}

constexpr Row<ReduceJob> kReduceRows[] = {
    {"reduce_u8_extreme", is_byte_extreme, byte_extreme},
    {"reduce_u8_mean", is_code_mean, code_mean},
    {"reduce_integer", is_exact_in_integers, reduce_integers},
    {"reduce_short_runs", has_short_runs, pool_short_runs},
    {"reduce_f32", [](const ReduceJob& job) { return suits_float32(job); }, reduce_f32},
    {"reduce_f64", always, in_one_round<reduce_reals<double>>},
};

}  // namespace

constexpr Table<ReduceJob> kReduceTable{kReduceRows};

}  // namespace poolsmith::POOLSMITH_TARGET
