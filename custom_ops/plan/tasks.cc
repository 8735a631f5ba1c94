#include "plan/tasks.h"

#include <atomic>
#include <exception>

namespace poolsmith {
namespace {

struct Run {
  int64_t items, tasks;
  Watch watch;
  void (*body)(const void*, int64_t, int64_t);
  const void* state;
  std::atomic<bool> failed{false};
  std::exception_ptr failure{};

  int64_t boundary(int64_t task) const {
    return items / tasks * task + items % tasks * task / tasks;
  }
};

void run_task(void* state, size_t task) noexcept {
  Run& run = *static_cast<Run*>(state);
  if (run.failed.load(std::memory_order_relaxed)) return;
  const FloatScope scope(run.watch);
  try {
    run.body(run.state, run.boundary(task), run.boundary(task + 1));
  } catch (...) {
    if (!run.failed.exchange(true)) run.failure = std::current_exception();
  }
}

}  // namespace

void run_tasks(const Threads& threads, int64_t items, int64_t tasks, Watch watch,
               void (*body)(const void*, int64_t, int64_t), const void* state) {
  Run run{items, tasks, watch, body, state};
  if (tasks > 1 && threads.run) {
    threads.run(threads.pool, run_task, tasks, &run);
  } else {
    for (int64_t task = 0; task < tasks; ++task) run_task(&run, task);
  }
  if (run.failure) std::rethrow_exception(run.failure);
}

}  // namespace poolsmith
