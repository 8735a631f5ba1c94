// Working memory for one task: on the stack when it is small, so most calls allocate nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

namespace poolsmith {

constexpr int64_t kCacheLine = 64;

template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t size) : data_(size <= kLocalSize ? local_ : new (kAlignment) T[size]) {}
  ~Scratch() {
    if (data_ != local_) ::operator delete[](data_, kAlignment);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  T* data() const { return data_; }

 private:
  static constexpr std::align_val_t kAlignment{kCacheLine};
#if defined(POOLSMITH_SANITIZE)
  static constexpr int64_t kLocalSize = 1;  // The sanitizer knows the true size of a heap block.
#else
  static constexpr int64_t kLocalSize = (32 << 10) / sizeof(T);
#endif
  alignas(kCacheLine) T local_[kLocalSize];
  T* const data_;
};

}  // namespace poolsmith
