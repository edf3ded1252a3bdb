# kjudge_kernel_sources(TARGET FILE...) adds kernel sources to a target. For each NAME.cc it
# generates NAME.source_hash.h, which defines kNameSourceHash. Call it after the target's compile
# options and definitions are set: they are part of the hash.
function(kjudge_kernel_sources target)
  string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
  get_target_property(options ${target} COMPILE_OPTIONS)
  get_target_property(definitions ${target} COMPILE_DEFINITIONS)
  string(JOIN " " flags ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_CXX_FLAGS}
    ${CMAKE_CXX_FLAGS_${build_type}} ${options} ${definitions})
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/SourceHash.cmake")
  foreach(source IN LISTS ARGN)
    file(RELATIVE_PATH relative "${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}/${source}")
    string(REGEX REPLACE "\\.cc$" ".source_hash.h" header "${KJUDGE_GENERATED}/${relative}")
    add_custom_command(
      OUTPUT "${header}"
      COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" "-DSOURCE=${relative}"
              "-DFLAGS=${flags}" "-DOUTPUT=${header}" -P "${script}"
      DEPENDS "${source}" "${script}"
      DEPFILE "${header}.d"
      COMMENT "Hashing ${relative}"
      VERBATIM)
    target_sources(${target} PRIVATE "${source}" "${header}")
  endforeach()
endfunction()
