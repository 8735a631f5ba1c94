// Small planes that keep their size, a few of them taken as one long row. No lane idles however
// narrow they are, and nothing is transposed. A table says which neighbours each lane has.
#include "kernels/finish.h"
#include "kernels/folds.h"
#include "kernels/pool_rows.h"
#include "kernels/tables.h"
#include "plan/cascade.h"

namespace poolsmith::POOLSMITH_TARGET {
namespace {

using V = Vec<float>;
using Places = Vec<int32_t>;
constexpr int L = kLanes<float>;
constexpr int kMaxPasses = 4;
constexpr int64_t kMaxVectors = 64;  // Of a group, whose table must stay in L1.

// Planes that fill whole vectors if a few do, and enough of them to be worth a loop.
int64_t group_planes(int64_t cells) {
  int64_t planes = 1;
  while (2 * planes * cells <= kMaxVectors * L && (planes * cells % L || planes * cells < 16 * L)) {
    planes *= 2;
  }
  return planes;
}

int pass_count(const PoolGeometry& g) {
  return std::max(cascade_passes(g.height), cascade_passes(g.width));
}

// Whole vectors: loading a mask register for each tap costs more than loading these.
struct Neighbours {
  Places has_above, has_below;
  // Lanes to pick from two vectors in a row. A lane that has no neighbour names itself, below 0.
  Places left, right;
};

// One pass of a cascade over a group of planes.
struct Stencil {
  int64_t size;
  int32_t down, across;  // Distances, in cells.
  Neighbours* neighbours;

  void find_neighbours(int32_t cells, int32_t width) const {
    const Places lanes = lane_numbers<Places>();
    Places cell = lanes % cells, column = cell % width;
    const auto advance = [](Places place, int32_t period) {
      place += L % period;
      return place < period ? place : place - period;
    };
    for (int64_t i = 0; i * L < size; ++i) {
      neighbours[i] = {cell >= down, cell < cells - down,
                       column >= across ? lanes + L - across : lanes - L,
                       column < width - across ? lanes + across : lanes - 2 * L};
      cell = advance(cell, cells), column = advance(column, width);
    }
  }

  // Stores sink(i, windows) for each vector i. Loads run up to a plane past both ends.
  template <class Fold, class F>
  POOLSMITH_INLINE void apply(const float* in, float* out, const float* needed_next,
                              const F& sink) const {
    const Stencil s = *this;
    const Fold fold;
    const V none = splat(Fold::kIdentity);
    const auto column = [&](int64_t i) POOLSMITH_INLINE_LAMBDA {
      const Neighbours& n = s.neighbours[i];
      const float* cells = in + i * L;
      const V above = select_bits(n.has_above, Whole::load(cells - s.down), none);
      const V below = select_bits(n.has_below, Whole::load(cells + s.down), none);
      return fold(fold(Whole::load(cells), above), below);
    };
    const auto beside = [&](V a, V b, Places sources) POOLSMITH_INLINE_LAMBDA {
      const V picked = pick(a, b, sources);
      return Fold::kRepeatsAreHarmless ? picked : sources < 0 ? none : picked;
    };
    V here = column(0), before = here;
    const auto step = [&](int64_t i, V after, auto at) POOLSMITH_INLINE_LAMBDA {
      const Neighbours& n = s.neighbours[i];
      const V windows =
          fold(fold(here, beside(before, here, n.left)), beside(here, after, n.right));
      at.store(out + i * L, sink(i, windows));
      prefetch(needed_next + i * L, L);
      before = std::exchange(here, after);
    };
    const int64_t last = (s.size - 1) / L;
    for (int64_t i = 0; i < last; ++i) step(i, column(i + 1), Whole{});
    step(last, here, Partial{static_cast<int>(s.size - last * L)});
  }
};

class FlatPool {
 public:
  explicit FlatPool(const PoolJob& job) : job_(job) {
    for (int pass = 0; pass < passes_; ++pass) {
      stencils_[pass] = {size_,
                         static_cast<int32_t>(cascade_distance(g_.height, pass) * g_.width.in),
                         static_cast<int32_t>(cascade_distance(g_.width, pass)),
                         neighbours_.data() + pass * vectors_};
      stencils_[pass].find_neighbours(cells_, g_.width.in);
    }
    if (job.adds()) count_cells();
  }

  bool run(const Threads& threads) const {
    const int64_t groups = g_.outer / planes_;
    const auto pool_groups = [&](int64_t first, int64_t last) {
      Scratch<float> spare(2 * pitch_ + margin_);
      fill(spare.data(), 2 * pitch_ + margin_, 0.0f);
      for (int64_t group = first; group < last; ++group)
        pool(group * size_, spare.data() + margin_);
      // Planes left over get a group that overlaps the one before it.
      if (last == groups && g_.outer % planes_) pool(elements_ - size_, spare.data() + margin_);
    };
    return for_each_range(threads, groups, task_count(groups, g_.work()), kWatchValues,
                          pool_groups);
  }

 private:
  void count_cells() {
    for (int64_t i = 0; i < vectors_; ++i) {
      const Neighbours& n = neighbours_.data()[i];
      const V cells = job_.kind == PoolKind::kMeanWithPads
                          ? splat<float>(g_.window_cells())
                          : convert<float>((1 - n.has_above - n.has_below) *
                                           (1 - (n.left >= 0) - (n.right >= 0)));
      divisors_.data()[i] = {cells, 1 / cells};
    }
  }

  // Passes write to the two halves of `spare` in turn.
  void pool(int64_t offset, float* spare) const {
    const float* const x = static_cast<const float*>(job_.x.data) + offset;
    float* const y = finish_ ? nullptr : static_cast<float*>(job_.y.data) + offset;
    const float* in = x;
    if (offset < margin_ || offset + size_ + margin_ > elements_) {
      in = std::copy_n(x, size_, spare + pitch_) - size_;
    }
    for (int pass = 0; pass < passes_; ++pass) {
      const bool is_last = pass == passes_ - 1;
      float* const out = is_last && y ? y : spare + pass % 2 * pitch_;
      // The streams would otherwise stand still while a pass works in `spare`.
      const float* const needed_next = is_last || !y ? x + size_ : y;
      if (job_.adds()) {
        stencils_[pass].apply<Add<float>>(in, out, needed_next,
                                          [by = divisors_.data()](int64_t i, V sums) {
                                            return divide(sums, by[i].cells, by[i].reciprocal);
                                          });
      } else {
        stencils_[pass].apply<Max<float>>(in, out, needed_next,
                                          [](int64_t, V maxima) { return maxima; });
      }
      in = out;
      if (is_last && finish_) finish_(job_, out, size_, offset);
    }
  }

  const PoolJob& job_;
  const PoolGeometry g_ = job_.geometry.with_rows_as_planes();
  const Finish<float> finish_ = real_finish<float>(job_);
  const int passes_ = pass_count(g_);
  const int64_t elements_ = g_.input_elements(), cells_ = g_.height.in * g_.width.in;
  const int64_t planes_ = group_planes(cells_), size_ = planes_ * cells_,
                vectors_ = ceil_div(size_, L);
  const int64_t margin_ = round_up(cells_, L) + L, pitch_ = vectors_ * L + margin_;
  Stencil stencils_[kMaxPasses];
  Scratch<Neighbours> neighbours_{passes_ * vectors_};
  Scratch<Divisor<V>> divisors_{job_.adds() ? vectors_ : 0};
};

}  // namespace

bool suits_flat_f32(const PoolJob& job) {
  constexpr int64_t kLeastGroups = 4;
  const PoolGeometry g = job.geometry.with_rows_as_planes();
  const bool is_plain = job.x.type == DType::kFloat && suits_float32(job) &&
                        job.power.is_identity() && job.kind != PoolKind::kMin &&
                        job.kind != PoolKind::kSum;
  if (!kShiftsFreely || !is_plain || g.inner != 1 || !g.depth.is_untouched() ||
      !is_centred(g.height) || !is_centred(g.width) || g.input_elements() == 0) {
    return false;
  }
  const int64_t cells = g.height.in * g.width.in, passes = pass_count(g);
  return passes <= (job.adds() ? 1 : kMaxPasses) && g.width.dilation << (passes - 1) <= L &&
         cells <= kMaxVectors * L && g.outer >= kLeastGroups * group_planes(cells);
}

bool flat_f32(const PoolJob& job, const Threads& threads) { return FlatPool(job).run(threads); }

}  // namespace poolsmith::POOLSMITH_TARGET
