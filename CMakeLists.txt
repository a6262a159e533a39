# Builds the library by calling cargo, and offers it as the target emc2d::emc2d.
cmake_minimum_required(VERSION 3.21)
project(emc2d LANGUAGES C)

set(EMC2D_HDF5 bundled CACHE STRING "Which HDF5 to use: bundled, system or none")
set_property(CACHE EMC2D_HDF5 PROPERTY STRINGS bundled system none)
option(EMC2D_EXAMPLES "Build the C examples" ${PROJECT_IS_TOP_LEVEL})
option(EMC2D_TESTS "Build the C tests" ${PROJECT_IS_TOP_LEVEL})

# Cargo's own default, so that a build by cargo and one by CMake compile HDF5 once between them.
set(default_target_dir target)
if(NOT "$ENV{CARGO_TARGET_DIR}" STREQUAL "")
  set(default_target_dir "$ENV{CARGO_TARGET_DIR}")
endif()
cmake_path(ABSOLUTE_PATH default_target_dir BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
set(EMC2D_CARGO_TARGET_DIR "${default_target_dir}" CACHE PATH "Where cargo builds")

find_program(EMC2D_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" REQUIRED)

set(hdf5_cmake "${CMAKE_COMMAND}")
if(EMC2D_HDF5 STREQUAL "bundled")
  set(features "")
  if(CMAKE_VERSION VERSION_LESS 3.26)
    message(STATUS "CMake ${CMAKE_VERSION} is too old for the bundled HDF5; looking for a newer one")
    execute_process(
      COMMAND "${PROJECT_SOURCE_DIR}/scripts/find-cmake"
      OUTPUT_VARIABLE hdf5_cmake OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
    if(failed)
      message(FATAL_ERROR
        "The bundled HDF5 needs CMake 3.26 or later. Install that, or set EMC2D_HDF5 to system or none.")
    endif()
    message(STATUS "The bundled HDF5 will be built with ${hdf5_cmake}")
  endif()
elseif(EMC2D_HDF5 STREQUAL "system")
  set(features --no-default-features --features hdf5)
elseif(EMC2D_HDF5 STREQUAL "none")
  set(features --no-default-features)
else()
  message(FATAL_ERROR "EMC2D_HDF5 is '${EMC2D_HDF5}', but must be bundled, system or none")
endif()

# The results are copied, since the next cargo build with other features overwrites its own.
set(library_name "${CMAKE_SHARED_LIBRARY_PREFIX}emc2d${CMAKE_SHARED_LIBRARY_SUFFIX}")
set(built "${EMC2D_CARGO_TARGET_DIR}/release")
add_custom_target(emc2d_cargo ALL
  COMMAND "${CMAKE_COMMAND}" -E env --unset=MAKEFLAGS --unset=MFLAGS "CMAKE=${hdf5_cmake}"
          "${EMC2D_CARGO}" build --release --locked --target-dir "${EMC2D_CARGO_TARGET_DIR}" ${features}
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}/${library_name}" "${PROJECT_BINARY_DIR}"
  BYPRODUCTS "${PROJECT_BINARY_DIR}/${library_name}"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

add_library(emc2d::emc2d SHARED IMPORTED GLOBAL)
set_target_properties(emc2d::emc2d PROPERTIES
  IMPORTED_LOCATION "${PROJECT_BINARY_DIR}/${library_name}"
  INTERFACE_INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/include")
add_dependencies(emc2d::emc2d emc2d_cargo)

function(emc2d_add_program name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  target_compile_options(${name} PRIVATE
    "$<$<C_COMPILER_ID:GNU,Clang,AppleClang>:-Wall;-Wextra;-Wpedantic>")
  target_link_libraries(${name} PRIVATE emc2d::emc2d m)
endfunction()

if(EMC2D_EXAMPLES OR EMC2D_TESTS)
  emc2d_add_program(quickstart c_examples/quickstart.c)
endif()
if(EMC2D_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()
