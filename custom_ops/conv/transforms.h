// Winograd's minimal filtering along one axis: `tile` results of a filter of `taps` weights, from
// one multiplication at each of tile + taps - 1 points.
//
// The three matrices follow from the points, as in Toom-Cook multiplication. The points are pairs
// of opposite numbers, then 0 if their count is even, and last infinity.
#pragma once

#include <array>

namespace poolsmith::conv {

constexpr int kMaxPoints = 8;

// For each count of points, the pairs that amplify rounding errors the least.
constexpr double kPairs[kMaxPoints + 1][3] = {
    {},
    {},
    {},
    {0.75},
    {1},
    {0.4375, 1.25},
    {0.7071067811865476, 1.4142135623730951},
    {0.3125, 0.875, 1.625},
    {0.5625, 1, 1.75},
};

constexpr int pair_count(int points) { return (points - 1) / 2; }

using Polynomial = std::array<double, kMaxPoints>;  // From the constant term up.
using Matrix = std::array<Polynomial, kMaxPoints>;  // A row for each point.

struct Transform {
  Matrix cells{}, taps{}, results{};

  constexpr Transform(int tile, int points) {
    const int infinity = points - 1;
    for (int p = 0; p < infinity; ++p) {
      const double x = point(points, p);
      cells[p] = zero_at_other_points(points, p);
      // No result weighs a product by more than 1, so the products' sizes bound its error.
      const double scale = x * x > 1 ? power(x < 0 ? -x : x, tile - 1) : 1;
      double at_x = 0;
      for (int i = 0; i < points; ++i) at_x += cells[p][i] * power(x, i);
      for (int i = 0; i <= points - tile; ++i) taps[p][i] = power(x, i) * scale / at_x;
      for (int i = 0; i < tile; ++i) results[p][i] = power(x, i) / scale;
    }
    cells[infinity] = zero_at_other_points(points, infinity);
    taps[infinity][points - tile] = results[infinity][tile - 1] = 1;
  }

 private:
  static constexpr double point(int points, int p) {
    return p / 2 < pair_count(points) ? kPairs[points][p / 2] * (p % 2 ? -1 : 1) : 0;
  }

  static constexpr double power(double x, int exponent) {
    return exponent ? x * power(x, exponent - 1) : 1;
  }

  // The rows of a pair differ only in the sign of their odd terms.
  static constexpr Polynomial zero_at_other_points(int points, int p) {
    const bool is_mirrored = p % 2 && p / 2 < pair_count(points);
    Polynomial product{1};
    for (int other = 0; other < points - 1; ++other) {
      if (other == p - is_mirrored) continue;
      for (int i = points - 1; i >= 0; --i)
        product[i] = (i ? product[i - 1] : 0) - point(points, other) * product[i];
    }
    for (int i = 0; i < points; ++i) {
      if (product[i] * product[i] < 1e-20) product[i] = 0;  // It cancelled, but for rounding.
      if (is_mirrored && i % 2) product[i] = -product[i];
    }
    return product;
  }
};

}  // namespace poolsmith::conv
