// Where the windows of a pool sit along one axis. specs/window.py is the Python twin.
#pragma once

#include <algorithm>
#include <utility>

#include "plan/tensor.h"

namespace poolsmith {

// The largest kernel, stride, dilation or pad. Products of two then fit in 64 bits.
constexpr int64_t kMaxWindowValue = INT32_MAX;

enum class Padding { kExplicit, kSameUpper, kSameLower };

// A window as a node spells it, before the size of the axis is known.
struct Window {
  int64_t kernel = 1, stride = 1, dilation = 1, pad_begin = 0, pad_end = 0;
  Padding padding = Padding::kExplicit;
  bool ceil_mode = false;
  // Whether a kernel that is longer than the padded input loses the excess, or takes it as padding.
  bool clip_kernel = false;
};

// The cells of one window that hold data: `count` of them from `first`, a dilation apart.
struct Span {
  int64_t first, count;
};

// The windows on an axis of known size.
struct Axis {
  int64_t in = 1, out = 1;
  int64_t kernel = 1, stride = 1, dilation = 1, pad_begin = 0, pad_end = 0;
  // Uneven bins that cover the axis. `kernel` and `stride` are then upper bounds.
  bool adaptive = false;

  static Axis sliding(const Window& window, int64_t size);
  static Axis bins(int64_t count, int64_t size);
  static Axis untouched(int64_t size) { return {size, size}; }

  int64_t extent() const { return (kernel - 1) * dilation + 1; }
  bool is_untouched() const { return kernel == 1 && stride == 1 && in == out && !adaptive; }

  // Where a sliding window starts, counting the padding as negative.
  int64_t start(int64_t window) const { return window * stride - pad_begin; }

  // The sliding windows in [first_inside(), end_inside()) touch no padding. No bins count.
  int64_t first_inside() const {
    return adaptive ? out : std::min(out, ceil_div(pad_begin, stride));
  }
  int64_t end_inside() const {
    const int64_t room = in + pad_begin - extent();
    return room < 0 ? first_inside() : std::clamp(room / stride + 1, first_inside(), out);
  }

  Span span(int64_t window) const {
    if (!adaptive) return clip(start(window), 0, in);
    const int64_t first = window * in / out;
    return {first, ceil_div((window + 1) * in, out) - first};
  }

  // From the start of window `first` to the end of window `last - 1`, padding included.
  std::pair<int64_t, int64_t> reach(int64_t first, int64_t last) const {
    if (adaptive) return {span(first).first, ceil_div(last * in, out)};
    return {start(first), start(last - 1) + extent()};
  }

  // Sliding windows [first, last) as an axis of their own, and the cell where its input starts.
  std::pair<int64_t, Axis> part(int64_t first, int64_t last) const;

  // False only if that is certain.
  bool may_have_empty_window() const {
    return in < dilation || (!adaptive && (pad_begin >= extent() || start(out - 1) >= in));
  }

  // The cells that an average divides by. Overhang beyond the declared pads never counts.
  int64_t divisor(int64_t window, bool with_pads) const {
    return with_pads ? clip(start(window), -pad_begin, in + pad_end).count : span(window).count;
  }

 private:
  Span clip(int64_t from, int64_t low, int64_t high) const {
    const int64_t end = std::min(from + extent(), high);
    if (from < low) from = dilation == 1 ? low : from + round_up(low - from, dilation);
    if (from >= end) return {std::min(from, high), 0};
    return {from, dilation == 1 ? end - from : ceil_div(end - from, dilation)};
  }
};

}  // namespace poolsmith
