# At start-up the loader seeks some 60,000 symbols through 170 libraries, in the order in which they
# are named. Naming first those that define the most, needed directly or not, more than halves that
# time. LD_DEBUG=bindings shows where each symbol is found.
function(tenon_order_libraries target)
  set(found)
  foreach(name IN ITEMS
      grpc stdc++ arrow caf_core protobuf orc aws-cpp-sdk-core aws-cpp-sdk-s3 crypto
      google_cloud_cpp_storage aws-c-common google_cloud_cpp_common xml2 thrift opentelemetry_proto
      icuuc aws-crt-cpp google_cloud_cpp_rest_internal parquet grpc++ krb5 spdlog aws-c-io
      azure-storage-blobs opentelemetry_metrics grpc++_reflection yaml-cpp cares
      azure-storage-files-datalake re2 azure-core zstd aws-c-http aws-c-mqtt ldap sqlite3 ssl
      aws-cpp-sdk-cognito-identity gpr aws-cpp-sdk-sts opentelemetry_logs azure-identity
      opentelemetry_trace absl_strings aws-c-s3 aws-c-auth krb5support)
    list(TRANSFORM CMAKE_PREFIX_PATH APPEND "/lib/lib${name}.so*" OUTPUT_VARIABLE patterns)
    file(GLOB files ${patterns})
    list(POP_FRONT files file)
    list(APPEND found ${file})
  endforeach()
  target_link_options(${target} PRIVATE
    LINKER:--push-state,--no-as-needed,-lc ${found} LINKER:--pop-state)
endfunction()
