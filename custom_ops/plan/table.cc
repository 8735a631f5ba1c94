#include "plan/table.h"

#include <cstdlib>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(POOLSMITH_HAS_SVE)
#include <sys/prctl.h>
#endif

namespace poolsmith {

// clang-format off
namespace baseline { extern const InstructionSet kInstructionSet; }
namespace avx2 { extern const InstructionSet kInstructionSet; }
namespace avx512 { extern const InstructionSet kInstructionSet; }
namespace sve128 { extern const InstructionSet kInstructionSet; }
namespace sve256 { extern const InstructionSet kInstructionSet; }
// clang-format on

std::vector<const InstructionSet*> available_instruction_sets() {
  std::vector<const InstructionSet*> sets{&baseline::kInstructionSet};
#if defined(POOLSMITH_ONE_SET)
  // The "baseline" of this build is the best that the CPU has.
#elif defined(__x86_64__)
  // Asked once: in a virtual machine, CPUID traps to the host.
  static const bool has_f16c = [] {
    unsigned a, b, c, d;
    return __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
  }();
  if (has_f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    sets.push_back(&avx2::kInstructionSet);
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
      sets.push_back(&avx512::kInstructionSet);
    }
  }
#elif defined(POOLSMITH_HAS_SVE)
  // Each build of the SVE kernels is for one vector length.
  const int control = prctl(PR_SVE_GET_VL);
  const int bytes = control < 0 ? 0 : control & PR_SVE_VL_LEN_MASK;
  if (bytes == 16) sets.push_back(&sve128::kInstructionSet);
  if (bytes == 32) sets.push_back(&sve256::kInstructionSet);
#endif
  return sets;
}

const InstructionSet& choose_instruction_set() {
  const std::vector<const InstructionSet*> sets = available_instruction_sets();
  const char* variable = std::getenv("POOLSMITH_ISA");
  const std::string wanted = variable ? variable : "";
  if (wanted.empty()) return *sets.back();
  if (wanted == "baseline") return *sets.front();
  std::string names = "baseline";
  for (const InstructionSet* set : sets) {
    if (wanted == set->name) return *set;
    names += std::string(", ") + set->name;
  }
  throw Error("POOLSMITH_ISA is '" + wanted + "', but this CPU has: " + names);
}

}  // namespace poolsmith
