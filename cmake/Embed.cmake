# tenon_embed(TARGET FUNCTION FILE): defines `std::string_view tenon::FUNCTION()`, which gives the
# file's bytes. At build time this file runs as a script, which writes that definition.
function(tenon_embed target function file)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${function}.cc)
  add_custom_command(OUTPUT ${source} DEPENDS ${file} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    COMMAND ${CMAKE_COMMAND} -DFUNCTION=${function} -DFILE=${file} -DSOURCE=${source}
            -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    VERBATIM)
  target_sources(${target} PRIVATE ${source})
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  file(SIZE ${FILE} size)
  file(READ ${FILE} bytes HEX)
  string(REGEX REPLACE ".." "\\\\x\\0" bytes "${bytes}")
  file(WRITE ${SOURCE} "#include <string_view>\nnamespace tenon {\n"
    "std::string_view ${FUNCTION}() { return {\"${bytes}\", ${size}}; }\n}\n")
endif()
