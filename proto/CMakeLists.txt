# kjudge_proto_library(TARGET FILE.proto [GRPC])
function(kjudge_proto_library target schema)
  string(REPLACE ".proto" "" stem "${KJUDGE_GENERATED}/${schema}")
  set(outputs "${stem}.pb.cc" "${stem}.pb.h")
  set(plugins "--cpp_out=${KJUDGE_GENERATED}")
  if("GRPC" IN_LIST ARGN)
    list(APPEND outputs "${stem}.grpc.pb.cc" "${stem}.grpc.pb.h")
    list(APPEND plugins "--grpc_out=additional_header_includes=proto/grpc_parsing.h:${KJUDGE_GENERATED}"
      "--plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>")
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc -I "${CMAKE_CURRENT_SOURCE_DIR}" ${plugins} "${schema}"
    DEPENDS "${schema}" kjudge/v1/sharing.proto kjudge/v1/types.proto
    VERBATIM)
  add_library(${target} ${outputs})
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
  target_compile_options(${target} PRIVATE -w)
  target_link_libraries(${target} PUBLIC kjudge_options protobuf::libprotobuf)
  if("GRPC" IN_LIST ARGN)
    target_link_libraries(${target} PUBLIC kjudge_proto)
  endif()
endfunction()

kjudge_proto_library(kjudge_types_pb kjudge/v1/types.proto)
kjudge_proto_library(kjudge_sharing_pb kjudge/v1/sharing.proto)
target_link_libraries(kjudge_sharing_pb PUBLIC kjudge_types_pb)
kjudge_proto_library(kjudge_buffers_pb kjudge/v1/buffers.proto)
target_link_libraries(kjudge_buffers_pb PUBLIC kjudge_sharing_pb)
kjudge_proto_library(kjudge_dispatch_pb kjudge/v1/dispatch.proto GRPC)
target_link_libraries(kjudge_dispatch_pb PUBLIC kjudge_buffers_pb gRPC::grpc++)
kjudge_proto_library(kjudge_store_pb kjudge/v1/store.proto GRPC)
target_link_libraries(kjudge_store_pb PUBLIC gRPC::grpc++)
kjudge_proto_library(kjudge_usage_pb kjudge/v1/usage.proto GRPC)
target_link_libraries(kjudge_usage_pb PUBLIC kjudge_store_pb kjudge_types_pb)
kjudge_proto_library(kjudge_inventory_pb kjudge/v1/inventory.proto GRPC)
target_link_libraries(kjudge_inventory_pb PUBLIC kjudge_types_pb gRPC::grpc++)
kjudge_proto_library(kjudge_worker_pb kjudge/worker/worker.proto)
target_link_libraries(kjudge_worker_pb PUBLIC kjudge_types_pb)

# Free of gRPC, so that workers need none.
kjudge_folder(kjudge_transport transport PUBLIC kjudge_base)
file(GLOB conversions CONFIGURE_DEPENDS *.cc)
add_library(kjudge_proto ${conversions})
target_link_libraries(kjudge_proto
  PUBLIC kjudge_buffers_pb kjudge_core kjudge_transport kjudge_worker_pb)
kjudge_lint_together(kjudge_proto_lint kjudge_transport kjudge_proto)
