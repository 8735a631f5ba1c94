#include "plan/geometry/window.h"

namespace poolsmith {

Axis Axis::sliding(const Window& window, int64_t size) {
  Axis axis{size,          0, window.kernel, window.stride, window.dilation, window.pad_begin,
            window.pad_end};
  if (window.padding != Padding::kExplicit) {
    axis.out = ceil_div(size, axis.stride);
    const int64_t total = std::max<int64_t>(0, (axis.out - 1) * axis.stride + axis.extent() - size);
    axis.pad_begin = window.padding == Padding::kSameUpper ? total / 2 : total - total / 2;
    axis.pad_end = total - axis.pad_begin;
    return axis;
  }
  const int64_t room = size + axis.pad_begin + axis.pad_end - axis.extent();
  if (room < 0 && room > -axis.stride && size > 0 && !window.ceil_mode) {
    // onnxruntime rounds room / stride towards zero, and so still has one window.
    axis.out = 1;
    if (!window.clip_kernel) axis.pad_end -= room;
    return axis;
  }
  const int64_t rounding = window.ceil_mode ? axis.stride - 1 : 0;
  axis.out = std::max<int64_t>(0, (room + rounding + axis.stride) / axis.stride);
  if (window.ceil_mode && axis.out > 0 && axis.start(axis.out - 1) >= size) --axis.out;
  return axis;
}

Axis Axis::bins(int64_t count, int64_t size) {
  if (size % count == 0 && size > 0) return sliding({size / count, size / count}, size);
  Axis axis{size, count, size / count + 2, size / count + 1};
  axis.adaptive = true;
  return axis;
}

std::pair<int64_t, Axis> Axis::part(int64_t first, int64_t last) const {
  const auto [begin, end] = reach(first, last);
  const int64_t from = std::clamp<int64_t>(begin, 0, in), to = std::clamp<int64_t>(end, 0, in);
  Axis part = *this;
  part.in = to - from;
  part.out = last - first;
  // The part may lie wholly in the padding, at either end.
  part.pad_begin = std::max<int64_t>(0, from - begin);
  part.pad_end = std::max<int64_t>(0, std::min(end, in + pad_end) - std::max(to, begin));
  return {from, part};
}

}  // namespace poolsmith
