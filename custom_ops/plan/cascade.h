// A centred window as passes of three taps: a cell, and its neighbours at some distance.
//
// Distances of 1, 2 and 3 make 13 cells. None exceeds the reach so far by more than one, so a
// neighbour beyond the edge can simply be left out. Cells are taken more than once, which suits
// a maximum; a sum is limited to one pass.
#pragma once

#include "plan/geometry/window.h"

namespace poolsmith {

// For an axis whose output has the input's size, with each window centred on its own cell.
constexpr bool is_centred(const Axis& axis) {
  return !axis.adaptive && axis.stride == 1 && axis.in == axis.out && axis.kernel % 2 &&
         axis.pad_begin == axis.kernel / 2 * axis.dilation;
}

constexpr int cascade_passes(const Axis& axis) {
  int passes = 0;
  while (int64_t{2} << passes <= axis.kernel) ++passes;
  return std::max(passes, 1);
}

// Once the window is complete, the distance is one at which no cell has a neighbour.
constexpr int64_t cascade_distance(const Axis& axis, int pass) {
  const int64_t reach = (int64_t{1} << pass) - 1, missing = axis.kernel / 2 - reach;
  return missing > 0 ? std::min(std::min(reach + 1, missing) * axis.dilation, axis.in) : axis.in;
}

}  // namespace poolsmith
