// Tensors as the kernels see them.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace poolsmith {

// The values are ONNX's own.
enum class DType {
  kFloat = 1,
  kUint8 = 2,
  kInt8 = 3,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kHalf = 10,
  kDouble = 11,
  kUint32 = 12,
  kUint64 = 13,
};

// Ends every choice among types, so that none is ever taken for another.
[[noreturn]] void refuse_type(DType type);

constexpr bool is_byte(DType type) {
  return type == DType::kUint8 || type == DType::kInt8 || type == DType::kBool;
}
constexpr bool is_float(DType type) {
  return type == DType::kFloat || type == DType::kHalf || type == DType::kDouble;
}
constexpr bool is_wide_integer(DType type) {
  return type == DType::kInt32 || type == DType::kUint32 || type == DType::kInt64 ||
         type == DType::kUint64;
}

constexpr int64_t size_of(DType type) {
  switch (type) {
    case DType::kUint8:
    case DType::kInt8:
    case DType::kBool:
      return 1;
    case DType::kHalf:
      return 2;
    case DType::kFloat:
    case DType::kInt32:
    case DType::kUint32:
      return 4;
    case DType::kDouble:
    case DType::kInt64:
    case DType::kUint64:
      return 8;
  }
  refuse_type(type);
}

constexpr DType type_of(float) { return DType::kFloat; }
constexpr DType type_of(double) { return DType::kDouble; }

template <class Real>
constexpr DType kTypeOf = type_of(Real{});

// real = (code - zero_point) * scale. Plain 8-bit integers are codes with these defaults.
struct Quantization {
  float scale = 1;
  int zero_point = 0;
};

template <class Void>
struct Buffer {
  DType type = DType::kFloat;
  Void* data = nullptr;
  Quantization quantization = {};
};
using Input = Buffer<const void>;
using Output = Buffer<void>;

// Anything wrong with a node or with its inputs.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

[[noreturn]] inline void refuse_attribute(const char* name, const std::string& problem) {
  throw Error(std::string("attribute '") + name + "' " + problem);
}

constexpr int kMaxRank = 32;

struct Shape {
  int rank = 0;
  int64_t sizes[kMaxRank];

  int64_t operator[](int axis) const { return sizes[axis]; }
  void push_back(int64_t size) { sizes[rank++] = size; }

  // Of the axes from `first` up to `last`.
  int64_t elements(int first, int last) const {
    int64_t count = 1;
    for (int axis = first; axis < last; ++axis) count *= sizes[axis];
    return count;
  }
  int64_t elements() const { return elements(0, rank); }

  bool operator==(const Shape& other) const {
    for (int axis = 0; axis < rank && axis < other.rank; ++axis) {
      if (sizes[axis] != other[axis]) return false;
    }
    return rank == other.rank;
  }
};

// Both are for a >= 0 and b > 0.
constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

// The size of the pieces when `size` is cut evenly into as few as possible of at most `limit`.
constexpr int64_t even_piece(int64_t size, int64_t limit) {
  return size <= limit ? size : ceil_div(size, ceil_div(size, limit));
}

}  // namespace poolsmith
