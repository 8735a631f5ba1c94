#include "conv/convolution.h"

#include "conv/bands.h"
#include "conv/flat.h"
#include "conv/input.h"
#include "conv/output.h"

namespace poolsmith::conv {
namespace {

// With fewer blocks than this, the threads share each block instead.
constexpr int64_t kBlocksToShareOut = 12;
// Results are judged over this many slabs of channels at a time.
constexpr int64_t kSlabsPerVerdict = 4;
// A transform reads or writes each number about four times.
constexpr int64_t kWorkPerLine = 4 * kSlab;
constexpr int64_t kMostTasks = 64;

// Calls body(item) for each item. The unit of `work` is a number read or written.
template <class F>
void share_out(const Threads& threads, int64_t items, int64_t work, const F& body) {
  const int64_t tasks = threads.run ? std::min(task_count(items, work), kMostTasks) : 1;
  for_each_range(threads, items, tasks, kWatchNothing, [&](int64_t first, int64_t last) {
    for (int64_t item = first; item < last; ++item) body(item);
  });
}

// One block on its way through the three steps.
class BlockRun {
 public:
  BlockRun(const Job& job, const Filter& filter, const Block& block, const Threads& threads)
      : job_(job),
        filter_(filter),
        block_(block),
        threads_(threads),
        points_(volume(filter.scheme.points)),
        // Points a multiple of 4 KB apart would evict each other.
        cell_step_(filter.slabs_read() * block.tiles | 1),
        sum_step_(filter.channels.out_slabs() * block.tiles | 1),
        cells_(points_ * cell_step_),
        sums_(points_ * sum_step_) {
    for (const Band* band = block.begin; band != block.end; ++band)
      starts_.push_back(starts_.back() + band->tiles());
  }

  void transform_inputs() const {
    share_out(threads_, filter_.slabs_staged() * bands(), points_ * cell_step_ * kWorkPerLine,
              [&](int64_t item) {
                const int64_t slab = item / bands(), band = item % bands();
                const Spectrum cells{cells_.data() + starts_[band], cell_step_, block_.tiles};
                transform_input(job_, filter_, block_.begin[band], slab, cells);
              });
  }

  void multiply() const {
    const int64_t panels = filter_.panels(), tiles = block_.tiles;
    share_out(threads_, points_ * panels, filter_.lines_per_group() * tiles, [&](int64_t item) {
      const int64_t point = item / panels;
      filter_.multiply(block_.begin->group, point, item % panels, sums_.data() + point * sum_step_,
                       cells_.data() + point * cell_step_, tiles);
    });
  }

  // Returns the results that have to be redone.
  std::vector<Band> transform_outputs() const {
    const int64_t slabs = filter_.channels.out_slabs(), parts = ceil_div(slabs, kSlabsPerVerdict);
    const int64_t tiles = block_.tiles;
    std::vector<char> is_spoiled(parts * tiles);
    share_out(threads_, parts * bands(), points_ * sum_step_ * kWorkPerLine, [&](int64_t item) {
      const int64_t part = item / bands(), band = item % bands();
      const Spectrum sums{sums_.data() + starts_[band], sum_step_, tiles};
      transform_output(job_, filter_, block_.begin[band], part * slabs / parts,
                       (part + 1) * slabs / parts, sums, &is_spoiled[part * tiles + starts_[band]]);
    });
    for (int64_t part = 1; part < parts; ++part) {
      for (int64_t tile = 0; tile < tiles; ++tile)
        is_spoiled[tile] |= is_spoiled[part * tiles + tile];
    }
    std::vector<Band> spoiled;
    for (int64_t band = 0; band < bands() && !filter_.scheme.is_direct(); ++band)
      add_direct_bands(spoiled, job_, filter_.scheme, block_.begin[band],
                       &is_spoiled[starts_[band]]);
    return spoiled;
  }

 private:
  int64_t bands() const { return block_.end - block_.begin; }

  const Job& job_;
  const Filter& filter_;
  const Block& block_;
  const Threads threads_;
  const int64_t points_, cell_step_, sum_step_;
  const Scratch<Line> cells_, sums_;
  std::vector<int64_t> starts_{0};  // Each band's first tile.
};

std::vector<Band> run_bands(const Job& job, const Filter& filter, const std::vector<Band>& bands,
                            const Threads& threads) {
  const std::vector<Block> blocks = blocks_of(bands, filter);
  const int64_t count = blocks.size();
  const bool are_many = count >= kBlocksToShareOut;
  std::vector<std::vector<Band>> spoiled(count);
  const int64_t work = count * blocks[0].tiles * filter.lines_per_group();
  share_out(are_many ? threads : Threads{}, count, work, [&](int64_t i) {
    const BlockRun run(job, filter, blocks[i], are_many ? Threads{} : threads);
    run.transform_inputs();
    run.multiply();
    spoiled[i] = run.transform_outputs();
  });
  std::vector<Band> all;
  for (const std::vector<Band>& some : spoiled) all.insert(all.end(), some.begin(), some.end());
  return all;
}

}  // namespace

void Convolution::run(const Job& job, const float* weights, const Threads& threads) const {
  if (job.batch == 0 || volume(job.out()) == 0) return;
  run_tiles(job, weights, threads);
  const int64_t channels = filter_.channels.groups * filter_.channels.out;
  std::vector<float> corners;  // The first sum of each plane.
  for (int64_t image = 0; image < job.batch; ++image) {
    if (!is_flat(job, filter_.channels, image)) continue;
    if (corners.empty()) {
      corners.resize(job.batch * channels);
      Job corner{job.x, corners.data(), job.batch, job.axes, job.pad_mode, job.prologue};
      for (Axis& axis : corner.axes) axis.out = 1;
      run_tiles(corner, weights, threads);
    }
    const FloatScope scope;
    write_flat(job, filter_, image, &corners[image * channels]);
  }
}

void Convolution::run_tiles(const Job& job, const float* weights, const Threads& threads) const {
  const std::vector<Band> spoiled = run_bands(job, filter_, all_bands(job, filter_), threads);
  if (!spoiled.empty()) run_bands(job, direct_filter(weights), spoiled, threads);
}

const Filter& Convolution::direct_filter(const float* weights) const {
  const std::lock_guard lock(mutex_);
  if (!direct_)
    direct_.emplace(filter_.kernels, filter_.scheme.direct(), filter_.channels, weights);
  return *direct_;
}

}  // namespace poolsmith::conv
