// A fused region's node: its program, and the plan for the shapes that it last saw.
#include <memory>
#include <mutex>

#include "ort/operators.h"
#include "region/plan_cache.h"

namespace poolsmith::ort {
namespace {

// For the whole process. It holds about 3,000 plans: those of a transformer at 512 lengths.
constexpr int64_t kCachedPlanBytes = 16 << 20;

class Region {
 public:
  explicit Region(const Attributes& attributes)
      : text_(attributes.text("program")),
        program_(region::parse(text_)),
        reads_(program_.inputs, kUnread) {
    if (attributes.input_count() < reads_.size() ||
        attributes.output_count() != program_.outputs.size()) {
      refuse_attribute("program", "does not fit the node's inputs and outputs");
    }
    for (const region::Statement& statement : program_.statements) {
      if (statement.op == region::Op::kInput) reads_[statement.integers[0]] |= kAsNumbers;
      if (statement.op == region::Op::kInputSizes) reads_[statement.integers[0]] |= kAsSizes;
    }
  }

  void compute(const Call& call) {
    void* tensors[region::kMaxInputs + region::kMaxOutputs];
    std::vector<region::Argument> arguments(reads_.size());
    for (size_t i = 0; i < reads_.size(); ++i) {
      tensors[i] = reads_[i] ? describe(call.input(i), reads_[i], arguments[i]) : nullptr;
    }
    const std::shared_ptr<const region::Plan> plan = plan_for(std::move(arguments));
    for (size_t i = 0; i < program_.outputs.size(); ++i) {
      Shape shape;
      for (int64_t size : plan->output_shapes()[i]) shape.push_back(size);
      tensors[reads_.size() + i] = call.output_of_type(i, shape, program_.outputs[i]).data;
    }
    call.run(region::Job{*plan, tensors});
  }

 private:
  enum Reads { kUnread = 0, kAsNumbers = 1, kAsSizes = 2 };

  static void* describe(const Tensor& tensor, int reads, region::Argument& argument) {
    argument.type = tensor.type;
    argument.shape.assign(tensor.shape.sizes, tensor.shape.sizes + tensor.shape.rank);
    if (reads & kAsSizes && tensor.type == DType::kInt64) {
      const int64_t count = tensor.shape.elements();
      if (count > kMaxRank) throw Error("a shape has over " + std::to_string(kMaxRank) + " sizes");
      argument.values.assign(tensor.as<int64_t>(), tensor.as<int64_t>() + count);
    }
    return const_cast<void*>(tensor.data);
  }

  std::shared_ptr<const region::Plan> plan_for(std::vector<region::Argument> arguments) {
    static auto& cache = *new region::PlanCache(kCachedPlanBytes);  // It outlives every session.
    const std::lock_guard lock(mutex_);
    if (!plan_ || plan_->arguments() != arguments)
      plan_ = cache.plan_for(text_, program_, std::move(arguments));
    return plan_;
  }

  const std::string text_;
  const region::Program program_;
  std::vector<int> reads_;  // Some inputs, such as axes, are there only for the stock body.
  std::mutex mutex_;
  std::shared_ptr<const region::Plan> plan_;
};

}  // namespace

Compute fused_region(const Attributes& attributes, Form) {
  return
      [region = std::make_shared<Region>(attributes)](const Call& call) { region->compute(call); };
}

}  // namespace poolsmith::ort
