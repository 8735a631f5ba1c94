// A program's statements with the shapes that one call gives them.
#pragma once

#include "region/program.h"

namespace poolsmith::region {

constexpr int64_t kMaxElements = int64_t{1} << 40;

struct Argument {
  DType type = DType::kFloat;
  Sizes shape;
  Sizes values;  // Only of an input that is read as sizes.

  bool operator==(const Argument& other) const {
    return type == other.type && shape == other.shape && values == other.values;
  }
};

// Squeezes and unsqueezes have become kReshape, and lists of sizes an unused kSizes.
struct Node {
  Op op;
  Sizes shape;
  std::vector<int> operands = {};
  int primitive = 0;
  Sizes axes = {};  // Those that are reduced, or a permutation. None is negative.
  int tensor = 0;   // Of an input or output. The outputs are numbered after the inputs.
  DType type = DType::kFloat;
  float constant = 0;
  std::vector<Axis> windows = {};
};
using Nodes = std::vector<Node>;

int64_t elements_of(const Sizes& shape);

// Throws Error if the arguments do not fit the program.
Nodes resolve(const Program& program, const std::vector<Argument>& arguments);

}  // namespace poolsmith::region
