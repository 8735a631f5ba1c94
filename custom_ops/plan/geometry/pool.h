// Every pool in every layout, as [outer, depth, height, width, inner].
#pragma once

#include "plan/geometry/window.h"

namespace poolsmith {

constexpr int kMaxSpatialAxes = 3;

struct PoolGeometry {
  int64_t outer = 1;
  Axis depth, height, width;
  int64_t inner = 1;

  // Places `count` axes as they are, the last one as the width.
  static PoolGeometry of(int64_t outer, const Axis* axes, int count, int64_t inner);

  // The same pool with axes that it does not touch merged away, for the longest rows.
  PoolGeometry simplified() const;

  // If only the width is pooled, the same pool with each row as a plane of its own.
  PoolGeometry with_rows_as_planes() const {
    if (!depth.is_untouched() || !height.is_untouched()) return *this;
    return {outer * depth.in * height.in, {}, {}, width, inner};
  }

  int64_t input_elements() const { return outer * depth.in * height.in * width.in * inner; }
  int64_t output_elements() const { return outer * depth.out * height.out * width.out * inner; }
  int64_t work() const { return input_elements() + output_elements(); }

  bool may_have_empty_window() const {
    return depth.may_have_empty_window() || height.may_have_empty_window() ||
           width.may_have_empty_window();
  }

  // In double, as three kernels can overflow any integer.
  double window_cells() const { return 1.0 * depth.kernel * height.kernel * width.kernel; }
};

}  // namespace poolsmith
