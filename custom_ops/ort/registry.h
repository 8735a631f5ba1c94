// The operators of the ai.poolsmith domain, as poolsmith/operators defines them in Python.
#pragma once

#include "ort/operators.h"

namespace poolsmith::ort {

// As the only input or output of a signature: one or more tensors, each of any type.
constexpr DType kAnyTypes{0};

// One operator for one choice of element types.
struct Signature {
  std::string name;
  std::vector<DType> inputs, outputs;
  Create create;
  Form form = {};
  bool works_in_place = false;  // Whether an output may be given an input's memory.
};

std::vector<Signature> all_signatures();

}  // namespace poolsmith::ort
