# A host that builds emc2d as part of itself. FETCHCONTENT_SOURCE_DIR_EMC2D overrides the repository.
cmake_minimum_required(VERSION 3.21)
project(host LANGUAGES C Fortran)

include(FetchContent)
FetchContent_Declare(emc2d GIT_REPOSITORY "${emc2d_repository}" GIT_TAG "${emc2d_commit}")
FetchContent_MakeAvailable(emc2d)

add_executable(host_c ../../../c_examples/quickstart.c)
target_link_libraries(host_c PRIVATE emc2d::emc2d m)
add_executable(host_fortran ../../../c_examples/quickstart.f90)
target_link_libraries(host_fortran PRIVATE emc2d::fortran)
