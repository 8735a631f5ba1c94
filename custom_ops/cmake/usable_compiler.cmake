# Fails, and says why, if the C++ compiler is not one that the kernels are written for.
if(WIN32 AND NOT (MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang"))
  # MSVC has no vector types, and MinGW's GCC spills AVX registers to a stack that it has not aligned.
  message(FATAL_ERROR "On Windows, poolsmith needs Clang for MinGW, such as MSYS2's CLANG64.")
endif()

include(CheckCXXSourceCompiles)
set(CMAKE_CXX_STANDARD 17)
check_cxx_source_compiles([[
  #include <charconv>
  typedef float Vector __attribute__((vector_size(16)));
  int main() { if constexpr (sizeof(Vector) != 16) return 1; }
]] POOLSMITH_USABLE_COMPILER)
if(NOT POOLSMITH_USABLE_COMPILER)
  message(FATAL_ERROR "poolsmith needs GCC or Clang with C++17, and ${CMAKE_CXX_COMPILER} is neither.")
endif()
