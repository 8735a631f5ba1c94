#include "conv/maps.h"

#include <algorithm>

namespace poolsmith::conv {
namespace {

using region::Op;

bool is_maps_alone(const region::Program& program) {
  const std::vector<region::Statement>& all = program.statements;
  std::vector<bool> passes;  // Whether each value follows from input 0.
  for (const region::Statement& statement : all) {
    const std::vector<int>& operands = statement.operands;
    const bool is_input = statement.op == Op::kInput;
    passes.push_back(
        (is_input && statement.integers[0] == 0) ||
        std::any_of(operands.begin(), operands.end(), [&](int i) { return passes[i]; }));
    const bool is_float = (is_input || statement.op == Op::kOutput) &&
                          statement.integers.back() == static_cast<int>(DType::kFloat);
    const bool is_aligned_input =
        statement.op == Op::kUnsqueeze && all[operands[0]].op == Op::kInput && !passes.back();
    if (!is_float && !is_aligned_input && statement.op != Op::kConstant && statement.op != Op::kMap)
      return false;
  }
  const int result = all.size() - 2;
  return program.outputs.size() == 1 && all.back().op == Op::kOutput && passes.back() &&
         all.back().operands[0] == result && all[result].op == Op::kMap;
}

}  // namespace

region::Program parse_maps(const char* attribute, std::string_view text) {
  if (text.empty()) return {};
  region::Program program = region::parse(text, attribute);
  if (is_maps_alone(program)) return program;
  refuse_attribute(attribute, "must be float32 maps that lead from input 0 to one output");
}

Maps::Value Maps::broadcast(const float* data, const region::Sizes& shape,
                            const region::Sizes& whole) {
  Value value{Value::kTensor};
  value.data = data;
  int64_t stride = 1;
  for (size_t back = 1; back <= shape.size(); ++back) {
    const size_t axis = whole.size() - back;
    const int64_t size = shape[shape.size() - back];
    if (back > whole.size() || (size != 1 && size != whole[axis]))
      throw Error("an operand does not broadcast to the convolution's tensor");
    int64_t& own = axis == 0   ? value.batch_stride
                   : axis == 1 ? value.channel_stride
                               : value.strides[kAxes - back];
    own = size == 1 ? 0 : stride;
    stride *= size;
  }
  value.varies = value.strides[kWidth];
  return value;
}

// Such as a batch normalisation's factors, which would else be computed anew for each row.
void Maps::compute_by_channel(const region::Kernels& kernels, const Step& step, int64_t channels) {
  std::vector<region::Strip> strips;
  int64_t stride = 0;
  for (int operand : step.operands) {
    const Value& value = values_[operand];
    strips.push_back({const_cast<float*>(value.data), 0, value.channel_stride});
    stride |= value.channel_stride;
  }
  float* const data = vectors_.emplace_back(new float[channels]).get();
  kernels.maps[step.primitive]({data, 0, 1}, strips.data(), {data, 0, 1},
                               {1, stride ? channels : 1});
  values_[step.result] = {Value::kTensor, false, data, 0, stride};
}

Maps::Maps(const region::Kernels& kernels, const region::Program& program,
           const std::vector<region::Argument>& arguments,
           const std::vector<const float*>& inputs) {
  if (program.statements.empty()) return;
  const region::Nodes nodes = region::resolve(program, arguments);
  std::vector<size_t> last_reader(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (int operand : nodes[i].operands) last_reader[operand] = i;
  }
  const Value whole = broadcast(nullptr, arguments[0].shape, arguments[0].shape);
  std::vector<size_t> busy_until;  // For each buffer.
  values_.resize(nodes.size(), {Value::kPassing});
  for (size_t i = 0; i < nodes.size(); ++i) {
    const region::Node& node = nodes[i];
    if (node.op == Op::kConstant)
      values_[i] = {Value::kTensor, false,
                    vectors_.emplace_back(new float[1]{node.constant}).get()};
    if (node.op != Op::kMap) continue;
    Step step{node.primitive, static_cast<int>(i), node.operands};
    values_[i] = {Value::kBuffer, false};
    for (int operand : node.operands) {
      const region::Node& own = nodes[operand];
      const region::Node& source = own.op == Op::kReshape ? nodes[own.operands[0]] : own;
      if (source.op == Op::kInput && source.tensor != 0) {
        const Value& value = values_[operand] =
            broadcast(inputs[source.tensor], own.shape, arguments[0].shape);
        joins_rows_ &= value.strides == Index{} || (value.varies && value.strides == whole.strides);
        if (own.shape == arguments[0].shape) residuals_.push_back(value.data);
      }
      values_[i].varies |= values_[operand].varies;
    }
    const auto is_by_channel = [&](int operand) { return values_[operand].is_by_channel(); };
    if (std::all_of(std::begin(step.operands), std::end(step.operands), is_by_channel)) {
      compute_by_channel(kernels, step, arguments[0].shape[1]);
      continue;
    }
    const auto is_free = [&](size_t reader) { return reader <= i; };
    const size_t buffer =
        std::find_if(busy_until.begin(), busy_until.end(), is_free) - busy_until.begin();
    busy_until.resize(std::max(busy_until.size(), buffer + 1));
    busy_until[buffer] = last_reader[i];
    values_[i].buffer = buffer;
    steps_.push_back(step);
  }
  buffers_ = busy_until.size();
}

bool Maps::treats_cells_alike() const {
  const auto is_even = [](const Value& value) { return value.strides == Index{}; };
  return std::all_of(values_.begin(), values_.end(), is_even);
}

void Maps::run(const region::Kernels& kernels, const region::Strip& y, const region::Strip& x,
               const Place& place, region::Extent extent, float* buffers, int64_t pitch) const {
  const auto strip = [&](int index) -> region::Strip {
    const Value& value = values_[index];
    if (value.kind == Value::kPassing) return x;
    if (value.kind == Value::kBuffer)
      return {buffers + value.buffer * kSlab * pitch, pitch, value.varies};
    int64_t offset = place.batch * value.batch_stride + place.channel * value.channel_stride;
    for (int i = 0; i < kAxes; ++i) offset += place.cell[i] * value.strides[i];
    return {const_cast<float*>(value.data + offset), value.channel_stride, value.varies};
  };
  for (const Step& step : steps_) {
    const region::Strip result = &step == &steps_.back() ? y : strip(step.result);
    region::Strip operands[region::kMaxOperands];
    std::transform(step.operands.begin(), step.operands.end(), operands, strip);
    kernels.maps[step.primitive](result, operands, result,
                                 {extent.rows, result.column_stride ? extent.columns : 1});
  }
}

}  // namespace poolsmith::conv
