// The split of a job over threads, and the watch on floating-point flags while it runs.
#pragma once

#include <algorithm>
#include <cstddef>

#include "plan/redo.h"
#include "plan/tensor.h"

namespace poolsmith {

// Someone else's thread pool. By default there is none, and tasks run in order.
struct Threads {
  using Task = void (*)(void* state, size_t index);
  void (*run)(const void* pool, Task task, size_t count, void* state) = nullptr;
  const void* pool = nullptr;
};

// About 15 microseconds of work, against 1 or 2 for handing a task to another thread.
#if defined(__SANITIZE_THREAD__)
constexpr int64_t kElementsPerTask = 256;  // So that small tests are shared out too.
#else
constexpr int64_t kElementsPerTask = 64 << 10;
#endif
constexpr int64_t kMaxTasks = 256;

// How many tasks a job is worth. It never depends on the thread count, so neither do results.
constexpr int64_t task_count(int64_t items, int64_t elements) {
  const int64_t worth = std::min(elements / kElementsPerTask, kMaxTasks);
  // A few tasks share out evenly among 2, 4 or 8 threads only if they are as many.
  const int64_t even = worth >= 8 ? worth / 8 * 8 : worth >= 4 ? 4 : worth >= 1 ? 2 : 1;
  return std::min(items, even);
}

void run_tasks(const Threads& threads, int64_t items, int64_t tasks, Watch watch,
               void (*body)(const void* state, int64_t first, int64_t last), const void* state);

// Calls body(first, last) on `tasks` even ranges of [0, items). The watched flags start clear.
template <class F>
void for_each_range(const Threads& threads, int64_t items, int64_t tasks, Watch watch,
                    const F& body) {
  const auto call = [](const void* state, int64_t first, int64_t last) {
    (*static_cast<const F*>(state))(first, last);
  };
  run_tasks(threads, items, tasks, watch, call, &body);
}

// Planes taken `size` at a time. Those left over get a group that overlaps the one before it, and
// the same task, so that no two threads write one result.
struct PlaneGroups {
  int64_t planes, size;

  int64_t first_plane(int64_t group) const { return std::min(group * size, planes - size); }

  // Calls body(first, last) on ranges of groups.
  template <class F>
  void share_out(const Threads& threads, int64_t work, Watch watch, const F& body) const {
    const int64_t whole = planes / size;
    const auto range = [&](int64_t first, int64_t last) {
      body(first, last == whole ? ceil_div(planes, size) : last);
    };
    for_each_range(threads, whole, task_count(whole, work), watch, range);
  }

  // Calls body(first plane) on those of groups [first, last) that `redo` wants.
  template <class F>
  void each(int64_t first, int64_t last, int64_t results_per_plane, Redo& redo,
            const F& body) const {
    const auto results_of = [&](int64_t group) {
      const int64_t start = first_plane(group) * results_per_plane;
      return Results{start, start + size * results_per_plane};
    };
    redo.run(first, last, redo.items_per_reading(planes / size), results_of,
             [&](int64_t from, int64_t to) {
               for (int64_t group = from; group < to; ++group) body(first_plane(group));
             });
  }
};

}  // namespace poolsmith
