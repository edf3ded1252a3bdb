find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
include(GoogleTest)

add_library(kjudge_faulty_kernels support/faulty_kernels.cc)
target_link_libraries(kjudge_faulty_kernels PUBLIC kjudge_runtime)

add_library(kjudge_daemon_process support/daemon_process.cc support/allocation_count.cc)
target_link_libraries(kjudge_daemon_process PUBLIC kjudge_client)

add_executable(kjudge-test-worker support/test_worker.cc)
target_link_libraries(kjudge-test-worker PRIVATE kjudge_cpu kjudge_faulty_kernels kjudge_worker)

add_executable(kjudge-bench
  bench/gemm_baselines.cc
  bench/kernels_suite.cc
  bench/main.cc
  bench/pick_suite.cc
  bench/primitive_baselines.cc
  bench/store_suite.cc
  bench/synthetic_store.cc)
target_compile_definitions(kjudge-bench PRIVATE
  KJUDGE_WORKLOADS="${PROJECT_SOURCE_DIR}/deploy/workloads")
target_link_libraries(kjudge-bench PRIVATE
  kjudge_daemon_process kjudge_judge kjudge_local kjudge_sqlite kjudge_store CLI11::CLI11
  nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX DNNL::dnnl PkgConfig::libxsmm BLIS::blis)
add_dependencies(kjudge-bench kjudged kjudge-worker)
