// Small planes, a lane for each. They are turned channels-last in cache, pooled by whichever
// kernel the table has for that layout, and turned back.
#include "kernels/pool/rows.h"
#include "kernels/tables.h"
#include "plan/scratch.h"
#include "simd/transpose.h"

namespace poolsmith::POOLSMITH_TARGET {
namespace {

constexpr int64_t kBatchBytes = 64 << 10;  // Enough to make planning the inner pool cheap.

// [L, cells] to [cells, L]. A plane has at least a block of cells.
template <class T>
void to_lanes(const T* planes, int64_t cells, T* pixels) {
  constexpr int L = kLanes<T>, N = kBlockLanes<T>;
  for (int64_t next = 0; next < cells; next += N) {
    const int64_t cell = std::min(next, cells - N);
    const T* from = planes + cell;
    Vec<T> rows[N];
    unroll<N>([&](int i) POOLSMITH_INLINE_LAMBDA {
      rows[i] = load_blocks(from, N * cells), from += cells;
    });
    // The hardware cannot follow this many streams, so the next planes are fetched in order.
    prefetch<Cache::kL2>(planes + (cells + cell) * L, N * L);
    transpose_blocks(rows);
    unroll<N>([&](int i)
                  POOLSMITH_INLINE_LAMBDA { Whole::store(pixels + (cell + i) * L, rows[i]); });
  }
}

template <class T>
void to_planes(const T* pixels, int64_t cells, T* planes) {
  constexpr int L = kLanes<T>, N = kBlockLanes<T>;
  sweep<L>(cells, [&](int64_t cell, auto at) POOLSMITH_INLINE_LAMBDA {
    T* to = planes + cell;
    for (const T *from = pixels + cell * L, *end = from + L; from < end; from += N) {
      Vec<T> rows[N];
      unroll<N>([&](int i) POOLSMITH_INLINE_LAMBDA { rows[i] = load_blocks(from + i * L, N * L); });
      transpose_blocks(rows);
      unroll<N>([&](int i) POOLSMITH_INLINE_LAMBDA { at.store(to, rows[i]), to += cells; });
    }
  });
}

// T is any type of the elements' size.
template <class T>
void pool_across(const PoolJob& job, const Threads& threads) {
  constexpr int L = kLanes<T>;
  const PoolGeometry g = job.geometry.with_rows_as_planes();
  const int64_t in = g.input_elements() / g.outer, out = g.output_elements() / g.outer;
  const int64_t batch = std::max<int64_t>(1, kBatchBytes / ((in + out) * kVectorBytes));
  const PlaneGroups groups{g.outer, L};

  groups.share_out(threads, g.work(), kWatchNothing, [&](int64_t first, int64_t last) {
    // A whole square is moved even where a plane has fewer cells.
    const int64_t most = std::min(batch, last - first);
    Scratch<T> x(most * in * L), y((most * out + L) * L);
    PoolJob turned = job;
    turned.x.data = x.data();
    turned.y.data = y.data();
    for (; first < last; first += batch) {
      const int64_t count = std::min(batch, last - first);
      for (int64_t i = 0; i < count; ++i) {
        to_lanes(static_cast<const T*>(job.x.data) + groups.first_plane(first + i) * in, in,
                 x.data() + i * in * L);
      }
      turned.geometry = PoolGeometry{count, g.depth, g.height, g.width, L}.simplified();
      kPoolTable.run(turned, {});
      for (int64_t i = 0; i < count; ++i) {
        to_planes(y.data() + i * out * L, out,
                  static_cast<T*>(job.y.data) + groups.first_plane(first + i) * out);
      }
    }
  });
}

}  // namespace

void across_planes(const PoolJob& job, const Threads& threads) {
  if (is_byte(job.x.type)) return pool_across<uint8_t>(job, threads);
  job.x.type == DType::kHalf ? pool_across<uint16_t>(job, threads)
                             : pool_across<float>(job, threads);
}

}  // namespace poolsmith::POOLSMITH_TARGET
