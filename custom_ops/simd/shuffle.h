// Moving values between lanes.
#pragma once

#include "simd/memory.h"

namespace poolsmith::POOLSMITH_TARGET {

template <class Pattern, class V, int... I>
POOLSMITH_INLINE V shuffle(V a, V b, std::integer_sequence<int, I...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Pattern::source(I, sizeof...(I))...);
#else
  return __builtin_shuffle(a, b, Mask<V>{Pattern::source(I, sizeof...(I))...});
#endif
}

// Lane i is lane Pattern::source(i, lanes) of `a` followed by `b`.
template <class Pattern, class V>
POOLSMITH_INLINE V shuffle(V a, V b) {
  return shuffle<Pattern>(a, b, std::make_integer_sequence<int, kLanesOf<V>>{});
}

template <int kFirst>
struct EveryOther {
  static constexpr int source(int i, int) { return 2 * i + kFirst; }
};

// Within each N lanes.
template <int N>
struct EvensFirst {
  static constexpr int source(int i, int) { return i / N * N + 2 * i % N + i % N / (N / 2); }
};

template <int kFirst, class V>
POOLSMITH_INLINE V every_other(V a, V b) {
#if defined(__AVX2__)
  if constexpr (sizeof(Lane<V>) < 4) {  // Narrow lanes move cheaply only within 16 bytes.
    using Sort = EvensFirst<16 / sizeof(Lane<V>)>;
    return (V)every_other<kFirst>((Vec<int64_t>)shuffle<Sort>(a, a),
                                  (Vec<int64_t>)shuffle<Sort>(b, b));
  }
#endif
#if defined(__AVX2__) && !defined(__AVX512F__)
  if constexpr (sizeof(Lane<V>) == 4) {  // GCC takes three shuffles for this.
    const __m256 halves = _mm256_shuffle_ps((__m256)a, (__m256)b, kFirst ? 0xdd : 0x88);
    return (V)_mm256_permute4x64_pd((__m256d)halves, 0xd8);
  }
#endif
  return shuffle<EveryOther<kFirst>>(a, b);
}

template <class V>
POOLSMITH_INLINE V evens(V a, V b) {
  return every_other<0>(a, b);
}
template <class V>
POOLSMITH_INLINE V odds(V a, V b) {
  return every_other<1>(a, b);
}

template <int kCount>
struct LaterLane {
  static constexpr int source(int i, int) { return i + kCount; }
};

// `v` without its first kCount lanes, followed by as many of `next`.
template <int kCount = 1, class V>
POOLSMITH_INLINE V shift_in(V v, V next) {
#if defined(__AVX512F__)
  if constexpr (sizeof(Lane<V>) == 4 && kCount > 0) {  // GCC would keep a vector of indices.
    return (V)_mm512_alignr_epi32((RawBits)next, (RawBits)v, kCount);
  }
  if constexpr (sizeof(Lane<V>) == 1 && kCount > 0) {  // Byte permutes need VBMI.
    constexpr int kWords = kCount / 16 * 4;
    const RawBits low = _mm512_alignr_epi32((RawBits)next, (RawBits)v, kWords);
    const RawBits high = _mm512_alignr_epi32((RawBits)next, (RawBits)v, (kWords + 4) % 16);
    return (V)_mm512_alignr_epi8(kWords == 12 ? (RawBits)next : high, kWords ? low : (RawBits)v,
                                 kCount % 16);
  }
#endif
  return shuffle<LaterLane<kCount>>(v, next);
}

// Whether shift_in is one instruction for any count, while an unaligned load spans two cache lines.
#if defined(__AVX512F__)
constexpr bool kShiftsFreely = true;
#else
constexpr bool kShiftsFreely = false;
#endif

// Whether `pick` stays in registers.
#if defined(__AVX2__)
constexpr bool kPicksFreely = true;
#else
constexpr bool kPicksFreely = false;
#endif

// Lane i is lane `sources[i]`, modulo their number, of `a` followed by `b`.
POOLSMITH_INLINE Vec<float> pick(Vec<float> a, Vec<float> b, Vec<int32_t> sources) {
#if defined(__AVX512F__)
  return _mm512_permutex2var_ps(a, (RawBits)sources, b);
#elif defined(__AVX2__)
  const auto from = [&](Vec<float> v) { return _mm256_permutevar8x32_ps(v, (RawBits)sources); };
  return _mm256_blendv_ps(from(a), from(b), (__m256)(sources << 28));
#else
  constexpr int L = kLanes<float>;
  Vec<float> picked{};
  for (int i = 0; i < L; ++i) picked[i] = (sources[i] & L ? b : a)[sources[i] & (L - 1)];
  return picked;
#endif
}

constexpr int kMaxPickedStride = 16;

// Every `stride`-th lane of vector(0), ..., vector(stride - 1).
template <class T, class F>
POOLSMITH_INLINE Vec<T> pick_strided(int stride, const F& vector) {
  constexpr int L = kLanes<T>;
#if defined(__AVX2__)
  // One permute for each vector, far cheaper than a gather. It moves 32-bit words, so narrower
  // lanes take one for each of their N places in a word.
  if constexpr (sizeof(T) <= 4) {
    using Words = Vec<uint32_t>;
    constexpr int N = 4 / sizeof(T), kBits = 8 * sizeof(T);
    Vec<int32_t> first = lane_numbers<Vec<int32_t>>() * stride;
    Words picked[N] = {}, joined{};
    for (int i = 0; i < stride; ++i, first -= kLanes<int32_t>) {
      const RawBits words = (RawBits)vector(i);
      unroll<N>([&](int place) POOLSMITH_INLINE_LAMBDA {
        const Vec<int32_t> wanted = first + place * stride / N;
#if defined(__AVX512F__)
        const auto moved = _mm512_permutexvar_epi32((RawBits)wanted, words);
#else
        const auto moved = _mm256_permutevar8x32_epi32(words, (RawBits)wanted);
#endif
        picked[place] = wanted < 0 ? picked[place] : (Words)moved;
      });
    }
    unroll<N>([&](int place) POOLSMITH_INLINE_LAMBDA {
      const Words lane = picked[place] >> place * stride % N * kBits & (~0u >> (32 - kBits));
      joined |= lane << place * kBits;
    });
    return (Vec<T>)joined;
  }
#endif
  T cells[kMaxPickedStride * L], picked[L];
  for (int i = 0; i < stride; ++i) Whole::store(cells + i * L, vector(i));
  for (int i = 0; i < L; ++i) picked[i] = cells[i * stride];
  return Whole::load(picked);
}

}  // namespace poolsmith::POOLSMITH_TARGET
