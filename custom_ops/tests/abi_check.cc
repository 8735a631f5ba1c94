// Compiles only if ort/abi.h agrees with onnxruntime's own header.
#include <onnxruntime_c_api.h>

#include <type_traits>

#include "ort/abi.h"

namespace ours = poolsmith::ort;

// Our spelling of an official type: enums are ints, and we have tables of our own.
template <class T, class = void>
struct Spelled {
  using Type = T;
};
template <class T>
using Ours = typename Spelled<T>::Type;
template <class T>
struct Spelled<T, std::enable_if_t<std::is_enum_v<T>>> {
  static_assert(sizeof(T) == sizeof(int));
  using Type = int;
};
template <>
struct Spelled<ONNXTensorElementDataType*> : Spelled<int*> {};
template <>
struct Spelled<const OrtCustomOp*> : Spelled<const ours::CustomOp*> {};
template <>
struct Spelled<const OrtApi*> : Spelled<const ours::Slot*> {};

template <class Result, class... Parameters>
auto respell(Result (*)(Parameters...)) -> Ours<Result> (*)(Ours<Parameters>...);

#define SAME_TYPE(Official, Own, name) \
  static_assert(std::is_same_v<decltype(respell(Official::name)), decltype(Own::name)>);
#define SAME_PLACE(Official, Own, name) \
  static_assert(offsetof(Official, name) == offsetof(Own, name));
#define SAME_MEMBER(Official, Own, name) \
  SAME_PLACE(Official, Own, name) SAME_TYPE(Official, Own, name)
#define SAME_FUNCTION(slot, name, ...)                                \
  static_assert(offsetof(OrtApi, name) == slot * sizeof(ours::Slot)); \
  SAME_TYPE(OrtApi, ours::Api, name)
#define SAME_CALLBACK(name) SAME_MEMBER(OrtCustomOp, ours::CustomOp, name)

POOLSMITH_ORT_FUNCTIONS(SAME_FUNCTION)
SAME_MEMBER(OrtApiBase, ours::ApiBase, GetApi)
SAME_MEMBER(OrtApiBase, ours::ApiBase, GetVersionString)
SAME_CALLBACK(GetName)
SAME_CALLBACK(GetExecutionProviderType)
SAME_CALLBACK(GetInputType)
SAME_CALLBACK(GetInputTypeCount)
SAME_CALLBACK(GetOutputType)
SAME_CALLBACK(GetOutputTypeCount)
SAME_CALLBACK(KernelDestroy)
SAME_CALLBACK(GetInputCharacteristic)
SAME_CALLBACK(GetOutputCharacteristic)
SAME_CALLBACK(GetInputMemoryType)
SAME_CALLBACK(GetVariadicInputMinArity)
SAME_CALLBACK(GetVariadicInputHomogeneity)
SAME_CALLBACK(GetVariadicOutputMinArity)
SAME_CALLBACK(GetVariadicOutputHomogeneity)
SAME_CALLBACK(CreateKernelV2)
SAME_CALLBACK(KernelComputeV2)
SAME_CALLBACK(GetMayInplace)
SAME_CALLBACK(ReleaseMayInplace)
SAME_PLACE(OrtCustomOp, ours::CustomOp, ReleaseAliasMap)

static_assert(ours::kApiVersion <= ORT_API_VERSION);
static_assert(ours::kInvalidArgument == ORT_INVALID_ARGUMENT);
static_assert(ours::kRequired == INPUT_OUTPUT_REQUIRED);
static_assert(ours::kVariadic == INPUT_OUTPUT_VARIADIC);
static_assert(ours::kDefaultMemory == OrtMemTypeDefault);
