// The least that any kernel must do: read its input once and write its output once.
#include <cstddef>
#include <cstdint>
#include <cstring>

typedef uint64_t Line __attribute__((vector_size(64), aligned(1)));

extern "C" void read_and_write(const Line* in, size_t in_bytes, void* out, size_t out_bytes) {
  Line a{}, b{};
  for (size_t i = 0; i + 2 <= in_bytes / sizeof(Line); i += 2) a |= in[i], b |= in[i + 1];
  a |= b;
  uint64_t seen = 0;
  for (int lane = 0; lane < 8; ++lane) seen |= a[lane];
  std::memset(out, static_cast<int>(seen), out_bytes);
}
