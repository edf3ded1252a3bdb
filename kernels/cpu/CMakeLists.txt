# Each file in simd/ includes itself once for each instruction set.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
# First in the linter's unit, since it declares what the others define.
add_library(kjudge_cpu cpu_device.cc ${sources})
# A kernel's code must depend only on what its revision is made from.
if(KJUDGE_KERNELS_APART)
  set_target_properties(kjudge_cpu PROPERTIES UNITY_BUILD OFF)
else()
  # In one unit, no file can include itself again, so the linter sees one instruction set.
  target_compile_definitions(kjudge_cpu PRIVATE HWY_COMPILE_ONLY_STATIC)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    target_compile_options(kjudge_cpu PRIVATE -march=skylake)
  endif()
endif()
# Floating-point flags are never read, so comparisons may be turned into vector selects.
target_compile_options(kjudge_cpu PRIVATE -fno-math-errno -fno-trapping-math)
# CPUs that lack SSE4 take the scalar code, which saves compiling every kernel for SSSE3 too.
target_compile_definitions(kjudge_cpu PRIVATE
  HWY_DISABLED_TARGETS=HWY_SSSE3 KJUDGE_SIMD_VERSIONS="${hwy_VERSION}+${sleef_VERSION}")
# Interleaves the long chains of dependent steps that a loop has for neighbouring vectors.
if(KJUDGE_KERNELS_APART AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set_source_files_properties(simd/unary_math.cc PROPERTIES
    COMPILE_OPTIONS "-fschedule-insns;-fsched-pressure")
endif()
kjudge_kernel_sources(kjudge_cpu
  attention_decode.cc
  attention_flash.cc
  binary.cc
  blis_gemm.cc
  conv_direct.cc
  conv_im2col.cc
  few_rows.cc
  libxsmm_gemm.cc
  moves.cc
  onednn_bf16.cc
  onednn_conv.cc
  onednn_gemm.cc
  reductions.cc
  rows.cc
  simd_gemm.cc
  unary.cc)
# BLIS follows libxsmm, whose fallback paths refer to BLAS symbols.
target_link_libraries(kjudge_cpu
  PUBLIC kjudge_runtime
  PRIVATE OpenMP::OpenMP_CXX hwy::hwy PkgConfig::sleef DNNL::dnnl PkgConfig::libxsmm BLIS::blis)
