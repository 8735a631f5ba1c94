// In which pass each value is computed.
#pragma once

#include <algorithm>

#include "region/loops.h"

namespace poolsmith::region {

constexpr int kNever = INT32_MAX;

// A pass is known by its level and its space.
struct Placement {
  int source;                 // The node that this one is a view of, or itself.
  LoopSet space;              // The loops that it varies with.
  int level = 0;              // How many reductions, one after another, it waits for.
  int when = kNever;          // The level of the first pass that needs it.
  int reads = 0;              // How many steps have yet to read it.
  bool is_reused = false;     // By a pass of a later level.
  bool is_broadcast = false;  // By a pass over a larger space.
};

inline bool ends_in_memory(const Node& node) {
  return node.op == Op::kFold || node.op == Op::kOutput;
}

// Each value is computed as late as it can be, so that it seldom has to be stored.
inline std::vector<Placement> place(const Nodes& nodes, const Loops& loops) {
  std::vector<Placement> all;
  all.reserve(nodes.size());
  for (const Node& node : nodes) {
    const int self = all.size();
    Placement own{self, loops.set_of(self)};
    for (int operand : node.operands) own.level = std::max(own.level, all[operand].level);
    own.level += node.op == Op::kFold;
    if (node.op == Op::kReshape || node.op == Op::kTranspose ||
        (node.op == Op::kExpand && own.space == all[node.operands[0]].space)) {
      own.source = all[node.operands[0]].source;
    }
    all.push_back(own);
  }
  for (size_t self = nodes.size(); self--;) {
    Placement& reader = all[self];
    if (nodes[self].op == Op::kOutput) reader.when = reader.level;
    if (reader.when == kNever) continue;
    for (int operand : nodes[self].operands) {
      Placement& x = all[all[operand].source];
      const bool is_sink = ends_in_memory(nodes[self]);
      const bool is_broadcast = !is_sink && x.space != reader.space;
      const int when = is_sink || is_broadcast ? x.level : reader.when;
      ++x.reads;
      x.is_broadcast |= is_broadcast;
      x.is_reused |= x.when != kNever && x.when != when;
      x.when = std::min(x.when, when);
    }
  }
  return all;
}

// Whether every reader of `x` is `y`, or a value that `y` waits for.
inline bool is_read_only_for(const Nodes& nodes, const std::vector<Placement>& all, int x, int y) {
  std::vector<bool> leads_to_y(nodes.size());
  leads_to_y[y] = true;
  for (size_t self = nodes.size(); self--;) {
    for (int operand : nodes[self].operands) {
      if (leads_to_y[self]) leads_to_y[operand] = true;
      if (!leads_to_y[self] && all[self].when != kNever && all[operand].source == x) return false;
    }
  }
  return true;
}

}  // namespace poolsmith::region
