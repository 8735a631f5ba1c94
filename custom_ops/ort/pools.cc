// The operators that slide a window.
#include "ort/operators.h"
#include "ort/windows.h"

namespace poolsmith::ort {
namespace {

PoolJob job_of(PoolKind kind, Power power = {}, Root root = {},
               WithInput with_input = WithInput::kNothing) {
  PoolJob job;
  job.kind = kind;
  job.power = power;
  job.root = root;
  job.with_input = with_input;
  return job;
}

PoolKind mean_kind(const Attributes& attributes) {
  return attributes.flag("count_include_pad") ? PoolKind::kMeanWithPads : PoolKind::kMean;
}

void run_pool(const Call& call, const Windows& windows, PoolJob job, bool quantized = false) {
  const Tensor x = call.input(0);
  Shape shape;
  const PoolGeometry geometry = windows.place(x.shape, shape);
  if (job.with_input != WithInput::kNothing && !(shape == x.shape)) {
    refuse_attribute("pads", "must keep the input's shape, with this kernel_shape and strides");
  }
  job.x = x;
  job.y = call.output(0, shape);
  if (shape.elements() == 0) return;
  if (quantized) call.read_quantization(job);
  job.geometry = geometry.simplified();
  call.run(job);
}

Compute pool(const Attributes& attributes, Form form, const PoolJob& job) {
  return [=, windows = Windows::sliding(attributes, form.channels_last(attributes))](
             const Call& call) { run_pool(call, windows, job, form.quantized); };
}

}  // namespace

Compute max_pool(const Attributes& attributes, Form form) {
  return pool(attributes, form, job_of(PoolKind::kMax));
}

Compute min_pool(const Attributes& attributes, Form form) {
  return pool(attributes, form, job_of(PoolKind::kMin));
}

Compute average_pool(const Attributes& attributes, Form form) {
  return pool(attributes, form, job_of(mean_kind(attributes)));
}

Compute lp_pool(const Attributes& attributes, Form form) {
  const double p = norm_order(attributes);
  return pool(attributes, form, job_of(PoolKind::kSum, {p, true}, {1 / p}));
}

Compute peak_mask(const Attributes& attributes, Form form) {
  return pool(attributes, form, job_of(PoolKind::kMax, {}, {}, WithInput::kEqual));
}

Compute average_pool_minus_input(const Attributes& attributes, Form form) {
  return pool(attributes, form, job_of(mean_kind(attributes), {}, {}, WithInput::kSubtract));
}

Compute root_mean_square_pool(const Attributes& attributes, Form form) {
  return pool(attributes, form, job_of(mean_kind(attributes), {2}, {0.5}));
}

Compute power_mean_pool(const Attributes& attributes, Form) {
  return [windows = Windows::sliding(attributes, false),
          kind = mean_kind(attributes)](const Call& call) {
    const Root root{call.scalar(3, "root"), call.scalar(2, "gain")};
    run_pool(call, windows, job_of(kind, {call.scalar(1, "p")}, root));
  };
}

Compute adaptive_average_pool(const Attributes& attributes, Form) {
  return [windows = Windows::adaptive(attributes)](const Call& call) {
    run_pool(call, windows, job_of(PoolKind::kMean));
  };
}

Compute max_pool_with_indices(const Attributes& attributes, Form) {
  const bool column_major = attributes.flag("storage_order");
  return [=, windows = Windows::sliding(attributes, false)](const Call& call) {
    const Tensor x = call.input(0);
    Shape shape;
    ArgmaxJob job;
    job.geometry = windows.place(x.shape, shape);
    job.x = x;
    job.y = call.output(0, shape);
    job.indices = static_cast<int64_t*>(call.output(1, shape).data);
    job.column_major = column_major;
    if (shape.elements() > 0) call.run(job);
  };
}

Compute structural_similarity(const Attributes& attributes, Form) {
  return [windows = Windows::sliding(attributes, false),
          kind = mean_kind(attributes)](const Call& call) {
    const Tensor x = call.input(0), other = call.input(1);
    if (!(x.shape == other.shape)) throw Error("inputs 'x' and 'other' must have the same shape");
    Shape shape;
    const PoolGeometry g = windows.place(x.shape, shape);
    float* y = static_cast<float*>(call.output(0, shape).data);
    if (shape.elements() == 0) return;
    call.run(SimilarityJob{x.as<float>(), other.as<float>(), y, call.scalar(2, "c1"),
                           call.scalar(3, "c2"), kind, g});
  };
}

// x * (bias + alpha * mean of squares over neighbouring channels)^-beta
Compute lrn(const Attributes& attributes, Form) {
  const int64_t size = attributes.integer("size", 0);
  require_window_value("size", size, 1);
  const Root root{-attributes.real("beta", 0.75f), attributes.real("alpha", 1e-4f),
                  attributes.real("bias", 1)};
  return [=](const Call& call) {
    const Tensor x = call.input(0);
    if (x.shape.rank < 2) throw Error("the input needs a channel axis");
    PoolJob job = job_of(PoolKind::kMeanWithPads, {2}, root, WithInput::kMultiply);
    job.x = x;
    job.y = call.output(0, x.shape);
    if (x.shape.elements() == 0) return;
    const Axis channels = Axis::sliding({size, 1, 1, (size - 1) / 2, size / 2}, x.shape[1]);
    job.geometry =
        PoolGeometry::of(x.shape[0], &channels, 1, x.shape.elements(2, x.shape.rank)).simplified();
    call.run(job);
  };
}

}  // namespace poolsmith::ort
