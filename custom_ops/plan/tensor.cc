#include "plan/tensor.h"

namespace poolsmith {

void refuse_type(DType type) {
  throw Error("this kernel does not take element type " + std::to_string(static_cast<int>(type)));
}

}  // namespace poolsmith
