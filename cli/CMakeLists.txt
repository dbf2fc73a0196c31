tenon_room(tenon_cli
  FOLDERS client commands process
  USES tenon_coordinator tenon_net tenon_pipeline tenon_plan tenon_worker)

find_package(CLI11 CONFIG REQUIRED)
add_executable(tenon main.cc)
target_compile_definitions(tenon PRIVATE TENON_VERSION="${PROJECT_VERSION}")
target_link_libraries(tenon PRIVATE tenon_cli CLI11::CLI11)

if(NOT CMAKE_CXX_FLAGS_RELEASE MATCHES sanitize)
  include(${PROJECT_SOURCE_DIR}/cmake/LoadOrder.cmake)
  tenon_order_libraries(tenon)
endif()
