// The cut of a convolution's output into bands, and of the bands into blocks.
#pragma once

#include "conv/job.h"

namespace poolsmith::conv {

// Bands of one group, whose tiles share each pass over the weights.
struct Block {
  std::vector<Band> bands;
  std::vector<int64_t> starts{0};  // Each band's first tile, and then the count of all.

  int64_t tiles() const { return starts.back(); }
};

bool has_cached_weights(const Filter& filter);

std::vector<Band> all_bands(const Job& job, const Filter& filter);

struct Blocks {
  std::vector<Block> all;
  int64_t tiles;
  bool are_dealt;  // Whether each goes to one thread. Otherwise the threads share each in turn.
};

Blocks blocks_of(const std::vector<Band>& bands, const Job& job, const Filter& filter,
                 int64_t threads);

// The results of the band's runs that hold a tile above the `tolerable` level, as bands for the
// direct scheme.
void add_direct_bands(std::vector<Band>& bands, const Job& job, const Scheme& scheme,
                      const Band& band, const float* levels, float tolerable);

}  // namespace poolsmith::conv
