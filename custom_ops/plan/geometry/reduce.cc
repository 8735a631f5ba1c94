#include "plan/geometry/reduce.h"

namespace poolsmith {

ReduceGeometry ReduceGeometry::of(const Shape& shape, AxisSet axes) {
  int axis = shape.rank - 1;
  // An axis of size 1 joins whichever run it is next to.
  const auto take_run = [&](bool reduced) {
    int64_t size = 1;
    while (axis >= 0 && (shape[axis] == 1 || (axes >> axis & 1) == reduced)) size *= shape[axis--];
    return size;
  };

  ReduceGeometry geometry;
  geometry.inner = take_run(false);
  geometry.rows = take_run(true);
  geometry.batch = take_run(false);
  int64_t stride = geometry.batch * geometry.rows * geometry.inner;
  bool reduced = true;
  while (axis >= 0) {
    const int64_t size = take_run(reduced);
    (reduced ? geometry.slabs : geometry.groups).add_outer(size, stride);
    stride *= size;
    reduced = !reduced;
  }
  return geometry;
}

}  // namespace poolsmith
