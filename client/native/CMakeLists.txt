# Python's module of built-in kernels. tests/run and the wheel's build say where nanobind is.
if(NOT nanobind_DIR)
  message(STATUS "Python's native module: left out, since nanobind_DIR is not set")
  return()
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind 3 CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(STATUS "Python's native module: left out, since nanobind is no longer there")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
# With the backend in a package of its own, one build serves every Python from 3.10 on.
nanobind_add_module(kjudge_kernels BACKEND_MODULE nanobind_backend BACKEND_PYPI nanobind_backend
  NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(kjudge_kernels PRIVATE kjudge_backends kjudge_cpu kjudge_judge ${CMAKE_DL_LIBS})
target_link_options(kjudge_kernels PRIVATE LINKER:--exclude-libs,ALL)
# The CUDA backend's module lies beside it.
set_target_properties(kjudge_kernels PROPERTIES SUFFIX .abi3.so
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS kjudge_kernels DESTINATION lib/kjudge COMPONENT python EXCLUDE_FROM_ALL)
