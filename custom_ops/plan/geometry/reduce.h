// Every reduction, as runs of kept and of reduced axes.
#pragma once

#include "plan/tensor.h"

namespace poolsmith {

// Bit i is set if axis i is reduced.
using AxisSet = uint64_t;

// Runs of axes that need not be neighbours, counted through as one index.
class Runs {
 public:
  // Adds a run that varies more slowly than all before it.
  void add_outer(int64_t size, int64_t stride) {
    runs_[count_++] = {size, stride};
    size_ *= size;
  }
  int64_t size() const { return size_; }
  int64_t offset(int64_t index) const {
    int64_t offset = 0;
    for (int i = 0; i < count_ && index > 0; ++i) {
      offset += index % runs_[i].size * runs_[i].stride;
      index /= runs_[i].size;
    }
    return offset;
  }

 private:
  struct Run {
    int64_t size, stride;
  } runs_[kMaxRank / 2];
  int count_ = 0;
  int64_t size_ = 1;
};

// The input is [groups and slabs interleaved..., batch, rows, inner], and the output is
// [groups, batch, inner]: slabs and rows are reduced.
struct ReduceGeometry {
  Runs groups, slabs;
  int64_t batch = 1, rows = 1, inner = 1;

  static ReduceGeometry of(const Shape& shape, AxisSet axes);

  int64_t output_elements() const { return groups.size() * batch * inner; }
  int64_t cells_per_output() const { return slabs.size() * rows; }
};

}  // namespace poolsmith
