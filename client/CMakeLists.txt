# The parts that need no gRPC, so that they can be tested without it.
add_library(kjudge_client_core buffers.cc pick_cache.cc query.cc)
target_link_libraries(kjudge_client_core PUBLIC kjudge_core)

add_library(kjudge_client
  buffer_channel.cc
  buffer_link.cc
  choose.cc
  client.cc
  connection.cc
  copied_run.cc
  credentials.cc
  device_buffer.cc
  hit_reporter.cc
  lock_file.cc
  operator_calls.cc
  picker.cc
  plan_call.cc
  run_calls.cc
  tls_diagnosis.cc)
target_link_libraries(kjudge_client PUBLIC kjudge_client_core kjudge_dispatch_pb kjudge_proto
  PRIVATE OpenSSL::SSL)

add_library(kjudge_local local/local_executor.cc local/local_kernel.cc local/op.cc
  local/op_check.cc local/op_trial.cc local/op_values.cc local/registration.cc)
target_link_libraries(kjudge_local PUBLIC kjudge_client PRIVATE kjudge_backends kjudge_cpu kjudge_judge)

add_library(kjudge_npy cli/npy.cc cli/npy_header.cc cli/replace_file.cc)
target_link_libraries(kjudge_npy PUBLIC kjudge_core)

add_executable(kjudge
  cli/arguments.cc
  cli/authority.cc
  cli/certs_command.cc
  cli/daemon_commands.cc
  cli/job_command.cc
  cli/json_printer.cc
  cli/main.cc
  cli/problem_commands.cc
  cli/store_commands.cc
  cli/text_printer.cc
  cli/usage_commands.cc)
target_link_libraries(kjudge PRIVATE kjudge_local kjudge_npy kjudge_usage_pb
  CLI11::CLI11 nlohmann_json::nlohmann_json OpenSSL::SSL)
