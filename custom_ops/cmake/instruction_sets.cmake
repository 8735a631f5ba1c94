# add_instruction_set(NAME FLAG...) compiles `kernel_sources` once more, into the namespace NAME, and
# appends the result to `objects`.
#
# Each set also gets its own copies of shared inline functions, such as std::copy_n. Of several
# copies, a linker keeps any one, and one with AVX-512 would crash the other sets. So a set is sealed:
# joined into sets/NAME.o, in which only kInstructionSet is not local.
function(add_instruction_set name)
  add_library(${name} OBJECT ${kernel_sources})
  target_compile_definitions(${name} PRIVATE POOLSMITH_TARGET=${name})
  target_compile_options(${name} PRIVATE -ffp-contract=fast ${ARGN})
  if(APPLE)  # No objcopy. Its linker keeps the first copy, so add sets from the baseline up.
    set(objects ${objects} $<TARGET_OBJECTS:${name}> PARENT_SCOPE)
    return()
  endif()

  # objcopy cannot make GCC's "unique" symbols local.
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
  set(sealed ${PROJECT_BINARY_DIR}/sets/${name}.o)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/sets)
  add_custom_command(
    OUTPUT ${sealed}
    COMMAND ${CMAKE_LINKER} -r -o ${sealed} $<TARGET_OBJECTS:${name}>
    COMMAND ${CMAKE_OBJCOPY} --remove-section=.group --wildcard
            --keep-global-symbol=*kInstructionSet* ${sealed}
    DEPENDS ${name} $<TARGET_OBJECTS:${name}>
    COMMAND_EXPAND_LISTS VERBATIM)
  set(objects ${objects} ${sealed} PARENT_SCOPE)
endfunction()
