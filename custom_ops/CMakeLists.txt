cmake_minimum_required(VERSION 3.18)
project(poolsmith LANGUAGES CXX)

option(POOLSMITH_WERROR "Treat warnings as errors" OFF)
option(POOLSMITH_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(POOLSMITH_TESTS "Build kernel_tests" OFF)
set(POOLSMITH_ORT_INCLUDE "" CACHE PATH "The folder of onnxruntime_c_api.h, for abi_check")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# The kernels say themselves what to unroll; -O3 only makes them larger and slower to build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_options(-Wall -Wextra -Wno-psabi -fno-math-errno)
if(POOLSMITH_WERROR)
  add_compile_options(-Werror)
endif()
if(POOLSMITH_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O0")
  add_compile_definitions(POOLSMITH_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

file(GLOB plan_sources CONFIGURE_DEPENDS plan/*.cc)
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cc)
file(GLOB ort_sources CONFIGURE_DEPENDS ort/*.cc)

set_source_files_properties(kernels/integer_passes.cc PROPERTIES COMPILE_OPTIONS -ftree-vectorize)

add_library(plan OBJECT ${plan_sources})
set(objects $<TARGET_OBJECTS:plan>)

# Compiles the kernels once more, into the namespace `name`. Add sets from the baseline up: of an
# inline function that several of them share, the linker keeps the first copy.
macro(add_instruction_set name)
  add_library(${name} OBJECT ${kernel_sources})
  target_compile_definitions(${name} PRIVATE POOLSMITH_TARGET=${name})
  target_compile_options(${name} PRIVATE -fwrapv -ffp-contract=fast ${ARGN})
  list(APPEND objects $<TARGET_OBJECTS:${name}>)
endmacro()

add_instruction_set(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(avx2_flags -mavx2 -mfma -mf16c -mbmi2 -mtune=skylake)
  add_instruction_set(avx2 ${avx2_flags})
  add_instruction_set(avx512 ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  # GCC 12 warns about the undefined vectors in its own AVX-512 header.
  target_compile_options(avx512 PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-uninitialized>")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64" AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag("-march=armv8.2-a+sve -msve-vector-bits=256" POOLSMITH_HAS_SVE)
  if(POOLSMITH_HAS_SVE)
    target_compile_definitions(plan PRIVATE POOLSMITH_HAS_SVE)
    add_instruction_set(sve128 -march=armv8.2-a+sve -msve-vector-bits=128)
    add_instruction_set(sve256 -march=armv8.2-a+sve -msve-vector-bits=256)
  endif()
endif()

add_library(ort OBJECT ${ort_sources})
set_target_properties(ort PROPERTIES UNITY_BUILD ON)
add_library(poolsmith MODULE $<TARGET_OBJECTS:ort> ${objects})
if(NOT APPLE)
  # nodelete: onnxruntime unloads a library with its options, and ours keeps one domain for good.
  target_link_options(poolsmith PRIVATE -s -Wl,-z,nodelete
                      -Wl,--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
endif()
install(TARGETS poolsmith LIBRARY DESTINATION lib COMPONENT library)

if(POOLSMITH_TESTS)
  add_subdirectory(tests)
endif()
