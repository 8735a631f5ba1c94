#include "conv/convolution.h"

#include "conv/bands.h"
#include "conv/input.h"
#include "conv/output.h"

namespace poolsmith::conv {
namespace {

// With fewer blocks than this, the threads share each block instead.
constexpr int64_t kBlocksToShareOut = 12;
// Results are judged over this many slabs of channels at a time.
constexpr int64_t kSlabsPerVerdict = 4;

// Calls body(item) for each item. The unit of `work` is a number read or written.
template <class F>
void share_out(const Threads& threads, int64_t items, int64_t work, const F& body) {
  const int64_t tasks = threads.run ? std::min<int64_t>(task_count(items, work), 64) : 1;
  for_each_range(threads, items, tasks, kWatchNothing, [&](int64_t first, int64_t last) {
    for (int64_t item = first; item < last; ++item) body(item);
  });
}

// Returns the results that have to be redone.
std::vector<Band> run_block(const Job& job, const Filter& filter, const Block& block,
                            const Threads& threads) {
  const Channels& channels = filter.channels;
  const int64_t points = volume(filter.scheme.points), tiles = block.tiles;
  const int64_t bands = block.end - block.begin;
  // Points a multiple of 4 KB apart would evict each other.
  const int64_t cell_step = filter.slabs_read() * tiles | 1,
                sum_step = channels.out_slabs() * tiles | 1;
  const Scratch<Line> cells(points * cell_step), sums(points * sum_step);
  std::vector<int64_t> starts{0};
  for (const Band* band = block.begin; band != block.end; ++band)
    starts.push_back(starts.back() + band->tiles());

  share_out(threads, filter.slabs_staged() * bands, 4 * points * cell_step * kSlab,
            [&](int64_t item) {
              const int64_t band = item % bands;
              transform_input(job, filter, block.begin[band], item / bands,
                              {cells.data() + starts[band], cell_step, tiles});
            });

  const int64_t panels = filter.panels();
  share_out(threads, points * panels, filter.lines_per_group() * tiles, [&](int64_t item) {
    const int64_t point = item / panels;
    filter.multiply(block.begin->group, point, item % panels, sums.data() + point * sum_step,
                    cells.data() + point * cell_step, tiles);
  });

  const int64_t slabs = channels.out_slabs(), parts = ceil_div(slabs, kSlabsPerVerdict);
  std::vector<char> verdicts(parts * tiles);
  share_out(threads, parts * bands, 4 * points * sum_step * kSlab, [&](int64_t item) {
    const int64_t part = item / bands, band = item % bands;
    transform_output(job, filter, block.begin[band], part * slabs / parts,
                     (part + 1) * slabs / parts, {sums.data() + starts[band], sum_step, tiles},
                     &verdicts[part * tiles + starts[band]]);
  });

  std::vector<Band> spoiled;
  for (int64_t band = 0; band < bands && !filter.scheme.is_direct(); ++band) {
    for (int64_t tile = starts[band]; tile < starts[band + 1]; ++tile) {
      bool is_spoiled = false;
      for (int64_t part = 0; part < parts; ++part) is_spoiled |= verdicts[part * tiles + tile];
      if (is_spoiled)
        add_direct_bands(spoiled, job, filter.scheme, block.begin[band], tile - starts[band]);
    }
  }
  return spoiled;
}

std::vector<Band> run_bands(const Job& job, const Filter& filter, const std::vector<Band>& bands,
                            const Threads& threads) {
  const std::vector<Block> blocks = blocks_of(bands, filter);
  const int64_t count = blocks.size();
  const bool are_many = count >= kBlocksToShareOut;
  std::vector<std::vector<Band>> spoiled(count);
  share_out(are_many ? threads : Threads{}, count,
            count * blocks[0].tiles * filter.lines_per_group(), [&](int64_t i) {
              spoiled[i] = run_block(job, filter, blocks[i], are_many ? Threads{} : threads);
            });
  std::vector<Band> all;
  for (const std::vector<Band>& some : spoiled) all.insert(all.end(), some.begin(), some.end());
  return all;
}

}  // namespace

void Convolution::run(const Job& job, const float* weights, const Threads& threads) const {
  if (job.batch == 0 || volume(job.out()) == 0) return;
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
