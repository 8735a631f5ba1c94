// The way out: a band's products are transformed back, turned channels first and mapped in cache.
#pragma once

#include "conv/job.h"

namespace poolsmith::conv {

// Of the slabs of output channels from `first` up to `last`. The spectrum starts at the band's
// first tile. `levels` gets each tile's level (see tolerance.h), or infinity if it is spoiled.
void transform_output(const Job& job, const Filter& filter, const Band& band, int64_t first,
                      int64_t last, const Spectrum& products, float* levels);

}  // namespace poolsmith::conv
