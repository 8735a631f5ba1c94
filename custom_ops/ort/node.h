// A node's attributes and one call's tensors, in C++ terms. Failures throw Error.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ort/abi.h"
#include "plan/table.h"

namespace poolsmith::ort {

// Set once, when the library is first registered.
extern Api api;

void check(OrtStatus* status);

// An attribute that is absent gives its default; one of another type is refused.
class Attributes {
 public:
  explicit Attributes(const OrtKernelInfo* info) : info_(info) {}

  int64_t integer(const char* name, int64_t otherwise) const;
  bool flag(const char* name, bool otherwise = false) const;
  float real(const char* name, float otherwise) const;
  std::string text(const char* name) const;
  std::vector<int64_t> integers(const char* name) const;

 private:
  void require_absent(const char* name, const char* expected) const;

  const OrtKernelInfo* info_;
};

struct Tensor : Input {
  Shape shape;

  template <class T>
  const T* as() const {
    return static_cast<const T*>(data);
  }
};

class Call {
 public:
  Call(OrtKernelContext* context, const std::vector<DType>& output_types, const InstructionSet& set,
       bool explain)
      : context_(context), output_types_(output_types), set_(set), explain_(explain) {}

  Tensor input(size_t index) const;
  // A float32 input of one element.
  float scalar(size_t index, const char* name) const;
  Output output(size_t index, const Shape& shape) const;

  // Reads the scales and zero points of an operator that has them, as inputs 1 to 4.
  void read_quantization(Operands& job) const;

  template <class Job>
  void run(const Job& job) const {
    if (explain_)
      throw Error(std::string("kernel=") + set_.name + "/" + set_.table<Job>().kernel_name(job) +
                  ";");
    set_.table<Job>().run(job, threads());
  }

 private:
  Threads threads() const;

  OrtKernelContext* context_;
  const std::vector<DType>& output_types_;
  const InstructionSet& set_;
  bool explain_;
};

// A node whose attributes have been checked. Calls may come from several threads at once.
using Compute = std::function<void(const Call&)>;

}  // namespace poolsmith::ort
