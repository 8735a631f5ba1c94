// Wide windows on small images with their channels last. Along either axis, a window is a suffix of
// the cells before a pivot and a prefix of those behind it (van Herk, Gil and Werman). That takes
// three steps for a cell, whatever the window, and none for the padding.
#include "kernels/pool/plain.h"

namespace poolsmith::POOLSMITH_TARGET {
namespace {

constexpr int kChains = 4;  // Lines of windows that are folded side by side, to hide the latency.

// Calls write(window, chain, result) for the windows on lines whose cells are read(cell, chain).
// `suffixes` has room for one more than the longest window, and starts with identities.
template <class Fold, class V, class Read, class Write>
POOLSMITH_INLINE void fold_lines(const Span* spans, int64_t windows, V* suffixes, const Read& read,
                                 const Write& write) {
  const auto each = [](const auto& body) POOLSMITH_INLINE_LAMBDA { unroll<kChains>(body); };
  V running[kChains];
  const auto restart = [&]() POOLSMITH_INLINE_LAMBDA {
    each([&](int c) POOLSMITH_INLINE_LAMBDA { running[c] = splat(Fold::kIdentity); });
  };
  const auto take = [&](int64_t cell) POOLSMITH_INLINE_LAMBDA {
    each([&](int c) POOLSMITH_INLINE_LAMBDA { running[c] = Fold{}(running[c], read(cell, c)); });
  };
  restart();
  for (int64_t window = 0, pivot = 0, next = 0; window < windows; ++window) {
    const int64_t first = spans[window].first, end = first + spans[window].count;
    if (__builtin_expect(first > pivot, false)) {
      restart();
      V* suffix = suffixes;
      for (int64_t cell = pivot = next = end; cell > first;) {
        take(--cell);
        suffix += kChains;
        each([&](int c) POOLSMITH_INLINE_LAMBDA { suffix[c] = running[c]; });
      }
      restart();
    }
    for (; next < end; ++next) take(next);
    const V* const suffix = suffixes + (pivot - first) * kChains;
    each([&](int c) POOLSMITH_INLINE_LAMBDA { write(window, c, Fold{}(running[c], suffix[c])); });
  }
}

template <class Fold, class Reader, class Sink>
class PrefixPool {
  using In = typename Reader::In;
  using Out = typename Sink::Out;
  using V = Vec<typename Fold::Acc>;
  static constexpr int L = kLanesOf<V>;

 public:
  // Items are counted through images and groups of channels.
  static void run(const PoolJob& job, const Threads& threads, Redo& redo) {
    const PoolGeometry& g = job.geometry;
    const int64_t size = vectors_at_once(g) * L, groups = g.inner / size, items = g.outer * groups;
    const int64_t out_image = g.output_elements() / g.outer;
    const auto results_of = [&](int64_t item) {
      return Results{item / groups * out_image, (item / groups + 1) * out_image};
    };
    const auto range = [&](int64_t first, int64_t last) {
      const PrefixPool task(job);
      const auto pool_items = [&](int64_t from, int64_t to) {
        for (int64_t item = from; item < to; ++item) {
          const int64_t image = item / groups, channel = item % groups * size;
          task.pool(image, channel);
          // The channels left over overlap the last whole group, and so share its task.
          if (g.inner % size && item % groups == groups - 1) task.pool(image, g.inner - size);
        }
      };
      redo.run(first, last, redo.items_per_reading(items), results_of, pool_items);
    };
    for_each_range(threads, items, task_count(items, g.work()), redo.watch(), range);
  }

 private:
  // The chains are neighbouring vectors of a long pixel, whose cache lines are then read once.
  // Otherwise they are neighbouring columns, and then rows.
  static int vectors_at_once(const PoolGeometry& g) {
    return g.inner % (kChains * L) == 0 || g.inner > 4 * kChains * L ? kChains : 1;
  }

  explicit PrefixPool(const PoolJob& job) : job_(job) {
    for (int64_t y = 0; y < g_.height.out; ++y) row_spans_.data()[y] = g_.height.span(y);
    for (int64_t x = 0; x < g_.width.out; ++x) column_spans_.data()[x] = g_.width.span(x);
    std::fill_n(suffixes_.data(), kChains, splat(Fold::kIdentity));
    if (!Sink::kDivides) return;
    for (int64_t y = 0; y < g_.height.out; ++y)
      row_divisors_.data()[y] = divisor_of(job, g_.height, y);
    for (int64_t x = 0; x < g_.width.out; ++x)
      column_divisors_.data()[x] = divisor_of(job, g_.width, x);
  }

  void pool(int64_t image, int64_t channel) const {
    fold_columns(static_cast<const In*>(job_.x.data) + image * in_image_ + channel);
    fold_rows(static_cast<Out*>(job_.y.data) + image * out_image_ + channel);
  }

  __attribute__((noinline)) void fold_columns(const In* image) const {
    const int64_t columns = g_.width.in, row_size = columns * g_.inner, pitch = columns * vectors_;
    const int64_t gap = lines_ > 1 ? g_.inner : L;
    const Reader reader(job_);
    for (int64_t next = 0; next < columns; next += lines_) {
      const int64_t x = std::min(next, columns - lines_);
      const In* const in = image + x * g_.inner;
      V* const out = between_.data() + x * vectors_;
      fold_lines<Fold>(
          row_spans_.data(), g_.height.out, suffixes_.data(),
          [&](int64_t y, int c)
              POOLSMITH_INLINE_LAMBDA { return reader(in + y * row_size + c * gap, Whole{}); },
          [&](int64_t y, int c, V v) POOLSMITH_INLINE_LAMBDA { out[y * pitch + c] = v; });
    }
  }

  __attribute__((noinline)) void fold_rows(Out* image) const {
    const int64_t inner = g_.inner, row_size = g_.width.out * inner, vectors = vectors_;
    const int64_t pitch = g_.width.in * vectors;
    const int64_t in_gap = lines_ > 1 ? pitch : 1, out_gap = lines_ > 1 ? row_size : L;
    const Sink sink(job_, {});
    const Divisor<float>* const by_column = column_divisors_.data();
    for (int64_t next = 0; next < g_.height.out; next += lines_) {
      const int64_t y = std::min(next, g_.height.out - lines_);
      const V* const in = between_.data() + y * pitch;
      Out* const out = image + y * row_size;
      Divisor<float> by_row[kChains] = {};
      for (int c = 0; Sink::kDivides && c < kChains; ++c)
        by_row[c] = row_divisors_.data()[y + (lines_ > 1 ? c : 0)];
      fold_lines<Fold>(
          column_spans_.data(), g_.width.out, suffixes_.data(),
          [&](int64_t x, int c) POOLSMITH_INLINE_LAMBDA { return in[x * vectors + c * in_gap]; },
          [&](int64_t x, int c, V v) POOLSMITH_INLINE_LAMBDA {
            Whole::store(out + x * inner + c * out_gap,
                         sink(v, sink.factor_of_pixel(by_column[x], by_row[c])));
          });
    }
  }

  const PoolJob& job_;
  const PoolGeometry& g_ = job_.geometry;
  const int64_t vectors_ = vectors_at_once(g_), lines_ = kChains / vectors_;
  const int64_t in_image_ = g_.input_elements() / g_.outer,
                out_image_ = g_.output_elements() / g_.outer;
  const Scratch<Span> row_spans_{g_.height.out}, column_spans_{g_.width.out};
  const Scratch<Divisor<float>> row_divisors_{g_.height.out}, column_divisors_{g_.width.out};
  const Scratch<V> suffixes_{(std::max(g_.height.in, g_.width.in) + 1) * kChains};
  const Scratch<V> between_{g_.height.out * g_.width.in * vectors_};
};

}  // namespace

bool suits_prefixes(const PoolJob& job) {
  constexpr int64_t kMaxSide = 64;
  const PoolGeometry& g = job.geometry;
  const int64_t least_strides = compares_halves(job) ? 5 : 6;
  const auto is_wide = [&](const Axis& axis) {
    return axis.dilation == 1 && axis.kernel >= least_strides * axis.stride &&
           std::max(axis.in, axis.out) <= kMaxSide && std::min(axis.in, axis.out) >= kChains;
  };
  return is_wide(g.height) && is_wide(g.width) && is_plain_over_wide_pixels(job);
}

void prefixes(const PoolJob& job, const Threads& threads) {
  pool_plainly<PrefixPool>(job, threads);
}

}  // namespace poolsmith::POOLSMITH_TARGET
