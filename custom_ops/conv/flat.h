// Images whose planes each hold one number, such as a blank picture.
//
// Their results must be exactly flat too, as a direct convolution's are. The results of a tile
// round differently from each other, and a few norms in a row would blow that up to full scale.
#pragma once

#include "conv/job.h"

namespace poolsmith::conv {

// Whether all windows of this image hold the same numbers.
bool is_flat(const Job& job, const Channels& channels, int64_t image);

// Gives each cell of the image its channel's sum, and then the epilogue.
void write_flat(const Job& job, const Filter& filter, int64_t image, const float* sums);

}  // namespace poolsmith::conv
