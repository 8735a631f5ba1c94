// A convolution's weights at the points of its transform, in the order that the products read them.
#pragma once

#include <memory>
#include <vector>

#include "conv/kernels.h"
#include "conv/scheme.h"

namespace poolsmith::conv {

struct Channels {
  int64_t groups, in, out;  // The last two count one group's.

  int64_t out_slabs() const { return ceil_div(out, kSlab); }
};

constexpr int64_t channels_in_slab(int64_t slab, int64_t channels) {
  return std::min<int64_t>(kSlab, channels - slab * kSlab);
}

class Filter {
 public:
  // `weights` is ONNX's [groups * out, in, kernel...].
  Filter(const Kernels& kernels, const Scheme& scheme, const Channels& channels,
         const float* weights);

  const Kernels& kernels;
  const Scheme scheme;
  const Channels channels;

  // A few channels, such as an image's, would leave most lanes empty. All branches then share
  // slabs.
  bool is_folded() const { return channels.in <= kSlab / 2 && volume(scheme.branches) > 1; }
  int64_t channels_staged() const {
    return channels.in * (is_folded() ? volume(scheme.branches) : 1);
  }
  int64_t slabs_staged() const { return ceil_div(channels_staged(), kSlab); }
  // Of the transformed input at one point.
  int64_t slabs_read() const {
    return slabs_staged() * (is_folded() ? 1 : volume(scheme.branches));
  }
  // Output channels are computed a panel of slabs at a time.
  int64_t panels() const { return ceil_div(channels.out_slabs(), panel_); }
  int64_t lines_per_group() const { return points_.back().end * channels.out_slabs(); }

  // For the panels from `first` up to `last`. `cells` and `sums` are those of this point, both
  // [slab][tile].
  void multiply(int64_t group, int64_t point, int64_t first, int64_t last, Line* sums,
                const Line* cells, int64_t tiles, Claim claim) const;

 private:
  struct Point {
    std::vector<Segment> segments;
    int64_t begin, end;  // Its channels, counted on from those of the points before it.
  };

  bool is_needed(const Index& branch, const Index& point) const;
  int slabs_in(int64_t first_panel, int64_t last_panel) const;
  Line* weights_of(int64_t group, int64_t point, int64_t panel) const;
  void transform_panel(int64_t group, int64_t panel, const float* weights, const Line* factors);

  const int panel_;
  std::vector<Point> points_;
  std::unique_ptr<Line[]> lines_;  // [group][point][panel][channel][slab]
};

}  // namespace poolsmith::conv
