# What the Python wheel carries beside the package's own source; see pyproject.toml.
install(TARGETS emc2d LIBRARY DESTINATION emc2d RUNTIME DESTINATION emc2d)
install(IMPORTED_RUNTIME_ARTIFACTS emc2d_command DESTINATION "${SKBUILD_SCRIPTS_DIR}")
