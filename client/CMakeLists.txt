# The Python client has to work alone, so the table that both go by is in its package.
set(table python/kjudge/_transport/tls_faults.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
file(READ ${table} faults)
file(CONFIGURE OUTPUT "${KJUDGE_GENERATED}/client/transport/tls_faults.h" @ONLY
  CONTENT "#pragma once\ninline constexpr const char* kTlsFaults = R\"(@faults@)\";\n")
kjudge_folder(kjudge_client_transport transport
  PUBLIC kjudge_dispatch_pb kjudge_proto PRIVATE OpenSSL::SSL)
kjudge_folder(kjudge_picks picks PUBLIC kjudge_client_transport)
kjudge_folder(kjudge_buffers buffers PUBLIC kjudge_client_transport)
# The methods of Client.
kjudge_folder(kjudge_client calls PUBLIC kjudge_buffers kjudge_picks)
kjudge_lint_together(kjudge_client_lint
  kjudge_client_transport kjudge_picks kjudge_buffers kjudge_client)

kjudge_folder(kjudge_local local PUBLIC kjudge_client PRIVATE kjudge_backends kjudge_cpu kjudge_judge)

add_subdirectory(native)

# Apart from the program, so that it can be fuzzed alone.
kjudge_folder(kjudge_npy cli/files PUBLIC kjudge_core)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cc cli/commands/*.cc cli/launch/*.cc)
add_executable(kjudge ${cli_sources})
target_link_libraries(kjudge PRIVATE kjudge_inventory_pb kjudge_local kjudge_npy kjudge_usage_pb
  CLI11::CLI11 nlohmann_json::nlohmann_json OpenSSL::SSL)
