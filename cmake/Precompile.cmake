# Has every target that is built with tenon_runtime's headers share one precompiled set of them.
target_precompile_headers(tenon_runtime PRIVATE
  <algorithm> <chrono> <filesystem> <functional> <map> <mutex> <ranges> <sstream>
  <arrow/array.h> <arrow/buffer.h> <arrow/result.h> <arrow/type.h> <tenon/v1/cluster.pb.h>)

foreach(folder IN ITEMS runtime net actors worker coordinator cli tests)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  list(REMOVE_ITEM targets tenon_runtime)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type MATCHES "STATIC_LIBRARY|EXECUTABLE")
      target_precompile_headers(${target} REUSE_FROM tenon_runtime)
    endif()
  endforeach()
endforeach()
