#include "conv/bands.h"

#include <algorithm>

namespace poolsmith::conv {
namespace {

// In lines: the cells of a band's slab, and the spectra of a block, fit in L2. Bands that fit in L1
// are slower, as they read and write the tensors in short runs.
constexpr int64_t kBandLines = 2 << 10, kBlockLines = 14 << 10;
// Weights beyond L2 are worth more tiles for each pass over them, though the spectra spill too.
constexpr int64_t kCachedWeightLines = 10 << 10, kLargeBlockLines = 96 << 10;
constexpr int64_t kLeastTiles = 12, kMostTiles = 128;
// A stride multiplies the transformed input, so its spilling costs more, unless so few tiles fit.
constexpr int64_t kLeastStridedTiles = 16;
// The tiles that are worth a thread's own pass over weights in L2, and over weights beyond it.
constexpr int64_t kLeastShare = 6, kLeastStreamingShare = 20;

int64_t tiles_per_block(const Filter& filter) {
  const int64_t lines =
      volume(filter.scheme.points) * (filter.slabs_read() + filter.channels.out_slabs());
  const bool is_strided = filter.scheme.axes[kWidth].stride > 1;
  const bool stays_in_l2 =
      has_cached_weights(filter) || (is_strided && lines * kLeastStridedTiles <= kBlockLines);
  const int64_t room = stays_in_l2 ? kBlockLines : kLargeBlockLines;
  return std::clamp(room / lines, kLeastTiles, kMostTiles);
}

// Where the tiles along an axis start.
std::vector<int64_t> origins(const Axis& axis, int64_t tile) {
  std::vector<int64_t> all;
  for (int64_t run = 0; run < axis.out; run += tile * axis.dilation) {
    for (int64_t at = run; at < std::min(axis.out, run + axis.dilation); ++at) all.push_back(at);
  }
  return all;
}

}  // namespace

bool has_cached_weights(const Filter& filter) {
  return filter.lines_per_group() <= kCachedWeightLines;
}

std::vector<Band> all_bands(const Job& job, const Filter& filter) {
  const Scheme& scheme = filter.scheme;
  const Axis& width = job.axes[kWidth];
  const int64_t tile = scheme.tile[kWidth], span = tile * width.dilation;
  const int64_t lines =
      scheme.points[0] * scheme.points[1] * tile * (filter.is_folded() ? 1 : width.stride);
  const int64_t most = std::clamp<int64_t>(kBandLines / lines, 4, tiles_per_block(filter));
  const int64_t runs = ceil_div(width.out, span), lanes = std::min(width.dilation, width.out);
  const int64_t length = even_piece(lanes, most), count = even_piece(runs, most / length);

  std::vector<Band> row;
  for (int64_t run = 0; run < runs; run += count) {
    for (int64_t lane = 0; lane < lanes && run * span + lane < width.out; lane += length) {
      row.push_back({0,
                     0,
                     {0, 0, run * span + lane},
                     std::min(count, runs - run),
                     std::min(length, lanes - lane)});
    }
  }
  const std::vector<int64_t> planes = origins(job.axes[0], scheme.tile[0]),
                             rows = origins(job.axes[1], scheme.tile[1]);
  std::vector<Band> bands;
  for_each_index({filter.channels.groups, job.batch, 1}, [&](const Index& image) {
    for (int64_t z : planes) {
      for (int64_t y : rows) {
        for (const Band& band : row)
          bands.push_back(
              {image[0], image[1], {z, y, band.origin[kWidth]}, band.runs, band.length});
      }
    }
  });
  return bands;
}

Blocks blocks_of(const std::vector<Band>& bands, const Job& job, const Filter& filter,
                 int64_t threads) {
  int64_t total = 0;
  for (const Band& band : bands) total += band.tiles();
  // Threads that share a block pass its spectra from core to core, which is slow between dies. So
  // each gets an equal share of the tiles, if that is enough for a pass over the weights.
  const int64_t least = has_cached_weights(filter) ? kLeastShare : kLeastStreamingShare;
  const bool are_dealt = threads > 1 && total >= threads * least;
  const int64_t share = are_dealt ? ceil_div(total, threads) : total;
  const int64_t size =
      even_piece(std::min(share, ceil_div(total, filter.channels.groups)), tiles_per_block(filter));
  std::vector<Block> blocks;
  int64_t left = 0;  // Of the current share.
  for (Band rest : bands) {
    while (rest.runs) {
      const bool starts_share = left <= 0;
      while (left <= 0) left += share;
      Band band = rest;
      band.runs = std::min(rest.runs, ceil_div(left, rest.length));
      rest.runs -= band.runs;
      rest.origin[kWidth] += band.runs * filter.scheme.tile[kWidth] * job.axes[kWidth].dilation;
      left -= band.tiles();
      // A block may run over by half a band, or the last one would be left with a few tiles.
      if (starts_share || blocks.back().bands[0].group != band.group ||
          blocks.back().tiles() + band.tiles() / 2 > size) {
        blocks.emplace_back();
      }
      blocks.back().bands.push_back(band);
      blocks.back().starts.push_back(blocks.back().tiles() + band.tiles());
    }
  }
  return {std::move(blocks), total, are_dealt};
}

void add_direct_bands(std::vector<Band>& bands, const Job& job, const Scheme& scheme,
                      const Band& band, const float* levels, float tolerable) {
  const auto is_marked = [&](int64_t run) {
    return std::any_of(levels + run * band.length, levels + (run + 1) * band.length,
                       [&](float level) { return level > tolerable; });
  };
  for (int64_t run = 0; run < band.runs; ++run) {
    if (!is_marked(run)) continue;
    Index origin = band.origin, sizes = scheme.tile;
    origin[kWidth] += run * scheme.tile[kWidth] * job.axes[kWidth].dilation;
    for (; run + 1 < band.runs && is_marked(run + 1) && sizes[kWidth] * band.length < kMostTiles;
         ++run)
      sizes[kWidth] += scheme.tile[kWidth];
    for (int i = 0; i < kAxes; ++i)
      sizes[i] = std::min(sizes[i], ceil_div(job.axes[i].out - origin[i], job.axes[i].dilation));
    for_each_index({sizes[0], sizes[1], 1}, [&](Index at) {
      for (int i = 0; i < kAxes; ++i) at[i] = origin[i] + at[i] * job.axes[i].dilation;
      bands.push_back({band.group, band.batch, at, sizes[kWidth], band.length});
    });
  }
}

}  // namespace poolsmith::conv
