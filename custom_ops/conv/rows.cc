#include "conv/rows.h"

#include <algorithm>

namespace poolsmith::conv {
namespace {

constexpr int64_t kZero = -1;
constexpr int64_t kJoinedCells = 128;

// The cell that gives its value to a position of the padded axis, or kZero.
int64_t source_of(int64_t position, const Axis& axis, PadMode mode) {
  if (position >= 0 && position < axis.in) return position;
  if (mode == PadMode::kZeros || position >= axis.in + axis.pad_end) return kZero;
  if (mode == PadMode::kEdge || axis.in == 1) return position < 0 ? 0 : axis.in - 1;
  const int64_t period = mode == PadMode::kWrap ? axis.in : 2 * (axis.in - 1);
  const int64_t phase = (position % period + period) % period;
  return phase < axis.in ? phase : period - phase;
}

// Of `count` cells from `first` on, a stride apart, those in [begin, end) are not padding.
struct Inside {
  Inside(const Axis& axis, int64_t first, int64_t stride, int64_t count)
      : begin(std::min(count, ceil_div(std::max<int64_t>(0, -first), stride))),
        end(std::clamp(ceil_div(std::max<int64_t>(0, axis.in - first), stride), begin, count)) {}

  const int64_t begin, end;
};

}  // namespace

RowReader::RowReader(const Job& job, const Filter& filter, const Band& band, int64_t cells)
    : job_(job),
      filter_(filter),
      band_(band),
      pitch_(pitch_for(cells)),
      buffers_(job.prologue.is_empty() ? 0 : (job.prologue.buffers() + 1) * kSlab * pitch_) {}

// False if the whole row is zeros.
bool RowReader::find_row(Place& place, const Index& start) const {
  for (int i = 0; i < kWidth; ++i) place.cell[i] = source_of(start[i], job_.axes[i], job_.pad_mode);
  return place.cell[0] != kZero && place.cell[1] != kZero;
}

// Its rows are channels, and it lasts until the next call.
region::Strip RowReader::mapped(Place place, int64_t first, region::Extent extent) const {
  place.cell[kWidth] = first;
  const int64_t plane = volume(job_.in()), channels = filter_.channels.groups * filter_.channels.in;
  const float* const x = job_.x + (place.batch * channels + place.channel) * plane;
  const region::Strip row{const_cast<float*>(x + offset_of(place.cell, job_.in())), plane, 1};
  if (job_.prologue.is_empty()) return row;
  const region::Strip result{buffers_.data(), pitch_, 1};
  job_.prologue.run(filter_.kernels.region, result, row, place, extent,
                    buffers_.data() + kSlab * pitch_, pitch_);
  return result;
}

void RowReader::read(Line* to, int64_t slab, const Index& start, int64_t count) const {
  Place place{band_.batch, band_.group * filter_.channels.in + slab * kSlab, {}};
  if (!find_row(place, start)) return void(std::fill_n(to, count, Line{}));
  const int64_t first = start[kWidth], channels = channels_in_slab(slab, filter_.channels.in);
  const auto turn = [&](Line* lines, int64_t cell, int64_t cells) {
    const region::Strip row = mapped(place, cell, {channels, cells});
    filter_.kernels.region.move({lines, kSlab, 1}, DType::kFloat, {row.data, 1, row.row_stride},
                                DType::kFloat, {cells, channels});
  };
  const Inside inside(job_.axes[kWidth], first, 1, count);
  if (inside.begin < inside.end)
    turn(to + inside.begin, first + inside.begin, inside.end - inside.begin);
  const auto pad = [&](int64_t i) {
    const int64_t source = source_of(first + i, job_.axes[kWidth], job_.pad_mode);
    if (source == kZero) {
      to[i] = {};
    } else if (source >= first + inside.begin && source < first + inside.end) {
      to[i] = to[source - first];
    } else {
      turn(to + i, source, 1);
    }
  };
  for (int64_t i = 0; i < inside.begin; ++i) pad(i);
  for (int64_t i = inside.end; i < count; ++i) pad(i);
}

void RowReader::read_channel(float* to, int64_t channel, const Index& start, int64_t count) const {
  const Axis& width = job_.axes[kWidth];
  Place place{band_.batch, band_.group * filter_.channels.in + channel, {}};
  if (!find_row(place, start)) return void(std::fill_n(to, count, 0.0f));
  const int64_t first = start[kWidth], stride = width.stride;
  const auto cells = [&](int64_t cell, int64_t span) {
    return static_cast<float*>(mapped(place, cell, {1, span}).data);
  };
  const Inside inside(width, first, stride, count);
  if (const int64_t size = inside.end - inside.begin) {
    float* const from = cells(first + inside.begin * stride, (size - 1) * stride + 1);
    filter_.kernels.region.move({to + inside.begin, 0, 1}, DType::kFloat, {from, 0, stride},
                                DType::kFloat, {1, size});
  }
  const auto pad = [&](int64_t i) {
    const int64_t source = source_of(first + i * stride, width, job_.pad_mode);
    to[i] = source == kZero ? 0 : *cells(source, 1);
  };
  for (int64_t i = 0; i < inside.begin; ++i) pad(i);
  for (int64_t i = inside.end; i < count; ++i) pad(i);
}

RowWriter::RowWriter(const Job& job, const Filter& filter, const Band& band, int64_t slab,
                     int64_t cells)
    : job_(job),
      filter_(filter),
      place_{band.batch, band.group * filter.channels.out + slab * kSlab, {}},
      channels_(channels_in_slab(slab, filter.channels.out)),
      pitch_(pitch_for(std::max(kJoinedCells, cells))),
      buffers_((job.epilogue.buffers() + 1) * kSlab * pitch_) {}

region::Strip RowWriter::output_at(const Index& cell) const {
  const int64_t plane = volume(job_.out()),
                channels = filter_.channels.groups * filter_.channels.out;
  return {job_.y + (place_.batch * channels + place_.channel) * plane + offset_of(cell, job_.out()),
          plane, 1};
}

void RowWriter::write(Line* lines, const Index& start, int64_t count) {
  const bool follows =
      offset_of(start, job_.out()) == offset_of(place_.cell, job_.out()) + waiting_;
  if (!follows || !job_.epilogue.joins_rows() || waiting_ + count > kJoinedCells) flush();
  if (!waiting_) place_.cell = start;
  const region::Strip to = job_.epilogue.is_empty()
                               ? output_at(start)
                               : region::Strip{buffers_.data() + waiting_, pitch_, 1};
  filter_.kernels.region.move(to, DType::kFloat, {lines, 1, kSlab}, DType::kFloat,
                              {channels_, count});
  if (!job_.epilogue.is_empty()) waiting_ += count;
}

void RowWriter::flush() {
  if (!waiting_) return;
  job_.epilogue.run(filter_.kernels.region, output_at(place_.cell), {buffers_.data(), pitch_, 1},
                    place_, {channels_, waiting_}, buffers_.data() + kSlab * pitch_, pitch_);
  waiting_ = 0;
}

}  // namespace poolsmith::conv
