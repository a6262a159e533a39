# emc2d::emc2d and emc2d::static, made from cargo's archive.
#
# That archive exposes every symbol of Rust, HDF5 and the OpenCL forwarders. So it is first linked
# into one object in which only the calls of the header, and their twins for Fortran 77, stay global.

set(header "${PROJECT_SOURCE_DIR}/include/emc2d.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}")
file(READ "${header}" declarations)
string(REGEX REPLACE "//[^\n]*" "" declarations "${declarations}")
string(REGEX MATCHALL "emc2d_[a-z0-9_]+\\(" exports "${declarations}")
list(TRANSFORM exports REPLACE "\\(" "")
list(TRANSFORM exports APPEND _ OUTPUT_VARIABLE fortran_exports)
list(APPEND exports ${fortran_exports})
if(APPLE)
  list(TRANSFORM exports PREPEND _)
endif()
list(JOIN exports "\n" export_lines)

if(WIN32)
  # Its linker cannot merge objects, so there is only the DLL.
  file(CONFIGURE OUTPUT emc2d.def CONTENT "EXPORTS\n${export_lines}\n")
  file(CONFIGURE OUTPUT empty.c CONTENT "typedef int emc2d_is_all_in_the_archive;\n")
  add_library(emc2d SHARED "${PROJECT_BINARY_DIR}/emc2d.def" "${PROJECT_BINARY_DIR}/empty.c")
  set_target_properties(emc2d PROPERTIES MSVC_RUNTIME_LIBRARY MultiThreadedDLL)
  target_link_libraries(emc2d PRIVATE "${cargo_archive}")
  add_dependencies(emc2d emc2d_cargo)
  set(libraries emc2d)
else()
  set(export_list "${PROJECT_BINARY_DIR}/exports.txt")
  set(object "${PROJECT_BINARY_DIR}/emc2d.o")
  file(CONFIGURE OUTPUT "${export_list}" CONTENT "${export_lines}\n")
  list(TRANSFORM exports PREPEND "-u;" OUTPUT_VARIABLE roots)
  if(APPLE)
    set(prelink COMMAND "${CMAKE_C_COMPILER}" -r -nostdlib ${roots} "${cargo_archive}"
                        -Wl,-exported_symbols_list,${export_list} -o "${object}")
  else()
    # A section group would be merged with its namesake in another Rust library of the host's.
    # Stripping also drops the undefined symbols that only discarded code had used.
    # A host may have Fortran twins of its own, and those prevail over weak ones.
    list(TRANSFORM fortran_exports PREPEND --weaken-symbol= OUTPUT_VARIABLE weakened)
    set(prelink
      COMMAND "${CMAKE_LINKER}" -r --gc-sections --force-group-allocation --strip-debug
              ${roots} "${cargo_archive}" -o "${object}"
      COMMAND "${CMAKE_OBJCOPY}" "--keep-global-symbols=${export_list}" --strip-unneeded
              --remove-section=.llvmbc --remove-section=.llvmcmd "${object}"
      COMMAND "${CMAKE_OBJCOPY}" ${weakened} "${object}")
  endif()
  add_custom_command(OUTPUT "${object}" ${prelink} DEPENDS "${cargo_archive}" "${export_list}" VERBATIM)
  # A target of its own, or both libraries would run the command at once.
  add_custom_target(emc2d_object DEPENDS "${object}")
  add_dependencies(emc2d_object emc2d_cargo)

  add_library(emc2d SHARED "${object}")
  add_library(emc2d_static STATIC "${object}")
  add_library(emc2d::static ALIAS emc2d_static)
  set_target_properties(emc2d_static PROPERTIES OUTPUT_NAME emc2d EXPORT_NAME static)
  add_dependencies(emc2d emc2d_object)
  add_dependencies(emc2d_static emc2d_object)
  set(libraries emc2d emc2d_static)
  if(NOT APPLE)
    # nodelete: a host may unload the library while it still has a plan, whose workers run this code.
    target_link_options(emc2d PRIVATE "LINKER:-z,defs,-z,nodelete,-z,relro,-z,now,--as-needed")
  endif()
endif()

add_library(emc2d::emc2d ALIAS emc2d)
set_target_properties(emc2d PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
foreach(library IN LISTS libraries)
  set_target_properties(${library} PROPERTIES LINKER_LANGUAGE C)
  target_link_libraries(${library} PRIVATE ${system_libraries})
  target_include_directories(${library} INTERFACE
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
endforeach()
# A wheel holds no links, so there the library keeps its plain name.
if(NOT SKBUILD)
  set_target_properties(emc2d PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
endif()
