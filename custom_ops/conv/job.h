// One run of a convolution, on float32 tensors whose channels come first.
#pragma once

#include "conv/filter.h"
#include "conv/maps.h"
#include "plan/geometry/window.h"

namespace poolsmith::conv {

enum class PadMode { kZeros, kReflect, kEdge, kWrap };

struct Job {
  const float* x;
  float* y;
  int64_t batch;
  PerAxis<Axis> axes;
  PadMode pad_mode = PadMode::kZeros;
  Maps prologue = {};  // Before the padding.
  Maps epilogue = {};

  Index in() const { return {axes[0].in, axes[1].in, axes[2].in}; }
  Index out() const { return {axes[0].out, axes[1].out, axes[2].out}; }
  int64_t results(const Channels& channels) const {
    return batch * channels.groups * channels.out * volume(out());
  }
};

// Tiles side by side along the width. The results of a tile are a dilation apart, so up to that
// many tiles interleave: the band has `runs` runs of `length` such tiles.
struct Band {
  int64_t group, batch;
  Index origin;  // Of its first result.
  int64_t runs, length;

  int64_t tiles() const { return runs * length; }
};

// The transformed input or the products of several bands: [point][slab][tile].
struct Spectrum {
  Line* lines;
  int64_t point_step, tiles;
};

// Calls body(first, offset, count) on each stretch of neighbours among `steps` runs of a band's
// cells, which start a dilation apart. `first` numbers the cells, and `offset` places them.
template <class F>
void for_each_stretch(const Band& band, int64_t dilation, int64_t steps, const F& body) {
  if (band.length == dilation) return body(0, 0, steps * dilation);
  for (int64_t step = 0; step < steps; ++step)
    body(step * band.length, step * dilation, band.length);
}

}  // namespace poolsmith::conv
