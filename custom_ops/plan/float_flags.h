// The CPU's floating-point state. Fast float32 kernels spend nothing on looking for NaN or
// overflow: the sticky exception flags record both for free.
#pragma once

#include <cfenv>

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__NO_TRAPPING_MATH__) || \
    defined(__ASSOCIATIVE_MATH__)
#error "poolsmith needs NaN and the exception flags: no -ffast-math, no -fno-trapping-math"
#endif

namespace poolsmith {

enum Watch {
  kWatchNothing = 0,
  kWatchValues = FE_INVALID | FE_OVERFLOW,
  kWatchPowers = kWatchValues | FE_UNDERFLOW,
};

// While it lives, the thread rounds to nearest and traps on nothing, and the watched flags start
// clear. Afterwards the flags and modes are the caller's again.
class FloatScope {
 public:
  explicit FloatScope(Watch watch = kWatchNothing);
  ~FloatScope();
  FloatScope(const FloatScope&) = delete;
  FloatScope& operator=(const FloatScope&) = delete;

 private:
#if defined(__x86_64__)
  unsigned callers_;
#else
  std::fenv_t callers_;
#endif
};

// Whether this thread has raised one of these flags, within a FloatScope that watches them.
bool was_raised(Watch watch);
void clear_flags(Watch watch);

// False under emulators that do not keep the flags.
bool flags_are_reliable();

}  // namespace poolsmith
