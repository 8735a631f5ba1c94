// Runs an optimised model with float32 inputs and outputs through onnxruntime's C++ API.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

namespace {

Ort::Value Ramp(std::vector<int64_t> shape, size_t period) {
  std::replace(shape.begin(), shape.end(), int64_t{-1}, int64_t{1});  // Symbolic sizes.
  Ort::AllocatorWithDefaultOptions allocator;
  Ort::Value tensor = Ort::Value::CreateTensor<float>(allocator, shape.data(), shape.size());
  float* values = tensor.GetTensorMutableData<float>();
  const size_t count = tensor.GetTensorTypeAndShapeInfo().GetElementCount();
  for (size_t i = 0; i < count; ++i) values[i] = static_cast<float>(i % period) / 32;
  return tensor;
}

double Mean(const Ort::Value& tensor) {
  const float* values = tensor.GetTensorData<float>();
  const size_t count = tensor.GetTensorTypeAndShapeInfo().GetElementCount();
  return std::accumulate(values, values + count, 0.0) / static_cast<double>(count);
}

void Run(const char* model, const char* library) {
  Ort::Env env;
  Ort::SessionOptions options;
  // Without the library the model still runs, on the stock operators that it carries.
  if (library) options.RegisterCustomOpsLibrary(library);
  Ort::Session session(env, model, options);

  Ort::IoBinding binding(session);
  const std::vector<std::string> inputs = session.GetInputNames();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto shape = session.GetInputTypeInfo(i).GetTensorTypeAndShapeInfo().GetShape();
    binding.BindInput(inputs[i].c_str(), Ramp(shape, 17 + i));
  }
  const auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const std::vector<std::string> outputs = session.GetOutputNames();
  for (const std::string& name : outputs) binding.BindOutput(name.c_str(), cpu);

  session.Run(Ort::RunOptions{}, binding);

  const std::vector<Ort::Value> results = binding.GetOutputValues();
  for (size_t i = 0; i < outputs.size(); ++i) {
    std::printf("%s: mean %.4f\n", outputs[i].c_str(), Mean(results[i]));
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) {
    std::fprintf(stderr, "usage: %s MODEL.onnx [LIBRARY]\n", argv[0]);
    return 2;
  }
  try {
    Run(argv[1], argc == 3 ? argv[2] : nullptr);
  } catch (const Ort::Exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
