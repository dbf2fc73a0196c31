tenon_room(tenon_net
  FOLDERS .
  USES tenon_runtime tenon_stubs gRPC::grpc++_reflection Arrow::arrow_shared Boost::headers
       ${PROMETHEUS_LIBRARY} spdlog::spdlog)
