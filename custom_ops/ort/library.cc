// The entry point, and the callbacks through which onnxruntime reaches an operator.
#include <cstring>
#include <deque>
#include <mutex>

#include "ort/loader.h"
#include "ort/registry.h"

namespace poolsmith::ort {
namespace {

// No exception may cross into onnxruntime.
template <class F>
OrtStatus* as_status(const Api& api, const F& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return api.CreateStatus(kInvalidArgument, error.what());
  }
}

// Pairs of an input and an output. onnxruntime takes one only if they have the same shape and
// element size, and nothing else needs the input.
size_t offer_inputs(int** inputs, int** outputs) {
  static int from[] = {0, 1, 2, 3, 0, 1, 2, 3}, to[] = {0, 0, 0, 0, 1, 1, 1, 1};
  *inputs = from;
  *outputs = to;
  return std::size(from);
}

// An operator either computes, or has one output: the name of its kernel, as uint8 text.
enum class Purpose { kCompute, kNameKernel };

class Operator : public CustomOp {
 public:
  Operator(const Api& api, Signature signature, Purpose purpose)
      : CustomOp{},
        api_(api),
        signature_(std::move(signature)),
        purpose_(purpose),
        outputs_(purpose == Purpose::kCompute ? signature_.outputs : std::vector{DType::kUint8}) {
    version = kApiVersion;
    GetName = [](const CustomOp* op) { return of(op).signature_.name.c_str(); };
    GetExecutionProviderType = [](const CustomOp*) { return "CPUExecutionProvider"; };
    GetInputType = [](const CustomOp* op, size_t i) {
      return static_cast<int>(of(op).signature_.inputs[i]);
    };
    GetOutputType = [](const CustomOp* op, size_t i) {
      return static_cast<int>(of(op).outputs_[i]);
    };
    GetInputTypeCount = [](const CustomOp* op) { return of(op).signature_.inputs.size(); };
    GetOutputTypeCount = [](const CustomOp* op) { return of(op).outputs_.size(); };
    GetInputCharacteristic = [](const CustomOp* op, size_t i) {
      return of(op).signature_.inputs[i] == kAnyTypes ? kVariadic : kRequired;
    };
    GetOutputCharacteristic = [](const CustomOp* op, size_t i) {
      return of(op).outputs_[i] == kAnyTypes ? kVariadic : kRequired;
    };
    GetVariadicInputMinArity = GetVariadicOutputMinArity = [](const CustomOp*) { return 1; };
    GetVariadicInputHomogeneity = GetVariadicOutputHomogeneity = [](const CustomOp*) { return 0; };
    GetInputMemoryType = [](const CustomOp*, size_t) { return kDefaultMemory; };
    CreateKernelV2 = create;
    KernelComputeV2 = compute;
    KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
    if (!signature_.works_in_place) return;
    GetMayInplace = offer_inputs;
    ReleaseMayInplace = [](int*, int*) {};
  }

 private:
  struct Kernel {
    const Operator& op;
    const InstructionSet& set;
    Compute compute;
  };

  static const Operator& of(const CustomOp* op) { return *static_cast<const Operator*>(op); }

  static OrtStatus* create(const CustomOp* custom, const Slot*, const OrtKernelInfo* info,
                           void** kernel) {
    const Operator& op = of(custom);
    return as_status(op.api_, [&] {
      const Attributes attributes(op.api_, info);
      *kernel = new Kernel{op, choose_instruction_set(),
                           op.signature_.create(attributes, op.signature_.form)};
    });
  }

  static OrtStatus* compute(void* state, OrtKernelContext* context) {
    const Kernel& kernel = *static_cast<const Kernel*>(state);
    const Operator& op = kernel.op;
    return as_status(op.api_, [&] {
      const Call call(op.api_, context, op.outputs_, kernel.set);
      if (op.purpose_ == Purpose::kCompute) return kernel.compute(call);
      std::string name;
      kernel.compute(Call(op.api_, context, op.signature_.outputs, kernel.set, &name));
      Shape shape;
      shape.push_back(name.size());
      name.copy(static_cast<char*>(call.output(0, shape).data), name.size());
    });
  }

  const Api& api_;
  const Signature signature_;
  const Purpose purpose_;
  const std::vector<DType> outputs_;
};

// Our operators, for one onnxruntime. A process may hold several, and each can only be handed
// objects that it made itself.
struct Domain {
  Domain(const Api& runtime, Purpose wanted) : api(runtime), purpose(wanted) {
    check(api, api.CreateCustomOpDomain("ai.poolsmith", &handle));
    for (Signature& signature : all_signatures()) {
      const Operator& op = operators.emplace_back(api, std::move(signature), purpose);
      check(api, api.CustomOpDomain_Add(handle, &op));
    }
  }

  const Api api;
  const Purpose purpose;
  OrtCustomOpDomain* handle;
  std::deque<Operator> operators;
};

OrtCustomOpDomain* domain_for(const Api& api, Purpose purpose) {
  static std::mutex mutex;
  static auto& domains = *new std::deque<Domain>;  // Never freed: they outlive every session.
  const std::lock_guard lock(mutex);
  for (const Domain& domain : domains) {
    if (domain.purpose == purpose && !std::memcmp(&domain.api, &api, sizeof api)) {
      return domain.handle;
    }
  }
  return domains.emplace_back(api, purpose).handle;
}

void add_domain(const Api& api, OrtSessionOptions* options) {
  const auto has = [&](const char* key) {
    int is_there = 0;
    check(api, api.HasSessionConfigEntry(options, key, &is_there));
    return is_there;
  };
  // A session refuses options that hold a domain twice.
  constexpr char kMark[] = "ai.poolsmith.registered";
  if (has(kMark)) return;
  const Purpose purpose =
      has("ai.poolsmith.name_kernels") ? Purpose::kNameKernel : Purpose::kCompute;
  check(api, api.AddCustomOpDomain(options, domain_for(api, purpose)));
  check(api, api.AddSessionConfigEntry(options, kMark, "1"));
}

OrtStatus* refuse_old_runtime(const ApiBase& base) {
  const std::string message = "poolsmith needs onnxruntime 1." + std::to_string(kApiVersion) +
                              " or newer, but this is " + base.GetVersionString();
  const auto create_status = reinterpret_cast<decltype(Api::CreateStatus)>(base.GetApi(1)[0]);
  return create_status(kInvalidArgument, message.c_str());
}

}  // namespace

extern "C" POOLSMITH_EXPORT OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                         const ApiBase* base) {
  const Slot* table = base->GetApi(kApiVersion);
  if (!table) return refuse_old_runtime(*base);
  const Api api = Api::from_table(table);
  return as_status(api, [&] {
    stay_loaded();
    add_domain(api, options);
  });
}

}  // namespace poolsmith::ort
