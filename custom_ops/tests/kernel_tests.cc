// Every kernel table against plain loops, without onnxruntime: for sanitizers and for emulators.
//
//   kernel_tests [SET]    tests each instruction set of this CPU, and fails if SET is not one
#include <cstdio>
#include <thread>

#include "tests/runner.h"

namespace poolsmith::tests {
namespace {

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

}  // namespace
}  // namespace poolsmith::tests

int main(int argc, char** argv) {
  using namespace poolsmith;
  int passed = 0, failed = 0;
  bool is_missing = argc > 1;
  for (const InstructionSet* set : available_instruction_sets()) {
    std::printf("testing %s\n", set->name);
    is_missing = is_missing && std::strcmp(set->name, argv[1]) != 0;
    for (const tests::Test* test : tests::Test::all()) {
      for (unsigned seed = 0; seed < test->seeds; ++seed) {
        tests::Chance chance(seed);
        const bool passes = test->passes({*set, {tests::run_on_threads}}, chance);
        if (!passes) std::printf("FAILED %s %s, seed %u\n", set->name, test->name, seed);
        ++(passes ? passed : failed);
      }
    }
  }
  if (is_missing) std::printf("FAILED: this CPU has no %s\n", argv[1]);
  std::printf("%d passed, %d failed\n", passed, failed + is_missing);
  return failed + is_missing > 0;
}
