#include "region/plan.h"

#include <cstring>
#include <memory>

namespace poolsmith::region {

Plan::Plan(const Program& program, std::vector<Argument> arguments)
    : arguments_(std::move(arguments)) {
  const Nodes nodes = resolve(program, arguments_);
  for (const Node& node : nodes) {
    if (node.op == Op::kOutput) output_shapes_.push_back(node.shape);
  }
  const std::optional<Loops> loops = find_loops(nodes);
  is_fused_ = loops.has_value();
  if (loops) {
    stages_.push_back(schedule(nodes, *loops));
    overwritable_ = overwritable_inputs(nodes, *loops, stages_[0]);
  } else {
    overwritable_.resize(output_shapes_.size());
    plan_node_by_node(nodes);
  }
}

// Each node is a region of its own, between whole tensors. One node always has a nest of loops.
void Plan::plan_node_by_node(const Nodes& nodes) {
  Nodes results;  // For each node, an input or a constant that holds its value.
  for (const Node& node : nodes) {
    Node& result = results.emplace_back(node.op == Op::kReshape ? results[node.operands[0]] : node);
    result.shape = node.shape;
    if (node.operands.empty() || node.op == Op::kReshape) continue;
    result = {Op::kInput, node.shape};
    if (!elements_of(node.shape)) continue;

    Nodes alone;
    Node own = node;
    for (int& operand : own.operands) {
      alone.push_back(results[operand]);
      operand = alone.size() - 1;
    }
    if (!elements_of(alone[0].shape)) {  // Only a fold makes something of nothing.
      alone[0] = {Op::kConstant, {}};
      alone[0].constant = kFolds[node.primitive].of_nothing;
      own.op = Op::kExpand;
    }
    alone.push_back(own);
    if (node.op != Op::kOutput) {
      result.tensor = arguments_.size() + output_shapes_.size() + temporaries_.size();
      temporaries_.push_back(elements_of(node.shape));
      const int last = alone.size() - 1;
      alone.push_back({Op::kOutput, node.shape, {last}, 0, {}, result.tensor});
    }
    stages_.push_back(schedule(alone, find_loops(alone).value()));
  }
}

bool Plan::would_be_spoiled(size_t input, void* const* tensors) const {
  for (size_t output = 0; output < overwritable_.size(); ++output) {
    if (tensors[input] == tensors[arguments_.size() + output] && !overwritable_[output][input])
      return elements_of(arguments_[input].shape) && tensors[input];
  }
  return false;
}

void Plan::run(const Kernels& kernels, void* const* tensors, const Threads& threads) const {
  std::vector<void*> all(tensors, tensors + arguments_.size() + output_shapes_.size());
  std::vector<std::unique_ptr<char[]>> owned;
  const auto allocate = [&](int64_t bytes) { return owned.emplace_back(new char[bytes]).get(); };
  for (size_t input = 0; input < arguments_.size(); ++input) {
    if (!would_be_spoiled(input, tensors)) continue;
    const int64_t bytes = elements_of(arguments_[input].shape) * size_of(arguments_[input].type);
    all[input] = std::memcpy(allocate(bytes), tensors[input], bytes);
  }
  for (int64_t floats : temporaries_) all.push_back(allocate(floats * sizeof(float)));
  for (const Stage& stage : stages_) execute(stage, kernels, all.data(), threads);
}

}  // namespace poolsmith::region
