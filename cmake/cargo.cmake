# The target emc2d_cargo, which makes `cargo_archive` and the target emc2d_command.
# `system_libraries` is what a program that holds the archive must link.

# Cargo's own default, so that a build by cargo and one by CMake compile HDF5 once between them.
set(default_target_dir target)
if(NOT "$ENV{CARGO_TARGET_DIR}" STREQUAL "")
  set(default_target_dir "$ENV{CARGO_TARGET_DIR}")
endif()
cmake_path(ABSOLUTE_PATH default_target_dir BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
set(EMC2D_CARGO_TARGET_DIR "${default_target_dir}" CACHE PATH "Where cargo builds")

find_program(EMC2D_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT EMC2D_CARGO)
  message(FATAL_ERROR "emc2d needs cargo. Install Rust (https://rustup.rs), or set EMC2D_CARGO.")
endif()

if(WIN32)
  set(system_libraries advapi32 bcrypt dbghelp ntdll shlwapi userenv ws2_32)
elseif(APPLE)
  set(system_libraries iconv "-framework OpenCL")
else()
  set(system_libraries m dl pthread rt util)
endif()

set(cargo_flags "")
set(cargo_environment --unset=MAKEFLAGS --unset=MFLAGS)
if(EMC2D_HDF5 STREQUAL "bundled")
  set(hdf5_cmake "${CMAKE_COMMAND}")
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
  list(APPEND cargo_environment "CMAKE=${hdf5_cmake}")
elseif(EMC2D_HDF5 STREQUAL "system")
  set(cargo_flags --no-default-features --features hdf5)
  # Look where cargo does, so that both take the same one.
  if(DEFINED ENV{HDF5_DIR})
    find_library(EMC2D_HDF5_LINK_LIBRARIES hdf5 PATHS "$ENV{HDF5_DIR}/lib" NO_DEFAULT_PATH REQUIRED)
    list(APPEND cargo_environment "HDF5_DIR=$ENV{HDF5_DIR}")
  else()
    find_package(PkgConfig REQUIRED)
    pkg_check_modules(EMC2D_HDF5 REQUIRED hdf5)
  endif()
  list(PREPEND system_libraries ${EMC2D_HDF5_LINK_LIBRARIES})
elseif(EMC2D_HDF5 STREQUAL "none")
  set(cargo_flags --no-default-features --features cli)
else()
  message(FATAL_ERROR "EMC2D_HDF5 is '${EMC2D_HDF5}', but must be bundled, system or none")
endif()

if(EMC2D_MPI)
  find_package(MPI REQUIRED COMPONENTS C)
  list(APPEND cargo_flags --features mpi)
  list(PREPEND system_libraries ${MPI_C_LIBRARIES})
  # Cargo takes the mpicc on the PATH unless it is told, and builds again whenever it is told anew.
  find_program(EMC2D_MPICC_ON_PATH mpicc)
  mark_as_advanced(EMC2D_MPICC_ON_PATH)
  if(MPI_C_COMPILER AND NOT MPI_C_COMPILER STREQUAL EMC2D_MPICC_ON_PATH)
    list(APPEND cargo_environment "MPICC=${MPI_C_COMPILER}")
  endif()
endif()

# The results are copied, since the next cargo build with other features overwrites its own.
set(archive_name "${CMAKE_STATIC_LIBRARY_PREFIX}emc2d${CMAKE_STATIC_LIBRARY_SUFFIX}")
set(command_name "emc2d${CMAKE_EXECUTABLE_SUFFIX}")
set(cargo_archive "${PROJECT_BINARY_DIR}/cargo/${archive_name}")
set(cargo_command "${PROJECT_BINARY_DIR}/bin/${command_name}")
set(built "${EMC2D_CARGO_TARGET_DIR}/release")
add_custom_target(emc2d_cargo ALL
  COMMAND "${CMAKE_COMMAND}" -E env ${cargo_environment} "${EMC2D_CARGO}" build --release --locked
          --target-dir "${EMC2D_CARGO_TARGET_DIR}" ${cargo_flags}
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}/${archive_name}" "${cargo_archive}"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}/${command_name}" "${cargo_command}"
  BYPRODUCTS "${cargo_archive}" "${cargo_command}"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)
add_executable(emc2d_command IMPORTED)
set_target_properties(emc2d_command PROPERTIES IMPORTED_LOCATION "${cargo_command}")
add_dependencies(emc2d_command emc2d_cargo)
