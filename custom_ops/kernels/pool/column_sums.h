// The vertical half of a running mean: the sum of each column moves down the plane, in 16 bits.
#pragma once

#include "plan/geometry/window.h"
#include "simd/convert.h"
#include "simd/memory.h"

namespace poolsmith::POOLSMITH_TARGET {

// Some columns of the slices that a plane of windows covers.
template <class Byte>
struct ColumnsOfCodes {
  const Byte* cells;  // Row 0 of the first slice.
  int64_t columns, row_size, slices, slice_step;
  int zero_point;
};

// `count` rows of windows, `stride` rows apart, that all gain and lose as many rows.
struct Descent {
  int64_t count, stride;
  Span entering, leaving;  // For the first of them.
  const int16_t* before;   // The sums of the row before, or null if each row starts afresh.
  int16_t* sums;           // One of these rows may be `before`.
  int64_t pitch;
};

// Sums are in steps from the zero point, so that padding is 0.
template <class Byte>
void descend(const ColumnsOfCodes<Byte>& given, const Descent& descent) {
  using Sums = Vec<uint16_t>;  // Unsigned, as a sum may wrap on its way.
  constexpr int L = kLanes<int16_t>;
  const ColumnsOfCodes<Byte> x = given;
  const Descent d = descent;
  const Byte* const in = x.cells + d.entering.first * x.row_size;
  const int64_t to_leaving = (d.leaving.first - d.entering.first) * x.row_size;

  const auto columns = [&](int64_t count, bool goes_on, int64_t slices, int64_t ins,
                           int64_t outs) POOLSMITH_INLINE_LAMBDA {
    const uint16_t zero_points = (outs - ins) * slices * x.zero_point;
    const auto before = [&](int64_t i) POOLSMITH_INLINE_LAMBDA {
      return goes_on ? (Sums)Whole::load(d.before + i) : Sums{};
    };
    const auto go_down = [&](int64_t i, auto at, Sums total) POOLSMITH_INLINE_LAMBDA {
      const auto read = [&](const Byte* from) POOLSMITH_INLINE_LAMBDA {
        return (Sums)convert<int16_t>(at.template load_lanes<L>(from));
      };
      const Byte* cells = in + i;
      int16_t* sums = d.sums + i;
      for (int64_t left = count;; cells += d.stride * x.row_size, sums += d.pitch) {
        Sums change = splat(zero_points);
        for (int64_t z = 0; z < slices; ++z) {
          const Byte* const slice = cells + z * x.slice_step;
#pragma GCC unroll 2
          for (int64_t y = 0; y < ins; ++y) change += read(slice + y * x.row_size);
#pragma GCC unroll 2
          for (int64_t y = 0; y < outs; ++y) change -= read(slice + to_leaving + y * x.row_size);
        }
        total = goes_on ? total + change : change;
        Whole::store(sums, (Vec<int16_t>)at.keep(total, Sums{}));
        if (--left == 0) return;
      }
    };
    if (x.columns < L) return go_down(0, Partial{static_cast<int>(x.columns)}, before(0));
    // The last vector overlaps the one before it, and so is read first.
    const Sums last = before(x.columns - L);
    for (int64_t i = 0; i < x.columns - L; i += L) go_down(i, Whole{}, before(i));
    go_down(x.columns - L, Whole{}, last);
  };

  const auto are = [&](int ins, int outs) {
    return x.slices == 1 && d.entering.count == ins && d.leaving.count == outs;
  };
  // The common cases get loops of their own. Long rows come one at a time.
  if (!d.before && are(1, 0) && d.count == 1) return columns(1, false, 1, 1, 0);
  if (!d.before && are(1, 0)) return columns(d.count, false, 1, 1, 0);
  if (!d.before) return columns(d.count, false, x.slices, d.entering.count, 0);
  if (are(1, 1) && d.count == 1) return columns(1, true, 1, 1, 1);
  if (are(1, 1)) return columns(d.count, true, 1, 1, 1);
  if (are(1, 0)) return columns(d.count, true, 1, 1, 0);
  if (are(0, 1)) return columns(d.count, true, 1, 0, 1);
  if (are(2, 2)) return columns(d.count, true, 1, 2, 2);
  columns(d.count, true, x.slices, d.entering.count, d.leaving.count);
}

// The sums of the columns of one row of windows after another.
template <class Byte>
class ColumnSums {
 public:
  explicit ColumnSums(const Axis& height) : height_(height) {}

  void enter(const ColumnsOfCodes<Byte>& plane) { x_ = plane, held_ = {}; }

  // Rows [first, last) of the windows, `pitch` apart. The sums of the call before must be intact.
  void write(int64_t first, int64_t last, int16_t* sums, int64_t pitch) {
    for (int64_t count; first < last; first += count, sums += count * pitch) {
      const Span rows = height_.span(first);
      // Where most rows have changed, it is quicker to start afresh.
      const bool goes_on = 2 * (rows.first - held_.first) < held_.count;
      const bool repeats =
          goes_on || (2 * height_.stride >= height_.kernel && rows.count == height_.kernel);
      count = repeats && !height_.adaptive ? end_of_alike(first, last) - first : 1;
      const int64_t next = goes_on ? held_.first + held_.count : rows.first;
      descend(x_, {count,
                   height_.stride,
                   {next, rows.first + rows.count - next},
                   {held_.first, goes_on ? rows.first - held_.first : 0},
                   goes_on ? latest_ : nullptr,
                   sums,
                   pitch});
      held_ = height_.span(first + count - 1);
      latest_ = sums + (count - 1) * pitch;
    }
  }

 private:
  // A stride of rows leaves each window from some point on, and as many enter up to some point.
  // The window at such a point may lose or gain fewer.
  int64_t end_of_alike(int64_t first, int64_t last) const {
    for (const int64_t point : {first_leaving_, end_entering_}) {
      if (first == point && height_.stride > 1) return first + 1;
      if (first < point) last = std::min(last, point);
    }
    return last;
  }

  const Axis height_;
  const int64_t first_leaving_ = height_.pad_begin / height_.stride + 1;
  const int64_t end_entering_ =
      (height_.in + height_.pad_begin - height_.kernel) / height_.stride + 1;
  ColumnsOfCodes<Byte> x_{};
  Span held_{};  // The rows that are summed in `latest_`.
  const int16_t* latest_ = nullptr;
};

}  // namespace poolsmith::POOLSMITH_TARGET
