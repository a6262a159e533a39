# LIBRARY must need only the C runtime, and export the calls of HEADER and nothing else.

execute_process(COMMAND "${OBJDUMP}" -p "${LIBRARY}" OUTPUT_VARIABLE headers
  COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "NEEDED +[^\n]+" needed "${headers}")
if(NOT needed MATCHES "libc\\.")
  message(FATAL_ERROR "objdump's list of needed libraries lacks even libc: ${needed}")
endif()
list(FILTER needed EXCLUDE REGEX " (lib(c|m|dl|rt|pthread|gcc_s)\\.so|ld-linux|ld64)")
if(needed)
  message(FATAL_ERROR "The library needs more than the C runtime: ${needed}")
endif()

execute_process(COMMAND "${NM}" --dynamic --defined-only "${LIBRARY}" OUTPUT_VARIABLE symbols
  COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^ \n]+\n" exported "${symbols}")
list(TRANSFORM exported STRIP)
list(SORT exported)

file(READ "${HEADER}" header)
string(REGEX REPLACE "//[^\n]*" "" header "${header}")
string(REGEX MATCHALL "emc2d_[a-z0-9_]+\\(" declared "${header}")
list(TRANSFORM declared REPLACE "\\(" "")
list(SORT declared)

if(NOT exported STREQUAL declared)
  message(FATAL_ERROR "The library exports\n${exported}\nbut the header declares\n${declared}")
endif()
