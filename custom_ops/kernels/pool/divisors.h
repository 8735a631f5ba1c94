// How many cells each window of a mean divides by: a factor for its column times one for its row.
#pragma once

#include "plan/jobs.h"
#include "plan/scratch.h"
#include "simd/memory.h"

namespace poolsmith::POOLSMITH_TARGET {

template <class T>
struct Divisor {
  T cells, reciprocal;
};

// Whole vectors may be loaded from any column.
template <class Real>
struct Divisors {
  const Real *column_cells, *column_reciprocals;
  const Divisor<Real>* rows;
};

template <class Real>
class DivisorTables {
 public:
  // With `needed` false, the tables hold nothing and cost nothing.
  DivisorTables(const PoolJob& job, bool needed, int64_t most_columns, int64_t most_rows)
      : job_(job),
        needed_(needed),
        size_(needed ? round_up(most_columns * job.geometry.inner + kSlack, kSlack) : 0),
        columns_(2 * size_),
        rows_(needed ? most_rows : 0) {}

  void set_columns(int64_t first, int64_t count) {
    if (!needed_) return;
    const Axis& width = job_.geometry.width;
    const int64_t inner = job_.geometry.inner, end = first + count;
    const auto set = [&](int64_t from, int64_t size, Real cells) {
      fill(columns_.data() + from, size, cells);
      fill(columns_.data() + size_ + from, size, 1 / cells);
    };
    const auto set_each = [&](int64_t from, int64_t to) {
      for (int64_t w = from; w < to; ++w) set((w - first) * inner, inner, job_.divisor(width, w));
    };
    set(0, count * inner + kSlack, job_.kind == PoolKind::kSum ? 1 : width.kernel);
    set_each(first, std::min(width.first_inside(), end));
    set_each(std::max(width.end_inside(), first), end);
  }

  // `slice` is the output's index along the depth.
  void set_rows(int64_t first, int64_t count, int64_t slice) {
    if (!needed_) return;
    const Axis& height = job_.geometry.height;
    const int64_t slices = job_.divisor(job_.geometry.depth, slice);
    if (slices == slices_ && first == first_row_) return;
    slices_ = slices;
    first_row_ = first;
    const auto divisor = [&](Real cells) {
      return Divisor<Real>{slices * cells, 1 / (slices * cells)};
    };
    const Divisor<Real> whole = divisor(job_.kind == PoolKind::kSum ? 1 : height.kernel);
    for (int64_t y = first; y < first + count; ++y) {
      rows_.data()[y - first] =
          y >= first_inside_ && y < end_inside_ ? whole : divisor(job_.divisor(height, y));
    }
  }

  // `row` counts from the first that was set.
  Divisors<Real> from_row(int64_t row) {
    return {columns_.data(), columns_.data() + size_, rows_.data() + row * needed_};
  }

 private:
  static constexpr int64_t kSlack = 2 * kLanes<Real>;
  const PoolJob& job_;
  const bool needed_;
  const int64_t size_;
  const int64_t first_inside_ = needed_ ? job_.geometry.height.first_inside() : 0;
  const int64_t end_inside_ = needed_ ? job_.geometry.height.end_inside() : 0;
  int64_t slices_ = -1, first_row_ = -1;
  Scratch<Real> columns_;
  Scratch<Divisor<Real>> rows_;
};

}  // namespace poolsmith::POOLSMITH_TARGET
