// Small planes, a lane for each. They are turned channels-last in cache, pooled by whichever
// kernel the table has for that layout, and turned back.
#include "kernels/pool/rows.h"
#include "kernels/tables.h"
#include "plan/scratch.h"
#include "simd/shuffle.h"

namespace poolsmith::POOLSMITH_TARGET {
namespace {

constexpr int L = kLanes<float>;
constexpr int64_t kBatchBytes = 96 << 10;  // Enough to make planning the inner pool cheap.

// [L, cells] to [cells, L].
void to_lanes(const float* planes, int64_t cells, float* pixels) {
  sweep<L>(cells, [&](int64_t cell, auto at) POOLSMITH_INLINE_LAMBDA {
    Vec<float> square[L];
    const float* from = planes + cell;
    unroll<L>([&](int i) POOLSMITH_INLINE_LAMBDA { square[i] = at.load(from), from += cells; });
    transpose(square);
    unroll<L>([&](int i)
                  POOLSMITH_INLINE_LAMBDA { Whole::store(pixels + (cell + i) * L, square[i]); });
  });
}

void to_planes(const float* pixels, int64_t cells, float* planes) {
  sweep<L>(cells, [&](int64_t cell, auto at) POOLSMITH_INLINE_LAMBDA {
    Vec<float> square[L];
    unroll<L>([&](int i)
                  POOLSMITH_INLINE_LAMBDA { square[i] = Whole::load(pixels + (cell + i) * L); });
    transpose(square);
    float* to = planes + cell;
    unroll<L>([&](int i) POOLSMITH_INLINE_LAMBDA { at.store(to, square[i]), to += cells; });
  });
}

}  // namespace

bool across_planes(const PoolJob& job, const Threads& threads) {
  const PoolGeometry g = job.geometry.with_rows_as_planes();
  const int64_t in = g.input_elements() / g.outer, out = g.output_elements() / g.outer;
  const int64_t batch = std::max<int64_t>(1, kBatchBytes / ((in + out) * kVectorBytes));
  const PlaneGroups groups{g.outer, L};

  return groups.share_out(threads, g.work(), kWatchNothing, [&](int64_t first, int64_t last) {
    // A whole square is moved even where a plane has fewer cells.
    const int64_t most = std::min(batch, last - first);
    Scratch<float> x((most * in + L) * L), y((most * out + L) * L);
    PoolJob turned = job;
    turned.x.data = x.data();
    turned.y.data = y.data();
    for (; first < last; first += batch) {
      const int64_t count = std::min(batch, last - first);
      for (int64_t i = 0; i < count; ++i) {
        to_lanes(static_cast<const float*>(job.x.data) + groups.first_plane(first + i) * in, in,
                 x.data() + i * in * L);
      }
      turned.geometry = PoolGeometry{count, g.depth, g.height, g.width, L}.simplified();
      kPoolTable.run(turned, {});
      for (int64_t i = 0; i < count; ++i) {
        to_planes(y.data() + i * out * L, out,
                  static_cast<float*>(job.y.data) + groups.first_plane(first + i) * out);
      }
    }
  });
}

}  // namespace poolsmith::POOLSMITH_TARGET
