tenon_room(tenon_actors FOLDERS . USES tenon_runtime CAF::core)
