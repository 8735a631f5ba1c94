// Which tiles round too coarsely for the output that they are part of.
//
// A result may be off by 1e-4 of its own size plus the output's median size. Its rounding error
// follows its tile's products instead. So a result near zero misses that in a loud passage of
// speech, or where an activation has shrunk the median.
#pragma once

#include "conv/job.h"

namespace poolsmith::conv {

// A tile's level is the root of the summed squares of each channel's largest product. Gives the
// highest finite level that needs no redoing. The whole output must have been written.
float tolerable_level(const Job& job, const Filter& filter, float highest);

}  // namespace poolsmith::conv
