find_package(Threads REQUIRED)
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_definitions(_POSIX_C_SOURCE=200809L)
if(EMC2D_HDF5 STREQUAL "none")
  add_compile_definitions(WITHOUT_HDF5)
endif()

add_library(test_support STATIC support.c)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC emc2d::emc2d Threads::Threads m)

# A test that passes is silent, so any output is a failure or a print from the library.
function(add_silent_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "." TIMEOUT 600)
endfunction()

foreach(name arithmetic callbacks cancel errors files inputs results threads)
  add_executable(test_${name} ${name}.c)
  target_link_libraries(test_${name} PRIVATE test_support)
  add_silent_test(${name} test_${name})
endforeach()

add_executable(test_unload unload.c)
target_include_directories(test_unload PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(test_unload PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

find_program(EMC2D_VALGRIND valgrind)
if(EMC2D_VALGRIND)
  add_executable(test_rounds rounds.c)
  target_link_libraries(test_rounds PRIVATE test_support)
  foreach(name callbacks errors rounds)
    add_silent_test(valgrind_${name} "${EMC2D_VALGRIND}" --quiet --error-exitcode=1 --leak-check=full
      --show-leak-kinds=definite,indirect --errors-for-leak-kinds=definite,indirect
      $<TARGET_FILE:test_${name}>)
  endforeach()
endif()

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_executable(test_memory memory.c)
  target_link_libraries(test_memory PRIVATE test_support)
  add_silent_test(memory test_memory)
  add_silent_test(unload test_unload $<TARGET_FILE:emc2d>)
  string(COMPARE EQUAL "${EMC2D_HDF5}" system links_more)
  if(EMC2D_MPI)
    set(links_more ON)
  endif()
  add_silent_test(linkage "${CMAKE_COMMAND}"
    "-DSHARED=$<TARGET_FILE:emc2d>" "-DSTATIC=$<TARGET_FILE:emc2d_static>"
    "-DCARGO_SHARED=${EMC2D_CARGO_TARGET_DIR}/release/libemc2d.so" "-DLINKS_MORE=${links_more}"
    "-DHEADER=${PROJECT_SOURCE_DIR}/include/emc2d.h" "-DNM=${CMAKE_NM}" "-DOBJDUMP=${CMAKE_OBJDUMP}"
    -P "${CMAKE_CURRENT_SOURCE_DIR}/linkage.cmake")
endif()
