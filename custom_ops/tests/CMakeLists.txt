find_package(Threads REQUIRED)
file(GLOB test_sources CONFIGURE_DEPENDS *_tests.cc)
add_executable(kernel_tests ${test_sources})
target_link_libraries(kernel_tests PRIVATE kernels Threads::Threads)

if(POOLSMITH_ORT_INCLUDE)
  add_library(abi_check OBJECT abi_check.cc)
  target_include_directories(abi_check SYSTEM PRIVATE ${POOLSMITH_ORT_INCLUDE})
endif()
