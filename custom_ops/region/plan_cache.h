// The plans that were used last, so that a change of shape seldom costs the making of one.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "region/plan.h"

namespace poolsmith::region {

// Any thread may use it. A plan that it drops lives on for as long as a caller holds it.
class PlanCache {
 public:
  explicit PlanCache(int64_t most_bytes) : most_bytes_(most_bytes) {}

  // `text` is that of the program, so the alike layers of a model share their plans.
  std::shared_ptr<const Plan> plan_for(std::string_view text, const Program& program,
                                       std::vector<Argument> arguments);

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<const Plan> plan;

    int64_t bytes() const { return key.size() + plan->bytes(); }
  };

  std::shared_ptr<const Plan> find(std::string_view key);
  void add(Entry entry);

  const int64_t most_bytes_;
  std::mutex mutex_;
  int64_t bytes_ = 0;
  std::list<Entry> entries_;  // The most recently used comes first.
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
};

}  // namespace poolsmith::region
