// Winograd's transforms of cells and of products along one axis, with channels across the lanes.
#pragma once

#include "conv/kernels.h"
#include "simd/math.h"
#include "simd/transpose.h"

namespace poolsmith::POOLSMITH_TARGET {

// The sum of factor(i) * values[i]. The factors are constants, so zeros and ones cost nothing.
template <int N, class Factor>
POOLSMITH_INLINE Vec<float> weighted_sum(const Vec<float>* values, const Factor& factor) {
  Vec<float> sum = splat(-0.0f);
  unroll<N>([&](int back) POOLSMITH_INLINE_LAMBDA {
    const int i = N - 1 - back;
    if (factor(i) != 0) sum += values[i] * static_cast<float>(factor(i));
  });
  return sum;
}

// Two opposite points share the sum of the even cells, and that of the odd ones.
template <int kPoints>
struct ToPoints {
  static constexpr int kRead = kPoints, kWritten = kPoints;
  static constexpr conv::Matrix kCells = conv::Transform(1, kPoints).cells;

  static POOLSMITH_INLINE void apply(Vec<float>* points, Vec<float>* cells) {
    unroll<kPoints>([&](int p) POOLSMITH_INLINE_LAMBDA {
      const auto of_parity = [&](int parity) POOLSMITH_INLINE_LAMBDA {
        return weighted_sum<kPoints>(cells, [&](int i) POOLSMITH_INLINE_LAMBDA {
          return i % 2 == parity ? kCells[p][i] : 0;
        });
      };
      if (p / 2 >= conv::pair_count(kPoints)) {
        points[p] = of_parity(0) + of_parity(1);
      } else if (p % 2 == 0) {
        const Vec<float> even = of_parity(0), odd = of_parity(1);
        points[p] = even + odd;
        points[p + 1] = even - odd;
      }
    });
  }
};

// Even results need only the sum of two opposite points, and odd ones only their difference.
template <int kTile, int kPoints>
struct ToResults {
  static constexpr int kRead = kPoints, kWritten = kTile;
  static constexpr conv::Matrix kResults = conv::Transform(kTile, kPoints).results;

  static POOLSMITH_INLINE void apply(Vec<float>* results, Vec<float>* points) {
    constexpr int kPairs = conv::pair_count(kPoints);
    unroll<kPairs>([&](int pair) POOLSMITH_INLINE_LAMBDA {
      const Vec<float> a = points[2 * pair], b = points[2 * pair + 1];
      points[2 * pair] = a + b;
      points[2 * pair + 1] = a - b;
    });
    unroll<kTile>([&](int i) POOLSMITH_INLINE_LAMBDA {
      results[i] = weighted_sum<kPoints>(points, [&](int p) POOLSMITH_INLINE_LAMBDA {
        if (p / 2 >= kPairs) return kResults[p][i];
        return p % 2 == i % 2 ? kResults[p - p % 2][i] : 0;
      });
    });
  }
};

template <class Transform>
void pass(const conv::Lattice& to, const conv::Lattice& from, conv::Runs runs, conv::Line* peaks) {
  const int64_t length = runs.length * conv::kSlab;
  const int64_t to_step = to.step * conv::kSlab, from_step = from.step * conv::kSlab;
  const int64_t to_advance = to.advance * conv::kSlab, from_advance = from.advance * conv::kSlab;
  float* target = reinterpret_cast<float*>(to.data);
  const float* source = reinterpret_cast<const float*>(from.data);
  float* peak = reinterpret_cast<float*>(peaks);
  for (int64_t run = 0; run < runs.count; ++run) {
    for (int64_t at = 0; at < length; at += kLanes<float>) {
      Vec<float> read[Transform::kRead], written[Transform::kWritten];
      unroll<Transform::kRead>([&](int i) POOLSMITH_INLINE_LAMBDA {
        read[i] = Whole::load(source + run * from_advance + i * from_step + at);
      });
      if (peak) {
        Vec<float> largest = Whole::load(peak);
        unroll<Transform::kRead>(
            [&](int i) POOLSMITH_INLINE_LAMBDA { largest = max(largest, abs(read[i])); });
        Whole::store(peak, largest);
        peak += kLanes<float>;
      }
      Transform::apply(written, read);
      unroll<Transform::kWritten>([&](int i) POOLSMITH_INLINE_LAMBDA {
        Whole::store(target + run * to_advance + i * to_step + at, written[i]);
      });
    }
  }
}

// Lane i is the sum of the lanes of rows[i]. It is a transposition that adds as it goes.
template <int kRows>
POOLSMITH_INLINE Vec<float> sums_of_rows(Vec<float>* rows) {
  if constexpr (kRows == 1) {
    return rows[0];
  } else {
    unroll<kRows / 2>([&](int i) POOLSMITH_INLINE_LAMBDA {
      const Vec<float> a = rows[i], b = rows[i + kRows / 2];
      rows[i] = shuffle<Trade<kRows / 2, 0>>(a, b) + shuffle<Trade<kRows / 2, 1>>(a, b);
    });
    return sums_of_rows<kRows / 2>(rows);
  }
}

inline void add_energies(float* totals, const conv::Line* lines, int64_t count) {
  constexpr int L = kLanes<float>;
  sweep_once<L>(count, [&](int64_t first, auto at) POOLSMITH_INLINE_LAMBDA {
    Vec<float> squares[L];
    unroll<L>([&](int i) POOLSMITH_INLINE_LAMBDA {
      const float* line = lines[std::min(first + i, count - 1)].channels;
      squares[i] = splat(-0.0f);
      unroll<conv::kSlab / L>([&](int part) POOLSMITH_INLINE_LAMBDA {
        squares[i] += Whole::load(line + part * L) * Whole::load(line + part * L);
      });
    });
    at.store(totals + first, at.load(totals + first) + sums_of_rows<L>(squares));
  });
}

}  // namespace poolsmith::POOLSMITH_TARGET
