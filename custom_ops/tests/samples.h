// Random tensors of any type, read and written as doubles.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <random>

#include "plan/tensor.h"

namespace poolsmith::tests {

inline double larger(double a, double b) { return std::isnan(a) || a > b ? a : b; }

class Chance {
 public:
  explicit Chance(unsigned seed) : engine_(seed) {}
  int64_t between(int64_t least, int64_t most) { return least + engine_() % (most - least + 1); }
  bool one_in(int count) { return engine_() % count == 0; }
  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[engine_() % choices.size()];
  }
  // Small, or next to a multiple of a vector's lanes.
  int64_t size(int64_t most) {
    const int64_t near_lanes = among({4, 8, 16, 64}) * between(1, 1 + most / 16) + between(-1, 1);
    return std::min(most, one_in(2) ? between(1, 9) : near_lanes);
  }

 private:
  std::mt19937 engine_;
};

// It starts off any vector boundary and ends with its allocation, where a sanitizer watches.
class Sample {
 public:
  Sample(DType type, int64_t size)
      : type_(type), size_(size), bytes_(new char[(size + 1) * size_of(type)]) {}

  // Small whole numbers, which every type holds exactly, and sometimes a NaN.
  Sample(DType type, int64_t size, Chance& chance, bool with_nan = false) : Sample(type, size) {
    for (int64_t i = 0; i < size; ++i)
      set(i, chance.between(0, 200) - (type == DType::kUint8 ? 0 : 100));
    if (with_nan && size && type == DType::kFloat) as<float>()[chance.between(0, size - 1)] = NAN;
  }

  template <class T = void>
  T* as() const {
    return reinterpret_cast<T*>(bytes_.get() + size_of(type_));
  }
  Input input() const { return {type_, as()}; }
  Output output() const { return {type_, as()}; }

  double operator[](int64_t i) const {
    switch (type_) {
      case DType::kFloat:
        return as<float>()[i];
      case DType::kDouble:
        return as<double>()[i];
      case DType::kHalf:
        return from_half(as<uint16_t>()[i]);
      case DType::kInt8:
        return as<int8_t>()[i];
      case DType::kInt32:
        return as<int32_t>()[i];
      case DType::kInt64:
        return as<int64_t>()[i];
      case DType::kUint32:
        return as<uint32_t>()[i];
      case DType::kUint64:
        return as<uint64_t>()[i];
      case DType::kUint8:
      case DType::kBool:
        return as<uint8_t>()[i];
    }
    refuse_type(type_);
  }

  // Whether element i is `right`, as nearly as its type allows for values up to `scale`.
  bool holds(int64_t i, double right, double scale = 200) const {
    const double got = (*this)[i];
    if (is_byte(type_)) {
      const double lowest = type_ == DType::kInt8 ? -128 : 0;
      return std::fabs(got - std::fmin(std::fmax(right, lowest), lowest + 255)) <= 0.54;
    }
    if (!is_float(type_)) return got == std::trunc(right);
    if (type_ == DType::kHalf && std::fabs(right) >= 65520) right *= INFINITY;
    if (!std::isfinite(right)) return got == right || (std::isnan(got) && std::isnan(right));
    return std::fabs(got - right) <=
           (type_ == DType::kHalf ? 1e-3 : 1e-5) * std::fmax(scale, std::fabs(right));
  }

  template <class F>
  bool holds_everywhere(const F& right, double scale = 200) const {
    for (int64_t i = 0; i < size_; ++i) {
      if (!holds(i, right(i), scale)) return false;
    }
    return true;
  }

 private:
  void set(int64_t i, int value) {
    switch (type_) {
      case DType::kFloat:
        as<float>()[i] = value;
        break;
      case DType::kDouble:
        as<double>()[i] = value;
        break;
      case DType::kHalf:
        as<uint16_t>()[i] = to_half(value);
        break;
      case DType::kInt32:
        as<int32_t>()[i] = value;
        break;
      case DType::kInt64:
        as<int64_t>()[i] = value;
        break;
      case DType::kUint8:
      case DType::kInt8:
        as<uint8_t>()[i] = value;
        break;
      case DType::kBool:
        as<uint8_t>()[i] = value > 80;
        break;
      default:
        refuse_type(type_);
    }
  }

  static uint16_t to_half(int value) {
    if (value == 0) return 0;
    const int exponent = std::ilogb(value);
    return (value < 0) << 15 | (exponent + 15) << 10 | (std::abs(value) << (10 - exponent) & 1023);
  }

  static double from_half(uint16_t bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double size =
        exponent == 31 ? (fraction ? NAN : INFINITY)
                       : std::ldexp(fraction + (exponent ? 1024 : 0), std::max(exponent, 1) - 25);
    return bits >> 15 ? -size : size;
  }

  DType type_;
  int64_t size_;
  std::unique_ptr<char[]> bytes_;
};

}  // namespace poolsmith::tests
