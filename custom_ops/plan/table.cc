#include "plan/table.h"

#include <cstdlib>

#if defined(POOLSMITH_HAS_AVX)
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

#if defined(POOLSMITH_HAS_AVX)
namespace {

enum class X86Level { kBaseline, kAvx2, kAvx512 };

// __builtin_cpu_supports needs a runtime library that not every toolchain links.
X86Level x86_level() {
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  unsigned a, b, c, d;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C) ||
      !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has(b, bit_AVX2 | bit_BMI2)) {
    return X86Level::kBaseline;
  }
  // The system must also save the wide registers when it switches threads.
  constexpr unsigned kYmmState = 0x06, kZmmState = 0xe6;
  unsigned saved;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!has(saved, kYmmState)) return X86Level::kBaseline;
  const bool has_avx512 = has(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
  return has_avx512 && has(saved, kZmmState) ? X86Level::kAvx512 : X86Level::kAvx2;
}

}  // namespace
#endif

std::vector<const InstructionSet*> available_instruction_sets() {
  std::vector<const InstructionSet*> sets{&baseline::kInstructionSet};
#if defined(POOLSMITH_HAS_AVX)
  static const X86Level level =
      x86_level();  // Once: in a virtual machine, CPUID traps to the host.
  if (level >= X86Level::kAvx2) sets.push_back(&avx2::kInstructionSet);
  if (level >= X86Level::kAvx512) sets.push_back(&avx512::kInstructionSet);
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
