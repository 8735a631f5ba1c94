// Structural similarity, a cached tile at a time: four means by the pool table, then the formula.
#include "kernels/tables.h"
#include "plan/scratch.h"
#include "simd/memory.h"

namespace poolsmith::POOLSMITH_TARGET {
namespace {

using V = Vec<float>;
constexpr int L = kLanes<float>;
constexpr int kMeans = 4;  // Of x, y, x*x + y*y and x*y.
constexpr int64_t kTileCells = 12 << 10, kTileColumns = 256;

// `tile` pools the cells from `in` on, and its first result belongs at `out`.
void compare_tile(const SimilarityJob& job, const PoolGeometry& tile, int64_t in, int64_t out,
                  float* scratch) {
  const PoolGeometry& g = job.geometry;
  const int64_t cells = tile.height.in * tile.width.in, windows = tile.height.out * tile.width.out;
  float* const means = scratch + round_up(kMeans * cells, L);
  for (int64_t row = 0; row < tile.height.in; ++row) {
    const float *xs = job.x + in + row * g.width.in, *ys = job.other + in + row * g.width.in;
    float* to = scratch + row * tile.width.in;
    sweep<L>(tile.width.in, [=](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
      const V x = at.load(xs + i), y = at.load(ys + i);
      const V terms[kMeans] = {x, y, x * x + y * y, x * y};
      unroll<kMeans>([&](int m)
                         POOLSMITH_INLINE_LAMBDA { at.store(to + m * cells + i, terms[m]); });
    });
  }

  PoolJob pool;
  pool.x.data = scratch;
  pool.y.data = means;
  pool.kind = job.kind;
  pool.geometry = tile.simplified();
  kPoolTable.run(pool, {});

  for (int64_t row = 0; row < tile.height.out; ++row) {
    const float* from = means + row * tile.width.out;
    float* to = job.y + out + row * g.width.out;
    sweep<L>(
        tile.width.out, [=, c1 = job.c1, c2 = job.c2](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA {
          const auto mean = [&](int m)
                                POOLSMITH_INLINE_LAMBDA { return at.load(from + m * windows + i); };
          const V cross = mean(0) * mean(1), squares = mean(0) * mean(0) + mean(1) * mean(1);
          const V covariance = mean(3) - cross, variances = mean(2) - squares;
          at.store(to + i,
                   (2 * cross + c1) * (2 * covariance + c2) / ((squares + c1) * (variances + c2)));
        });
  }
}

bool similarity(const SimilarityJob& job, const Threads& threads) {
  const PoolGeometry& g = job.geometry;
  const int64_t columns =
      even_piece(g.width.out, std::max(kTileColumns, 4 * g.width.extent()) / g.width.stride + 1);
  const int64_t rows = even_piece(
      g.height.out,
      std::max(kTileCells / (columns * g.width.stride), 4 * g.height.extent()) / g.height.stride +
          1);
  const int64_t across = ceil_div(g.width.out, columns), down = ceil_div(g.height.out, rows);
  const auto reach = [](const Axis& axis, int64_t count) {
    return std::min(axis.in, (count - 1) * axis.stride + axis.extent());
  };
  const int64_t scratch_size =
      kMeans * (reach(g.height, rows) * reach(g.width, columns) + rows * columns) + L;

  const int64_t items = g.outer * down * across;
  return for_each_range(
      threads, items, task_count(items, kMeans * g.work()), kWatchNothing,
      [&](int64_t first, int64_t last) {
        Scratch<float> scratch(scratch_size);
        for (int64_t item = first; item < last; ++item) {
          const int64_t plane = item / across / down, row = item / across % down * rows,
                        column = item % across * columns;
          const auto [top, height] = g.height.part(row, std::min(row + rows, g.height.out));
          const auto [left, width] = g.width.part(column, std::min(column + columns, g.width.out));
          compare_tile(job, {kMeans, {}, height, width, 1},
                       (plane * g.height.in + top) * g.width.in + left,
                       (plane * g.height.out + row) * g.width.out + column, scratch.data());
        }
      });
}

constexpr Row<SimilarityJob> kSimilarityRows[] = {{"similarity", always, similarity}};

}  // namespace

constexpr Table<SimilarityJob> kSimilarityTable{kSimilarityRows};

}  // namespace poolsmith::POOLSMITH_TARGET
