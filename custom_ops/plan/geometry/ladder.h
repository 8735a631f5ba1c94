// A wide window along a row, as a few passes of at most five taps each.
//
// Rung 0 is the row. Each further rung holds, at every cell, the fold of a longer run that starts
// there: 25 cells are 5 taps on a rung of 5. Passes grow with the logarithm of the width, every
// load is a whole vector, and nothing is subtracted.
#pragma once

#include <cstdint>

namespace poolsmith {

class Ladder {
 public:
  static constexpr int kMaxTaps = 5;

  struct Tap {
    int rung;
    int64_t offset;
  };
  struct Step {
    Tap taps[kMaxTaps];
    int count;
    int64_t reach;  // From a result's first cell to its last.
  };

  // `cells` cells, `spacing` elements apart. Runs may overlap if `repeats_are_harmless`.
  // Rung 0 holds runs of `first_run` cells, which someone else has folded.
  Ladder(int64_t cells, int64_t spacing, bool repeats_are_harmless, int first_run = 1);

  int first_run() const { return first_run_; }
  bool is_one_run() const { return first_run_ > 1 && rungs_ == 0 && steps_[0].count == 1; }

  // Step i < rungs() makes rung i + 1, and step rungs() gives the windows.
  int rungs() const { return rungs_; }
  const Step& step(int index) const { return steps_[index]; }

 private:
  static constexpr int kMaxSteps = 40;  // For 2^31 cells.
  Step steps_[kMaxSteps];
  int first_run_, rungs_ = 0;
};

}  // namespace poolsmith
