// The entry point, and the callbacks through which onnxruntime reaches an operator.
#include <deque>

#include "ort/registry.h"

namespace poolsmith::ort {
namespace {

// No exception may cross into onnxruntime.
template <class F>
OrtStatus* as_status(const F& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return api.CreateStatus(kInvalidArgument, error.what());
  }
}

struct Kernel {
  const Signature& signature;
  const InstructionSet& set;
  bool explain;
  Compute compute;
};

class Operator : public CustomOp {
 public:
  explicit Operator(Signature signature) : CustomOp{}, signature_(std::move(signature)) {
    version = kApiVersion;
    GetName = [](const CustomOp* op) { return of(op).name.c_str(); };
    GetExecutionProviderType = [](const CustomOp*) { return "CPUExecutionProvider"; };
    GetInputType = [](const CustomOp* op, size_t i) { return static_cast<int>(of(op).inputs[i]); };
    GetOutputType = [](const CustomOp* op, size_t i) {
      return static_cast<int>(of(op).outputs[i]);
    };
    GetInputTypeCount = [](const CustomOp* op) { return of(op).inputs.size(); };
    GetOutputTypeCount = [](const CustomOp* op) { return of(op).outputs.size(); };
    GetInputCharacteristic =
        GetOutputCharacteristic = [](const CustomOp*, size_t) { return kRequired; };
    GetInputMemoryType = [](const CustomOp*, size_t) { return kDefaultMemory; };
    CreateKernelV2 = create;
    KernelComputeV2 = compute;
    KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
  }

 private:
  static const Signature& of(const CustomOp* op) {
    return static_cast<const Operator*>(op)->signature_;
  }

  static OrtStatus* create(const CustomOp* op, const Slot*, const OrtKernelInfo* info,
                           void** kernel) {
    return as_status([&] {
      const Signature& signature = of(op);
      const Attributes attributes(info);
      *kernel = new Kernel{signature, choose_instruction_set(), attributes.flag("explain"),
                           signature.create(attributes, signature.form)};
    });
  }

  static OrtStatus* compute(void* state, OrtKernelContext* context) {
    const Kernel& kernel = *static_cast<const Kernel*>(state);
    return as_status([&] {
      kernel.compute(Call(context, kernel.signature.outputs, kernel.set, kernel.explain));
    });
  }

  Signature signature_;
};

// Never freed: the domain and its operators must outlive every session.
OrtCustomOpDomain* create_domain() {
  static auto* const operators = new std::deque<Operator>;
  OrtCustomOpDomain* domain;
  check(api.CreateCustomOpDomain("ai.poolsmith", &domain));
  for (Signature& signature : all_signatures()) {
    check(api.CustomOpDomain_Add(domain, &operators->emplace_back(std::move(signature))));
  }
  return domain;
}

OrtStatus* refuse_old_runtime(const ApiBase& base) {
  const std::string message = "poolsmith needs onnxruntime 1." + std::to_string(kApiVersion) +
                              " or newer, but this is " + base.GetVersionString();
  const auto create_status = reinterpret_cast<decltype(Api::CreateStatus)>(base.GetApi(1)[0]);
  return create_status(kInvalidArgument, message.c_str());
}

}  // namespace

extern "C" __attribute__((visibility("default"))) OrtStatus* RegisterCustomOps(
    OrtSessionOptions* options, const ApiBase* base) {
  const Slot* table = base->GetApi(kApiVersion);
  if (!table) return refuse_old_runtime(*base);
  [[maybe_unused]] static const Api& once = api = Api::from_table(table);
  return as_status([&] {
    static OrtCustomOpDomain* const domain = create_domain();
    // A session refuses options that hold a domain twice.
    constexpr char kMark[] = "ai.poolsmith.registered";
    int is_registered = 0;
    check(api.HasSessionConfigEntry(options, kMark, &is_registered));
    if (is_registered) return;
    check(api.AddCustomOpDomain(options, domain));
    check(api.AddSessionConfigEntry(options, kMark, "1"));
  });
}

}  // namespace poolsmith::ort
