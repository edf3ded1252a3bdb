add_library(kjudge_core
  core/attribute.cc
  core/catalogue.cc
  core/declaration.cc
  core/device_class.cc
  core/dtype.cc
  core/found_kernel.cc
  core/graph.cc
  core/hash.cc
  core/host.cc
  core/impl_id.cc
  core/job.cc
  core/kernel_info.cc
  core/lines.cc
  core/mapping.cc
  core/op.cc
  core/operand.cc
  core/ops/attention.cc
  core/ops/conv2d.cc
  core/ops/elementwise.cc
  core/ops/external.cc
  core/ops/matmul.cc
  core/ops/reduction.cc
  core/ops/rows.cc
  core/problem.cc
  core/requirements.cc
  core/selection.cc
  core/spelling.cc
  core/structure_key.cc
  core/text.cc
  core/workload.cc)
target_link_libraries(kjudge_core
  PUBLIC kjudge_options Threads::Threads absl::flat_hash_map absl::flat_hash_set absl::function_ref
         absl::inlined_vector absl::statusor absl::str_format absl::strings
  PRIVATE PkgConfig::xxhash)

add_library(kjudge_ranking
  ranking/combine.cc
  ranking/explain.cc
  ranking/filter.cc
  ranking/fusion/cast_rules.cc
  ranking/fusion/draft.cc
  ranking/fusion/fold.cc
  ranking/fusion/redundant.cc
  ranking/fusion/relax.cc
  ranking/plan.cc
  ranking/prediction/forecast.cc
  ranking/prediction/measured_shapes.cc
  ranking/prediction/neighbourhood.cc
  ranking/prediction/predict.cc
  ranking/prediction/shape_point.cc
  ranking/prediction/shape_tree.cc
  ranking/price.cc
  ranking/rank.cc
  ranking/retain.cc
  ranking/transfer.cc)
target_link_libraries(kjudge_ranking PUBLIC kjudge_core absl::node_hash_map)
# So that prediction's loops over neighbours are vectorised.
target_compile_options(kjudge_ranking PRIVATE -fopenmp-simd -fno-trapping-math
  $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)

add_library(kjudge_runtime
  runtime/backend.cc
  runtime/bound_kernel.cc
  runtime/device.cc
  runtime/found_kernels.cc
  runtime/transfers.cc)
target_link_libraries(kjudge_runtime PUBLIC kjudge_core)

# The CUDA backend is a shared module with its own copy of these two.
foreach(library kjudge_core kjudge_runtime)
  set_target_properties(${library} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
endforeach()

add_library(kjudge_reference
  reference/element.cc
  reference/elementwise.cc
  reference/products.cc
  reference/reductions.cc
  reference/reference.cc
  reference/rows.cc)
target_link_libraries(kjudge_reference PUBLIC kjudge_core)

add_library(kjudge_judge
  judge/agreement.cc
  judge/edge_check.cc
  judge/expectation.cc
  judge/first_run.cc
  judge/guarded_buffer.cc
  judge/race.cc
  judge/scratch.cc
  judge/timing_session.cc
  judge/workbench.cc
  judge/yardstick.cc)
target_link_libraries(kjudge_judge PUBLIC kjudge_reference kjudge_runtime)

add_subdirectory(cpu)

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
