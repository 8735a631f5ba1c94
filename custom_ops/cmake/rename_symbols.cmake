# Seals an instruction set where objects cannot be joined: writes the archive SEALED, which is
# ARCHIVE with .NAME after every global symbol that it defines, except kInstructionSet.
#
#   cmake -DNAME=... -DARCHIVE=... -DSEALED=... -DNM=llvm-nm -DOBJCOPY=llvm-objcopy -P rename_symbols.cmake
execute_process(COMMAND ${NM} --defined-only --extern-only --format=just-symbols ${ARCHIVE}
                OUTPUT_VARIABLE listing RESULT_VARIABLE failed)
if(failed OR NOT listing MATCHES kInstructionSet)
  message(FATAL_ERROR "${NM} cannot list the symbols of ${ARCHIVE}")
endif()

string(REGEX MATCHALL "[^\r\n]+" symbols "${listing}")
list(FILTER symbols EXCLUDE REGEX ":$|kInstructionSet")
list(REMOVE_DUPLICATES symbols)
list(TRANSFORM symbols REPLACE ".+" "\\0 \\0.${NAME}\n")
file(WRITE ${SEALED}.names ${symbols})

execute_process(COMMAND ${OBJCOPY} --redefine-syms=${SEALED}.names ${ARCHIVE} ${SEALED}
                RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "${OBJCOPY} cannot rename the symbols of ${ARCHIVE}")
endif()
