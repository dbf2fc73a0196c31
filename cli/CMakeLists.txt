tenon_room(tenon_cli
  FOLDERS client commands process
  USES tenon_coordinator tenon_net tenon_pipeline tenon_plan tenon_worker)

find_package(CLI11 CONFIG REQUIRED)
add_executable(tenon main.cc)
target_compile_definitions(tenon PRIVATE TENON_VERSION="${PROJECT_VERSION}")
target_link_libraries(tenon PRIVATE tenon_cli CLI11::CLI11)

# At start-up the loader seeks some 60,000 symbols through 170 libraries, in the order in which they
# are named. Naming first those that define the most, needed directly or not, halves that time.
set(busiest_libraries)
foreach(name IN ITEMS stdc++ grpc arrow caf_core orc protobuf parquet aws-cpp-sdk-core
                      aws-cpp-sdk-s3 google_cloud_cpp_storage google_cloud_cpp_rest_internal thrift
                      opentelemetry_proto grpc++ aws-crt-cpp crypto)
  find_library(library_${name} ${name} PATHS ${CMAKE_PREFIX_PATH} PATH_SUFFIXES lib NO_DEFAULT_PATH)
  if(library_${name})
    list(APPEND busiest_libraries ${library_${name}})
  endif()
endforeach()
if(NOT CMAKE_CXX_FLAGS_RELEASE MATCHES sanitize)
  target_link_options(tenon PRIVATE
    LINKER:--push-state,--no-as-needed -lc ${busiest_libraries} LINKER:--pop-state)
endif()
