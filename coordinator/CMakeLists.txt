# The scheduler stands apart, so that it can be simulated without an engine or a network.
tenon_room(tenon_scheduler FOLDERS scheduler USES tenon_proto Arrow::arrow_shared)
tenon_room(tenon_job_store FOLDERS store USES tenon_proto Arrow::arrow_shared SQLite3::SQLite3)

add_library(tenon_coordinator STATIC coordinator.cc engine_planning.cc server.cc)
target_link_libraries(tenon_coordinator PUBLIC tenon_scheduler tenon_job_store tenon_plan tenon_net)
