# The examples. This folder is also a project of its own, which uses an installed emc2d:
#   cmake -S c_examples -B examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build examples
cmake_minimum_required(VERSION 3.21)
if(NOT TARGET emc2d::emc2d)
  project(emc2d_examples LANGUAGES C CXX Fortran)
  find_package(emc2d 0.1 REQUIRED)
endif()

set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 17)
if(UNIX)
  link_libraries(m)
endif()

add_executable(quickstart quickstart.c)
target_link_libraries(quickstart PRIVATE emc2d::emc2d)

add_executable(long_run long_run.c)
target_link_libraries(long_run PRIVATE emc2d::emc2d)

add_executable(monitor monitor.c)
target_link_libraries(monitor PRIVATE emc2d::emc2d)

if(CMAKE_CXX_COMPILER_LOADED)
  add_executable(quickstart_cpp quickstart.cpp)
  target_link_libraries(quickstart_cpp PRIVATE emc2d::emc2d)
endif()

if(CMAKE_Fortran_COMPILER_LOADED)
  add_executable(quickstart_fortran quickstart.f90)
  target_link_libraries(quickstart_fortran PRIVATE emc2d::fortran)
endif()

if(CMAKE_Fortran_COMPILER_ID STREQUAL "GNU")
  add_executable(quickstart_f77 quickstart.f)
  target_compile_options(quickstart_f77 PRIVATE -std=legacy -Wno-pedantic -Wno-unused-parameter)
  target_link_libraries(quickstart_f77 PRIVATE emc2d::emc2d)
endif()

# find_package sets emc2d_MPI.
if(EMC2D_MPI OR emc2d_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI REQUIRED)
  add_executable(mpi_c mpi.c)
  target_link_libraries(mpi_c PRIVATE emc2d::emc2d MPI::MPI_C)
  if(CMAKE_Fortran_COMPILER_LOADED)
    add_executable(mpi_fortran mpi.f90)
    target_link_libraries(mpi_fortran PRIVATE emc2d::fortran MPI::MPI_Fortran)
  endif()
endif()
