// Mean and variance in two passes over a cached tile, and normalisation by them in a third.
#include "kernels/reduce/reducer.h"
#include "kernels/rounds.h"
#include "kernels/tables.h"
#include "kernels/writers.h"

namespace poolsmith::POOLSMITH_TARGET {
namespace {

// Normalises rows [first, last) of one batch item, whose cells start at `offset`.
template <class Acc>
void normalize(const MomentsJob& job, int64_t offset, int64_t first, int64_t last, int64_t columns,
               const Acc* means, const Acc* gains) {
  using V = Vec<Acc>;
  const ReadNumbers<float, Acc> read(job);
  const float *x = static_cast<const float*>(job.x.data) + offset, *scale = job.scale,
              *bias = job.bias;
  float* y = static_cast<float*>(job.y.data) + offset;
  const int64_t inner = job.geometry.inner;

  if (inner == 1) {
    const V mean = splat(*means), gain = splat(*gains);
    return sweep<kLanes<Acc>>(last - first, [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
      const int64_t row = first + i;
      const V unit = (at.keep(read(x + row, at), mean) - mean) * gain;
      at.store(y + row,
               convert<float>(scale ? unit * read(scale + row, at) + read(bias + row, at) : unit));
    });
  }
  for (int64_t row = first; row < last; ++row) {
    const Acc factor = scale ? scale[row] : 1, shift = bias ? bias[row] : 0;
    sweep<kLanes<Acc>>(columns, [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
      const V unit = (read(x + row * inner + i, at) - at.load(means + i)) * at.load(gains + i);
      at.store(y + row * inner + i, convert<float>(unit * factor + shift));
    });
  }
}

template <class Acc>
void moments(const MomentsJob& job, const Threads& threads, Redo& redo) {
  using V = Vec<Acc>;
  const ReduceGeometry& g = job.geometry;
  const Acc cells = g.cells_per_output(), epsilon = job.epsilon;
  const auto average = [=](V sum) { return sum / cells; };

  Reducer<Acc> reducer(job, g, threads, redo, /*rereads=*/true);
  reducer.for_each_tile([&](const Tile& tile) {
    const Scratch<Acc> for_means(tile.size()), for_spreads(tile.size());
    Acc *const means = for_means.data(), *const spreads = for_spreads.data();
    reducer.fold(real_pass<Acc>(DType::kFloat, Gathers::kSum), tile, means);
    transform(means, tile.size(), means, average);
    reducer.fold(real_pass<Acc>(DType::kFloat, Gathers::kSumOfSquaredDeviations), tile, spreads,
                 means);
    transform(spreads, tile.size(), spreads, average);
    if (job.variance) {
      write_output(means, tile.size(), job.y, tile.output_offset);
      return write_output(spreads, tile.size(), {DType::kFloat, job.variance}, tile.output_offset);
    }
    transform(spreads, tile.size(), spreads,
              [=](V variance) { return 1 / sqrt(variance + epsilon); });
    reducer.for_each_part(tile, g.rows, [&](int64_t first, int64_t last) {
      for (int64_t item = 0; item < tile.batch; ++item) {
        normalize(job, tile.input_offset + item * g.rows * g.inner, first, last, tile.columns,
                  means + item * tile.columns, spreads + item * tile.columns);
      }
    });
  });
}

void moments_f32(const MomentsJob& job, const Threads& threads) {
  in_two_rounds(job, threads, kWatchValues, moments<float>, moments<double>);
}

constexpr Row<MomentsJob> kMomentsRows[] = {
    {"moments_f32", [](const MomentsJob& job) { return suits_float32(job); }, moments_f32},
    {"moments_f64", always, in_one_round<moments<double>>},
};

}  // namespace

constexpr Table<MomentsJob> kMomentsTable{kMomentsRows};

}  // namespace poolsmith::POOLSMITH_TARGET
