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

inline Divisor<float> divisor_of(const PoolJob& job, const Axis& axis, int64_t window) {
  const float cells = job.divisor(axis, window);
  return {cells, 1 / cells};
}

// Two whole vectors may be loaded from any column. Between the edges all columns are alike, and the
// tables leave `skipped` of them out, from `first_inside` on.
template <class Real>
struct Divisors {
  const Real *column_cells, *column_reciprocals;
  const Divisor<Real>* rows;
  int64_t first_inside, skipped;

  // Whether the vectors from this column are those from `first_inside`.
  bool is_inside(int64_t i) const {
    return static_cast<uint64_t>(i - first_inside) <= static_cast<uint64_t>(skipped);
  }
  int64_t entry(int64_t i) const { return i - std::clamp<int64_t>(i - first_inside, 0, skipped); }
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
    const int64_t whole = job_.kind == PoolKind::kSum ? 1 : width.kernel;
    int64_t left = std::clamp(width.first_inside(), first, end);
    int64_t right = std::clamp(width.end_inside(), left, end);
    while (left > first && job_.divisor(width, left - 1) == whole) --left;
    while (right < end && job_.divisor(width, right) == whole) ++right;
    const int64_t inside = (right - left) * inner + (right == end ? kSlack : 0);
    first_inside_ = (left - first) * inner;
    skipped_ = std::max<int64_t>(inside - kSlack, 0);

    Real* entry = columns_.data();
    const auto add = [&](int64_t size, Real cells) {
      fill(entry, size, cells);
      fill(entry + size_, size, 1 / cells);
      entry += size;
    };
    for (int64_t w = first; w < left; ++w) add(inner, job_.divisor(width, w));
    add(inside - skipped_, whole);
    for (int64_t w = right; w < end; ++w) add(inner, job_.divisor(width, w));
    if (right < end) add(kSlack, whole);
  }

  // `slice` is the output's index along the depth.
  void set_rows(int64_t first, int64_t count, int64_t slice) {
    if (!needed_) return;
    const Axis& height = job_.geometry.height;
    const int64_t slices = job_.divisor(job_.geometry.depth, slice);
    const bool is_inside = first >= first_row_inside_ && first + count <= end_row_inside_;
    const int64_t start = is_inside ? first_row_inside_ : first;
    if (slices == slices_ && start == first_row_ && count == row_count_) return;
    slices_ = slices, first_row_ = start, row_count_ = count;
    const auto divisor = [&](Real cells) {
      return Divisor<Real>{slices * cells, 1 / (slices * cells)};
    };
    const Divisor<Real> whole = divisor(job_.kind == PoolKind::kSum ? 1 : height.kernel);
    for (int64_t y = first; y < first + count; ++y) {
      rows_.data()[y - first] =
          y >= first_row_inside_ && y < end_row_inside_ ? whole : divisor(job_.divisor(height, y));
    }
  }

  // `row` counts from the first that was set.
  Divisors<Real> from_row(int64_t row) {
    return {columns_.data(), columns_.data() + size_, rows_.data() + row * needed_, first_inside_,
            skipped_};
  }

 private:
  static constexpr int64_t kSlack = 2 * kLanes<Real>;
  const PoolJob& job_;
  const bool needed_;
  const int64_t size_;
  const int64_t first_row_inside_ = needed_ ? job_.geometry.height.first_inside() : 0;
  const int64_t end_row_inside_ = needed_ ? job_.geometry.height.end_inside() : 0;
  int64_t first_inside_ = 0, skipped_ = 0;
  int64_t slices_ = -1, first_row_ = 0, row_count_ = 0;
  Scratch<Real> columns_;
  Scratch<Divisor<Real>> rows_;
};

}  // namespace poolsmith::POOLSMITH_TARGET
