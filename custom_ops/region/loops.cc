#include "region/loops.h"

#include <algorithm>

namespace poolsmith::region {
namespace {

using Run = std::vector<int>;

struct Stretch {
  const int* loops;
  size_t count;
};

bool holds(const Run& run, int loop) { return std::count(run.begin(), run.end(), loop); }

class LoopFinder {
 public:
  explicit LoopFinder(const Nodes& nodes) : nodes_(nodes), runs_(nodes.size()) {}

  std::optional<Loops> find() {
    for (size_t node = 0; node < nodes_.size(); ++node) {
      if (nodes_[node].op != Op::kSizes && !(elements_of(nodes_[node].shape) && place(node)))
        return std::nullopt;
    }
    join_neighbours();
    return renumbered();
  }

 private:
  int fresh(int64_t size) {
    sizes_.push_back(size);
    return sizes_.size() - 1;
  }

  void split(int loop, int64_t outer_size) {
    const int inner = fresh(sizes_[loop] / outer_size);
    sizes_[loop] = outer_size;
    for (Run& run : runs_) {
      if (const auto at = std::find(run.begin(), run.end(), loop); at != run.end())
        run.insert(at + 1, inner);
    }
  }

  // The loops of one axis of a node, until its run changes. Axes start and end between loops.
  Stretch axis_of(int node, size_t axis) const {
    const Sizes& shape = nodes_[node].shape;
    int64_t start = 1, reached = 1;
    for (size_t earlier = 0; earlier < axis; ++earlier) start *= shape[earlier];
    const int* first = runs_[node].data();
    while (reached < start) reached *= sizes_[*first++];
    const int* last = first;
    while (reached < start * shape[axis]) reached *= sizes_[*last++];
    return {first, static_cast<size_t>(last - first)};
  }

  void append(int node, Stretch some) {
    runs_[node].insert(runs_[node].end(), some.loops, some.loops + some.count);
  }

  // Splits loops until each axis of a reshaped node is made of whole ones.
  bool regroup(int node) {
    size_t next = 0;
    for (int64_t left : nodes_[node].shape) {
      for (; left > 1; left /= sizes_[runs_[node][next++]]) {
        const int loop = runs_[node][next];
        if (sizes_[loop] > left && sizes_[loop] % left == 0) split(loop, left);
        if (left % sizes_[loop]) return false;
      }
    }
    return true;
  }

  // Makes two axes of one size run on the same loops.
  bool unify(int a, size_t axis_a, int b, size_t axis_b) {
    for (size_t i = 0; i < axis_of(a, axis_a).count; ++i) {
      int kept = axis_of(a, axis_a).loops[i], dropped = axis_of(b, axis_b).loops[i];
      if (kept == dropped) continue;
      if (sizes_[kept] > sizes_[dropped]) std::swap(kept, dropped);
      if (sizes_[dropped] % sizes_[kept]) return false;
      if (sizes_[dropped] > sizes_[kept]) split(dropped, sizes_[kept]);
      for (Run& run : runs_) {
        const auto at = std::find(run.begin(), run.end(), dropped);
        if (at == run.end()) continue;
        if (holds(run, kept)) return false;
        *at = kept;
      }
    }
    return true;
  }

  // An input is a broadcast of nothing: all its loops are new.
  bool broadcast(int node) {
    const Sizes& shape = nodes_[node].shape;
    const std::vector<int>& operands = nodes_[node].operands;
    if (!operands.empty() && nodes_[operands[0]].shape == shape) {
      runs_[node] = runs_[operands[0]];  // The usual case, which then needs no renaming of loops.
    } else {
      runs_[node].reserve(shape.size());
      for (int64_t size : shape) {
        if (size > 1) runs_[node].push_back(fresh(size));
      }
    }
    for (int operand : operands) {
      const Sizes& own = nodes_[operand].shape;
      for (size_t axis = 0; axis < own.size(); ++axis) {
        if (own[axis] > 1 && !unify(operand, axis, node, axis + shape.size() - own.size()))
          return false;
      }
    }
    return true;
  }

  bool place(int node) {
    const Node& own = nodes_[node];
    if (own.op == Op::kReshape || own.op == Op::kOutput) {
      runs_[node] = runs_[own.operands[0]];
      return regroup(node);
    }
    if (own.op != Op::kTranspose && own.op != Op::kFold) return broadcast(node);
    for (size_t axis = 0; axis < own.shape.size(); ++axis) {
      const size_t source = own.op == Op::kTranspose ? own.axes[axis] : axis;
      if (own.shape[axis] > 1) append(node, axis_of(own.operands[0], source));
    }
    return true;
  }

  // Two loops that only ever appear side by side are one.
  void join_neighbours() {
    const auto always_follows = [&](int outer, int inner) {
      return std::all_of(runs_.begin(), runs_.end(), [&](const Run& run) {
        const auto at = std::find(run.begin(), run.end(), outer);
        return at == run.end() ? !holds(run, inner) : at + 1 != run.end() && at[1] == inner;
      });
    };
    for (const Run& run : runs_) {
      for (size_t i = run.size(); i-- > 1;) {
        const int outer = run[i - 1], inner = run[i];
        if (!always_follows(outer, inner)) continue;
        sizes_[outer] *= sizes_[inner];
        for (Run& each : runs_)
          each.erase(std::remove(each.begin(), each.end(), inner), each.end());
      }
    }
  }

  // The largest tensor sets the order. A loop that it lacks goes after its own outer neighbour.
  Run loop_order() const {
    std::vector<std::pair<int64_t, int>> by_size;
    by_size.reserve(nodes_.size());
    for (size_t node = 0; node < nodes_.size(); ++node) {
      if (!runs_[node].empty()) by_size.emplace_back(-elements_of(nodes_[node].shape), node);
    }
    std::sort(by_size.begin(), by_size.end());
    Run order;
    for (const auto& [size, node] : by_size) {
      auto next = order.begin();
      for (int loop : runs_[node]) {
        const auto known = std::find(order.begin(), order.end(), loop);
        next = (known == order.end() ? order.insert(next, loop) : known) + 1;
      }
    }
    return order;
  }

  std::optional<Loops> renumbered() {
    const Run order = loop_order();
    if (order.size() > kMaxLoops) return std::nullopt;
    Loops loops{{}, std::move(runs_)};
    for (int loop : order) loops.sizes.push_back(sizes_[loop]);
    for (Run& run : loops.of_node) {
      for (int& loop : run) loop = std::find(order.begin(), order.end(), loop) - order.begin();
    }
    for (size_t node = 0; node < nodes_.size(); ++node) {
      const Node& own = nodes_[node];
      // An index counts along one loop.
      if (own.op == Op::kFold && kFolds[own.primitive].gives_index &&
          loops.of_node[own.operands[0]].size() > loops.of_node[node].size() + 1) {
        return std::nullopt;
      }
    }
    return loops;
  }

  const Nodes& nodes_;
  Sizes sizes_;
  std::vector<Run> runs_;
};

}  // namespace

std::optional<Loops> find_loops(const Nodes& nodes) { return LoopFinder(nodes).find(); }

}  // namespace poolsmith::region
