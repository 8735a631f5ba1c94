// Every kernel table against plain loops, without onnxruntime: for sanitizers and for emulators.
//
//   kernel_tests [SET]    tests each instruction set of this CPU, and fails if SET is not one
#include <pthread.h>

#include <cstdio>
#include <thread>

#include "tests/runner.h"

namespace poolsmith::tests {
namespace {

#if defined(__SANITIZE_THREAD__)
constexpr unsigned kThinning = 8;  // Each test is slow there, and nearly each has many tasks.
#else
constexpr unsigned kThinning = 1;
#endif

// Neighbouring tasks go to different threads, and nothing orders them: a race cannot hide.
void run_on_threads(const void*, Threads::Task task, size_t count, void* state) {
  constexpr size_t kThreads = 3;
  const auto share = [=](size_t first) {
    for (size_t index = first; index < count; index += kThreads) task(state, index);
  };
  std::thread second(share, 1), third(share, 2);
  share(0);
  second.join();
  third.join();
}

struct Tally {
  int passed = 0, failed = 0;
};

void* test_every_set(void* state) {
  Tally& tally = *static_cast<Tally*>(state);
  for (const InstructionSet* set : available_instruction_sets()) {
    std::printf("testing %s\n", set->name);
    for (const Test* test : Test::all()) {
      for (unsigned seed = 0; seed < ceil_div(test->seeds, kThinning); ++seed) {
        Chance chance(seed);
        const bool passes = test->passes({*set, {run_on_threads}}, chance);
        if (!passes) std::printf("FAILED %s %s, seed %u\n", set->name, test->name, seed);
        ++(passes ? tally.passed : tally.failed);
      }
    }
  }
  return nullptr;
}

// With musl's default stack, unless a sanitizer inflates the frames.
Tally test_on_a_small_stack() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
#if !defined(POOLSMITH_SANITIZE)
  if (pthread_attr_setstacksize(&attributes, 128 << 10)) throw Error("no thread has such a stack");
#endif
  Tally tally;
  pthread_t thread;
  if (pthread_create(&thread, &attributes, test_every_set, &tally)) throw Error("no new thread");
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  return tally;
}

bool has_set(const std::string& name) {
  const auto sets = available_instruction_sets();
  return std::any_of(sets.begin(), sets.end(), [&](const auto* set) { return set->name == name; });
}

}  // namespace
}  // namespace poolsmith::tests

int main(int argc, char** argv) {
  if (argc > 1 && !poolsmith::tests::has_set(argv[1])) {
    std::printf("FAILED: this CPU has no %s\n", argv[1]);
    return 1;
  }
  const auto [passed, failed] = poolsmith::tests::test_on_a_small_stack();
  std::printf("%d passed, %d failed\n", passed, failed);
  return failed > 0;
}
