tenon_room(tenon_net
  FOLDERS .
  USES tenon_stubs gRPC::grpc++_reflection Arrow::arrow_shared Boost::headers spdlog::spdlog)
