# add_instruction_set(NAME FLAG...) compiles `kernel_sources` once more, into the namespace NAME, and
# appends the result to `objects` or to `archives`.
#
# Each set also gets its own copies of shared inline functions, such as std::copy_n. Of several
# copies, a linker keeps any one, and one with AVX-512 would crash the other sets. So a set is sealed:
# kInstructionSet is the only symbol of it that other code can reach.
function(add_instruction_set name)
  add_library(${name} OBJECT ${kernel_sources})
  target_compile_definitions(${name} PRIVATE POOLSMITH_TARGET=${name})
  target_compile_options(${name} PRIVATE -ffp-contract=fast ${ARGN})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/sets)
  if(NOT WIN32 AND NOT APPLE)
    seal_by_joining(${name} ${PROJECT_BINARY_DIR}/sets/${name}.o)
    set(objects ${objects} ${PROJECT_BINARY_DIR}/sets/${name}.o PARENT_SCOPE)
  elseif(ARGN)
    seal_by_renaming(${name} ${PROJECT_BINARY_DIR}/sets/${name}.a)
    set(archives ${archives} sealed_${name} PARENT_SCOPE)
  else()  # Its code runs on every CPU, so it may be shared.
    set(objects ${objects} $<TARGET_OBJECTS:${name}> PARENT_SCOPE)
  endif()
endfunction()

# ELF: one object, in which every other symbol is local.
function(seal_by_joining name sealed)
  # objcopy cannot make GCC's "unique" symbols local.
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
  add_custom_command(
    OUTPUT ${sealed}
    COMMAND ${CMAKE_LINKER} -r -o ${sealed} $<TARGET_OBJECTS:${name}>
    COMMAND ${CMAKE_OBJCOPY} --remove-section=.group --wildcard
            --keep-global-symbol=*kInstructionSet* ${sealed}
    DEPENDS ${name} $<TARGET_OBJECTS:${name}>
    COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

# COFF: the library sealed_NAME, in which every other symbol has a name of its own.
function(seal_by_renaming name sealed)
  find_program(POOLSMITH_NM llvm-nm REQUIRED)
  find_program(POOLSMITH_OBJCOPY llvm-objcopy REQUIRED)
  add_library(open_${name} STATIC $<TARGET_OBJECTS:${name}>)
  set(script ${PROJECT_SOURCE_DIR}/cmake/rename_symbols.cmake)
  add_custom_command(
    OUTPUT ${sealed}
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} -DARCHIVE=$<TARGET_FILE:open_${name}> -DSEALED=${sealed}
            -DNM=${POOLSMITH_NM} -DOBJCOPY=${POOLSMITH_OBJCOPY} -P ${script}
    DEPENDS open_${name} ${script}
    VERBATIM)
  add_custom_target(seal_${name} DEPENDS ${sealed})
  add_library(sealed_${name} STATIC IMPORTED GLOBAL)
  set_target_properties(sealed_${name} PROPERTIES IMPORTED_LOCATION ${sealed})
  add_dependencies(sealed_${name} seal_${name})
endfunction()
