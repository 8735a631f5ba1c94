#include "plan/geometry/ladder.h"

#include <algorithm>

#include "plan/tensor.h"

namespace poolsmith {
namespace {

// Cells [first, first + length) of the window, as some rung holds them.
struct Piece {
  int rung;
  int64_t first, length;
};

struct Choice {
  int radix, cost;
};

// The cheapest length for the next rung, in runs of this one, when `runs` and `leftovers` shorter
// pieces remain. The cost is in loads.
Choice choose(int64_t runs, int leftovers, bool repeats_are_harmless) {
  constexpr int kTaps = Ladder::kMaxTaps, kCostOfAPass = 3, kLongestSearch = 160;
  if (runs <= kTaps) {
    const int pieces = runs + leftovers, extra_passes = (pieces - 2) / (kTaps - 1);
    return {0, pieces + extra_passes * (kCostOfAPass + 1)};
  }
  if (runs > kLongestSearch) return {4, 0};
  Choice best{0, INT32_MAX};
  for (const int radix : {4, 5, 3, 2}) {
    const int count = runs, rest = count % radix;
    const Choice above = repeats_are_harmless ? choose(count / radix + (rest > 0), 0, true)
                                              : choose(count / radix, leftovers + rest, false);
    const int cost = radix + kCostOfAPass + above.cost;
    if (cost < best.cost) best = {radix, cost};
  }
  return best;
}

}  // namespace

Ladder::Ladder(int64_t cells, int64_t spacing, bool repeats_are_harmless, int first_run)
    : first_run_(first_run) {
  // Folds neighbouring pieces into the step being built.
  const auto join = [&](const Piece* pieces, int count) {
    Step& step = steps_[rungs_];
    const int64_t first = pieces[0].first;
    const int64_t length = pieces[count - 1].first + pieces[count - 1].length - first;
    step.count = count;
    step.reach = (length - 1) * spacing;
    for (int i = 0; i < count; ++i)
      step.taps[i] = {pieces[i].rung, (pieces[i].first - first) * spacing};
    return Piece{rungs_ + 1, first, length};
  };

  // The window is covered from its end: first what is left over at each rung, then the top's runs.
  constexpr int kMaxPieces = kMaxSteps * kMaxTaps;
  Piece pieces[kMaxPieces];
  int head = kMaxPieces;
  int64_t length = first_run, runs = ceil_div(cells, first_run);
  while (runs > kMaxTaps) {
    const int radix = choose(runs, kMaxPieces - head, repeats_are_harmless).radix;
    for (; !repeats_are_harmless && runs % radix; --runs) {
      pieces[--head] = {rungs_, (runs - 1) * length, length};
    }
    Piece parts[kMaxTaps] = {};
    for (int i = 0; i < radix; ++i) parts[i] = {rungs_, i * length, length};
    length = join(parts, radix).length;
    runs = ceil_div(runs, radix);
    ++rungs_;
  }
  while (runs-- > 0) pieces[--head] = {rungs_, std::min(runs * length, cells - length), length};

  while (kMaxPieces - head > kMaxTaps) {
    const Piece joined = join(pieces + head, kMaxTaps);
    ++rungs_;
    head += kMaxTaps - 1;
    pieces[head] = joined;
  }
  join(pieces + head, kMaxPieces - head);
}

}  // namespace poolsmith
