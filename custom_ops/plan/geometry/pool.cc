#include "plan/geometry/pool.h"

namespace poolsmith {

// From this many elements on, a pixel fills vectors well enough to be a row of its own.
constexpr int64_t kWidePixel = 48;

PoolGeometry PoolGeometry::of(int64_t outer, const Axis* axes, int count, int64_t inner) {
  const auto from_last = [&](int back) { return back < count ? axes[count - 1 - back] : Axis{}; };
  return {outer, from_last(2), from_last(1), from_last(0), inner};
}

PoolGeometry PoolGeometry::simplified() const {
  const Axis axes[] = {depth, height, width};
  int first = 0, last = kMaxSpatialAxes;
  int64_t planes = outer, pixel = inner;
  while (first < last && axes[first].is_untouched()) planes *= axes[first++].in;
  while (first < last && axes[last - 1].is_untouched()) pixel *= axes[--last].in;

  if (first == last) return {1, {}, {}, Axis::untouched(planes * pixel), 1};
  if (last - first > 1) return of(planes, axes + first, last - first, pixel);
  if (pixel >= kWidePixel) return {planes, {}, axes[first], Axis::untouched(pixel), 1};
  return {1, {}, Axis::untouched(planes), axes[first], pixel};
}

}  // namespace poolsmith
