// The sizes of blocks and tiles. They follow from the shapes alone, and so do the results.
#pragma once

#include "region/stage.h"

namespace poolsmith::region {

// A block of more elements than this does not stay in L2 from one pass to the next.
constexpr int64_t kCachedBlock = 128 << 10;
// Up to this size, it leaves room there for the next block, and for copies of itself.
constexpr int64_t kSmallBlock = kCachedBlock / 4;

int64_t elements_in(LoopSet set, const Sizes& sizes);

// How much of each loop one block covers. Only the `free` loops may be cut.
Sizes block_sizes(const Sizes& sizes, LoopSet free, const std::vector<LoopSet>& spaces);

// The counters of a pass over `space`. `reduced` are loops that it folds, and `contiguous` those
// along which some tensor is. The last loop has size 1.
std::vector<Counter> tiles_of(LoopSet space, const Sizes& block, LoopSet reduced,
                              LoopSet contiguous);

}  // namespace poolsmith::region
