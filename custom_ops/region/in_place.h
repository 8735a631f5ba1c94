// Which inputs an output may be written over. That halves the memory that a region touches.
#pragma once

#include <bitset>
#include <iterator>

#include "region/stage.h"

namespace poolsmith::region {

using InputSet = std::bitset<kMaxInputs>;

// For each output, the inputs that lie in memory as it does, and that no step reads after it is
// first written. Each tile then overwrites only cells that it has done with.
inline std::vector<InputSet> overwritable_inputs(const Nodes& nodes, const Loops& loops,
                                                 const Stage& stage) {
  int last_use[kMaxInputs + kMaxOutputs] = {}, written_at[kMaxInputs + kMaxOutputs] = {}, now = 0;
  for (const Pass& pass : stage.passes) {
    for (const Step& step : pass.steps) {
      ++now;
      for (int operand : step.operands) {
        const Stream& x = pass.streams[operand];
        if (x.memory == Memory::kTensor) last_use[x.tensor] = now;
      }
      const Stream& y = pass.streams[step.result];
      if (y.memory == Memory::kTensor && !written_at[y.tensor]) written_at[y.tensor] = now;
    }
  }

  // An input is a node for each shape that it takes, and some of those are only measured.
  std::vector<int> read;
  for (const Node& node : nodes) {
    std::copy_if(node.operands.begin(), node.operands.end(), std::back_inserter(read),
                 [&](int x) { return nodes[x].op == Op::kInput; });
  }

  std::vector<InputSet> all;
  for (size_t y = 0; y < nodes.size(); ++y) {
    if (nodes[y].op != Op::kOutput) continue;
    InputSet& inputs = all.emplace_back().set();
    for (int x : read) {
      const bool lies_alike =
          loops.of_node[x] == loops.of_node[y] && size_of(nodes[x].type) == size_of(nodes[y].type);
      if (!lies_alike || last_use[nodes[x].tensor] > written_at[nodes[y].tensor])
        inputs.reset(nodes[x].tensor);
    }
  }
  return all;
}

}  // namespace poolsmith::region
