#include "ort/loader.h"

#include <stdexcept>

#if defined(_WIN32)
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#elif defined(__APPLE__)
#include <dlfcn.h>
#endif

namespace poolsmith::ort {
namespace {

// Finds the library by an address in it, so the characters of its path do not matter.
bool pin() {
  [[maybe_unused]] static const wchar_t kInside{};
#if defined(_WIN32)
  HMODULE self;
  return GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                            &kInside, &self);
#elif defined(__APPLE__)
  Dl_info self;
  return dladdr(&kInside, &self) && dlopen(self.dli_fname, RTLD_LAZY | RTLD_NODELETE);
#else
  return true;  // Linked with -z nodelete.
#endif
}

}  // namespace

void stay_loaded() {
  static const bool is_pinned = pin();
  if (!is_pinned) throw std::runtime_error("the system cannot keep poolsmith's library loaded");
}

}  // namespace poolsmith::ort
