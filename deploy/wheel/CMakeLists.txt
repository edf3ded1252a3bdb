# What scikit-build-core puts in the wheel, besides the Python package. The programs come from the
# checkout's build/, as those of every other package do, so nothing is compiled twice.
cmake_minimum_required(VERSION 3.25)
project(kjudge_wheel LANGUAGES NONE)

add_custom_target(programs ALL "${PROJECT_SOURCE_DIR}/build-programs" "${Python_EXECUTABLE}"
  USES_TERMINAL)
install(CODE "
  set(prefix \"\${CMAKE_INSTALL_PREFIX}/kjudge/_native\")
  execute_process(COMMAND \"${PROJECT_SOURCE_DIR}/stage-programs\" \"\${prefix}\"
    COMMAND_ERROR_IS_FATAL ANY)
  execute_process(
    COMMAND \"${Python_EXECUTABLE}\" \"${PROJECT_SOURCE_DIR}/lower_versions.py\" \"\${prefix}\"
    COMMAND_ERROR_IS_FATAL ANY)")
install(FILES ../../client/python/kjudge.pth DESTINATION .)
foreach(program kjudge kjudged kjudge-worker)
  install(PROGRAMS run_program.py DESTINATION "${SKBUILD_SCRIPTS_DIR}" RENAME ${program})
endforeach()
