// The loops that a region's values share.
//
// Each axis is a run of nested loops. Operands that broadcast share loops, a reshape regroups them,
// a transposition reorders them and a reduction drops some. After that, views cost nothing: a value
// is a function of its loops, and a tensor is a stride for each.
#pragma once

#include <optional>

#include "region/nodes.h"

namespace poolsmith::region {

using LoopSet = uint64_t;
constexpr size_t kMaxLoops = 62;
constexpr LoopSet only(int loop) { return LoopSet{1} << loop; }

// Numbered from the outermost, in the order in which the largest tensor lies in memory.
struct Loops {
  Sizes sizes;
  std::vector<std::vector<int>> of_node;  // In the node's own row-major order.

  LoopSet set_of(int node) const {
    LoopSet set = 0;
    for (int loop : of_node[node]) set |= only(loop);
    return set;
  }
};

// None if no one nest of loops serves all nodes, as for `x + transpose(x)` or an empty tensor.
std::optional<Loops> find_loops(const Nodes& nodes);

}  // namespace poolsmith::region
