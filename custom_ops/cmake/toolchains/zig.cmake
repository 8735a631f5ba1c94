# Cross-builds with the `ziglang` package and LLVM's tools. Include it after setting `zig_target`.
set(CMAKE_CXX_COMPILER zig c++ -target ${zig_target})
set(CMAKE_CXX_FLAGS_INIT "-O2 -g0")  # zig builds its runtime once for each set of flags.
find_program(CMAKE_AR llvm-ar REQUIRED)
find_program(CMAKE_RANLIB llvm-ranlib REQUIRED)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
