# conda-forge's GCC, with its sysroot of glibc 2.28: the kernels are tuned on GCC's code.
set(CMAKE_CXX_COMPILER x86_64-conda-linux-gnu-g++)
# That GCC's runtime is newer than such a system's.
set(CMAKE_MODULE_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc")
