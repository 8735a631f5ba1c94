#include "region/plan_cache.h"

namespace poolsmith::region {
namespace {

std::string key_of(std::string_view text, const std::vector<Argument>& arguments) {
  Sizes numbers{static_cast<int64_t>(text.size())};
  numbers.reserve(8 * arguments.size());
  for (const Argument& argument : arguments) {
    numbers.push_back(static_cast<int64_t>(argument.type));
    for (const Sizes* list : {&argument.shape, &argument.values}) {
      numbers.push_back(list->size());
      numbers.insert(numbers.end(), list->begin(), list->end());
    }
  }
  const size_t bytes = numbers.size() * sizeof(int64_t);
  std::string key;
  key.reserve(bytes + text.size());
  key.append(reinterpret_cast<const char*>(numbers.data()), bytes).append(text);
  return key;
}

}  // namespace

std::shared_ptr<const Plan> PlanCache::plan_for(std::string_view text, const Program& program,
                                                std::vector<Argument> arguments) {
  std::string key = key_of(text, arguments);
  std::shared_ptr<const Plan> plan = find(key);
  if (plan) return plan;
  plan = std::make_shared<Plan>(program, std::move(arguments));  // No other thread waits for this.
  add({std::move(key), plan});
  return plan;
}

std::shared_ptr<const Plan> PlanCache::find(std::string_view key) {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->plan;
}

void PlanCache::add(Entry entry) {
  const std::lock_guard lock(mutex_);
  if (by_key_.count(entry.key)) return;  // Another thread was quicker.
  bytes_ += entry.bytes();
  entries_.push_front(std::move(entry));
  by_key_.emplace(entries_.front().key, entries_.begin());
  for (; bytes_ > most_bytes_; entries_.pop_back()) {
    bytes_ -= entries_.back().bytes();
    by_key_.erase(entries_.back().key);
  }
}

}  // namespace poolsmith::region
