file(GLOB protos CONFIGURE_DEPENDS tenon/v1/*.proto)
add_library(tenon_proto STATIC ${protos})
protobuf_generate(TARGET tenon_proto IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(tenon_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tenon_proto PUBLIC protobuf::libprotobuf)

# The stubs stand apart, so that the runtime builds without gRPC.
add_library(tenon_stubs STATIC tenon/v1/cluster.proto tenon/v1/jobs.proto)
protobuf_generate(TARGET tenon_stubs IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR} LANGUAGE grpc
  GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
  PLUGIN "protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>")
target_link_libraries(tenon_stubs PUBLIC tenon_proto gRPC::grpc++)
