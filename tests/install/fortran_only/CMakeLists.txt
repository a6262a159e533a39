# A host with no C compiler enabled, which takes the static library and traps floating-point faults.
cmake_minimum_required(VERSION 3.21)
project(host LANGUAGES Fortran)

set(EMC2D_FORTRAN_STATIC ON)
find_package(emc2d REQUIRED)
add_executable(host ../../../c_examples/quickstart.f90)
target_compile_options(host PRIVATE -ffpe-trap=invalid,zero,overflow)
target_link_libraries(host PRIVATE emc2d::fortran)
