# emc2d::fortran, for projects that have enabled Fortran. No two compilers share a format of
# module file, so the module is shipped as source and compiled by the project that uses it.
function(emc2d_add_fortran_target include_dir)
  if(NOT CMAKE_Fortran_COMPILER_LOADED OR TARGET emc2d::fortran)
    return()
  endif()
  set(modules "${CMAKE_CURRENT_BINARY_DIR}/emc2d_modules")
  add_library(emc2d_fortran STATIC EXCLUDE_FROM_ALL "${include_dir}/emc2d.f90")
  add_library(emc2d::fortran ALIAS emc2d_fortran)
  set_target_properties(emc2d_fortran PROPERTIES
    Fortran_MODULE_DIRECTORY "${modules}" POSITION_INDEPENDENT_CODE ON)
  target_include_directories(emc2d_fortran PRIVATE "${include_dir}" INTERFACE "${modules}")
  if(EMC2D_FORTRAN_STATIC)
    target_link_libraries(emc2d_fortran PUBLIC emc2d::static)
  else()
    target_link_libraries(emc2d_fortran PUBLIC emc2d::emc2d)
  endif()
endfunction()
