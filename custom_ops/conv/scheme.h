// How a convolution is cut into small filters of stride 1, whatever the size of its input.
#pragma once

#include "conv/transforms.h"
#include "plan/tensor.h"

namespace poolsmith::conv {

// Depth, height and width. A convolution with fewer axes has the last ones.
constexpr int kAxes = 3, kWidth = kAxes - 1;

template <class T>
using PerAxis = std::array<T, kAxes>;
using Index = PerAxis<int64_t>;

constexpr int64_t volume(const Index& sizes) { return sizes[0] * sizes[1] * sizes[2]; }

constexpr int64_t offset_of(const Index& at, const Index& sizes) {
  return (at[0] * sizes[1] + at[1]) * sizes[2] + at[2];
}

// Calls body(index) on every index below `sizes`, in the order of their offsets.
template <class F>
void for_each_index(const Index& sizes, const F& body) {
  for (int64_t z = 0; z < sizes[0]; ++z) {
    for (int64_t y = 0; y < sizes[1]; ++y) {
      for (int64_t x = 0; x < sizes[2]; ++x) body(Index{z, y, x});
    }
  }
}

// The kernel's weights along an axis are dealt into branches of `taps` weights, a stride apart. On
// cells that are a stride apart too, each branch is a filter of stride 1. All branches share the
// points of one transform, so the products treat them as further channels.
//
// A tile of 1 and one tap is the direct convolution.
struct AxisScheme {
  int64_t kernel = 1, stride = 1, tile = 1, taps = 1;

  int64_t points() const { return tile + taps - 1; }
  int64_t branches() const {
    return kernel / (taps * stride) * stride + std::min(kernel % (taps * stride), stride);
  }
  // A branch's later taps may lie beyond the kernel, and then weigh nothing.
  int64_t position(int64_t branch, int64_t tap) const {
    return (branch / stride * taps + tap) * stride + branch % stride;
  }
  // The last point, infinity, weighs only the last tap.
  bool is_needed(int64_t branch, int64_t point) const {
    return point < points() - 1 || position(branch, taps - 1) < kernel;
  }
};

struct Scheme {
  explicit Scheme(const PerAxis<AxisScheme>& along) : axes(along) {
    for (int i = 0; i < kAxes; ++i) {
      kernel[i] = axes[i].kernel;
      tile[i] = axes[i].tile;
      taps[i] = axes[i].taps;
      points[i] = axes[i].points();
      branches[i] = axes[i].branches();
    }
  }

  bool is_direct() const { return volume(points) == 1; }
  Scheme direct() const {
    PerAxis<AxisScheme> along = axes;
    for (AxisScheme& axis : along) axis.tile = axis.taps = 1;
    return Scheme(along);
  }

  PerAxis<AxisScheme> axes;
  Index kernel, tile, taps, points, branches;
};

}  // namespace poolsmith::conv
