// The horizontal half of a running mean: the sum of a window moves along a row of column sums, in
// 32 bits, and becomes a code.
#pragma once

#include "kernels/pool/runs.h"
#include "kernels/pool/sinks.h"

namespace poolsmith::POOLSMITH_TARGET {

// Rows of column sums with their padding in place, and where their windows go.
struct Strip {
  static constexpr int L = kLanes<int16_t>;

  const int16_t* cells;  // Where the first window starts. A window of zeros comes before it.
  int64_t rows, pitch;
  Axis width;
  int64_t inner;
  CodeMean sink;
  const float* column_gains;  // One for each pixel, or as `gain_index` lays them out.
  const float* row_gains;
  uint8_t* out;
  int64_t out_pitch;
  const uint8_t* limit;  // What lies between a row's end and this is yet to be written.

  // The gains of a vector's even results come before those of its odd ones.
  static int64_t gain_index(int64_t i) { return i / L * L + i % 2 * (L / 2) + i % L / 2; }

  // sums(r, i) is the vector of windows from element i of row r.
  template <class F>
  POOLSMITH_INLINE void write(const F& sums) const {
    const int64_t size = width.out * inner, whole = round_up(size, L);
    for (int64_t r = 0; r < rows; ++r) {
      uint8_t* const to = out + r * out_pitch;
      const float by_row = row_gains[r];
      const auto gains = [&](int64_t i) POOLSMITH_INLINE_LAMBDA {
        return CodeMean::Gains{Whole::load(column_gains + i) * by_row,
                               Whole::load(column_gains + i + L / 2) * by_row};
      };
      const int64_t end = whole <= limit - to ? whole : size;
      int64_t i = 0;
      for (; i + 2 * L <= end; i += 2 * L)
        Whole::store(to + i, sink({sums(r, i), sums(r, i + L)}, gains(i), gains(i + L)));
      for (; i < end; i += L) {
        const auto codes = sink(sums(r, i), gains(i));
        i + L <= end ? Whole::store(to + i, codes)
                     : Partial{static_cast<int>(end - i)}.store(to + i, codes);
      }
    }
  }
};

// The windows that start at each element of a strip, which is taken as one long row.
class WindowSums {
  static constexpr int L = Strip::L, N = kLanes<int32_t>;

 public:
  explicit POOLSMITH_INLINE WindowSums(const Strip& strip)
      : reach_(strip.width.kernel * strip.inner),
        first_(-round_up(reach_ - (strip.width.pad_begin + 1) * strip.inner, L)),
        end_(round_up(
            (strip.rows - 1) * strip.pitch + strip.width.out * strip.width.stride * strip.inner,
            L)),
        odd_offset_((end_ - first_) / 2 + (strip.width.stride + 1) * N),
        scratch_(2 * odd_offset_) {
    strip.inner == 1 ? scan(strip.cells - 1)
                     : scan_channels(strip.cells - strip.inner, strip.inner);
  }

  // Those at the even elements of the strip, and those at the odd ones.
  const int32_t* even() const { return scratch_.data() - first_ / 2; }
  const int32_t* odd() const { return even() + odd_offset_; }

 private:
  template <class F>
  POOLSMITH_INLINE void store_each(const F& sums) const {
    int32_t *even = scratch_.data(), *odd = even + odd_offset_;
    for (int64_t i = first_, end = end_; i < end; i += L, even += N, odd += N) {
      const WideSums next = sums(i);
      Whole::store(even, next.even);
      Whole::store(odd, next.odd);
    }
  }

  // Each lane is the same lane of the vector before, plus all the changes between them.
  void scan(const int16_t* leaving) const {
    const int16_t* const entering = leaving + reach_;
    Run<Add<int32_t>, N> run;
    Vec<int32_t> odd{};
    store_each([&](int64_t i) POOLSMITH_INLINE_LAMBDA {
      const Vec<int16_t> changes = Whole::load(entering + i) - Whole::load(leaving + i);
      odd += run(sum_of_pairs(changes));
      return WideSums{odd - odd_of_pairs(changes), odd};
    });
  }

  // For fewer than N channels. Among the even elements, as among the odd ones, a channel comes back
  // every `inner` lanes and two pixels on.
  void scan_channels(const int16_t* leaving, int inner) const {
    using V = Vec<int32_t>;
    const int16_t* const entering = leaving + reach_;
    const V lanes = lane_numbers<V>(), carried = N - inner + lanes % inner;
    const auto from = [](V v, V sources) POOLSMITH_INLINE_LAMBDA {
      return (V)pick((Vec<float>)v, Vec<float>{}, sources);
    };
    WideSums sums{};
    store_each([&](int64_t i) POOLSMITH_INLINE_LAMBDA {
      const auto changes = [&](int64_t at) POOLSMITH_INLINE_LAMBDA {
        return Whole::load(entering + at) - Whole::load(leaving + at);
      };
      const Vec<int16_t> both = changes(i) + changes(i - inner);
      V even = even_of_pairs(both), odd = odd_of_pairs(both);
      for (int back = inner; back < N; back *= 2)
        even += from(even, lanes - back), odd += from(odd, lanes - back);
      return sums = {even + from(sums.even, carried), odd + from(sums.odd, carried)};
    });
  }

  const int64_t reach_, first_, end_;
  const int64_t odd_offset_;  // With room for the idle lanes of a last vector.
  const Scratch<int32_t> scratch_;
};

// One channel at any stride, or a few channels at a stride of 1.
inline void slide_along_rows(const Strip& given) {
  constexpr int N = kLanes<int32_t>;
  const Strip strip = given;
  const WindowSums sums(given);
  const int64_t stride = strip.width.stride, pitch = strip.pitch / 2;
  // From one even window to the next is `stride` entries, and likewise for the odd ones.
  const int32_t *const even = sums.even(), *const odd =
                                               (stride % 2 ? sums.odd() : even) + stride / 2;
  const auto write = [&](const auto& picked) POOLSMITH_INLINE_LAMBDA {
    strip.write([&](int64_t r, int64_t i) POOLSMITH_INLINE_LAMBDA {
      return WideSums{picked(even + r * pitch, i >> 1), picked(odd + r * pitch, i >> 1)};
    });
  };
  if (stride == 1) {
    return write([](const int32_t* row, int64_t i)
                     POOLSMITH_INLINE_LAMBDA { return Whole::load(row + i); });
  }
  if (stride == 2) {
    return write([](const int32_t* row, int64_t i) POOLSMITH_INLINE_LAMBDA {
      return evens(Whole::load(row + 2 * i), Whole::load(row + 2 * i + N));
    });
  }
  write([=](const int32_t* row, int64_t i) POOLSMITH_INLINE_LAMBDA {
    Vec<int32_t> picked{};
    row += i * stride;
    unroll<N>([&](int lane) POOLSMITH_INLINE_LAMBDA { picked[lane] = *row, row += stride; });
    return picked;
  });
}

// Long strides, where windows share too little to slide.
inline void sum_each_window(const Strip& given) {
  constexpr int L = Strip::L, N = kLanes<int32_t>;
  const Strip strip = given;
  const int64_t whole = (strip.width.kernel - 1) / L * L;
  const Partial tail{static_cast<int>(strip.width.kernel - whole)};
  strip.write([&](int64_t r, int64_t first) {
    const int count = std::min<int64_t>(L, strip.width.out - first);
    Vec<int32_t> totals[2][N] = {};
    for (int w = 0; w < count; ++w) {
      const int16_t* const cells = strip.cells + r * strip.pitch + (first + w) * strip.width.stride;
      Vec<int32_t> total = sum_of_pairs(tail.keep(Whole::load(cells + whole), Vec<int16_t>{}));
#pragma GCC unroll 2
      for (int64_t i = 0; i < whole; i += L) total += sum_of_pairs(Whole::load(cells + i));
      totals[w % 2][w / 2] = total;
    }
    return WideSums{fold_lanes<Add<int32_t>>(totals[0], N), fold_lanes<Add<int32_t>>(totals[1], N)};
  });
}

// Channels last: each lane of kVectors vectors follows one channel from pixel to pixel.
template <int kVectors>
void slide_over_pixels(const Strip& given) {
  constexpr int L = Strip::L;
  const Strip strip = given;
  const int64_t inner = strip.inner, reach = strip.width.kernel * inner;
  for (int64_t r = 0; r < strip.rows; ++r) {
    const float by_row = strip.row_gains[r];
    sweep<kVectors * L>(inner, [&](int64_t channel, auto at) POOLSMITH_INLINE_LAMBDA {
      const int16_t* cells = strip.cells + r * strip.pitch + channel;
      uint8_t* out = strip.out + r * strip.out_pitch + channel;
      WideSums sums[kVectors] = {};
      const auto add = [&](const auto& change) POOLSMITH_INLINE_LAMBDA {
        unroll<kVectors>([&](int v) POOLSMITH_INLINE_LAMBDA {
          sums[v].even += even_of_pairs(change(cells + v * L));
          sums[v].odd += odd_of_pairs(change(cells + v * L));
        });
      };
      const auto step = [&]() POOLSMITH_INLINE_LAMBDA {
        add([&](const int16_t* leaving) POOLSMITH_INLINE_LAMBDA {
          return Whole::load(leaving + reach) - Whole::load(leaving);
        });
        cells += inner;
      };
      for (int64_t i = strip.width.pad_begin * inner; i < reach; i += inner)
        add([&](const int16_t* first) POOLSMITH_INLINE_LAMBDA { return Whole::load(first + i); });
      for (int64_t w = 0;; out += inner) {
        const Vec<float> gain = splat(strip.column_gains[w] * by_row);
        if constexpr (kVectors == 2) {
          at.store(out, strip.sink(sums, {gain, gain}, {gain, gain}));
        } else {
          at.store(out, strip.sink(sums[0], {gain, gain}));
        }
        if (++w == strip.width.out) break;
        step();
        for (int64_t left = strip.width.stride - 1; __builtin_expect(left > 0, false); --left)
          step();
      }
    });
  }
}

}  // namespace poolsmith::POOLSMITH_TARGET
