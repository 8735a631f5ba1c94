// The tensors' cache lines that are needed next, fetched while a block's products run.
//
// Their runs are too short for the hardware to fetch ahead, and another core may still hold them
// from an earlier node. Waiting for each in turn takes up to a fifth of a narrow convolution's
// time.
#pragma once

#include <vector>

#include "conv/bands.h"

namespace poolsmith::conv {

// Where each piece of kClaimedLines starts: of the results of `block`, and on large tensors also of
// their residuals and of the cells that `next` reads first. That may be null.
std::vector<const float*> pieces_to_claim(const Job& job, const Filter& filter, const Block& block,
                                          const Block* next, bool is_dealt);

}  // namespace poolsmith::conv
