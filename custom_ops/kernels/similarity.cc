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

// Some of the windows along each axis, and the cells that they read.
struct Tile {
  PoolGeometry geometry;
  int64_t in, out;  // The offsets of its first cell and of its first result.
};

void compare_tile(const SimilarityJob& job, const Tile& placed, float* scratch) {
  const PoolGeometry &g = job.geometry, &tile = placed.geometry;
  const int64_t cells = tile.input_elements() / kMeans, windows = tile.output_elements() / kMeans;
  float* const means = scratch + round_up(kMeans * cells, L);
  for (int64_t row = 0, z = 0, h = 0; row < tile.depth.in * tile.height.in; ++row) {
    const int64_t in = placed.in + (z * g.height.in + h) * g.width.in;
    if (++h == tile.height.in) h = 0, ++z;
    const float *xs = job.x + in, *ys = job.other + in;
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

  for (int64_t row = 0, z = 0, h = 0; row < tile.depth.out * tile.height.out; ++row) {
    const float* from = means + row * tile.width.out;
    float* to = job.y + placed.out + (z * g.height.out + h) * g.width.out;
    if (++h == tile.height.out) h = 0, ++z;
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

// One axis, cut into pieces of about `cells` cells.
struct Cut {
  Cut(const Axis& whole, int64_t cells)
      : axis(whole), windows(even_piece(axis.out, cells / axis.stride + 1)) {}

  int64_t pieces() const { return ceil_div(axis.out, windows); }
  int64_t most_cells() const {
    return std::min(axis.in, (windows - 1) * axis.stride + axis.extent());
  }
  // Moves `tile`, whose offsets count the axes before this one, on to a piece of it.
  Axis enter(int64_t piece, Tile& tile) const {
    const int64_t first = piece * windows;
    const auto [cell, part] = axis.part(first, std::min(first + windows, axis.out));
    tile.in = tile.in * axis.in + cell;
    tile.out = tile.out * axis.out + first;
    return part;
  }

  const Axis& axis;
  int64_t windows;
};

void similarity(const SimilarityJob& job, const Threads& threads) {
  const PoolGeometry& g = job.geometry;
  // A tile reads its neighbours' edges again, so it is several windows long.
  const auto several = [](const Axis& axis) { return 4 * std::min(axis.extent(), axis.in); };
  const Cut depth(g.depth, several(g.depth) / 2);
  const Cut width(g.width, std::max(kTileColumns, several(g.width)));
  const int64_t rows = kTileCells / (width.windows * g.width.stride) / depth.windows;
  const Cut height(g.height, std::max(rows, several(g.height)));
  const int64_t cells = depth.most_cells() * height.most_cells() * width.most_cells();
  const int64_t windows = depth.windows * height.windows * width.windows;

  const int64_t across = width.pieces(), down = height.pieces(), deep = depth.pieces();
  const int64_t items = g.outer * deep * down * across;
  const auto compare = [&](int64_t first, int64_t last) {
    const Scratch<float> scratch(kMeans * (cells + windows) + L);
    for (int64_t item = first; item < last; ++item) {
      const int64_t plane = item / across / down / deep;
      Tile tile{{}, plane, plane};
      tile.geometry.outer = kMeans;
      tile.geometry.depth = depth.enter(item / across / down % deep, tile);
      tile.geometry.height = height.enter(item / across % down, tile);
      tile.geometry.width = width.enter(item % across, tile);
      compare_tile(job, tile, scratch.data());
    }
  };
  for_each_range(threads, items, task_count(items, kMeans * g.work()), kWatchNothing, compare);
}

constexpr Row<SimilarityJob> kSimilarityRows[] = {{"similarity", always, similarity}};

}  // namespace

constexpr Table<SimilarityJob> kSimilarityTable{kSimilarityRows};

}  // namespace poolsmith::POOLSMITH_TARGET
