# cmake -S examples/cpp -B build/example -DCMAKE_PREFIX_PATH=<where onnxruntime is installed>
cmake_minimum_required(VERSION 3.18)
project(run_model LANGUAGES CXX)

find_path(ORT_INCLUDE onnxruntime_cxx_api.h REQUIRED
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ORT_LIBRARY onnxruntime REQUIRED)

# poolsmith is loaded at run time: there is nothing of it to include or to link.
add_executable(run_model run_model.cc)
target_compile_features(run_model PRIVATE cxx_std_17)
target_include_directories(run_model SYSTEM PRIVATE ${ORT_INCLUDE})
target_link_libraries(run_model PRIVATE ${ORT_LIBRARY})

# conda's onnxruntime needs the newer C++ runtime that is installed beside it.
get_filename_component(ort_library_dir ${ORT_LIBRARY} DIRECTORY)
target_link_directories(run_model PRIVATE ${ort_library_dir})
