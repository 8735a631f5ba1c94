// 16-bit lanes, widened two at a time within the 32-bit lane that they share, and narrowed again.
#pragma once

#include "simd/math.h"
#include "simd/shuffle.h"

namespace poolsmith::POOLSMITH_TARGET {

POOLSMITH_INLINE Vec<int32_t> odd_of_pairs(Vec<int16_t> v) { return (Vec<int32_t>)v >> 16; }

POOLSMITH_INLINE Vec<int32_t> even_of_pairs(Vec<int16_t> v) {
#if defined(__SSE2__)
  return (Vec<int32_t>)POOLSMITH_X86(madd_epi16)((RawBits)v, (RawBits)splat<int32_t>(1));
#else
  return (Vec<int32_t>)((Vec<uint32_t>)v << 16) >> 16;
#endif
}

POOLSMITH_INLINE Vec<int32_t> sum_of_pairs(Vec<int16_t> v) {
#if defined(__SSE2__)
  return (Vec<int32_t>)POOLSMITH_X86(madd_epi16)((RawBits)v, (RawBits)splat<int16_t>(1));
#else
  return even_of_pairs(v) + odd_of_pairs(v);
#endif
}

// The low 16 bits of each lane of `even` and of `odd`, in turns.
POOLSMITH_INLINE Vec<int16_t> as_pairs(Vec<uint32_t> even, Vec<uint32_t> odd) {
#if defined(__AVX512F__)
  return (Vec<int16_t>)_mm512_mask_blend_epi16(0xaaaaaaaa, (RawBits)even, (RawBits)(odd << 16));
#elif defined(__AVX2__)
  return (Vec<int16_t>)_mm256_blend_epi16((RawBits)even, (RawBits)(odd << 16), 0xaa);
#else
  return (Vec<int16_t>)((even & 0xffff) | odd << 16);
#endif
}

// The lanes of `a` and then of `b`, clamped to [-128, 127], as their bits.
POOLSMITH_INLINE Vec<uint8_t> saturate_to_int8(Vec<int16_t> a, Vec<int16_t> b) {
#if defined(__SSE2__)
  const auto blocks = (Vec<int64_t>)POOLSMITH_X86(packs_epi16)((RawBits)a, (RawBits)b);
  return (Vec<uint8_t>)shuffle<EvensFirst<kLanes<int64_t>>>(blocks, blocks);
#else
  const auto clamped = [](Vec<int16_t> v) POOLSMITH_INLINE_LAMBDA {
    return (Vec<uint8_t>)min(max(v, splat<int16_t>(-128)), splat<int16_t>(127));
  };
  return evens(clamped(a), clamped(b));
#endif
}

}  // namespace poolsmith::POOLSMITH_TARGET
