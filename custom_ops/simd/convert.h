// Conversions between lane types. The number of lanes stays the same.
#pragma once

#include "simd/vec.h"

namespace poolsmith::POOLSMITH_TARGET {

template <class To, class V>
POOLSMITH_INLINE Vec<To, kLanesOf<V>> convert(V v) {
  using From = Lane<V>;
  using Result = Vec<To, kLanesOf<V>>;
#if defined(__AVX2__)
  // GCC widens in halves and steps; each of these is one instruction.
  if constexpr (sizeof(Result) == kVectorBytes && std::is_same_v<From, uint8_t>) {
    using Narrow = Vec<long long, sizeof(V) < 16 ? 2 : sizeof(V) / 8>;
    if constexpr (std::is_same_v<To, int16_t>) {
      return (Result)POOLSMITH_X86(cvtepu8_epi16)((Narrow)v);
    } else if constexpr (std::is_same_v<To, int32_t> && sizeof(V) == 8) {
      return (Result)POOLSMITH_X86(cvtepu8_epi32)(Narrow{bit_cast<long long>(v), 0});
    } else if constexpr (std::is_same_v<To, int32_t>) {
      return (Result)POOLSMITH_X86(cvtepu8_epi32)((Narrow)v);
    }
  }
  if constexpr (sizeof(Result) == kVectorBytes && std::is_same_v<From, int8_t> &&
                std::is_same_v<To, int16_t>) {
    return (Result)POOLSMITH_X86(cvtepi8_epi16)((Vec<long long, sizeof(V) / 8>)v);
  }
  if constexpr (sizeof(Result) == kVectorBytes && std::is_same_v<From, uint16_t> &&
                std::is_same_v<To, int32_t>) {
    return (Result)POOLSMITH_X86(cvtepu16_epi32)((Vec<long long, sizeof(V) / 8>)v);
  }
  if constexpr (sizeof(Result) == kVectorBytes && std::is_same_v<From, float> &&
                std::is_same_v<To, double>) {
    return POOLSMITH_X86(cvtps_pd)(v);
  }
#endif
  if constexpr (sizeof(From) == 1 && std::is_floating_point_v<To>) {
    return convert<To>(convert<int32_t>(v));
  } else if constexpr (std::is_same_v<From, To>) {
    return v;
  } else {
    return __builtin_convertvector(v, Result);
  }
}

// Clamps each lane to [-128, 127], and gives its bits.
POOLSMITH_INLINE Vec<uint8_t, kLanes<int16_t>> saturate_to_int8(Vec<int16_t> v) {
  using Bytes = Vec<uint8_t, kLanes<int16_t>>;
#if defined(__AVX512F__)
  return (Bytes)_mm512_cvtsepi16_epi8((RawBits)v);
#elif defined(__AVX2__)
  return (Bytes)_mm_packs_epi16(_mm256_castsi256_si128((RawBits)v),
                                _mm256_extracti128_si256((RawBits)v, 1));
#else
  const Vec<int16_t> bottom = splat<int16_t>(-128), top = splat<int16_t>(127);
  v = v > bottom ? v : bottom;
  return __builtin_convertvector(v < top ? v : top, Bytes);
#endif
}

// float16, held as its bits.
template <class V>
POOLSMITH_INLINE Vec<float, kLanesOf<V>> from_half(V halves) {
  constexpr int N = kLanesOf<V>;
  using Floats = Vec<float, N>;
  using Bits = Vec<uint32_t, N>;
#if defined(__AVX2__)
  if constexpr (N == kLanes<float>) return POOLSMITH_X86(cvtph_ps)((Vec<long long, N / 4>)halves);
#elif defined(__aarch64__) && !defined(__ARM_FEATURE_SVE_BITS)
  if constexpr (N == 4) return (Floats)vcvt_f32_f16((float16x4_t)halves);
#endif
  const Bits bits = convert<uint32_t>(halves), shifted = (bits & 0x7fff) << 13;
  const Bits normal = shifted + ((127 - 15) << 23);
  const Bits subnormal = (Bits)((Floats)(normal + (1 << 23)) - 0x1p-14f);
  const Bits finite = shifted < (1u << 23) ? subnormal : normal;
  return (Floats)((shifted >= (31u << 23) ? shifted | 0x7f800000 : finite) | (bits & 0x8000) << 16);
}

template <class V>
POOLSMITH_INLINE Vec<uint16_t, kLanesOf<V>> to_half(V floats) {
  constexpr int N = kLanesOf<V>;
  using Bits = Vec<uint32_t, N>;
#if defined(__AVX2__)
  if constexpr (N == kLanes<float>) {
    auto halves = POOLSMITH_X86(cvtps_ph)(floats, _MM_FROUND_TO_NEAREST_INT);
    asm("" : "+v"(halves));  // On Zen, converting straight into memory takes twice as long.
    return (Vec<uint16_t, N>)halves;
  }
#elif defined(__aarch64__) && !defined(__ARM_FEATURE_SVE_BITS)
  if constexpr (N == 4) return (Vec<uint16_t, N>)vcvt_f16_f32((float32x4_t)floats);
#endif
  const Bits size = (Bits)floats & 0x7fffffff, sign = ((Bits)floats >> 16) & 0x8000;
  // Next to 0.5 a float's last place is 2^-24, so the addition rounds as a subnormal half does.
  const Bits subnormal = (Bits)((V)size + 0.5f) - 0x3f000000;
  const Bits normal = (size - ((127 - 15) << 23) + 0xfff + ((size >> 13) & 1)) >> 13;
  const Bits beyond = size > 0x7f800000 ? splat<uint32_t, N>(0x7e00) : splat<uint32_t, N>(0x7c00);
  const Bits finite = size < ((127u - 14) << 23) ? subnormal : normal;
  return convert<uint16_t>((size >= ((127u + 16) << 23) ? beyond : finite) | sign);
}

}  // namespace poolsmith::POOLSMITH_TARGET
