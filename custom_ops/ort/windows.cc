#include "ort/windows.h"

namespace poolsmith::ort {
namespace {

using std::to_string;

// The attribute that sets the number of spatial axes.
std::vector<int64_t> sizes(const Attributes& attributes, const char* name) {
  const std::vector<int64_t> values = attributes.integers(name);
  if (values.empty() || values.size() > kMaxSpatialAxes) {
    refuse_attribute(name, "needs 1 to 3 values, got " + to_string(values.size()));
  }
  for (int64_t value : values) require_window_value(name, value, 1);
  return values;
}

}  // namespace

std::vector<int64_t> per_axis(const Attributes& attributes, const char* name, size_t count,
                              int64_t least) {
  const std::vector<int64_t> values = attributes.integers(name);
  if (values.empty()) return std::vector<int64_t>(count, least);
  if (values.size() != count) {
    refuse_attribute(name, "needs " + to_string(count) + " values to match kernel_shape, got " +
                               to_string(values.size()));
  }
  for (int64_t value : values) require_window_value(name, value, least);
  return values;
}

void require_window_value(const char* name, int64_t value, int64_t least) {
  if (value >= least && value <= kMaxWindowValue) return;
  refuse_attribute(name, "must be between " + to_string(least) + " and " +
                             to_string(kMaxWindowValue) + ", got " + to_string(value));
}

Windows Windows::sliding(const Attributes& attributes, bool channels_last) {
  const std::vector<int64_t> kernel = sizes(attributes, "kernel_shape");
  const size_t rank = kernel.size();
  const std::vector<int64_t> strides = per_axis(attributes, "strides", rank, 1);
  const std::vector<int64_t> dilations = per_axis(attributes, "dilations", rank, 1);
  const std::vector<int64_t> pads = per_axis(attributes, "pads", 2 * rank, 0);
  const bool ceil_mode = attributes.flag("ceil_mode");
  const bool clip_kernel = attributes.flag("clip_kernel");
  const std::string auto_pad = attributes.text("auto_pad");

  Windows result;
  result.channels_last_ = channels_last;
  for (size_t axis = 0; axis < rank; ++axis) {
    Window window{kernel[axis], strides[axis], dilations[axis]};
    window.clip_kernel = clip_kernel;
    if (auto_pad.empty() || auto_pad == "NOTSET") {
      window.pad_begin = pads[axis];
      window.pad_end = pads[rank + axis];
      window.ceil_mode = ceil_mode;
    } else if (auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER") {
      window.padding = auto_pad == "SAME_UPPER" ? Padding::kSameUpper : Padding::kSameLower;
    } else if (auto_pad != "VALID") {
      refuse_attribute("auto_pad", "must be NOTSET, VALID, SAME_UPPER or SAME_LOWER");
    }
    result.windows_.push_back(window);
  }
  return result;
}

Windows Windows::adaptive(const Attributes& attributes) {
  Windows result;
  result.bins_ = sizes(attributes, "output_size");
  return result;
}

PoolGeometry Windows::place(const Shape& input, Shape& output) const {
  const int rank = windows_.size() + bins_.size(), first = channels_last_ ? 1 : 2;
  if (input.rank != rank + 2) {
    refuse_attribute(
        bins_.empty() ? "kernel_shape" : "output_size",
        "has " + to_string(rank) + " values, but the input has rank " + to_string(input.rank));
  }
  Axis axes[kMaxSpatialAxes];
  output = input;
  double elements = 1.0 * input[0] * input[channels_last_ ? rank + 1 : 1];
  for (int i = 0; i < rank; ++i) {
    const int64_t size = input[first + i];
    axes[i] = bins_.empty() ? Axis::sliding(windows_[i], size) : Axis::bins(bins_[i], size);
    elements *= output.sizes[first + i] = axes[i].out;
  }
  // Only padding or bins can make an output that no memory holds.
  if (elements > 0x1p40)
    refuse_attribute(bins_.empty() ? "pads" : "output_size", "makes the output too large");
  return PoolGeometry::of(input.elements(0, first), axes, rank,
                          input.elements(first + rank, input.rank));
}

}  // namespace poolsmith::ort
