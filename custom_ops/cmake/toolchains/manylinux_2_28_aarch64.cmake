# As for x86-64: conda-forge's GCC and sysroot.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-conda-linux-gnu-g++)
set(CMAKE_MODULE_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc")
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
