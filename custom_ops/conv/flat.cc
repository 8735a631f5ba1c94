#include "conv/flat.h"

#include <algorithm>

#include "conv/rows.h"

namespace poolsmith::conv {

bool is_flat(const Job& job, const Channels& channels, int64_t image) {
  const auto is_padded = [](const Axis& axis) { return axis.pad_begin || axis.pad_end; };
  if (job.pad_mode == PadMode::kZeros && std::any_of(job.axes.begin(), job.axes.end(), is_padded))
    return false;
  const int64_t plane = volume(job.in()), count = channels.groups * channels.in;
  for (int64_t channel = 0; channel < count; ++channel) {
    const float* const x = job.x + (image * count + channel) * plane;
    if (!std::all_of(x, x + plane, [&](float cell) { return cell == *x; })) return false;
  }
  return job.prologue.treats_cells_alike();
}

void write_flat(const Job& job, const Filter& filter, int64_t image, const float* sums) {
  constexpr int64_t kCells = 64;
  const Channels& channels = filter.channels;
  const Index out = job.out();
  const Scratch<Line> lines(kCells);
  for (int64_t group = 0; group < channels.groups; ++group) {
    for (int64_t slab = 0; slab < channels.out_slabs(); ++slab) {
      Line line{};
      std::copy_n(sums + group * channels.out + slab * kSlab, channels_in_slab(slab, channels.out),
                  line.channels);
      std::fill_n(lines.data(), kCells, line);
      RowWriter writer(job, filter, {group, image, {}, 0, 0}, slab, kCells);
      for_each_index({out[0], out[1], ceil_div(out[kWidth], kCells)}, [&](Index start) {
        start[kWidth] *= kCells;
        writer.write(lines.data(), start, std::min(kCells, out[kWidth] - start[kWidth]));
      });
      writer.flush();
    }
  }
}

}  // namespace poolsmith::conv
