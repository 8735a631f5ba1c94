// Vectors as wide as the instruction set being compiled, on the compiler's own vector types.
//
// Everything in simd/ and kernels/ is compiled once for each set, into the namespace that
// POOLSMITH_TARGET names. Arithmetic is written with plain operators; intrinsics appear only where
// the compilers do not find the instruction themselves.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__ARM_FEATURE_SVE_BITS)
#include <arm_sve.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// A call in an inner loop would spill every vector register. Under sanitizers, which instrument
// each inlined copy, it saves minutes of compiling.
#if defined(POOLSMITH_SANITIZE)
#define POOLSMITH_INLINE_LAMBDA
#else
#define POOLSMITH_INLINE_LAMBDA __attribute__((always_inline))
#endif
#define POOLSMITH_INLINE inline POOLSMITH_INLINE_LAMBDA

namespace poolsmith::POOLSMITH_TARGET {

#if defined(__AVX512F__)
#define POOLSMITH_X86(name) _mm512_##name
using RawBits = __m512i;
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
#define POOLSMITH_X86(name) _mm256_##name
using RawBits = __m256i;
constexpr int kVectorBytes = 32;
#elif defined(__SSE2__)
#define POOLSMITH_X86(name) _mm_##name
using RawBits = __m128i;
constexpr int kVectorBytes = 16;
#elif defined(__ARM_FEATURE_SVE_BITS)
constexpr int kVectorBytes = __ARM_FEATURE_SVE_BITS / 8;
#else
constexpr int kVectorBytes = 16;
#endif

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int N>
struct VecOf {
  typedef T Type __attribute__((vector_size(N * sizeof(T))));
};
template <class T, int N = kLanes<T>>
using Vec = typename VecOf<T, N>::Type;

template <class V>
using Lane = std::decay_t<decltype(std::declval<V>()[0])>;
template <class V>
constexpr int kLanesOf = sizeof(V) / sizeof(Lane<V>);

// What comparing two vectors gives: signed integer lanes, all ones or all zeros.
template <class V>
using Mask = decltype(std::declval<V>() < std::declval<V>());

template <class To, class From>
POOLSMITH_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

template <class T, int N = kLanes<T>>
POOLSMITH_INLINE Vec<T, N> splat(T value) {
  return value - Vec<T, N>{};  // Adding zero would turn -0.0 into 0.0.
}

template <class V, int... I>
constexpr V lane_numbers(std::integer_sequence<int, I...>) {
  return V{I...};
}
template <class V>
constexpr V lane_numbers() {
  return lane_numbers<V>(std::make_integer_sequence<int, kLanesOf<V>>{});
}

template <class F, int... I>
POOLSMITH_INLINE void unroll(const F& body, std::integer_sequence<int, I...>) {
  (body(std::integral_constant<int, I>{}), ...);
}
// Calls body(0) ... body(N - 1) with constants, so that arrays of vectors stay in registers.
template <int N, class F>
POOLSMITH_INLINE void unroll(const F& body) {
  unroll(body, std::make_integer_sequence<int, N>{});
}

template <class V, class F>
V map_lanes(V v, const F& scalar) {
  for (int i = 0; i < kLanesOf<V>; ++i) v[i] = scalar(v[i]);
  return v;
}

// `a` in the lanes whose `flags` have `flag` set, and `b` in the others.
POOLSMITH_INLINE Vec<float> where_set(Vec<int32_t> flags, int32_t flag, Vec<float> a,
                                      Vec<float> b) {
#if defined(__AVX512F__)  // GCC takes two instructions for the test.
  return _mm512_mask_blend_ps(_mm512_test_epi32_mask((RawBits)flags, (RawBits)splat(flag)), b, a);
#else
  return flags & flag ? a : b;
#endif
}

template <class M>
POOLSMITH_INLINE bool any(M mask) {
#if defined(__AVX512F__)
  return _mm512_test_epi32_mask((RawBits)mask, (RawBits)mask);
#elif defined(__SSE2__)
  return POOLSMITH_X86(movemask_epi8)((RawBits)mask);
#else
  const auto words = bit_cast<Vec<uint64_t>>(mask);
  uint64_t seen = 0;
  for (int i = 0; i < kLanes<uint64_t>; ++i) seen |= words[i];
  return seen != 0;
#endif
}

// `usual`, with function(lane) in the lanes that are `unusual`. The other lanes keep their bits, so
// a result depends neither on its neighbours nor on where a vector starts.
template <class V, class F>
POOLSMITH_INLINE V patch_lanes(V usual, Mask<V> unusual, const F& function) {
  // Out of line, so that the usual path keeps its vectors in registers.
  const auto patch = [](V result, Mask<V> lanes, F scalar) __attribute__((noinline)) {
    for (int lane = 0; lane < kLanesOf<V>; ++lane) {
      if (lanes[lane]) result[lane] = scalar(lane);
    }
    return result;
  };
  return __builtin_expect(any(unusual), 0) ? patch(usual, unusual, function) : usual;
}

}  // namespace poolsmith::POOLSMITH_TARGET
