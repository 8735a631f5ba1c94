// The slice of onnxruntime's C ABI that this library uses, at API version 23.
//
// No package on PyPI ships the official header, and the ABI is a table that only ever grows, so
// the few entries are declared here. tests/abi_check.cc holds them against the official ones.
#pragma once

#include <cstddef>
#include <cstdint>

struct OrtCustomOpDomain;
struct OrtKernelContext;
struct OrtKernelInfo;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtTensorTypeAndShapeInfo;
struct OrtValue;

namespace poolsmith::ort {

// Before onnxruntime 1.23, registering any library changes the float16 results of stock nodes.
constexpr uint32_t kApiVersion = 23;
constexpr int kInvalidArgument = 2;
constexpr int kRequired = 0, kVariadic = 2;
constexpr int kDefaultMemory = 0;

struct CustomOp;

// X(slot, name, result, parameters...)
#define POOLSMITH_ORT_FUNCTIONS(X)                                                                 \
  X(0, CreateStatus, OrtStatus*, int, const char*)                                                 \
  X(2, GetErrorMessage, const char*, const OrtStatus*)                                             \
  X(26, CreateCustomOpDomain, OrtStatus*, const char*, OrtCustomOpDomain**)                        \
  X(27, CustomOpDomain_Add, OrtStatus*, OrtCustomOpDomain*, const CustomOp*)                       \
  X(28, AddCustomOpDomain, OrtStatus*, OrtSessionOptions*, OrtCustomOpDomain*)                     \
  X(51, GetTensorMutableData, OrtStatus*, OrtValue*, void**)                                       \
  X(60, GetTensorElementType, OrtStatus*, const OrtTensorTypeAndShapeInfo*, int*)                  \
  X(61, GetDimensionsCount, OrtStatus*, const OrtTensorTypeAndShapeInfo*, size_t*)                 \
  X(62, GetDimensions, OrtStatus*, const OrtTensorTypeAndShapeInfo*, int64_t*, size_t)             \
  X(65, GetTensorTypeAndShape, OrtStatus*, const OrtValue*, OrtTensorTypeAndShapeInfo**)           \
  X(85, KernelInfoGetAttribute_float, OrtStatus*, const OrtKernelInfo*, const char*, float*)       \
  X(86, KernelInfoGetAttribute_int64, OrtStatus*, const OrtKernelInfo*, const char*, int64_t*)     \
  X(87, KernelInfoGetAttribute_string, OrtStatus*, const OrtKernelInfo*, const char*, char*,       \
    size_t*)                                                                                       \
  X(90, KernelContext_GetInput, OrtStatus*, const OrtKernelContext*, size_t, const OrtValue**)     \
  X(91, KernelContext_GetOutput, OrtStatus*, OrtKernelContext*, size_t, const int64_t*, size_t,    \
    OrtValue**)                                                                                    \
  X(93, ReleaseStatus, void, OrtStatus*)                                                           \
  X(99, ReleaseTensorTypeAndShapeInfo, void, OrtTensorTypeAndShapeInfo*)                           \
  X(130, AddSessionConfigEntry, OrtStatus*, OrtSessionOptions*, const char*, const char*)          \
  X(162, KernelInfoGetAttributeArray_float, OrtStatus*, const OrtKernelInfo*, const char*, float*, \
    size_t*)                                                                                       \
  X(163, KernelInfoGetAttributeArray_int64, OrtStatus*, const OrtKernelInfo*, const char*,         \
    int64_t*, size_t*)                                                                             \
  X(230, KernelInfo_GetInputCount, OrtStatus*, const OrtKernelInfo*, size_t*)                      \
  X(231, KernelInfo_GetOutputCount, OrtStatus*, const OrtKernelInfo*, size_t*)                     \
  X(237, HasSessionConfigEntry, OrtStatus*, const OrtSessionOptions*, const char*, int*)           \
  X(249, KernelInfoGetConstantInput_tensor, OrtStatus*, const OrtKernelInfo*, size_t, int*,        \
    const OrtValue**)                                                                              \
  X(274, KernelContext_ParallelFor, OrtStatus*, const OrtKernelContext*, void (*)(void*, size_t),  \
    size_t, size_t, void*)

using Slot = void (*)();

struct Api {
#define POOLSMITH_MEMBER(slot, name, Result, ...) Result (*name)(__VA_ARGS__);
  POOLSMITH_ORT_FUNCTIONS(POOLSMITH_MEMBER)
#undef POOLSMITH_MEMBER

  static Api from_table(const Slot* table) {
#define POOLSMITH_LOOK_UP(slot, name, Result, ...) \
  reinterpret_cast<Result (*)(__VA_ARGS__)>(table[slot]),
    return {POOLSMITH_ORT_FUNCTIONS(POOLSMITH_LOOK_UP)};
#undef POOLSMITH_LOOK_UP
  }
};

struct ApiBase {
  const Slot* (*GetApi)(uint32_t version);
  const char* (*GetVersionString)();
};

// Entries of type Slot stay null.
struct CustomOp {
  uint32_t version;
  Slot CreateKernel;
  const char* (*GetName)(const CustomOp*);
  const char* (*GetExecutionProviderType)(const CustomOp*);
  int (*GetInputType)(const CustomOp*, size_t);
  size_t (*GetInputTypeCount)(const CustomOp*);
  int (*GetOutputType)(const CustomOp*, size_t);
  size_t (*GetOutputTypeCount)(const CustomOp*);
  Slot KernelCompute;
  void (*KernelDestroy)(void*);
  int (*GetInputCharacteristic)(const CustomOp*, size_t);
  int (*GetOutputCharacteristic)(const CustomOp*, size_t);
  int (*GetInputMemoryType)(const CustomOp*, size_t);
  int (*GetVariadicInputMinArity)(const CustomOp*);
  int (*GetVariadicInputHomogeneity)(const CustomOp*);
  int (*GetVariadicOutputMinArity)(const CustomOp*);
  int (*GetVariadicOutputHomogeneity)(const CustomOp*);
  OrtStatus* (*CreateKernelV2)(const CustomOp*, const Slot*, const OrtKernelInfo*, void**);
  OrtStatus* (*KernelComputeV2)(void*, OrtKernelContext*);
  Slot InferOutputShapeFn;  // It would write unknown sizes back as -1.
  Slot GetStartVersion, GetEndVersion;
  size_t (*GetMayInplace)(int** inputs, int** outputs);
  void (*ReleaseMayInplace)(int* inputs, int* outputs);
  Slot GetAliasMap, ReleaseAliasMap;
};

}  // namespace poolsmith::ort
