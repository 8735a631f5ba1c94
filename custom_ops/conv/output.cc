#include "conv/output.h"

#include <algorithm>
#include <cmath>

#include "conv/rows.h"

namespace poolsmith::conv {
namespace {

// A result is a sum of its tile's products, and inherits their rounding errors. If they are this
// many times its size, taken over the channels, it has lost too many digits. An outlier elsewhere
// in the tile does that, and so does any data beside a window of zeros.
constexpr float kMostCancellation = 64;

constexpr int map_named(std::string_view name, int row = 0) {
  return name == region::kMaps[row].name ? row : map_named(name, row + 1);
}
constexpr int kMin = map_named("min");

// The results of one band, and how they lie in scratch: [depth][height][cell].
class Results {
 public:
  Results(const Job& job, const Filter& filter, const Band& band)
      : job_(job),
        filter_(filter),
        band_(band),
        width_(filter.scheme.axes[kWidth]),
        depth_(filter.scheme.points[0]),
        height_(filter.scheme.points[1]),
        cells_(band.tiles() * width_.tile),
        pitch_(cells_ | 1),
        rows_(depth_ * height_ * pitch_),
        peaks_(band.tiles()),
        energies_(band.tiles() + depth_ * height_ * pitch_) {
    std::fill_n(energies_.data(), band.tiles() + depth_ * height_ * pitch_, 0.0f);
    for (int i = 0; i < kWidth; ++i) {
      const Axis& axis = job.axes[i];
      inside_[i] =
          std::min(filter.scheme.tile[i], ceil_div(axis.out - band.origin[i], axis.dilation));
    }
  }

  void compute(int64_t slab, const Spectrum& products) {
    const Kernels& kernels = filter_.kernels;
    const Index& tile = filter_.scheme.tile;
    Line* const rows = rows_.data();
    std::fill_n(peaks_.data(), band_.tiles(), Line{});
    const Kernels::Pass along_width = kernels.to_results(width_.tile, width_.points());
    for (int64_t row = 0; row < depth_ * height_; ++row) {
      Line* const from =
          products.lines + row * width_.points() * products.point_step + slab * products.tiles;
      along_width({rows + row * pitch_, band_.length, width_.tile * band_.length},
                  {from, products.point_step, band_.length}, {band_.runs, band_.length},
                  peaks_.data());
    }
    const Lattice across_rows{rows, pitch_, height_ * pitch_},
        across_planes{rows, height_ * pitch_, pitch_};
    if (height_ > 1)
      kernels.to_results(tile[1], height_)(across_rows, across_rows, {depth_, cells_}, nullptr);
    if (depth_ > 1)
      kernels.to_results(tile[0], depth_)(across_planes, across_planes, {inside_[1], cells_},
                                          nullptr);

    kernels.add_energies(energies_.data(), peaks_.data(), band_.tiles());
    for (int64_t plane = 0; plane < inside_[0]; ++plane) {
      const int64_t first = plane * height_ * pitch_;
      kernels.add_energies(result_energies() + first, rows + first,
                           inside_[1] * pitch_ - (pitch_ - cells_));
    }
  }

  void write(int64_t slab) const {
    const Axis& width = job_.axes[kWidth];
    RowWriter writer(job_, filter_, band_, slab, cells_);
    for_each_index(inside_, [&](const Index& row) {
      Index start;
      for (int i = 0; i < kWidth; ++i) start[i] = band_.origin[i] + row[i] * job_.axes[i].dilation;
      const auto stretch = [&](int64_t first, int64_t offset, int64_t count) {
        start[kWidth] = band_.origin[kWidth] + offset;
        count = std::min(count, width.out - start[kWidth]);
        if (count > 0) writer.write(rows_.data() + start_of(row) + first, start, count);
      };
      for_each_stretch(band_, width.dilation, band_.runs * width_.tile, stretch);
    });
    writer.flush();
  }

  // NaN and infinity count too: a tile spreads them to windows that do not hold them.
  void judge(float* levels) const {
    float* const least = result_energies();
    for_each_index(inside_, [&](const Index& row) {
      const region::Strip so_far{least, 0, 1}, own{least + start_of(row), 0, 1};
      const region::Strip both[] = {so_far, own};
      if (own.data != least) filter_.kernels.region.maps[kMin](so_far, both, so_far, {1, cells_});
    });
    const Axis& width = job_.axes[kWidth];
    const int64_t tile = width_.tile, length = band_.length, dilation = width.dilation;
    const float* peak = energies_.data();
    for (int64_t step = 0; step < band_.runs * tile; step += tile) {
      for (int64_t lane = 0; lane < length; ++lane) {
        const float energy = *peak++, enough = energy / (kMostCancellation * kMostCancellation);
        int64_t left = width.out - band_.origin[kWidth] - step * dilation - lane;
        float level = left <= 0 ? 0 : energy < INFINITY ? std::sqrt(energy) : INFINITY;
        for (int64_t i = step; i < step + tile && left > 0; ++i, left -= dilation)
          level = least[i * length + lane] >= enough ? level : INFINITY;
        *levels++ = level;
      }
    }
  }

 private:
  int64_t start_of(const Index& row) const { return (row[0] * height_ + row[1]) * pitch_; }
  float* result_energies() const { return energies_.data() + band_.tiles(); }

  const Job& job_;
  const Filter& filter_;
  const Band& band_;
  const AxisScheme& width_;
  const int64_t depth_, height_, cells_, pitch_;
  Index inside_{1, 1, 1};  // The rows that do not overhang the output.
  const Scratch<Line> rows_, peaks_;
  const Scratch<float> energies_;  // Of each tile's largest products, then of each result.
};

}  // namespace

void transform_output(const Job& job, const Filter& filter, const Band& band, int64_t first,
                      int64_t last, const Spectrum& products, float* levels) {
  Results results(job, filter, band);
  for (int64_t slab = first; slab < last; ++slab) {
    results.compute(slab, products);
    results.write(slab);
  }
  results.judge(levels);
}

}  // namespace poolsmith::conv
