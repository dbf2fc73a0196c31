# cmake --install: the program, which uses the libraries where they were when it was built, with
# its completions and JSON Schema. scripts/package adds the libraries.
# CMake would itself leave out folders that are within the checkout, as .env/ is.
list(TRANSFORM CMAKE_PREFIX_PATH APPEND /lib OUTPUT_VARIABLE library_folders)
cmake_path(GET MARIADB_LIBRARY PARENT_PATH mariadb_folder)
# A build with a path of its own is padded with empty entries, which mean the working directory.
set_target_properties(tenon PROPERTIES
  INSTALL_RPATH "${library_folders};${mariadb_folder}" BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS tenon)
install(FILES LICENSE DESTINATION share/licenses/tenon)

# tenon_install_output(FOLDER NAME ARGUMENT...): installs what `tenon ARGUMENT...` prints.
function(tenon_install_output folder name)
  set(file ${PROJECT_BINARY_DIR}/${name})
  list(JOIN ARGN " " arguments)
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:tenon>\" ${arguments}
                                OUTPUT_FILE \"${file}\" COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${file} DESTINATION ${folder})
endfunction()

tenon_install_output(share/tenon pipeline.schema.json schema)
tenon_install_output(share/bash-completion/completions tenon.bash completion bash)
tenon_install_output(share/zsh/site-functions _tenon completion zsh)
tenon_install_output(share/fish/vendor_completions.d tenon.fish completion fish)
