#include "plan/redo.h"

#include "plan/tensor.h"

namespace poolsmith {

int64_t Redo::items_per_reading(int64_t items) const {
  constexpr int64_t kReadings = 32, kLeastResults = 1 << 10, kMostResults = 16 << 10;
  const int64_t results = std::clamp(results_ / kReadings, kLeastResults, kMostResults);
  return ceil_div(items, results_ / results + 1);
}

bool Redo::turn() {
  watch_ = kWatchNothing;
  is_second_round_ = true;
  return std::any_of(spoiled_, spoiled_ + kWords, [](uint64_t word) { return word != 0; });
}

void Redo::spoil(Results results) {
  for (int64_t i = results.first / share(); i * share() < results.last; ++i) {
    spoiled_[i / 64].fetch_or(uint64_t{1} << i % 64, std::memory_order_relaxed);
  }
}

bool Redo::is_spoiled(Results results) const {
  for (int64_t i = results.first / share(); i * share() < results.last; ++i) {
    if (spoiled_[i / 64].load(std::memory_order_relaxed) >> i % 64 & 1) return true;
  }
  return false;
}

}  // namespace poolsmith
