// Drives roll.h over a tensor, a cache-sized patch at a time.
#include "kernels/pool/finish.h"
#include "kernels/pool/roll.h"
#include "kernels/pool/rows.h"

namespace poolsmith::POOLSMITH_TARGET {
namespace {

constexpr int64_t kPatchBytes = 14 << 10;
constexpr int64_t kLeastRows = 12;  // A patch reads the last rows of the one above it again.

template <class In, class Sink>
struct Roller {
  using Kernel = void (*)(const PoolJob&, const Patch<In, Sink>&, int64_t column);
  Kernel inside, at_edge;
  int64_t lanes;
};

template <class Fold, class Reader, class Term, class Sink>
Roller<typename Reader::In, Sink> choose_roller(const PoolGeometry& g) {
  const auto roller = [](auto window) -> Roller<typename Reader::In, Sink> {
    using Window = decltype(window);
    return {roll<Fold, Reader, Term, Window, false>, roll<Fold, Reader, Term, Window, true>,
            kLanes<typename Fold::Acc>};
  };
  const int64_t size = g.width.kernel;
  const auto halving = [&](auto deep) {
    if (size == 2) return roller(Square<2, 2, deep>{});
    return g.width.pad_begin % 2 ? roller(Square<3, 2, deep, true>{})
                                 : roller(Square<3, 2, deep>{});
  };
  if constexpr (std::is_same_v<typename Reader::In, float> && std::is_same_v<Term, Itself>) {
    if (!g.depth.is_untouched()) return halving(std::true_type{});
    if (size == 5) return roller(Square<5, 1>{});
  }
  // Bytes have a reader for each stride.
  if constexpr (sizeof(typename Reader::In) > 1) {
    if (g.width.stride == 2) return halving(std::false_type{});
  }
  constexpr int kStride = kReaderStride<Reader>;
  return size == 2 ? roller(Square<2, kStride>{}) : roller(Square<3, kStride>{});
}

template <class In, class Sink>
class RollingPool {
  using Out = typename Sink::Out;

 public:
  RollingPool(const PoolJob& job, Roller<In, Sink> roller, Finish<Out> finish)
      : job_(job), roller_(roller), finish_(finish) {}

  void run(const Threads& threads, Redo& redo) const {
    const int64_t items = ceil_div(planes_, patch_planes_) * bands_;
    for_each_range(threads, items, task_count(items, g_.work()), redo.watch(),
                   [&](int64_t first, int64_t last) {
                     DivisorTables<typename Sink::Real> divisors(job_, Sink::kDivides, g_.width.out,
                                                                 patch_rows_);
                     divisors.set_columns(0, g_.width.out);
                     redo.run(
                         first, last, redo.items_per_reading(items),
                         [&](int64_t item) { return results_of(item); },
                         [&](int64_t from, int64_t to) { pool(from, to, divisors); });
                   });
  }

 private:
  int64_t choose_patch_rows() const {
    const int64_t most = std::max(rows_in_cache_, kLeastRows * g_.height.dilation);
    const int64_t bands = ceil_div(g_.height.out, most), items = planes_ * bands;
    // One or three items would leave a thread idle.
    const bool is_uneven = items < 4 && items % 2 && task_count(2, g_.work()) > 1;
    return ceil_div(g_.height.out, bands + is_uneven);
  }

  // Items are counted through groups of planes and bands of rows.
  Results results_of(int64_t item) const {
    const int64_t plane = item / bands_ * patch_planes_, row = item % bands_ * patch_rows_;
    const int64_t last_plane = std::min(plane + patch_planes_, planes_) - 1;
    return {(plane * g_.height.out + row) * out_row_,
            (last_plane * g_.height.out + std::min(row + patch_rows_, g_.height.out)) * out_row_};
  }

  void pool(int64_t first, int64_t last, DivisorTables<typename Sink::Real>& divisors) const {
    Scratch<Out> results(finish_ ? patch_planes_ * patch_rows_ * out_row_ : 0);
    int64_t plane = first / bands_ * patch_planes_, row = first % bands_ * patch_rows_;
    int64_t outer = plane / g_.depth.out, z = plane % g_.depth.out;
    for (int64_t item = first; item < last; ++item) {
      const int64_t planes = std::min(patch_planes_, planes_ - plane),
                    rows = std::min(patch_rows_, g_.height.out - row);
      const int64_t offset = (plane * g_.height.out + row) * out_row_,
                    count = planes * rows * out_row_;
      divisors.set_rows(row, rows, z);
      Patch<In, Sink> patch{Sink(job_, divisors.from_row(0)),
                            finish_ ? results.data() : static_cast<Out*>(job_.y.data) + offset,
                            planes, row, rows};
      patch.out_ahead = finish_ ? 0 : count;
      const Span slices = g_.depth.span(z);
      patch.slices = slices.count;
      roll_patch(patch, is_flat_ ? plane : outer * g_.depth.in + slices.first);
      if (finish_) finish_(job_, results.data(), count, offset);
      if ((row += rows) < g_.height.out) continue;
      row = 0;
      plane += planes;
      if (++z == g_.depth.out) z = 0, ++outer;
    }
  }

  void roll_patch(Patch<In, Sink>& patch, int64_t first_slice) const {
    const auto [begin, end] = g_.height.reach(patch.first_row, patch.first_row + patch.rows);
    const int64_t slice_size = g_.height.in * in_row_;
    patch.top = std::max<int64_t>(begin, 0);
    const int64_t offset = first_slice * slice_size + patch.top * in_row_;
    const int64_t size =
        (patch.planes - 1) * slice_size + (std::min(end, g_.height.in) - patch.top) * in_row_;
    patch.cells = static_cast<const In*>(job_.x.data) + offset;
    patch.slice_step = g_.depth.dilation * slice_size;
    patch.cells_ahead = patch.first_row + patch.rows < g_.height.out
                            ? patch.rows * g_.height.stride * in_row_
                            : patch.planes * g_.depth.stride * slice_size - patch.top * in_row_;
    if (offset >= margin_ &&
        offset + (patch.slices - 1) * patch.slice_step + size + margin_ <= g_.input_elements()) {
      return roll_columns(patch);
    }
    // At the ends of the tensor there are no neighbours to run into, so a copy gets margins.
    Scratch<In> copy(patch.slices * size + 2 * margin_);
    In* const cells = copy.data() + margin_;
    std::fill_n(copy.data(), margin_, In{});
    std::fill_n(cells + patch.slices * size, margin_, In{});
    for (int64_t z = 0; z < patch.slices; ++z)
      std::copy_n(patch.cells + z * patch.slice_step, size, cells + z * size);
    patch.cells = cells;
    patch.slice_step = size;
    roll_columns(patch);
  }

  void roll_columns(const Patch<In, Sink>& patch) const {
    const int64_t lanes = roller_.lanes;
    for (int64_t next = 0; next < out_row_; next += lanes) {
      const int64_t column = std::max<int64_t>(0, std::min(next, out_row_ - lanes));
      const bool is_inside = column >= first_inside_ && column + lanes <= end_inside_;
      (is_inside ? roller_.inside : roller_.at_edge)(job_, patch, column);
    }
  }

  const PoolJob& job_;
  const Roller<In, Sink> roller_;
  const Finish<Out> finish_;
  const PoolGeometry& g_ = job_.geometry;
  const bool is_flat_ = g_.depth.is_untouched();
  const int64_t in_row_ = g_.width.in * g_.inner, out_row_ = g_.width.out * g_.inner;
  const int64_t first_inside_ = g_.width.first_inside() * g_.inner,
                end_inside_ = g_.width.end_inside() * g_.inner;
  const int64_t margin_ = g_.width.extent() * g_.inner + 3 * roller_.lanes;
  const int64_t planes_ = g_.outer * g_.depth.out;
  const int64_t rows_in_cache_ = kPatchBytes / (sizeof(In) * in_row_ * g_.height.stride);
  const int64_t patch_rows_ = choose_patch_rows(), bands_ = ceil_div(g_.height.out, patch_rows_);
  const int64_t patch_planes_ =
      is_flat_ && bands_ == 1 ? std::clamp<int64_t>(rows_in_cache_ / g_.height.out, 1, planes_) : 1;
};

template <class Fold, class Reader, class Term, class Sink>
bool pool_rolling(const PoolJob& job, const Threads& threads,
                  Finish<typename Sink::Out> finish = nullptr, Watch watch = kWatchNothing) {
  const auto roller = choose_roller<Fold, Reader, Term, Sink>(job.geometry);
  const auto fast = [&](const PoolJob&, const Threads&, Redo& redo) {
    RollingPool<typename Reader::In, Sink>(job, roller, finish).run(threads, redo);
  };
  return in_two_rounds(job, threads, watch, fast, separable_f64);
}

template <class Reader>
bool roll_reals(const PoolJob& job, const Threads& threads) {
  const Finish<float> finish = real_finish<float>(job);
  return job.adds() ? pool_rolling<Add<float>, Reader, Itself, Mean<float>>(job, threads, finish,
                                                                            kWatchValues)
                    : pool_rolling<Max<float>, Reader, Itself, AsIs<float>>(job, threads, finish,
                                                                            kWatchValues);
}

template <class ReadSteps, class ReadKeys>
bool roll_bytes(const PoolJob& job, const Threads& threads) {
  using Key = Lane<std::invoke_result_t<ReadKeys, const uint8_t*, Whole>>;
  return job.adds() ? pool_rolling<Add<int16_t>, ReadSteps, Itself, CodeMean>(job, threads)
                    : pool_rolling<Max<Key>, ReadKeys, Itself, Bytes<ReadKeys>>(job, threads);
}

}  // namespace

bool rolling_f32(const PoolJob& job, const Threads& threads) {
  using ReadFloats = ReadNumbers<float, float>;
  if (job.x.type == DType::kHalf) return roll_reals<ReadHalves<float>>(job, threads);
  if (job.power.is_identity()) return roll_reals<ReadFloats>(job, threads);
  return pool_rolling<Add<float>, ReadFloats, Squared, Rooted<Mean<float>>>(job, threads, nullptr,
                                                                            kWatchPowers);
}

bool rolling_u8(const PoolJob& job, const Threads& threads) {
  return job.geometry.width.stride == 1 ? roll_bytes<ReadCodes<int16_t>, ReadByteKeys>(job, threads)
                                        : roll_bytes<ReadEvenCodes, ReadEvenKeys>(job, threads);
}

}  // namespace poolsmith::POOLSMITH_TARGET
