add_executable(kernel_tests kernel_tests.cc ${objects})

if(POOLSMITH_ORT_INCLUDE)
  add_library(abi_check OBJECT abi_check.cc)
  target_include_directories(abi_check SYSTEM PRIVATE ${POOLSMITH_ORT_INCLUDE})
endif()
