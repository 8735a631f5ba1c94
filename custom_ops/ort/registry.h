// The operators of the ai.poolsmith domain, as poolsmith/operators defines them in Python.
#pragma once

#include "ort/operators.h"

namespace poolsmith::ort {

// One operator for one choice of element types.
struct Signature {
  std::string name;
  std::vector<DType> inputs, outputs;
  Create create;
  Form form = {};
};

std::vector<Signature> all_signatures();

}  // namespace poolsmith::ort
