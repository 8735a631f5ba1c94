#include "conv/tolerance.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "plan/float_flags.h"

namespace poolsmith::conv {
namespace {

// In trained networks, the largest error is 3e-8 to 2e-7 of the highest level, and mostly 5e-8.
constexpr float kMostLevelPerSize = 1000;
// A level is about this many times its tile's largest sum.
constexpr float kLevelPerSum = 8;

float median_of(float* first, float* last) {
  float* const middle = first + (last - first - 1) / 2;
  std::nth_element(first, middle, last);
  return *middle;
}

// Of a sample. Like `verify`, it counts equal sizes once, and leaves out zeros.
float median_size(const float* y, int64_t count) {
  constexpr int kEnough = 48, kMostProbes = 1024;
  constexpr double kGoldenRatio = 0.6180339887498949;  // Its multiples fall into no row or column.
  float sizes[kEnough];
  float* end = sizes;
  for (int probe = 0; probe < kMostProbes && end != sizes + kEnough; ++probe) {
    const double turns = probe * kGoldenRatio, share = turns - static_cast<int>(turns);
    const float size = std::fabs(y[static_cast<int64_t>(share * count)]);
    if (size > 0 && size < INFINITY && std::find(sizes, end, size) == end) *end++ = size;
  }
  return end == sizes ? INFINITY : median_of(sizes, end);
}

// The change from one result to another, over the least size that it is judged against.
float relative_change(float a, float b, float median) {
  const float least = (a < 0) == (b < 0) ? std::min(std::fabs(a), std::fabs(b)) : 0;
  return std::max(0.0f, std::fabs(b - a) / (least + median));  // NaN gives 0.
}

// The most relative change that a unit of error in a sum causes, in a usual channel. It bisects the
// sums within `reach` towards the epilogue's steepest part.
float sensitivity(const Job& job, const Filter& filter, float reach, float median) {
  constexpr int kHalvings = 12;
  if (job.epilogue.is_empty()) return 1 / median;
  const int64_t channels = channels_in_slab(0, filter.channels.out);
  const Scratch<float> buffers(job.epilogue.buffers() * kSlab);
  float start[kSlab], sums[kSlab], first[kSlab], middle[kSlab], last[kSlab], changes[kSlab];
  const auto map = [&](float* results, float offset) {
    for (int64_t c = 0; c < channels; ++c) sums[c] = start[c] + offset;
    job.epilogue.run(filter.kernels.region, {results, 1, 1}, {sums, 1, 1}, {}, {channels, 1},
                     buffers.data(), 1);
  };
  float width = 2 * reach;
  std::fill_n(start, channels, -reach);
  map(first, 0);
  map(last, width);
  for (int halving = 0; halving < kHalvings; ++halving) {
    map(middle, width /= 2);
    for (int64_t c = 0; c < channels; ++c) {
      const float earlier = relative_change(first[c], middle[c], median);
      const float later = relative_change(middle[c], last[c], median);
      changes[c] = std::min(earlier, later);  // No precision helps at a jump, so that is left out.
      (later > earlier ? first : last)[c] = middle[c];
      if (later > earlier) start[c] += width;
    }
  }
  return median_of(changes, changes + channels) / width;
}

}  // namespace

float tolerable_level(const Job& job, const Filter& filter, float highest) {
  const FloatScope scope;
  const float median = median_size(job.y, job.results(filter.channels));
  const float level = kMostLevelPerSize / sensitivity(job, filter, highest / kLevelPerSum, median);
  return level < INFINITY ? level : FLT_MAX;
}

}  // namespace poolsmith::conv
