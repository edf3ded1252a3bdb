# The daemon's program: its options, and everything that speaks gRPC.
add_executable(kjudged
  access/gate.cc
  access/keyring.cc
  access/methods.cc
  access/roster.cc
  access/shares.cc
  access/tls_listener.cc
  config_file.cc
  daemon_options.cc
  main.cc
  metrics/call_metrics.cc
  metrics/daemon_gauges.cc
  metrics/endpoint.cc
  metrics/page_server.cc
  rpc/buffers_stream.cc
  rpc/call_observer.cc
  rpc/choose_stream.cc
  rpc/dispatch_service.cc
  rpc/file_sender.cc
  rpc/job_handlers.cc
  rpc/plan_handler.cc
  rpc/read_handlers.cc
  rpc/reception.cc
  rpc/run_stream.cc
  rpc/server.cc
  rpc/store_service.cc
  rpc/tune_stream.cc
  rpc/usage_service.cc
  rpc/watch_stream.cc
  rpc/write_handlers.cc)
target_link_libraries(kjudged PRIVATE
  kjudge_server kjudge_views kjudge_dispatch_pb kjudge_usage_pb gRPC::grpc++_reflection
  absl::synchronization CLI11::CLI11 OpenSSL::SSL PkgConfig::prometheus)

kjudge_optimise_together(kjudged kjudge_core kjudge_dispatch_pb kjudge_proto kjudge_ranking
  kjudge_server kjudge_store kjudge_types_pb)
