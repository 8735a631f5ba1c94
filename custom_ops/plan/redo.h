// Which results of a job a fast kernel spoiled, so that a careful one redoes those alone.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "plan/float_flags.h"

namespace poolsmith {

// Positions [first, last) in a job's output.
struct Results {
  int64_t first, last;
};

// Each kernel cuts the job into items of its own shape. The first round notes the results of items
// that raise a watched flag. The second does only the items that touch one of those.
class Redo {
 public:
  // Watching nothing, it has every item done.
  Redo() = default;
  Redo(Watch watch, int64_t results) : watch_(watch), results_(results) {}

  // What tasks must watch, in this round.
  Watch watch() const { return watch_; }

  // How many of a job's `items` should share a reading of the flags, which drains the pipeline.
  int64_t items_per_reading(int64_t items) const;

  // Calls body(from, to) on those of items [first, last) that this round wants, `step` at a time.
  // results_of(item) must cover all that an item computes. Any thread may call this.
  template <class Where, class Body>
  void run(int64_t first, int64_t last, int64_t step, const Where& results_of, const Body& body) {
    if (!watch_) step = is_second_round_ ? 1 : last - first;
    for (; first < last; first += step) {
      if (is_second_round_ && !is_spoiled(results_of(first))) continue;
      const int64_t end = std::min(first + step, last);
      body(first, end);
      if (!watch_ || !was_raised(watch_)) continue;
      clear_flags(watch_);
      for (int64_t item = first; item < end; ++item) spoil(results_of(item));
    }
  }

  // Starts the second round. False if it has nothing to do.
  bool turn();

 private:
  // One bit for each of so many even shares of the results.
  static constexpr int64_t kWords = 16, kShares = 64 * kWords;

  int64_t share() const { return results_ / kShares + 1; }
  void spoil(Results results);
  bool is_spoiled(Results results) const;

  Watch watch_ = kWatchNothing;
  bool is_second_round_ = false;
  int64_t results_ = 0;
  std::atomic<uint64_t> spoiled_[kWords] = {};
};

}  // namespace poolsmith
