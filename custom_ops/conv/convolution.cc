#include "conv/convolution.h"

#include <algorithm>
#include <cmath>

#include "conv/attendance.h"
#include "conv/bands.h"
#include "conv/claim.h"
#include "conv/flat.h"
#include "conv/input.h"
#include "conv/output.h"
#include "conv/tolerance.h"

namespace poolsmith::conv {
namespace {

// Results are judged over this many slabs of channels at a time.
constexpr int64_t kSlabsPerVerdict = 4;
// A transform reads or writes each number about four times.
constexpr int64_t kWorkPerLine = 4 * kSlab;
constexpr int64_t kMostTasks = 64;

// Calls body(first, last) on ranges of items. The unit of `work` is a number read or written.
template <class F>
void share_out(const Threads& threads, int64_t items, int64_t work, const F& body) {
  const int64_t tasks = threads.run ? std::min(task_count(items, work), kMostTasks) : 1;
  for_each_range(threads, items, tasks, kWatchNothing, body);
}

// The same on a grid: calls body(row, first column, last column).
template <class F>
void share_out(const Threads& threads, int64_t rows, int64_t columns, int64_t work, const F& body) {
  share_out(threads, rows * columns, work, [&](int64_t first, int64_t last) {
    for (int64_t row = first / columns, start = row * columns; start < last;
         ++row, start += columns)
      body(row, std::max<int64_t>(first - start, 0), std::min(last - start, columns));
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
        bands_(block.bands.size()),
        tiles_(block.tiles()),
        // Points a multiple of 4 KB apart would evict each other.
        cell_step_(filter.slabs_read() * tiles_ | 1),
        sum_step_(filter.channels.out_slabs() * tiles_ | 1),
        cells_(points_ * cell_step_),
        sums_(points_ * sum_step_) {}

  void transform_inputs() const {
    share_out(threads_, filter_.slabs_staged(), bands_, points_ * cell_step_ * kWorkPerLine,
              [&](int64_t slab, int64_t first, int64_t last) {
                for (int64_t band = first; band < last; ++band) {
                  const Spectrum cells{cells_.data() + block_.starts[band], cell_step_, tiles_};
                  transform_input(job_, filter_, block_.bands[band], slab, cells);
                }
              });
  }

  // Each point claims its share of the pieces.
  void multiply(const std::vector<const float*>& pieces) const {
    const auto share_from = [&](int64_t point) {
      return pieces.data() + pieces.size() * point / points_;
    };
    share_out(threads_, points_, filter_.panels(), filter_.lines_per_group() * tiles_,
              [&](int64_t point, int64_t first, int64_t last) {
                filter_.multiply(block_.bands[0].group, point, first, last,
                                 sums_.data() + point * sum_step_,
                                 cells_.data() + point * cell_step_, tiles_,
                                 {share_from(point), share_from(point + 1)});
              });
  }

  // Returns the level of each tile.
  std::vector<float> transform_outputs() const {
    const int64_t slabs = filter_.channels.out_slabs(), parts = ceil_div(slabs, kSlabsPerVerdict);
    std::vector<float> levels(parts * tiles_);
    share_out(threads_, parts, bands_, points_ * sum_step_ * kWorkPerLine,
              [&](int64_t part, int64_t first, int64_t last) {
                for (int64_t band = first; band < last; ++band) {
                  const int64_t tile = block_.starts[band];
                  transform_output(job_, filter_, block_.bands[band], part * slabs / parts,
                                   (part + 1) * slabs / parts,
                                   {sums_.data() + tile, sum_step_, tiles_},
                                   &levels[part * tiles_ + tile]);
                }
              });
    for (int64_t i = tiles_; i < parts * tiles_; i += tiles_) {
      for (int64_t tile = 0; tile < tiles_; ++tile)
        levels[tile] = std::max(levels[tile], levels[i + tile]);
    }
    levels.resize(tiles_);
    return levels;
  }

 private:
  const Job& job_;
  const Filter& filter_;
  const Block& block_;
  const Threads threads_;
  const int64_t points_, bands_, tiles_, cell_step_, sum_step_;
  const Scratch<Line> cells_, sums_;
};

using Levels = std::vector<std::vector<float>>;  // [block][tile]

std::vector<Band> bands_to_redo(const Job& job, const Filter& filter,
                                const std::vector<Block>& blocks, const Levels& levels) {
  float highest = 0;
  for (const std::vector<float>& some : levels) {
    for (float level : some) highest = std::max(highest, level < INFINITY ? level : 0);
  }
  const float tolerable = tolerable_level(job, filter, highest);
  std::vector<Band> bands;
  for (size_t i = 0; i < blocks.size(); ++i) {
    for (size_t band = 0; band < blocks[i].bands.size(); ++band)
      add_direct_bands(bands, job, filter.scheme, blocks[i].bands[band],
                       &levels[i][blocks[i].starts[band]], tolerable);
  }
  return bands;
}

// Returns the results that have to be redone.
std::vector<Band> run_bands(const Job& job, const Filter& filter, const std::vector<Band>& bands,
                            const Attendance& attendance) {
  const Blocks blocks = blocks_of(bands, job, filter, attendance.expected());
  const Threads among = blocks.are_dealt ? attendance.threads() : Threads{};
  const Threads within = blocks.are_dealt ? Threads{} : attendance.threads();
  Levels levels(blocks.all.size());
  share_out(among, blocks.all.size(), blocks.tiles * filter.lines_per_group(),
            [&](int64_t first, int64_t last) {
              for (int64_t i = first; i < last; ++i) {
                const BlockRun run(job, filter, blocks.all[i], within);
                run.transform_inputs();
                const Block* const next = i + 1 < last ? &blocks.all[i + 1] : nullptr;
                run.multiply(pieces_to_claim(job, filter, blocks.all[i], next, blocks.are_dealt));
                levels[i] = run.transform_outputs();
              }
            });
  if (filter.scheme.is_direct()) return {};
  return bands_to_redo(job, filter, blocks.all, levels);
}

// A kernel along the depth alone sees each plane as one long row.
Job with_rows_joined(Job job) {
  Axis &height = job.axes[1], &width = job.axes[kWidth];
  if (height.is_untouched() && width.is_untouched() && job.prologue.joins_rows() &&
      job.epilogue.joins_rows()) {
    width.in = width.out *= height.out;
    height.in = height.out = 1;
  }
  return job;
}

}  // namespace

void Convolution::run(const Job& job, const float* weights, const Threads& threads) const {
  if (job.batch == 0 || volume(job.out()) == 0) return;
  std::vector<int64_t> flat;
  for (int64_t image = 0; image < job.batch; ++image) {
    if (is_flat(job, filter_.channels, image)) flat.push_back(image);
  }
  if (static_cast<int64_t>(flat.size()) < job.batch)
    run_tiles(with_rows_joined(job), weights, threads);
  if (flat.empty()) return;
  const int64_t channels = filter_.channels.groups * filter_.channels.out;
  std::vector<float> corners(job.batch * channels);  // The first sum of each plane.
  Job corner{job.x, corners.data(), job.batch, job.axes, job.pad_mode, job.prologue};
  for (Axis& axis : corner.axes) axis.out = 1;
  run_tiles(corner, weights, threads);
  const FloatScope scope;
  for (int64_t image : flat) write_flat(job, filter_, image, &corners[image * channels]);
}

void Convolution::run_tiles(const Job& job, const float* weights, const Threads& threads) const {
  const Attendance attendance(threads, thread_count_);
  const std::vector<Band> spoiled = run_bands(job, filter_, all_bands(job, filter_), attendance);
  if (!spoiled.empty()) run_bands(job, direct_filter(weights), spoiled, attendance);
}

const Filter& Convolution::direct_filter(const float* weights) const {
  const std::lock_guard lock(mutex_);
  if (!direct_)
    direct_.emplace(filter_.kernels, filter_.scheme.direct(), filter_.channels, weights);
  return *direct_;
}

}  // namespace poolsmith::conv
