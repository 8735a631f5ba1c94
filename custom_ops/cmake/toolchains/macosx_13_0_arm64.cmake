set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(zig_target aarch64-macos.13.0)
set(CMAKE_INSTALL_NAME_TOOL true)  # The library has no rpath to edit.
include(${CMAKE_CURRENT_LIST_DIR}/zig.cmake)
