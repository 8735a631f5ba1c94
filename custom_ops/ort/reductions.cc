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

  // The range of axes, for an operator that needs them next to each other.
  std::pair<int, int> adjacent(int rank) const {
    const AxisSet axes = of(rank);
    const int first = axes ? __builtin_ctzll(axes) : 0, last = first + __builtin_popcountll(axes);
    if (axes != axis_range(first, last)) refuse_attribute("axes", "must be adjacent");
    return {first, last};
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

// Fills in the input, the output and the geometry. False if there is nothing to compute.
template <class Job>
bool prepare(Job& job, const Call& call, const Tensor& x, const Axes& axes, const Shape& shape) {
  job.x = x;
  job.y = call.output(0, shape);
  job.geometry = ReduceGeometry::of(x.shape, axes.of(x.shape.rank));
  return shape.elements() > 0;
}

void run_reduction(const Call& call, const Axes& axes, ReduceKind kind, Power power, Root root,
                   bool quantized) {
  const Tensor x = call.input(0);
  ReduceJob job;
  job.kind = kind;
  job.power = power;
  job.root = root;
  if (!prepare(job, call, x, axes, axes.output_shape(x.shape))) return;
  if (quantized) call.read_quantization(job);
  call.run(job);
}

Compute reduce(const Axes& axes, Form form, ReduceKind kind, Power power = {}, Root root = {}) {
  return [=](const Call& call) { run_reduction(call, axes, kind, power, root, form.quantized); };
}

// Refuses a tensor that, broadcast against x, does not have x's sizes on [first, last) and 1
// elsewhere.
const float* along_axes(const Tensor& tensor, const char* name, const Shape& x, int first,
                        int last) {
  bool fits = tensor.shape.rank <= x.rank;
  for (int axis = 0; fits && axis < x.rank; ++axis) {
    const int own = axis - (x.rank - tensor.shape.rank);
    fits = (own < 0 ? 1 : tensor.shape[own]) == (axis >= first && axis < last ? x[axis] : 1);
  }
  if (!fits)
    throw Error(std::string("input '") + name + "' has the wrong shape for attribute 'axes'");
  return tensor.as<float>();
}

Compute normalization(const Attributes& attributes, bool affine) {
  return [=, axes = Axes(attributes)](const Call& call) {
    const Tensor x = call.input(0);
    const auto [first, last] = axes.adjacent(x.shape.rank);
    MomentsJob job;
    job.epsilon = call.scalar(1, "epsilon");
    if (affine) {
      job.scale = along_axes(call.input(2), "scale", x.shape, first, last);
      job.bias = along_axes(call.input(3), "bias", x.shape, first, last);
    }
    if (prepare(job, call, x, axes, x.shape)) call.run(job);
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

Compute reduce_power_mean(const Attributes& attributes, Form) {
  return [axes = Axes(attributes)](const Call& call) {
    run_reduction(call, axes, ReduceKind::kMean, {call.scalar(1, "p")}, {call.scalar(2, "root")},
                  false);
  };
}

Compute moments(const Attributes& attributes, Form) {
  return [axes = Axes(attributes)](const Call& call) {
    const Tensor x = call.input(0);
    const Shape shape = axes.output_shape(x.shape);
    MomentsJob job;
    job.variance = static_cast<float*>(call.output(1, shape).data);
    if (prepare(job, call, x, axes, shape)) call.run(job);
  };
}

Compute normalize(const Attributes& attributes, Form) { return normalization(attributes, false); }

Compute affine_normalize(const Attributes& attributes, Form) {
  return normalization(attributes, true);
}

Compute masked_mean(const Attributes& attributes, Form) {
  return [axes = Axes(attributes)](const Call& call) {
    const Tensor x = call.input(0);
    const Shape shape = axes.output_shape(x.shape);
    const auto [first, last] = axes.adjacent(x.shape.rank);
    const MaskedMeanJob job{x.as<float>(),
                            along_axes(call.input(1), "mask", x.shape, 0, last),
                            static_cast<float*>(call.output(0, shape).data),
                            x.shape.elements(0, first),
                            x.shape.elements(first, last),
                            x.shape.elements(last, x.shape.rank),
                            call.scalar(2, "least_count")};
    if (shape.elements() > 0) call.run(job);
  };
}

}  // namespace poolsmith::ort
