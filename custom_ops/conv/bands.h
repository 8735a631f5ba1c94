// The cut of a convolution's output into bands, and of the bands into blocks.
#pragma once

#include "conv/job.h"

namespace poolsmith::conv {

// Bands of one group, whose tiles share each pass over the weights.
struct Block {
  const Band *begin, *end;
  int64_t tiles;
};

std::vector<Band> all_bands(const Job& job, const Filter& filter);

std::vector<Block> blocks_of(const std::vector<Band>& bands, const Filter& filter);

// The results of the band's tiles that are marked, as bands for the direct scheme.
void add_direct_bands(std::vector<Band>& bands, const Job& job, const Scheme& scheme,
                      const Band& band, const char* is_marked);

}  // namespace poolsmith::conv
