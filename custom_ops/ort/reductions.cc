// The operators that fold whole axes.
#include "ort/operators.h"

namespace poolsmith::ort {
namespace {

constexpr AxisSet axis_range(int first, int last) {
  return (AxisSet{1} << last) - (AxisSet{1} << first);
}

// Which axes a node reduces, for an input of any rank.
class Axes {
 public:
  explicit Axes(const Attributes& attributes)
      : listed_(attributes.integers("axes")),
        empty_means_none_(attributes.flag("noop_with_empty_axes")),
        keepdims_(attributes.flag("keepdims", true)) {}

  // The spatial axes of a global pool.
  explicit Axes(bool channels_last) : first_spatial_(channels_last ? 1 : 2) {}

  AxisSet of(int rank) const {
    if (first_spatial_) {
      if (rank < 3) throw Error("a global pool needs an input of rank 3 or more");
      return axis_range(first_spatial_, first_spatial_ + rank - 2);
    }
    if (listed_.empty()) return empty_means_none_ ? 0 : axis_range(0, rank);
    AxisSet axes = 0;
    for (int64_t axis : listed_) {
      if (axis < -rank || axis >= rank) {
        refuse_attribute("axes", "has " + std::to_string(axis) + ", outside an input of rank " +
                                     std::to_string(rank));
      }
      axes |= AxisSet{1} << (axis < 0 ? axis + rank : axis);
    }
    return axes;
  }

  Shape output_shape(const Shape& input) const {
    const AxisSet axes = of(input.rank);
    Shape output;
    for (int axis = 0; axis < input.rank; ++axis) {
      const bool reduced = axes >> axis & 1;
      if (!reduced || keepdims_) output.push_back(reduced ? 1 : input[axis]);
    }
    return output;
  }

 private:
  std::vector<int64_t> listed_;
  bool empty_means_none_ = false, keepdims_ = true;
  int first_spatial_ = 0;
};

Compute reduce(const Axes& axes, Form form, ReduceKind kind, Power power = {}, Root root = {}) {
  return [=](const Call& call) {
    const Tensor x = call.input(0);
    const Shape shape = axes.output_shape(x.shape);
    ReduceJob job{{x, call.output(0, shape), power, root},
                  kind,
                  ReduceGeometry::of(x.shape, axes.of(x.shape.rank))};
    if (shape.elements() == 0) return;
    if (form.quantized) call.read_quantization(job);
    call.run(job);
  };
}

}  // namespace

Create reduction(ReduceKind kind, Power power, Root root) {
  return [=](const Attributes& attributes, Form form) {
    return reduce(Axes(attributes), form, kind, power, root);
  };
}

Compute global_max_pool(const Attributes& attributes, Form form) {
  return reduce(Axes(form.channels_last(attributes)), form, ReduceKind::kMax);
}

Compute global_average_pool(const Attributes& attributes, Form form) {
  return reduce(Axes(form.channels_last(attributes)), form, ReduceKind::kMean);
}

Compute global_lp_pool(const Attributes& attributes, Form form) {
  const double p = norm_order(attributes);
  return reduce(Axes(form.channels_last(attributes)), form, ReduceKind::kSum, {p, true}, {1 / p});
}

}  // namespace poolsmith::ort
