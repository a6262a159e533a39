# A host with its own HDF5, OpenCL and OpenMP, linked to each form of an installed emc2d.
cmake_minimum_required(VERSION 3.21)
project(host LANGUAGES C)

find_package(emc2d REQUIRED)
find_package(OpenCL REQUIRED)
find_package(OpenMP REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(hdf5 REQUIRED IMPORTED_TARGET hdf5)

foreach(form emc2d static)
  add_executable(host_${form} host.c ../../c/support.c)
  target_include_directories(host_${form} PRIVATE ../../c)
  # emc2d comes first, so that a symbol which it leaked would be the one that the host got.
  target_link_libraries(host_${form} PRIVATE
    emc2d::${form} PkgConfig::hdf5 OpenCL::OpenCL OpenMP::OpenMP_C m ${CMAKE_DL_LIBS})
endforeach()
