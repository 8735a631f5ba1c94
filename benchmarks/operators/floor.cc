// The least that any kernel must do: read its input once and write its output once.
#include <cstddef>
#include <cstdint>
#include <cstring>

// One register. GCC keeps a vector that is wider than the CPU's in memory, and moves it in pieces.
#if defined(__AVX512F__)
constexpr size_t kVectorBytes = 64;
#elif defined(__AVX__)
constexpr size_t kVectorBytes = 32;
#else
constexpr size_t kVectorBytes = 16;
#endif
typedef uint64_t Vector __attribute__((vector_size(kVectorBytes), aligned(1)));

extern "C" void read_and_write(const Vector* in, size_t in_bytes, void* out, size_t out_bytes) {
  // Four chains, so that the loads never wait for the one before.
  Vector a{}, b{}, c{}, d{};
  for (size_t i = 0; i + 4 <= in_bytes / kVectorBytes; i += 4)
    a |= in[i], b |= in[i + 1], c |= in[i + 2], d |= in[i + 3];
  const Vector all = a | b | c | d;
  uint64_t seen = 0;
  for (size_t lane = 0; lane < kVectorBytes / sizeof seen; ++lane) seen |= all[lane];
  std::memset(out, static_cast<int>(seen), out_bytes);
}
