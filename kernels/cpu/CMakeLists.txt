# Each of these includes itself once for each instruction set.
set(simd_sources
  simd/convert_math.cc
  simd/map_math.cc
  simd/row_math.cc
  simd/sum_math.cc
  simd/target.cc)
set_source_files_properties(${simd_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_library(kjudge_cpu
  calibrate.cc
  cpu_device.cc
  cpu_info.cc
  float_blocks.cc
  gemm.cc
  strided_copy.cc
  ${simd_sources})
# A kernel's code must depend only on what its revision is made from.
option(KJUDGE_KERNELS_APART "Compile each kernel alone; off only for linting" ON)
if(KJUDGE_KERNELS_APART)
  set_target_properties(kjudge_cpu PROPERTIES UNITY_BUILD OFF)
endif()
target_compile_options(kjudge_cpu PRIVATE -O3)
# CPUs that lack SSE4 take the scalar code, which saves compiling every kernel for SSSE3 too.
target_compile_definitions(kjudge_cpu PRIVATE
  HWY_DISABLED_TARGETS=HWY_SSSE3 KJUDGE_HIGHWAY_VERSION="${hwy_VERSION}")
kjudge_kernel_sources(kjudge_cpu
  blis_gemm.cc
  cast.cc
  copy.cc
  elementwise.cc
  libxsmm_gemm.cc
  onednn_gemm.cc
  rows.cc
  sum.cc)
# BLIS follows libxsmm, whose fallback paths refer to BLAS symbols.
target_link_libraries(kjudge_cpu
  PUBLIC kjudge_runtime
  PRIVATE OpenMP::OpenMP_CXX hwy::hwy DNNL::dnnl PkgConfig::libxsmm BLIS::blis)
