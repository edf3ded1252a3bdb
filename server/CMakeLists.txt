# Other tools' files. It needs no store, so that it can be fuzzed alone.
add_library(kjudge_formats
  formats/csv.cc
  formats/foreign_file.cc
  formats/number_column.cc
  formats/timings_csv.cc
  formats/triton_cache.cc
  formats/tunable_file.cc
  formats/tunable_problem.cc)
target_link_libraries(kjudge_formats PUBLIC kjudge_core PRIVATE nlohmann_json::nlohmann_json)

# Everything but the RPC layer, so that it can be tested without gRPC.
add_library(kjudge_server
  archive.cc
  claims.cc
  daemon.cc
  declared_targets.cc
  devices/device_queue.cc
  devices/device_set.cc
  devices/held_buffer.cc
  devices/managed_device.cc
  devices/supervisor.cc
  devices/worker_process.cc
  dispatcher.cc
  exchange/csv_export.cc
  exchange/foreign_import.cc
  exchange/imported_class.cc
  exchange/imported_kernels.cc
  exchange/row_homes.cc
  exchange/tunable_lines.cc
  findings.cc
  invalidation_hub.cc
  log.cc
  open_store.cc
  operator_rules.cc
  placements.cc
  running/attempt.cc
  running/buffer_server.cc
  running/buffer_session.cc
  running/client_buffers.cc
  running/placed_tensors.cc
  running/runner.cc
  running/uploaded_tensors.cc
  sharing/choice.cc
  sharing/contest.cc
  sharing/coordinator.cc
  sharing/job_keeper.cc
  sharing/job_rules.cc
  sharing/lease_office.cc
  sharing/lease_results.cc
  sharing/lease_table.cc
  stored_timings.cc
  tuning/demand_queue.cc
  tuning/entrants.cc
  tuning/tuner.cc
  tuning/tuning_run.cc
  usage/cached_picks.cc
  usage/imported_demand.cc
  usage/usage_meter.cc)
target_link_libraries(kjudge_server
  PUBLIC kjudge_formats kjudge_proto kjudge_ranking kjudge_store
  PRIVATE kjudge_databases nlohmann_json::nlohmann_json spdlog::spdlog)

# What people are shown of the store.
add_library(kjudge_views
  report/html.cc
  report/page.cc
  report/survey.cc
  report/winner_map.cc
  usage/dispatches.cc
  usage/fuel_records.cc
  usage/misses.cc)
target_link_libraries(kjudge_views PUBLIC kjudge_server PRIVATE nlohmann_json::nlohmann_json)

include(Daemon.cmake)

add_library(kjudge_worker
  worker/request_handler.cc
  worker/run_handler.cc
  worker/tensor_memory.cc
  worker/worker_main.cc)
target_link_libraries(kjudge_worker PUBLIC kjudge_runtime PRIVATE kjudge_judge kjudge_proto)

add_executable(kjudge-worker worker/main.cc)
target_link_libraries(kjudge-worker PRIVATE kjudge_worker kjudge_backends)
