#include "conv/filter.h"

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace poolsmith::conv {
namespace {

// Weights stream from memory in every run, and each small page costs a miss in the TLB.
void prefer_huge_pages([[maybe_unused]] Line* lines, [[maybe_unused]] int64_t count) {
#if defined(MADV_HUGEPAGE)
  constexpr uintptr_t kHugePage = 2 << 20;
  const uintptr_t begin = (reinterpret_cast<uintptr_t>(lines) + kHugePage - 1) & -kHugePage;
  const uintptr_t end = reinterpret_cast<uintptr_t>(lines + count) & -kHugePage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

// [slab of taps][point]: what each tap of a branch counts for at each point.
std::vector<Line> tap_factors(const Scheme& scheme) {
  std::vector<Transform> transforms;
  for (const AxisScheme& axis : scheme.axes) transforms.emplace_back(axis.tile, axis.points());
  const int64_t points = volume(scheme.points);
  std::vector<Line> factors(ceil_div(volume(scheme.taps), kSlab) * points);
  for_each_index(scheme.points, [&](const Index& point) {
    for_each_index(scheme.taps, [&](const Index& tap) {
      double factor = 1;
      for (int i = 0; i < kAxes; ++i) factor *= transforms[i].taps[point[i]][tap[i]];
      const int64_t t = offset_of(tap, scheme.taps);
      factors[t / kSlab * points + offset_of(point, scheme.points)].channels[t % kSlab] = factor;
    });
  });
  return factors;
}

void add_segments(std::vector<Segment>& segments, int64_t first_slab, int64_t channels) {
  for (int64_t slab = 0; slab * kSlab < channels; ++slab) {
    segments.push_back({static_cast<int32_t>(first_slab + slab),
                        static_cast<int32_t>(channels_in_slab(slab, channels))});
  }
}

}  // namespace

Filter::Filter(const Kernels& loops, const Scheme& cut, const Channels& counts,
               const float* weights)
    : kernels(loops),
      scheme(cut),
      channels(counts),
      panel_(even_piece(channels.out_slabs(), kernels.panel)) {
  int64_t depth = 0;
  for_each_index(scheme.points, [&](const Index& at) {
    Point& point = points_.emplace_back();
    point.begin = depth;
    for_each_index(is_folded() ? Index{1, 1, 1} : scheme.branches, [&](const Index& branch) {
      if (!is_needed(branch, at)) return;
      add_segments(point.segments, offset_of(branch, scheme.branches) * slabs_staged(),
                   channels_staged());
      depth += channels_staged();
    });
    point.end = depth;
  });
  lines_.reset(new Line[channels.groups * lines_per_group()]);
  prefer_huge_pages(lines_.get(), channels.groups * lines_per_group());
  const std::vector<Line> factors = tap_factors(scheme);
  for (int64_t group = 0; group < channels.groups; ++group) {
    for (int64_t panel = 0; panel < panels(); ++panel)
      transform_panel(group, panel, weights, factors.data());
  }
}

bool Filter::is_needed(const Index& branch, const Index& point) const {
  for (int i = 0; i < kAxes && !is_folded(); ++i) {
    if (!scheme.axes[i].is_needed(branch[i], point[i])) return false;
  }
  return true;
}

int Filter::slabs_in(int64_t first_panel, int64_t last_panel) const {
  return std::min(last_panel * panel_, channels.out_slabs()) - first_panel * panel_;
}

Line* Filter::weights_of(int64_t group, int64_t point, int64_t panel) const {
  const Point& own = points_[point];
  return lines_.get() + group * lines_per_group() + own.begin * channels.out_slabs() +
         (own.end - own.begin) * panel * panel_;
}

// The transform is itself a product, of the factors and a branch's taps.
void Filter::transform_panel(int64_t group, int64_t panel, const float* weights,
                             const Line* factors) {
  const int slabs = slabs_in(panel, panel + 1);
  const int64_t points = volume(scheme.points), size = volume(scheme.kernel);
  const int64_t first = panel * panel_ * kSlab;
  const int64_t count = std::min<int64_t>(slabs * kSlab, channels.out - first);
  weights += (group * channels.out + first) * channels.in * size;

  std::vector<Segment> segments;
  add_segments(segments, 0, volume(scheme.taps));
  std::vector<Line> turned(kSlab * size * slabs), taps(volume(scheme.taps) * slabs),
      sums(slabs * points);
  std::vector<Line*> targets;
  for (int64_t point = 0; point < points; ++point)
    targets.push_back(weights_of(group, point, panel));

  for_each_index(scheme.branches, [&](const Index& branch) {
    for (int64_t channel = 0; channel < channels.in; ++channel) {
      if (channel % kSlab == 0) {
        kernels.region.move({turned.data(), slabs * kSlab, 1}, DType::kFloat,
                            {const_cast<float*>(weights + channel * size), 1, channels.in * size},
                            DType::kFloat,
                            {channels_in_slab(channel / kSlab, channels.in) * size, count});
      }
      for_each_index(scheme.taps, [&](const Index& tap) {
        Index at;
        bool is_inside = true;
        for (int i = 0; i < kAxes; ++i) {
          at[i] = scheme.axes[i].position(branch[i], tap[i]);
          is_inside &= at[i] < scheme.kernel[i];
        }
        const int64_t row = channel % kSlab * size + offset_of(at, scheme.kernel);
        for (int slab = 0; slab < slabs; ++slab) {
          taps[offset_of(tap, scheme.taps) * slabs + slab] =
              is_inside ? turned[row * slabs + slab] : Line{};
        }
      });
      kernels.multiply({sums.data(), factors, taps.data(), segments.data(),
                        segments.data() + segments.size(), points, slabs, slabs});
      for_each_index(scheme.points, [&](const Index& at) {
        if (!is_needed(branch, at)) return;
        const int64_t point = offset_of(at, scheme.points);
        for (int slab = 0; slab < slabs; ++slab) *targets[point]++ = sums[slab * points + point];
      });
    }
  });
}

void Filter::multiply(int64_t group, int64_t point, int64_t first, int64_t last, Line* sums,
                      const Line* cells, int64_t tiles, Claim claim) const {
  const std::vector<Segment>& segments = points_[point].segments;
  kernels.multiply({sums + first * panel_ * tiles, cells, weights_of(group, point, first),
                    segments.data(), segments.data() + segments.size(), tiles,
                    slabs_in(first, last), panel_, claim});
}

}  // namespace poolsmith::conv
