# Included by the parent folder. Like kjudge_cuda_host, this leaves cuBLAS to whatever links it.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" libraries/*.cc)
list(FILTER sources EXCLUDE REGEX cudnn)
add_library(kjudge_cuda_libraries OBJECT ${sources})
kjudge_kernel_sources(kjudge_cuda_libraries
  libraries/cublas_kernels.cc
  libraries/lt_kernels.cc
  libraries/memcpy_kernels.cc)
set_target_properties(kjudge_cuda_libraries PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_link_libraries(kjudge_cuda_libraries PUBLIC kjudge_cuda_host ${CMAKE_DL_LIBS})
target_link_libraries(kjudge_cuda_module PRIVATE kjudge_cuda_libraries CUDA::cublas CUDA::cublasLt)

option(KJUDGE_CUDNN "Build the cuDNN kernels where its headers are installed" ON)
find_path(KJUDGE_CUDNN_HEADERS cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
set(cudnn_version "")
if(KJUDGE_CUDNN AND KJUDGE_CUDNN_HEADERS)
  file(STRINGS "${KJUDGE_CUDNN_HEADERS}/cudnn_version.h" parts REGEX "^#define CUDNN_M(AJ|IN)OR ")
  string(REGEX MATCHALL "[0-9]+" parts "${parts}")
  list(JOIN parts . cudnn_version)
endif()
# The first release for CUDA 13.
if(cudnn_version VERSION_GREATER_EQUAL 9.12)
  message(STATUS "cuDNN kernels: built with the headers of ${cudnn_version}")
  set_property(TARGET kjudge_cuda_libraries PROPERTY KJUDGE_HAS_CUDNN ON)
  target_include_directories(kjudge_cuda_libraries SYSTEM PUBLIC "${KJUDGE_CUDNN_HEADERS}")
  file(GLOB sources CONFIGURE_DEPENDS libraries/cudnn_*.cc)
  target_sources(kjudge_cuda_libraries PRIVATE ${sources})
  kjudge_kernel_sources(kjudge_cuda_libraries libraries/cudnn_kernels.cc)
else()
  message(STATUS "cuDNN kernels: left out; they need KJUDGE_CUDNN on, and cuDNN 9.12 or later")
  target_sources(kjudge_cuda_libraries PRIVATE libraries/without_cudnn.cc)
endif()
