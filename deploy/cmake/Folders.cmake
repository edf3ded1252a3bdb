# kjudge_folder(TARGET FOLDER [PUBLIC|PRIVATE LIBRARY...]...) makes a library of the sources in a
# folder and below it. tests/process/test_layout.py has the order of the folders.
function(kjudge_folder target folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cc")
  add_library(${target} ${sources})
  target_link_libraries(${target} ${ARGN})
endfunction()
