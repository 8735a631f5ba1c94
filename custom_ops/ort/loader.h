// What the library needs from each system's loader.
#pragma once

#if defined(_WIN32)
#define POOLSMITH_EXPORT __declspec(dllexport)
#else
#define POOLSMITH_EXPORT __attribute__((visibility("default")))
#endif

namespace poolsmith::ort {

// onnxruntime unloads a library with its options, and ours keeps its domains for good.
void stay_loaded();

}  // namespace poolsmith::ort
