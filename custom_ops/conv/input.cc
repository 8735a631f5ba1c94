#include "conv/input.h"

#include <algorithm>

#include "conv/rows.h"

namespace poolsmith::conv {
namespace {

// The cells of one slab that a band reads, and how they lie in scratch: [depth][height][cell].
class Cells {
 public:
  Cells(const Job& job, const Filter& filter, const Band& band, int64_t slab)
      : job_(job),
        filter_(filter),
        band_(band),
        slab_(slab),
        width_(filter.scheme.axes[kWidth]),
        depth_(filter.scheme.points[0]),
        height_(filter.scheme.points[1]),
        stride_(filter.is_folded() ? 1 : width_.stride),
        steps_((band.runs * width_.tile - 1) * stride_ + 1 +
               (filter.is_folded() ? width_.taps - 1
                                   : width_.position(width_.branches() - 1, width_.taps - 1))),
        pitch_(steps_ * band.length | 1),  // Rows a multiple of 4 KB apart would evict each other.
        rows_(depth_ * height_ * pitch_),
        reader_(job, filter, band, steps_ * band.length * width_.stride) {}

  // The branches along the width lie within the same rows, so one reading serves them all.
  void transform_branches(const Spectrum& spectrum) {
    // No product reads unused lanes, but subnormal leftovers there would slow the transforms.
    if (channels_in_slab(slab_, filter_.channels.in) < kSlab)
      std::fill_n(rows_.data(), depth_ * height_ * pitch_, Line{});
    const Index& branches = filter_.scheme.branches;
    for_each_index({branches[0], branches[1], 1}, [&](Index branch) {
      for_each_row(branch, [&](int64_t cell, const Index& start, int64_t count) {
        reader_.read(rows_.data() + cell, slab_, start, count);
      });
      transform_across_rows();
      for (; branch[kWidth] < branches[kWidth]; ++branch[kWidth]) {
        const int64_t slab = offset_of(branch, branches) * filter_.slabs_staged() + slab_;
        transform_along_rows(width_.position(branch[kWidth], 0), slab, spectrum);
      }
    });
  }

  // Each lane is one channel of one branch. They are gathered one by one, and turned together.
  void transform_folded(const Spectrum& spectrum) {
    const int64_t cells = depth_ * height_ * pitch_, lane_step = pitch_for(cells);
    const int64_t used = channels_in_slab(slab_, filter_.channels_staged());
    const Scratch<float> lanes(kSlab * lane_step);
    std::fill(lanes.data() + used * lane_step, lanes.data() + kSlab * lane_step, 0.0f);
    int64_t lane = -slab_ * kSlab;
    for_each_index(filter_.scheme.branches, [&](const Index& branch) {
      for (int64_t channel = 0; channel < filter_.channels.in; ++channel, ++lane) {
        if (lane < 0 || lane >= kSlab) continue;
        for_each_row(branch, [&](int64_t cell, const Index& start, int64_t count) {
          reader_.read_channel(lanes.data() + lane * lane_step + cell, channel, start, count);
        });
      }
    });
    filter_.kernels.region.move({rows_.data(), kSlab, 1}, DType::kFloat,
                                {lanes.data(), 1, lane_step}, DType::kFloat, {cells, kSlab});
    transform_across_rows();
    transform_along_rows(0, slab_, spectrum);
  }

 private:
  // Calls body(cell, position in the padded input, count) on each stretch of each row of a branch.
  template <class F>
  void for_each_row(const Index& branch, const F& body) const {
    Index corner;
    for (int i = 0; i < kAxes; ++i) {
      const Axis& axis = job_.axes[i];
      corner[i] = axis.start(band_.origin[i]) +
                  filter_.scheme.axes[i].position(branch[i], 0) * axis.dilation;
    }
    for_each_index({depth_, height_, 1}, [&](const Index& row) {
      Index start = corner;
      for (int i = 0; i < kWidth; ++i)
        start[i] += row[i] * job_.axes[i].stride * job_.axes[i].dilation;
      const int64_t cell = (row[0] * height_ + row[1]) * pitch_;
      const auto stretch = [&](int64_t first, int64_t offset, int64_t count) {
        body(cell + first, Index{start[0], start[1], start[kWidth] + offset}, count);
      };
      for_each_stretch(band_, job_.axes[kWidth].dilation, steps_, stretch);
    });
  }

  void transform_across_rows() const {
    const Kernels& kernels = filter_.kernels;
    const int64_t cells = steps_ * band_.length;
    const Lattice planes{rows_.data(), height_ * pitch_, pitch_};
    const Lattice rows{rows_.data(), pitch_, height_ * pitch_};
    if (depth_ > 1) kernels.to_points(depth_)(planes, planes, {height_, cells}, nullptr);
    if (height_ > 1) kernels.to_points(height_)(rows, rows, {depth_, cells}, nullptr);
  }

  void transform_along_rows(int64_t first_step, int64_t slab, const Spectrum& spectrum) const {
    const Kernels::Pass pass = filter_.kernels.to_points(width_.points());
    const int64_t step = stride_ * band_.length;
    Lattice from{rows_.data() + first_step * band_.length, step, width_.tile * step};
    Lattice to{spectrum.lines + slab * spectrum.tiles, spectrum.point_step, band_.length};
    for (int64_t row = 0; row < depth_ * height_; ++row) {
      pass(to, from, {band_.runs, band_.length}, nullptr);
      from.data += pitch_;
      to.data += width_.points() * spectrum.point_step;
    }
  }

  const Job& job_;
  const Filter& filter_;
  const Band& band_;
  const int64_t slab_;
  const AxisScheme& width_;
  const int64_t depth_, height_;
  const int64_t stride_, steps_, pitch_;  // A step is one run of `band_.length` cells.
  const Scratch<Line> rows_;
  const RowReader reader_;
};

}  // namespace

void transform_input(const Job& job, const Filter& filter, const Band& band, int64_t slab,
                     const Spectrum& spectrum) {
  Cells cells(job, filter, band, slab);
  filter.is_folded() ? cells.transform_folded(spectrum) : cells.transform_branches(spectrum);
}

}  // namespace poolsmith::conv
