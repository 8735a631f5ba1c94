#include "plan/scratch.h"

#include <algorithm>
#include <memory>
#include <new>

#include "plan/tensor.h"

#if defined(POOLSMITH_SANITIZE_ADDRESS)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) void()
#define ASAN_UNPOISON_MEMORY_REGION(start, size) void()
#endif

namespace poolsmith {
namespace {

constexpr std::align_val_t kAlignment{kCacheLine};

struct Free {
  void operator()(void* memory) const { ::operator delete(memory, kAlignment); }
};

}  // namespace

// A stack of blocks. One that does not fit comes from the heap, and the arena grows when it is next
// empty, so a job that has run before allocates nothing.
class Arena {
 public:
  static Arena& of_this_thread() {
    thread_local Arena arena;
    return arena;
  }

  void* push(int64_t size) {
    if (top_ == 0 && wanted_ > capacity_) grow();
    const int64_t end = top_ + footprint(size);
    void* const block = end <= capacity_ ? memory_.get() + top_ : ::operator new(size, kAlignment);
    ASAN_UNPOISON_MEMORY_REGION(block, size);
    if (end <= kMaxCapacity) wanted_ = std::max(wanted_, end);
    top_ = end;
    return block;
  }

  void pop(void* block, int64_t size) {
    ASAN_POISON_MEMORY_REGION(block, size);
    if (top_ > capacity_) Free{}(block);
    top_ -= footprint(size);
  }

 private:
  // What a thread keeps for good. Beyond it, an allocation costs nothing beside the work.
  static constexpr int64_t kMaxCapacity = 8 << 20;

  // With a gap, in which AddressSanitizer sees an overrun of a single byte.
  static int64_t footprint(int64_t size) { return round_up(size, kCacheLine) + kCacheLine; }

  void grow() {
    memory_.reset(static_cast<char*>(::operator new(wanted_, kAlignment)));
    capacity_ = wanted_;
    ASAN_POISON_MEMORY_REGION(memory_.get(), capacity_);
  }

  std::unique_ptr<char, Free> memory_;
  int64_t capacity_ = 0, wanted_ = 0;
  int64_t top_ = 0;  // Counts the blocks on the heap too.
};

ScratchBytes::ScratchBytes(int64_t size)
    : arena_(Arena::of_this_thread()), size_(size), data_(arena_.push(size)) {}

ScratchBytes::~ScratchBytes() { arena_.pop(data_, size_); }

}  // namespace poolsmith
