set(json nlohmann_json::nlohmann_json)

kjudge_folder(kjudge_server_base base PUBLIC kjudge_base PRIVATE ${json} spdlog::spdlog)
kjudge_folder(kjudge_records records
  PUBLIC kjudge_proto kjudge_ranking kjudge_server_base kjudge_store)
kjudge_folder(kjudge_devices devices PUBLIC kjudge_records)
kjudge_folder(kjudge_dispatch dispatch PUBLIC kjudge_devices)
kjudge_folder(kjudge_tuning tuning PUBLIC kjudge_dispatch)
kjudge_folder(kjudge_running running PUBLIC kjudge_dispatch)
kjudge_folder(kjudge_sharing sharing PUBLIC kjudge_tuning)
# Other tools' files. It needs no store, so that it can be fuzzed alone.
kjudge_folder(kjudge_formats formats PUBLIC kjudge_core PRIVATE ${json})
kjudge_folder(kjudge_exchange exchange PUBLIC kjudge_formats kjudge_records PRIVATE ${json})
kjudge_folder(kjudge_report report PUBLIC kjudge_dispatch PRIVATE kjudge_proto ${json})
kjudge_folder(kjudge_daemon daemon
  PUBLIC kjudge_exchange kjudge_running kjudge_sharing PRIVATE kjudge_databases CLI11::CLI11)

# The network's edge.
kjudge_folder(kjudge_access access PUBLIC kjudge_daemon PRIVATE OpenSSL::SSL)
kjudge_folder(kjudge_metrics metrics PUBLIC kjudge_access PkgConfig::prometheus
  PRIVATE OpenSSL::SSL PkgConfig::httplib)
kjudge_folder(kjudge_rpc rpc
  PUBLIC kjudge_metrics
  PRIVATE kjudge_dispatch_pb kjudge_inventory_pb kjudge_report kjudge_usage_pb
          gRPC::grpc++_reflection absl::synchronization OpenSSL::SSL)

add_executable(kjudged main.cc)
target_link_libraries(kjudged PRIVATE kjudge_rpc)
# What a Rank call passes through.
kjudge_optimise_together(kjudged kjudge_access kjudge_base kjudge_core kjudge_devices
  kjudge_dispatch kjudge_dispatch_pb kjudge_metrics kjudge_proto kjudge_ranking kjudge_records
  kjudge_rpc kjudge_store kjudge_types_pb)
kjudge_lint_together(kjudge_server_lint kjudge_server_base kjudge_records kjudge_devices
  kjudge_dispatch kjudge_tuning kjudge_running kjudge_sharing kjudge_formats kjudge_exchange
  kjudge_report)
kjudge_lint_together(kjudged_lint kjudge_daemon kjudge_access kjudge_metrics kjudge_rpc kjudged)

add_library(kjudge_worker
  worker/banded_memory.cc
  worker/request_handler.cc
  worker/run_handler.cc
  worker/tensor_memory.cc
  worker/worker_main.cc)
target_link_libraries(kjudge_worker PUBLIC kjudge_runtime PRIVATE kjudge_judge kjudge_proto)

add_executable(kjudge-worker worker/main.cc)
target_link_libraries(kjudge-worker PRIVATE kjudge_worker kjudge_backends)
kjudge_lint_together(kjudge_worker_lint kjudge_worker kjudge-worker)
