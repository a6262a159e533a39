find_package(Threads REQUIRED)

foreach(name callbacks errors files inputs results threads)
  emc2d_add_program(test_${name} ${name}.c support.c)
  target_compile_definitions(test_${name} PRIVATE _POSIX_C_SOURCE=200809L)
  target_link_libraries(test_${name} PRIVATE Threads::Threads)
  add_test(NAME ${name} COMMAND test_${name})
  # A test that passes is silent, so any output is a failure or a print from the library.
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "." TIMEOUT 300)
endforeach()

if(EMC2D_HDF5 STREQUAL "none")
  target_compile_definitions(test_files PRIVATE WITHOUT_HDF5)
endif()

add_test(NAME quickstart COMMAND quickstart)

if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT EMC2D_HDF5 STREQUAL "system")
  add_test(NAME linkage COMMAND "${CMAKE_COMMAND}"
    "-DLIBRARY=$<TARGET_FILE:emc2d::emc2d>" "-DHEADER=${PROJECT_SOURCE_DIR}/include/emc2d.h"
    "-DNM=${CMAKE_NM}" "-DOBJDUMP=${CMAKE_OBJDUMP}" -P "${CMAKE_CURRENT_SOURCE_DIR}/linkage.cmake")
endif()
