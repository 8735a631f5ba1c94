// Loads and stores of whole and partial vectors, and the loops that cover a row with them.
#pragma once

#include <algorithm>

#include "simd/vec.h"

namespace poolsmith::POOLSMITH_TARGET {

// A position where a whole vector fits. Kernels are written once for `Whole` and `Partial`.
struct Whole {
  template <int N, class T>
  static POOLSMITH_INLINE Vec<T, N> load_lanes(const T* from) {
    Vec<T, N> v;
    std::memcpy(&v, from, sizeof v);
    return v;
  }
  template <class T>
  static POOLSMITH_INLINE Vec<T> load(const T* from) {
    return load_lanes<kLanes<T>>(from);
  }
  template <class V>
  static POOLSMITH_INLINE void store(Lane<V>* to, V v) {
    // A typed store, unlike memcpy, tells the compiler that pointers and sizes do not change.
    typedef Lane<V> Unaligned __attribute__((vector_size(sizeof(V)), aligned(1)));
    *reinterpret_cast<Unaligned*>(to) = v;
  }
  template <class V>
  static POOLSMITH_INLINE V keep(V v, V) {
    return v;
  }
};

// Whether a Partial costs no more than a Whole.
#if defined(__AVX512F__)
constexpr bool kMasksFreely = true;
#else
constexpr bool kMasksFreely = false;
#endif

// A position where only `count` lanes fit. Memory behind them is never touched, and loads as zero.
struct Partial {
  int count;

  template <int N, class T>
  POOLSMITH_INLINE Vec<T, N> load_lanes(const T* from) const {
    using V = Vec<T, N>;
    V v{};
#if defined(__AVX512F__)
    const uint64_t bytes = _bzhi_u64(~uint64_t{0}, count * sizeof(T));
    if constexpr (sizeof v == 64 && sizeof(T) >= 4)
      return (V)_mm512_maskz_loadu_epi32(words<T>(), from);
    if constexpr (sizeof v == 64) return (V)_mm512_maskz_loadu_epi8(bytes, from);
    if constexpr (sizeof v == 32) return (V)_mm256_maskz_loadu_epi8(bytes, from);
    if constexpr (sizeof v == 16) return (V)_mm_maskz_loadu_epi8(bytes, from);
#elif defined(__AVX2__)
    if constexpr (sizeof v == 32 && sizeof(T) >= 4) {
      return (V)_mm256_maskload_epi32(reinterpret_cast<const int*>(from), (RawBits)live<V>());
    } else if constexpr (sizeof v == 32) {
      return (V)load_bytes(reinterpret_cast<const uint8_t*>(from), count * sizeof(T));
    } else if constexpr (sizeof v >= 8) {
      const RawBits bytes = load_bytes(reinterpret_cast<const uint8_t*>(from), count * sizeof(T));
      if constexpr (sizeof v == 16) return (V)_mm256_castsi256_si128(bytes);
      if constexpr (sizeof v == 8) return bit_cast<V>(bytes[0]);
    }
#elif defined(__ARM_FEATURE_SVE_BITS)
    if constexpr (sizeof v == kVectorBytes) {
      const Vec<uint8_t> bytes =
          svld1_u8(svwhilelt_b8_u64(0, count * sizeof(T)), reinterpret_cast<const uint8_t*>(from));
      return (V)bytes;
    }
#endif
    if constexpr (N <= 4) {
      unroll<N>([&](auto i) POOLSMITH_INLINE_LAMBDA { v[int{i}] = i < count ? from[i] : T{}; });
    } else {
      std::memcpy(&v, from, count * sizeof(T));
    }
    return v;
  }

  template <class T>
  POOLSMITH_INLINE Vec<T> load(const T* from) const {
    return load_lanes<kLanes<T>>(from);
  }

  template <class V>
  POOLSMITH_INLINE void store(Lane<V>* to, V v) const {
    const size_t size = count * sizeof(Lane<V>);
#if defined(__AVX512F__)
    const uint64_t bytes = _bzhi_u64(~uint64_t{0}, size);
    if constexpr (sizeof v == 64 && sizeof(Lane<V>) >= 4) {
      return _mm512_mask_storeu_epi32(to, words<Lane<V>>(), (__m512i)v);
    }
    if constexpr (sizeof v == 64) return _mm512_mask_storeu_epi8(to, bytes, (__m512i)v);
    if constexpr (sizeof v == 32) return _mm256_mask_storeu_epi8(to, bytes, (__m256i)v);
    if constexpr (sizeof v == 16) return _mm_mask_storeu_epi8(to, bytes, (__m128i)v);
#elif defined(__AVX2__)
    if constexpr (sizeof v == 32 && sizeof(Lane<V>) >= 4) {
      return _mm256_maskstore_epi32(reinterpret_cast<int*>(to), (RawBits)live<V>(), (RawBits)v);
    } else if constexpr (sizeof v == 32) {
      return store_bytes(reinterpret_cast<uint8_t*>(to), size, (RawBits)v);
    } else if constexpr (sizeof v == 16) {
      return store_bytes(reinterpret_cast<uint8_t*>(to), size, _mm256_zextsi128_si256((__m128i)v));
    }
#elif defined(__ARM_FEATURE_SVE_BITS)
    if constexpr (sizeof v == kVectorBytes) {
      return svst1_u8(svwhilelt_b8_u64(0, size), reinterpret_cast<uint8_t*>(to), (Vec<uint8_t>)v);
    }
#endif
    if constexpr (kLanesOf<V> <= 4) {
      unroll<kLanesOf<V>>([&](auto i) POOLSMITH_INLINE_LAMBDA {
        if (i < count) to[i] = v[int{i}];
      });
    } else {
      const V copy = v;
      std::memcpy(to, &copy, size);
    }
  }

  // `v` in the lanes that fit, and `rest` in the others.
  template <class V>
  POOLSMITH_INLINE V keep(V v, V rest) const {
    return live<V>() ? v : rest;
  }

 private:
#if defined(__AVX2__) && !defined(__AVX512F__)
  // AVX2 masks whole 32-bit words only. The rest goes byte by byte: a call would spill all vectors.
  static POOLSMITH_INLINE RawBits load_bytes(const uint8_t* from, int size) {
    const Vec<int32_t> index = lane_numbers<Vec<int32_t>>() - size / 4;
    int32_t rest = 0;
    if (size & 1) rest = from[size - 1];
    if (size & 2) rest = rest << 16 | from[(size & -4) + 1] << 8 | from[size & -4];
    return _mm256_maskload_epi32(reinterpret_cast<const int*>(from), (RawBits)index) |
           (RawBits)((index == 0) & rest);
  }
  static POOLSMITH_INLINE void store_bytes(uint8_t* to, int size, RawBits v) {
    const Vec<int32_t> last = splat(size / 4);
    _mm256_maskstore_epi32(reinterpret_cast<int*>(to),
                           (RawBits)(lane_numbers<Vec<int32_t>>() - last), v);
    if (size % 4 == 0) return;
    const uint32_t rest = _mm256_cvtsi256_si32(_mm256_permutevar8x32_epi32(v, (RawBits)last));
    if (size & 2) std::memcpy(to + (size & -4), &rest, 2);
    if (size & 1) to[size - 1] = rest >> (size & 2) * 8;
  }
#endif

  // A mask by 32-bit words is twice as fast to store under as one by bytes.
  template <class T>
  POOLSMITH_INLINE uint16_t words() const {
    return (1u << count * sizeof(T) / 4) - 1;
  }
  template <class V>
  POOLSMITH_INLINE Mask<V> live() const {
    return lane_numbers<Mask<V>>() < static_cast<Lane<Mask<V>>>(count);
  }
};

// Vector number `index` of the `times` vectors that hold `times` cells for each lane of `at`.
POOLSMITH_INLINE Whole spread(Whole, int, int, int) { return {}; }
POOLSMITH_INLINE Partial spread(Partial at, int times, int index, int lanes) {
  return {std::clamp(at.count * times - index * lanes, 0, lanes)};
}

// Calls body(position, Whole or Partial) to cover [0, size) exactly once.
template <int N, class F>
POOLSMITH_INLINE void sweep_once(int64_t size, const F& body) {
  int64_t i = 0;
  for (; i + N <= size; i += N) body(i, Whole{});
  if (i < size) body(i, Partial{static_cast<int>(size - i)});
}

// The same for a body that may repeat: the last vector steps back over the one before it, which
// costs less than a partial access on every instruction set.
template <int N, class F>
POOLSMITH_INLINE void sweep(int64_t size, const F& body) {
  if (size < N) return body(int64_t{0}, Partial{static_cast<int>(size)});
  for (int64_t i = 0, end = size - N;; i = end) {
    do {
      body(i, Whole{});
      i += N;
    } while (i < end);
    if (i == size) return;
  }
}

enum class Cache { kL2 = 2, kL1 = 3 };

template <Cache kInto = Cache::kL1, class T>
POOLSMITH_INLINE void prefetch(const T* from, int count) {
#pragma GCC unroll 2
  for (int i = 0; i < count; i += 64 / sizeof(T))
    __builtin_prefetch(from + i, 0, static_cast<int>(kInto));
}

template <class T>
__attribute__((noinline)) void fill(T* to, int64_t size, T value) {
  const Vec<T> v = splat(value);
  sweep<kLanes<T>>(size, [&](int64_t i, auto at) POOLSMITH_INLINE_LAMBDA { at.store(to + i, v); });
}

}  // namespace poolsmith::POOLSMITH_TARGET
