// A region's primitives in the instruction set being compiled. Convolutions use them too.
#pragma once

#include "region/primitives.h"

namespace poolsmith::POOLSMITH_TARGET {

extern const region::Kernels kRegionKernels;

}  // namespace poolsmith::POOLSMITH_TARGET
