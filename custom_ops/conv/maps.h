// Elementwise work on the way into or out of a convolution: a region's program of maps alone, run
// on one row of one slab at a time.
#pragma once

#include <memory>

#include "conv/kernels.h"
#include "conv/scheme.h"
#include "region/nodes.h"

namespace poolsmith::conv {

// Input 0 is the tensor that passes through. The others are inputs of the node, and broadcast to
// it. No text gives no statements. Throws Error, naming `attribute`, for any other program.
region::Program parse_maps(const char* attribute, std::string_view text);

// Where a row of cells starts in a tensor.
struct Place {
  int64_t batch, channel;
  Index cell;
};

class Maps {
 public:
  Maps() = default;
  // Throws Error if the arguments do not fit the program.
  Maps(const region::Kernels& kernels, const region::Program& program,
       const std::vector<region::Argument>& arguments, const std::vector<const float*>& inputs);

  bool is_empty() const { return steps_.empty(); }
  // Whether a row may run on into the next one: no operand repeats along some spatial axes only.
  bool joins_rows() const { return joins_rows_; }
  // Whether no operand differs from cell to cell.
  bool treats_cells_alike() const;
  // The operands that are as large as the tensor that passes through.
  const std::vector<const float*>& residuals() const { return residuals_; }
  // How many buffers of one row `run` needs.
  int buffers() const { return buffers_; }

  // Rows are channels. Each of `buffers` is [kSlab][pitch].
  void run(const region::Kernels& kernels, const region::Strip& y, const region::Strip& x,
           const Place& place, region::Extent extent, float* buffers, int64_t pitch) const;

 private:
  struct Value {
    enum { kPassing, kTensor, kBuffer } kind;
    bool varies = true;  // Along a row.
    const float* data = nullptr;
    int64_t batch_stride = 0, channel_stride = 0;
    Index strides{};
    int buffer = 0;

    bool is_by_channel() const { return kind == kTensor && !batch_stride && strides == Index{}; }
  };
  struct Step {
    int primitive;
    int result;
    std::vector<int> operands;
  };

  static Value broadcast(const float* data, const region::Sizes& shape, const region::Sizes& whole);

  void compute_by_channel(const region::Kernels& kernels, const Step& step, int64_t channels);

  std::vector<std::shared_ptr<float[]>> vectors_;
  std::vector<Value> values_;
  std::vector<Step> steps_;
  std::vector<const float*> residuals_;
  int buffers_ = 0;
  bool joins_rows_ = true;
};

}  // namespace poolsmith::conv
