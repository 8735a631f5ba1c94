// The windows of a pool or a convolution: read from its attributes, then placed on each input.
#pragma once

#include "ort/node.h"

namespace poolsmith::ort {

class Windows {
 public:
  // From kernel_shape, strides, dilations, pads, auto_pad, ceil_mode and clip_kernel.
  static Windows sliding(const Attributes& attributes, bool channels_last);
  // From output_size.
  static Windows adaptive(const Attributes& attributes);

  const std::vector<Window>& each() const { return windows_; }

  // Sets `output` to the shape of the result.
  PoolGeometry place(const Shape& input, Shape& output) const;

 private:
  std::vector<Window> windows_;
  std::vector<int64_t> bins_;
  bool channels_last_ = false;
};

// An attribute with `count` values. The least value is also the default.
std::vector<int64_t> per_axis(const Attributes& attributes, const char* name, size_t count,
                              int64_t least);

// Refuses a value outside [least, kMaxWindowValue].
void require_window_value(const char* name, int64_t value, int64_t least);

}  // namespace poolsmith::ort
