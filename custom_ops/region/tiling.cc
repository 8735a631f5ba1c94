#include "region/tiling.h"

#include <algorithm>

namespace poolsmith::region {
namespace {

// A few tiles share L1, and each step has enough work to hide its call.
constexpr int64_t kTile = 4096;
// Of one that may be as small as we like. Two inputs, an output and a value between fill 32 KB.
constexpr int64_t kBlock = 2048;
// The hardware prefetches only along runs of about this many floats.
constexpr int64_t kLongRun = 256;
constexpr int64_t kWidestVector = 16;
// A float32 sum down more rows would lose too much.
constexpr int64_t kMostFoldedRows = 128;

int64_t whole_vectors(int64_t size, int64_t limit) {
  return std::min(size, round_up(even_piece(size, limit), kWidestVector));
}

int innermost(LoopSet set) { return 63 - __builtin_clzll(set); }

}  // namespace

int64_t elements_in(LoopSet set, const Sizes& sizes) {
  int64_t elements = 1;
  for (; set; set &= set - 1) elements *= sizes[__builtin_ctzll(set)];
  return elements;
}

Sizes block_sizes(const Sizes& sizes, LoopSet free, const std::vector<LoopSet>& spaces) {
  Sizes block = sizes;
  for (LoopSet rest = free; rest; rest &= rest - 1) block[__builtin_ctzll(rest)] = 1;
  while (free) {
    const int loop = innermost(free);
    free -= only(loop);
    LoopSet largest = 0;
    for (LoopSet space : spaces) {
      if (elements_in(space, block) > elements_in(largest, block)) largest = space;
    }
    const int64_t elements = elements_in(largest, block);
    const int64_t run = elements_in(largest & -only(loop), block);
    const int64_t wanted_run = std::clamp(kCachedBlock / (elements / run), kLongRun / 8, kLongRun);
    const int64_t limit = std::max(kBlock / elements, ceil_div(wanted_run, run));
    const bool is_column = run == 1 && limit >= kWidestVector;
    block[loop] = is_column ? whole_vectors(sizes[loop], limit) : even_piece(sizes[loop], limit);
    if (block[loop] < sizes[loop]) break;
  }
  return block;
}

std::vector<Counter> tiles_of(LoopSet space, const Sizes& block, LoopSet reduced,
                              LoopSet contiguous) {
  const int unit = block.size() - 1;
  const int column = space ? innermost(space) : unit;
  const LoopSet others = space & ~only(column);
  const bool folds_rows = (reduced & others) && !(reduced & only(column));
  const LoopSet transposed = contiguous & others;

  const int64_t widest = transposed ? kTile / kWidestVector : folds_rows ? kLongRun : kTile;
  const int64_t width = whole_vectors(block[column], widest);
  int64_t height = std::max<int64_t>(kTile / width, 1);
  if (folds_rows) height = std::min(height, kMostFoldedRows);

  // The innermost of the candidates, unless an outer one fills the tile far better.
  int row = unit;
  for (LoopSet rest = folds_rows ? reduced & others : transposed ? transposed : others; rest;) {
    const int loop = innermost(rest);
    rest -= only(loop);
    if (row == unit || std::min(block[loop], height) >= 4 * block[row]) row = loop;
  }
  height =
      transposed & only(row) ? whole_vectors(block[row], height) : even_piece(block[row], height);

  std::vector<Counter> tiles;
  const auto add = [&](int loop, int64_t piece) {
    tiles.push_back({loop, piece, ceil_div(block[loop], piece)});
  };
  for (LoopSet rest = others & ~only(row); rest; rest &= rest - 1) add(__builtin_ctzll(rest), 1);
  add(row, height);
  add(column, width);
  return tiles;
}

}  // namespace poolsmith::region
