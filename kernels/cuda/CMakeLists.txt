option(KJUDGE_CUDA "Build the CUDA backend where the toolkit is installed" ON)
if(NOT KJUDGE_CUDA)
  message(STATUS "CUDA backend: left out, since KJUDGE_CUDA is off")
  return()
endif()
find_package(CUDAToolkit 13 QUIET GLOBAL)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  message(STATUS "CUDA backend: left out, since no CUDA toolkit of version 13 or later was found")
  return()
endif()
message(STATUS "CUDA backend: built with nvcc ${CUDAToolkit_VERSION}")
include(Nvcc)

# The device and the planning of our own kernels. It leaves the CUDA runtime and the kernels' bodies
# to whatever links it, so the tests can run it against an emulator of both.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cc own/*.cc)
list(REMOVE_ITEM sources cuda_backend.cc module.cc)
add_library(kjudge_cuda_host OBJECT ${sources})
set_property(TARGET kjudge_cuda_host PROPERTY
  KJUDGE_DEVICE_COMPILER nvcc ${CUDAToolkit_VERSION} ${KJUDGE_NVCC_FLAGS})
kjudge_kernel_sources(kjudge_cuda_host
  epilogue.cc
  own/attention_kernels.cc
  own/conv_kernels.cc
  own/elementwise_kernels.cc
  own/move_kernels.cc
  own/product_kernels.cc
  own/reduce_kernels.cc
  own/row_kernels.cc)
target_link_libraries(kjudge_cuda_host PUBLIC kjudge_runtime)
# See without_pools.cc.
foreach(call MemPoolCreate MemPoolSetAttribute MemPoolTrimTo MallocFromPoolAsync FreeAsync)
  target_link_options(kjudge_cuda_host INTERFACE LINKER:--wrap=cuda${call})
endforeach()
target_include_directories(kjudge_cuda_host SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})

# Loaded only by a process that opens a CUDA device. Its CUDA runtime is private, so that it shares
# no error state or version with the process's own.
add_library(kjudge_cuda_module MODULE)
target_link_libraries(kjudge_cuda_module PRIVATE kjudge_cuda_host CUDA::cudart_static)
target_link_options(kjudge_cuda_module PRIVATE
  LINKER:-z,defs "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/module.map")
set_target_properties(kjudge_cuda_module PROPERTIES
  OUTPUT_NAME kjudge-cuda LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/module.map")
set_target_properties(kjudge_cuda_host kjudge_cuda_module PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_sources(kjudge_cuda_module PRIVATE module.cc)
file(GLOB bodies CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" own/*.cu)
kjudge_nvcc_sources(kjudge_cuda_module ${bodies})

# It adds its sources, as libraries/NAME.cc, and its links to kjudge_cuda_module.
include(libraries/CMakeLists.txt OPTIONAL RESULT_VARIABLE libraries)
if(libraries)
  target_compile_definitions(kjudge_cuda_module PRIVATE KJUDGE_CUDA_LIBRARIES)
endif()

add_library(kjudge_cuda cuda_backend.cc)
target_include_directories(kjudge_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(kjudge_cuda PUBLIC kjudge_runtime PRIVATE ${CMAKE_DL_LIBS})
# The loader and the module pass C++ objects, so each knows which sources it was built from.
kjudge_source_hash(module.h "${PROJECT_VERSION} ${KJUDGE_SANITIZE}" module_hash)
add_custom_target(kjudge_cuda_module_hash DEPENDS "${module_hash}")
add_dependencies(kjudge_cuda_module kjudge_cuda_module_hash)
add_dependencies(kjudge_cuda kjudge_cuda_module)
