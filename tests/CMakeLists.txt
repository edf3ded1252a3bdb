find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
include(GoogleTest)

add_library(kjudge_faulty_kernels support/faulty_kernels.cc support/test_gpu.cc)
target_link_libraries(kjudge_faulty_kernels PUBLIC kjudge_runtime PRIVATE kjudge_reference)

add_library(kjudge_daemon_process support/daemon_process.cc support/allocation_count.cc)
target_link_libraries(kjudge_daemon_process PUBLIC kjudge_client)

add_library(kjudge_postgres_process support/postgres_process.cc)
target_link_libraries(kjudge_postgres_process PUBLIC kjudge_databases)

add_executable(kjudge-test-worker support/test_worker.cc)
target_link_libraries(kjudge-test-worker PRIVATE kjudge_cpu kjudge_faulty_kernels kjudge_worker)
kjudge_lint_together(kjudge_support_lint
  kjudge_faulty_kernels kjudge_daemon_process kjudge_postgres_process kjudge-test-worker)

add_executable(kjudge-bench
  bench/bandwidth_suite.cc
  bench/cluster_suite.cc
  bench/crowd_suite.cc
  bench/gemm_baselines.cc
  bench/gpu_suite.cc
  bench/kernels_suite.cc
  bench/main.cc
  bench/pick_suite.cc
  bench/primitive_baselines.cc
  bench/run_suite.cc
  bench/store_suite.cc
  bench/synthetic_store.cc
  bench/tuned_kernel.cc
  bench/tuning_suite.cc
  bench/turns_suite.cc)
target_compile_definitions(kjudge-bench PRIVATE
  KJUDGE_WORKLOADS="${PROJECT_SOURCE_DIR}/deploy/workloads")
target_link_libraries(kjudge-bench PRIVATE
  kjudge_backends kjudge_daemon_process kjudge_judge kjudge_local kjudge_postgres_process kjudge_store
  CLI11::CLI11 nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX DNNL::dnnl PkgConfig::libxsmm BLIS::blis)
add_dependencies(kjudge-bench kjudged kjudge-worker)

# kjudge_test(NAME SOURCES ... LIBRARIES ...)
function(kjudge_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${test_SOURCES})
  # Tests spend their time in the libraries, and compile three times as fast like this.
  target_compile_options(${name} PRIVATE -O0)
  target_compile_definitions(${name} PRIVATE
    KJUDGE_SOURCE_DIR="${PROJECT_SOURCE_DIR}" KJUDGE_CMAKE="${CMAKE_COMMAND}")
  target_link_libraries(${name} PRIVATE ${test_LIBRARIES} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 600)
endfunction()

add_subdirectory(fuzz)

# Free of gRPC and OpenMP, inside which ThreadSanitizer reports falsely.
kjudge_test(kjudge-unit-tests
  SOURCES
    unit/choose_test.cc
    unit/device_ranking_test.cc
    unit/device_state_test.cc
    unit/export_test.cc
    unit/found_kernel_test.cc
    unit/fusion_property_test.cc
    unit/fuzz_corpus_test.cc
    unit/gpu_judge_test.cc
    unit/graph_test.cc
    unit/identity_test.cc
    unit/index_test.cc
    unit/job_rules_test.cc
    unit/journal_test.cc
    unit/judge_test.cc
    unit/lease_test.cc
    unit/ledger_test.cc
    unit/operand_test.cc
    unit/pick_cache_test.cc
    unit/plan_test.cc
    unit/postgres_store_test.cc
    unit/prediction_test.cc
    unit/property_test.cc
    unit/race_test.cc
    unit/ranking_test.cc
    unit/scheduling_test.cc
    unit/search_test.cc
    unit/spelling_test.cc
    unit/sqlite_store_test.cc
    unit/store_contract_test.cc
    unit/store_format_test.cc
  LIBRARIES
    kjudge_daemon kjudge_faulty_kernels kjudge_fuzzed_parsers kjudge_judge kjudge_picks
    kjudge_postgres_process rapidcheck)

add_library(kjudge_conform conformance/conform.cc)
target_compile_options(kjudge_conform PRIVATE -O0)
target_link_libraries(kjudge_conform PUBLIC kjudge_judge GTest::gmock)

kjudge_test(kjudge-conformance-tests
  SOURCES conformance/accuracy_test.cc conformance/conformance_test.cc
  LIBRARIES kjudge_conform kjudge_cpu hwy::hwy)
target_compile_definitions(kjudge-conformance-tests PRIVATE
  $<TARGET_PROPERTY:kjudge_cpu,COMPILE_DEFINITIONS>)

if(TARGET kjudge_cuda)
  add_subdirectory(cuda)
  add_subdirectory(cuda_libraries)
endif()

kjudge_test(kjudge-client-tests
  SOURCES
    process/client_test.cc
    process/client_vectors_test.cc
    process/device_buffer_test.cc
    process/failover_test.cc
    process/local_gpu_test.cc
    process/op_test.cc
    process/shared_buffer_test.cc
  LIBRARIES kjudge_cpu kjudge_daemon_process kjudge_faulty_kernels kjudge_local
    kjudge_judge kjudge_postgres_process kjudge_usage_pb nlohmann_json::nlohmann_json)
add_dependencies(kjudge-client-tests kjudged kjudge-worker kjudge-test-worker)
if(TARGET kjudge_cuda)
  target_sources(kjudge-client-tests PRIVATE process/local_cuda_test.cc)
  target_link_libraries(kjudge-client-tests PRIVATE kjudge_cuda_host kjudge_cuda_emulator)
endif()

add_subdirectory(vulkan)
