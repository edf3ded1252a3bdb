# The CUDA backend and Python's module are shared objects, each with its own copy of what it uses.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

kjudge_folder(kjudge_base base
  PUBLIC kjudge_options Threads::Threads absl::flat_hash_map absl::flat_hash_set absl::function_ref
         absl::inlined_vector absl::statusor absl::str_format absl::strings
  PRIVATE PkgConfig::xxhash)
kjudge_folder(kjudge_core core PUBLIC kjudge_base)
kjudge_lint_together(kjudge_core_lint kjudge_base kjudge_core)

kjudge_folder(kjudge_ranking ranking PUBLIC kjudge_core absl::node_hash_map)
# So that prediction's loops over neighbours are vectorised.
target_compile_options(kjudge_ranking PRIVATE -fopenmp-simd -fno-trapping-math
  $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)

kjudge_folder(kjudge_runtime runtime PUBLIC kjudge_core)

kjudge_folder(kjudge_reference reference PUBLIC kjudge_core)
kjudge_folder(kjudge_judge judge PUBLIC kjudge_reference kjudge_runtime)
kjudge_lint_together(kjudge_judge_lint kjudge_runtime kjudge_reference kjudge_judge)

add_subdirectory(cpu)
# _Float16's conversions come from the static libgcc, since RHEL 9's shared one lacks them.
target_link_libraries(kjudge_reference PRIVATE gcc)
target_link_libraries(kjudge_cpu PRIVATE gcc)

add_library(kjudge_backends backends.cc extra_kernels.cc)
target_link_libraries(kjudge_backends PUBLIC kjudge_runtime PRIVATE kjudge_cpu)
# Each of these defines its library only where its tools are installed.
foreach(backend cuda vulkan)
  add_subdirectory(${backend})
  if(TARGET kjudge_${backend})
    string(TOUPPER ${backend} name)
    target_compile_definitions(kjudge_backends PRIVATE KJUDGE_WITH_${name})
    target_link_libraries(kjudge_backends PRIVATE kjudge_${backend})
  endif()
endforeach()
