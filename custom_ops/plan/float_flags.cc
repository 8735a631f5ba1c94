#include "plan/float_flags.h"

#include <limits>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace poolsmith {

#if defined(__x86_64__)

// <cfenv> would save and load the x87 unit as well, which is slow, and which no kernel uses.
// Windows numbers its flags differently from MXCSR.
static constexpr unsigned csr_bits(Watch watch) {
  return (watch & FE_INVALID ? _MM_EXCEPT_INVALID : 0) |
         (watch & FE_OVERFLOW ? _MM_EXCEPT_OVERFLOW : 0) |
         (watch & FE_UNDERFLOW ? _MM_EXCEPT_UNDERFLOW : 0);
}

// Reading the register is cheap, and writing it is not.
FloatScope::FloatScope(Watch watch) : callers_(_mm_getcsr()) {
  const unsigned ours = (callers_ & ~(csr_bits(watch) | _MM_ROUND_MASK)) | _MM_MASK_MASK;
  if (ours != callers_) _mm_setcsr(ours);
}

FloatScope::~FloatScope() {
  if (_mm_getcsr() != callers_) _mm_setcsr(callers_);
}

bool was_raised(Watch watch) { return _mm_getcsr() & csr_bits(watch); }
void clear_flags(Watch watch) { _mm_setcsr(_mm_getcsr() & ~csr_bits(watch)); }

#else

FloatScope::FloatScope(Watch) {
  std::feholdexcept(&callers_);
  std::fesetround(FE_TONEAREST);
}

FloatScope::~FloatScope() { std::fesetenv(&callers_); }

bool was_raised(Watch watch) { return std::fetestexcept(watch); }
void clear_flags(Watch watch) { std::feclearexcept(watch); }

#endif

bool flags_are_reliable() {
  static const bool reliable = [] {
    const FloatScope scope(kWatchValues);
    volatile float value = std::numeric_limits<float>::max();
    value = value * 2;
    return was_raised(kWatchValues);
  }();
  return reliable;
}

}  // namespace poolsmith
