# Each library must define the calls of HEADER, their twins for Fortran 77, and no other global symbol.
# Unless LINKS_MORE is set, the shared ones must need only the C runtime.

file(READ "${HEADER}" header)
string(REGEX REPLACE "//[^\n]*" "" header "${header}")
string(REGEX MATCHALL "emc2d_[a-z0-9_]+\\(" declared "${header}")
list(TRANSFORM declared REPLACE "\\(" "")
list(TRANSFORM declared APPEND _ OUTPUT_VARIABLE for_fortran)
list(APPEND declared ${for_fortran})
list(SORT declared)

function(check_symbols library table)
  execute_process(COMMAND "${NM}" ${table} --defined-only --print-file-name "${library}"
    OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[^ \n]+\n" exported "${symbols}")
  list(TRANSFORM exported STRIP)
  list(SORT exported)
  if(NOT exported STREQUAL declared)
    message(FATAL_ERROR "${library} exports\n${exported}\nbut the header declares\n${declared}")
  endif()
endfunction()

check_symbols("${STATIC}" --extern-only)
foreach(library IN ITEMS "${CARGO_SHARED}" "${SHARED}")
  check_symbols("${library}" --dynamic)
  execute_process(COMMAND "${OBJDUMP}" -p "${library}" OUTPUT_VARIABLE headers
    COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "NEEDED +[^\n]+" needed "${headers}")
  if(NOT needed MATCHES "libc\\.")
    message(FATAL_ERROR "objdump's list of needed libraries lacks even libc: ${needed}")
  endif()
  list(FILTER needed EXCLUDE REGEX " (lib(c|m|dl|rt|util|pthread|gcc_s)\\.so|ld-linux|ld64)")
  if(needed AND NOT LINKS_MORE)
    message(FATAL_ERROR "${library} needs more than the C runtime: ${needed}")
  endif()
endforeach()

if(NOT headers MATCHES "SONAME +libemc2d\\.so\\.[0-9]+\n")
  message(FATAL_ERROR "${SHARED} has no SONAME with a version")
endif()
