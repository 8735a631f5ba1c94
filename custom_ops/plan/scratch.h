// Working memory. A host's thread may have as little as 128 KB of stack, so buffers come from an
// arena that belongs to the thread, and that each of its tasks uses in turn.
#pragma once

#include <cstdint>
#include <type_traits>

namespace poolsmith {

constexpr int64_t kCacheLine = 64;

class Arena;

// Uninitialised bytes on a cache line. Blocks must end in the reverse order of their making, on the
// same thread, as locals and members do. Other threads may use one meanwhile.
class ScratchBytes {
 public:
  explicit ScratchBytes(int64_t size);
  ~ScratchBytes();
  ScratchBytes(const ScratchBytes&) = delete;
  ScratchBytes& operator=(const ScratchBytes&) = delete;

  void* data() const { return data_; }

 private:
  Arena& arena_;
  const int64_t size_;
  void* const data_;
};

template <class T>
class Scratch {
  static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= kCacheLine);

 public:
  explicit Scratch(int64_t count) : bytes_(count * sizeof(T)) {}

  T* data() const { return static_cast<T*>(bytes_.data()); }

 private:
  ScratchBytes bytes_;
};

}  // namespace poolsmith
