// Transpositions of vectors, whole or within their 16-byte blocks.
#pragma once

#include "simd/shuffle.h"

namespace poolsmith::POOLSMITH_TARGET {

// The first (kSecond = 0) or second block of each pair of blocks, from `a` and `b` in turn.
template <int kBlock, int kSecond>
struct Trade {
  static constexpr int source(int i, int lanes) {
    return (i & kBlock ? lanes + i - kBlock : i) + kSecond * kBlock;
  }
};

// Transposes a square of vectors, by trading ever smaller blocks across the diagonal.
template <class V, int kBlock = kLanesOf<V> / 2>
POOLSMITH_INLINE void transpose(V* rows) {
  unroll<kLanesOf<V> / 2>([&](int pair) POOLSMITH_INLINE_LAMBDA {
    const int i = pair / kBlock * 2 * kBlock + pair % kBlock;
    const V a = rows[i], b = rows[i + kBlock];
    rows[i] = shuffle<Trade<kBlock, 0>>(a, b);
    rows[i + kBlock] = shuffle<Trade<kBlock, 1>>(a, b);
  });
  if constexpr (kBlock > 1) transpose<V, kBlock / 2>(rows);
}

// Every instruction set shuffles lanes of any size within 16 bytes, in one instruction.
constexpr int kBlockBytes = 16, kBlocks = kVectorBytes / kBlockBytes;
template <class T>
constexpr int kBlockLanes = kBlockBytes / sizeof(T);

// The first or second half of each block of N lanes, from `a` and `b` in turn.
template <int N, int kSecond>
struct Interleave {
  static constexpr int source(int i, int lanes) {
    return i % 2 * lanes + i / N * N + kSecond * N / 2 + i % N / 2;
  }
};

// Transposes each of the kBlocks squares that lie side by side in kBlockLanes vectors.
template <class V, int kRounds = __builtin_ctz(kBlockLanes<Lane<V>>)>
POOLSMITH_INLINE void transpose_blocks(V* rows) {
  constexpr int N = kBlockLanes<Lane<V>>;
  V mixed[N];
  unroll<N / 2>([&](int i) POOLSMITH_INLINE_LAMBDA {
    mixed[2 * i] = shuffle<Interleave<N, 0>>(rows[i], rows[i + N / 2]);
    mixed[2 * i + 1] = shuffle<Interleave<N, 1>>(rows[i], rows[i + N / 2]);
  });
  unroll<N>([&](int i) POOLSMITH_INLINE_LAMBDA { rows[i] = mixed[i]; });
  if constexpr (kRounds > 1) transpose_blocks<V, kRounds - 1>(rows);
}

// A vector whose blocks lie `stride` elements apart.
template <class T>
POOLSMITH_INLINE Vec<T> load_blocks(const T* from, int64_t stride) {
  const auto block = [&](int i) POOLSMITH_INLINE_LAMBDA {
    return (Vec<long long, 2>)Whole::load_lanes<kBlockLanes<T>>(from + i * stride);
  };
#if defined(__AVX512F__)
  const __m512i half = _mm512_inserti32x4(_mm512_castsi128_si512(block(0)), block(1), 1);
  return (Vec<T>)_mm512_inserti32x4(_mm512_inserti32x4(half, block(2), 2), block(3), 3);
#elif defined(__AVX2__)
  return (Vec<T>)_mm256_set_m128i(block(1), block(0));
#else
  Vec<long long, 2> blocks[kBlocks];
  unroll<kBlocks>([&](int i) POOLSMITH_INLINE_LAMBDA { blocks[i] = block(i); });
  return bit_cast<Vec<T>>(blocks);
#endif
}

}  // namespace poolsmith::POOLSMITH_TARGET
