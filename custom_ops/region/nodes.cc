#include "region/nodes.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace poolsmith::region {
namespace {

std::string text_of(const Sizes& sizes) {
  std::string text;
  for (int64_t size : sizes) text += (text.empty() ? "" : ",") + std::to_string(size);
  return "[" + text + "]";
}

Sizes broadcast(Sizes a, const Sizes& b) {
  if (a.size() < b.size()) a.insert(a.begin(), b.size() - a.size(), 1);
  const auto tail = a.end() - b.size();
  const auto fits = [](int64_t m, int64_t n) { return m == n || m == 1 || n == 1; };
  if (!std::equal(b.begin(), b.end(), tail, fits))
    throw Error("cannot broadcast " + text_of(a) + " with " + text_of(b));
  std::transform(b.begin(), b.end(), tail, tail,
                 [](int64_t m, int64_t n) { return m == 1 ? n : m; });
  return a;
}

Sizes reshaped(const Sizes& shape, const Sizes& wanted, bool allow_zero) {
  Sizes result = wanted;
  for (size_t axis = 0; axis < result.size() && axis < shape.size(); ++axis) {
    if (result[axis] == 0 && !allow_zero) result[axis] = shape[axis];
  }
  if (const auto rest = std::find(result.begin(), result.end(), -1); rest != result.end()) {
    *rest = 1;
    // As in onnxruntime, an empty axis that is carried over does not hide the others' sizes.
    const auto filled = [](Sizes sizes) {
      std::replace(sizes.begin(), sizes.end(), int64_t{0}, int64_t{1});
      return elements_of(sizes);
    };
    *rest = elements_of(result) ? elements_of(shape) / elements_of(result)
                                : filled(shape) / filled(result);
  }
  if (elements_of(result) != elements_of(shape))
    throw Error("cannot reshape " + text_of(shape) + " to " + text_of(wanted));
  return result;
}

// Counted from the front, in the order given.
Sizes distinct_axes(const Sizes& given, int64_t rank) {
  Sizes axes;
  for (int64_t axis : given) {
    const int64_t own = axis < 0 ? axis + rank : axis;
    if (own < 0 || own >= rank || std::count(axes.begin(), axes.end(), own))
      throw Error("the axes " + text_of(given) + " do not fit rank " + std::to_string(rank));
    axes.push_back(own);
  }
  return axes;
}

Sizes squeezed(Sizes shape, const Sizes& given) {
  Sizes axes = distinct_axes(given, shape.size());
  std::sort(axes.rbegin(), axes.rend());
  for (int64_t axis : axes) {
    if (shape[axis] != 1) throw Error("cannot squeeze an axis of " + text_of(shape));
    shape.erase(shape.begin() + axis);
  }
  return shape;
}

Sizes unsqueezed(Sizes shape, const Sizes& given) {
  Sizes axes = distinct_axes(given, shape.size() + given.size());
  std::sort(axes.begin(), axes.end());
  for (int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return shape;
}

const Argument& argument_of(const std::vector<Argument>& arguments, int64_t index, DType type) {
  if (arguments[index].type != type)
    throw Error("input " + std::to_string(index) + " does not have the type that the program says");
  return arguments[index];
}

Node node_of(const Statement& statement, const Nodes& nodes, const std::vector<Argument>& inputs) {
  const Sizes& given = statement.integers;
  const auto shape = [&](int i) -> const Sizes& { return nodes[statement.operands[i]].shape; };
  // A reshaped input is an input of that shape, whose loops are then free of the original's.
  const auto view = [&](Op op, Sizes sizes) {
    Node x = nodes[statement.operands[0]];
    if (op != Op::kReshape || x.op != Op::kInput) x = {op, {}, {statement.operands[0]}};
    x.shape = std::move(sizes);
    return x;
  };
  Node node{statement.op, {}, statement.operands, statement.primitive};
  switch (statement.op) {
    case Op::kInput:
      node.tensor = given[0];
      node.type = static_cast<DType>(given[1]);
      node.shape = argument_of(inputs, node.tensor, node.type).shape;
      break;
    case Op::kConstant: {
      const uint32_t bits = given[0];
      std::memcpy(&node.constant, &bits, sizeof bits);
      break;
    }
    case Op::kInputSizes:
      return {Op::kSizes, argument_of(inputs, given[0], DType::kInt64).values};
    case Op::kSizes:
      return {Op::kSizes, given};
    case Op::kShape:
      return {Op::kSizes, shape(0)};
    case Op::kReshape:
      return view(Op::kReshape, reshaped(shape(0), shape(1), given[0]));
    case Op::kSqueeze:
      return view(Op::kReshape, squeezed(shape(0), given));
    case Op::kUnsqueeze:
      return view(Op::kReshape, unsqueezed(shape(0), given));
    case Op::kExpand:
      return view(Op::kExpand, broadcast(shape(0), shape(1)));
    case Op::kTranspose:
      node.axes = distinct_axes(given, shape(0).size());
      if (node.axes.size() != shape(0).size()) throw Error("a transposition leaves out an axis");
      for (int64_t axis : node.axes) node.shape.push_back(shape(0)[axis]);
      break;
    case Op::kMap:
      for (int operand : node.operands)
        node.shape = broadcast(std::move(node.shape), nodes[operand].shape);
      break;
    case Op::kFold:
      node.shape = shape(0);
      node.axes = distinct_axes(given, node.shape.size());
      for (int64_t axis : node.axes) {
        const int64_t size = std::exchange(node.shape[axis], 1);
        const bool needs_index = kFolds[node.primitive].gives_index && elements_of(node.shape);
        if (needs_index && (size == 0 || size > INT32_MAX))
          throw Error("an index is taken along an axis of size " + std::to_string(size));
      }
      break;
    case Op::kWindow:
      node.shape = shape(0);
      if (node.shape.size() != statement.windows.size() + 2)
        throw Error("a window does not fit the shape " + text_of(node.shape));
      for (const Window& window : statement.windows) {
        int64_t& size = node.shape[2 + node.windows.size()];
        size = node.windows.emplace_back(Axis::sliding(window, size)).out;
      }
      break;
    case Op::kOutput:
      node.shape = shape(0);
      node.type = static_cast<DType>(given[0]);
      break;
  }
  return node;
}

}  // namespace

int64_t elements_of(const Sizes& shape) {
  int64_t nonzero = 1;
  for (int64_t size : shape) {
    if (size < 0 || size > kMaxElements / nonzero)
      throw Error("the shape " + text_of(shape) + " is negative or too large");
    nonzero *= std::max<int64_t>(size, 1);
  }
  return std::count(shape.begin(), shape.end(), 0) ? 0 : nonzero;
}

Nodes resolve(const Program& program, const std::vector<Argument>& arguments) {
  Nodes nodes;
  nodes.reserve(program.statements.size());
  int tensor = program.inputs;
  for (const Statement& statement : program.statements) {
    Node& node = nodes.emplace_back(node_of(statement, nodes, arguments));
    if (node.op == Op::kOutput) node.tensor = tensor++;
    if (node.op != Op::kSizes) elements_of(node.shape);
    if (node.shape.size() > kMaxRank)
      throw Error("a rank is above the limit of " + std::to_string(kMaxRank));
  }
  return nodes;
}

}  // namespace poolsmith::region
