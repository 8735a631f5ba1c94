// A convolution's node. Its inputs are x, the weights, and whatever its two programs read.
#include <memory>

#include "conv/convolution.h"
#include "ort/operators.h"
#include "ort/windows.h"

namespace poolsmith::ort {
namespace {

using std::to_string;

constexpr int64_t kMaxStride = 16;

conv::PadMode pad_mode_of(const Attributes& attributes) {
  const std::string mode = attributes.text("pad_mode");
  if (mode.empty() || mode == "constant") return conv::PadMode::kZeros;
  if (mode == "reflect") return conv::PadMode::kReflect;
  if (mode == "edge") return conv::PadMode::kEdge;
  if (mode == "wrap") return conv::PadMode::kWrap;
  refuse_attribute("pad_mode", "must be constant, reflect, edge or wrap");
}

conv::Scheme scheme_of(const Attributes& attributes, const std::vector<Window>& windows) {
  const size_t rank = windows.size();
  const std::vector<int64_t> tile = per_axis(attributes, "tile_shape", rank, 1);
  const std::vector<int64_t> taps = per_axis(attributes, "tile_taps", rank, 1);
  conv::PerAxis<conv::AxisScheme> axes;
  for (size_t i = 0; i < rank; ++i) {
    const Window& window = windows[i];
    const conv::AxisScheme axis{window.kernel, window.stride, tile[i], taps[i]};
    if (window.stride > (window.dilation > 1 ? 1 : kMaxStride))
      refuse_attribute("strides",
                       "must be at most " + to_string(kMaxStride) + ", and 1 beside a dilation");
    if (axis.taps > ceil_div(axis.kernel, axis.stride))
      refuse_attribute("tile_taps", "must be at most the kernel over the stride");
    if (axis.points() > conv::kMaxPoints)
      refuse_attribute("tile_shape",
                       "and tile_taps must add up to at most " + to_string(conv::kMaxPoints + 1));
    axes[conv::kAxes - rank + i] = axis;
  }
  return conv::Scheme(axes);
}

region::Argument argument_of(DType type, const Shape& shape) {
  return {type, {shape.sizes, shape.sizes + shape.rank}, {}};
}

class ConvolutionNode {
 public:
  explicit ConvolutionNode(const Attributes& attributes)
      : kernels_(choose_instruction_set().convolution),
        windows_(Windows::sliding(attributes, false)),
        scheme_(scheme_of(attributes, windows_.each())),
        groups_(attributes.integer("group", 1)),
        pad_mode_(pad_mode_of(attributes)),
        prologue_(conv::parse_maps("prologue", attributes.text("prologue"))),
        epilogue_(conv::parse_maps("epilogue", attributes.text("epilogue"))) {
    require_window_value("group", groups_, 1);
    const size_t needed = std::max({2, prologue_.inputs, epilogue_.inputs});
    if (attributes.input_count() < needed || attributes.output_count() != 1)
      throw Error("this convolution needs " + to_string(needed) + " inputs and one output");
    if (const std::optional<Tensor> weights = attributes.constant_input(1))
      prepared_ = prepare(*weights);
  }

  void compute(const Call& call) const {
    const Tensor x = call.input(0), weights = call.input(1);
    if (x.type != DType::kFloat) refuse_type(x.type);
    const conv::Channels channels = channels_of(weights);
    Shape shape;
    conv::Job job{x.as<float>(), nullptr, 0, place(x.shape, shape), pad_mode_};
    if (x.shape[1] != channels.in * groups_) {
      throw Error("the input has " + to_string(x.shape[1]) + " channels, but the weights are for " +
                  to_string(channels.in * groups_));
    }
    shape.sizes[1] = weights.shape[0];
    job.batch = shape[0];
    job.prologue = bind(prologue_, x.shape, call);
    job.epilogue = bind(epilogue_, shape, call);
    job.y = static_cast<float*>(call.output_of_type(0, shape, DType::kFloat).data);
    call.run(scheme_.is_direct() ? "direct" : "winograd", [&](const Threads& threads) {
      // The weights are no constant if onnxruntime's optimiser, which would fold them, is off.
      (prepared_ ? prepared_ : prepare(weights))->run(job, weights.as<float>(), threads);
    });
  }

 private:
  conv::Channels channels_of(const Tensor& weights) const {
    if (weights.type != DType::kFloat) refuse_type(weights.type);
    const Shape& shape = weights.shape;
    const int rank = windows_.each().size();
    bool fits = shape.rank == rank + 2 && shape.elements() > 0 && shape[0] % groups_ == 0;
    for (int i = 0; fits && i < rank; ++i) fits = shape[2 + i] == windows_.each()[i].kernel;
    if (!fits) throw Error("the shape of the weights does not fit kernel_shape and group");
    return {groups_, shape[1], shape[0] / groups_};
  }

  std::shared_ptr<const conv::Convolution> prepare(const Tensor& weights) const {
    const FloatScope scope;
    return std::make_shared<conv::Convolution>(kernels_, scheme_, channels_of(weights),
                                               weights.as<float>());
  }

  conv::PerAxis<Axis> place(const Shape& input, Shape& output) const {
    windows_.place(input, output);
    conv::PerAxis<Axis> axes;
    for (int i = 2; i < input.rank; ++i) {
      const Window& window = windows_.each()[i - 2];
      const Axis axis = axes[conv::kAxes - input.rank + i] = Axis::sliding(window, input[i]);
      const bool is_padded_to_fit = window.padding != Padding::kExplicit;
      if (!axis.out ||
          (!is_padded_to_fit && axis.in + window.pad_begin + window.pad_end < axis.extent()))
        throw Error("the padded input is shorter than the kernel");
      if (!axis.in && pad_mode_ != conv::PadMode::kZeros)
        throw Error("an empty axis has no cells to pad with");
    }
    return axes;
  }

  conv::Maps bind(const region::Program& program, const Shape& passing, const Call& call) const {
    if (program.statements.empty()) return {};
    std::vector<region::Argument> arguments{argument_of(DType::kFloat, passing)};
    std::vector<const float*> inputs{nullptr};
    for (int i = 1; i < program.inputs; ++i) {
      const Tensor input = call.input(i);
      arguments.push_back(argument_of(input.type, input.shape));
      inputs.push_back(input.as<float>());
    }
    return {kernels_.region, program, arguments, inputs};
  }

  const conv::Kernels& kernels_;
  const Windows windows_;
  const conv::Scheme scheme_;
  const int64_t groups_;
  const conv::PadMode pad_mode_;
  const region::Program prologue_, epilogue_;
  std::shared_ptr<const conv::Convolution> prepared_;
};

}  // namespace

Compute convolution(const Attributes& attributes, Form) {
  return [node = std::make_shared<ConvolutionNode>(attributes)](const Call& call) {
    node->compute(call);
  };
}

}  // namespace poolsmith::ort
