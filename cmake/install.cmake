# What `cmake --install` and CPack lay out. Nothing in it names the prefix, so it can be moved.
include(CMakePackageConfigHelpers)

install(TARGETS ${libraries} EXPORT emc2d)
install(IMPORTED_RUNTIME_ARTIFACTS emc2d_command)
install(DIRECTORY include/ TYPE INCLUDE)
install(DIRECTORY bindings/julia bindings/matlab DESTINATION "${CMAKE_INSTALL_DATADIR}/emc2d"
  PATTERN test EXCLUDE PATTERN Manifest.toml EXCLUDE PATTERN "*.mex*" EXCLUDE)
install(FILES README.md LICENSE-APACHE LICENSE-MIT TYPE DOC)
install(DIRECTORY docs c_examples TYPE DOC)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/emc2d")
install(EXPORT emc2d NAMESPACE emc2d:: FILE targets.cmake DESTINATION "${package_dir}")
configure_package_config_file(cmake/emc2d-config.cmake.in package/emc2d-config.cmake
  INSTALL_DESTINATION "${package_dir}" PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(package/emc2d-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/fortran.cmake "${PROJECT_BINARY_DIR}/package/emc2d-config.cmake"
  "${PROJECT_BINARY_DIR}/package/emc2d-config-version.cmake" DESTINATION "${package_dir}")

file(RELATIVE_PATH libdir_to_prefix "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_PREFIX}")
file(RELATIVE_PATH prefix_to_libdir "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_LIBDIR}")
file(RELATIVE_PATH prefix_to_includedir "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
string(REGEX REPLACE "/$" "" libdir_to_prefix "${libdir_to_prefix}")
list(TRANSFORM system_libraries PREPEND -l REGEX "^[^/-]" OUTPUT_VARIABLE private_flags)
list(JOIN private_flags " " private_flags)
configure_file(cmake/emc2d.pc.in package/emc2d.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/package/emc2d.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SYSTEM_NAME "${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}")
  include(CPack)
endif()
