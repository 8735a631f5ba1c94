// What a test is, and how it reaches the kernels.
#pragma once

#include "plan/table.h"
#include "tests/samples.h"

namespace poolsmith::tests {

// Runs jobs on one instruction set, with their tasks on several threads.
struct Runner {
  const InstructionSet& set;
  Threads threads;

  template <class Job>
  void operator()(const Job& job) const {
    set.table<Job>().run(job, threads);
  }
};

// Making one lists it. It runs once for each seed, on each instruction set.
struct Test {
  using Body = bool (*)(const Runner&, Chance&);

  Test(const char* title, Body body, unsigned count) : name(title), passes(body), seeds(count) {
    all().push_back(this);
  }
  static std::vector<const Test*>& all() {
    static std::vector<const Test*> tests;
    return tests;
  }

  const char* name;
  Body passes;
  unsigned seeds;
};

}  // namespace poolsmith::tests
