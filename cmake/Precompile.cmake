# Most of a file's compile time would go to headers, so targets share two precompiled sets. tenon's
# handwritten headers stay out of both: an edit rebuilds only what includes it.
set(library_headers
  <algorithm> <array> <atomic> <bit> <charconv> <chrono> <cmath> <condition_variable> <deque>
  <filesystem> <format> <fstream> <functional> <future> <map> <memory> <mutex> <numeric> <optional>
  <ranges> <set> <span> <sstream> <string> <thread> <vector>
  <arrow/array.h> <arrow/buffer.h> <arrow/io/interfaces.h> <arrow/result.h> <arrow/type.h>
  <arrow/type_traits.h> <arrow/util/decimal.h>
  <google/protobuf/extension_set.h> <google/protobuf/generated_enum_reflection.h>
  <google/protobuf/generated_message_bases.h> <google/protobuf/generated_message_reflection.h>
  <google/protobuf/generated_message_tctable_impl.h> <google/protobuf/map_entry.h>
  <google/protobuf/map_field.h> <google/protobuf/message.h> <google/protobuf/timestamp.pb.h>)

file(CONFIGURE OUTPUT empty.cc CONTENT "")
add_library(tenon_headers OBJECT ${PROJECT_BINARY_DIR}/empty.cc)
target_link_libraries(tenon_headers PRIVATE tenon_options protobuf::libprotobuf)
target_precompile_headers(tenon_headers PRIVATE ${library_headers})

# The second set adds the generated messages, for the targets that mostly include them anyway.
add_library(tenon_message_headers OBJECT ${PROJECT_BINARY_DIR}/empty.cc)
target_link_libraries(tenon_message_headers PRIVATE tenon_options tenon_proto)
target_precompile_headers(tenon_message_headers PRIVATE
  ${library_headers} <shared_mutex> <tenon/v1/cluster.pb.h> <tenon/v1/scans.pb.h>)
set(message_users
  tenon_cli tenon_coordinator tenon_desk tenon_hop tenon_pipeline tenon_plan tenon_scheduler
  tenon_simulation tenon_worker scheduler_test)

foreach(folder IN ITEMS bench proto runtime net actors worker coordinator cli tests)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(target IN_LIST message_users)
      target_precompile_headers(${target} REUSE_FROM tenon_message_headers)
    elseif(type MATCHES "STATIC_LIBRARY|EXECUTABLE")
      target_link_libraries(${target} PRIVATE protobuf::libprotobuf)
      target_precompile_headers(${target} REUSE_FROM tenon_headers)
    endif()
  endforeach()
endforeach()
