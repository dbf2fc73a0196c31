tenon_library(tenon_runtime
  FOLDERS base batch exchange expression keys matching memory operator sieve sort values
  USES tenon_proto Arrow::arrow_shared re2::re2 OpenSSL::SSL OpenSSL::Crypto ZLIB::ZLIB Threads::Threads
       simdjson::simdjson ICU::i18n ICU::uc ${ICONV_LIBRARY} ${UTF8PROC_LIBRARY})

tenon_library(tenon_xml FOLDERS transforms/xml USES tenon_runtime LibXml2::LibXml2)

tenon_library(tenon_files
  FOLDERS connectors/files
  USES tenon_runtime Parquet::parquet_shared simdjson::simdjson ${MINIZIP_LIBRARY}
       ${AWS_S3_LIBRARY} ${AWS_CORE_LIBRARY} ${AWS_CRT_LIBRARY}
       $<LINK_ONLY:LibXml2::LibXml2>)
set_source_files_properties(connectors/files/xml/xml_stream.cc
  PROPERTIES COMPILE_OPTIONS "-isystem;${LIBXML2_INCLUDE_DIR}")

tenon_library(tenon_http FOLDERS connectors/http USES tenon_files CURL::libcurl)

tenon_library(tenon_sql
  FOLDERS connectors/sql
  USES tenon_files PostgreSQL::PostgreSQL SQLite3::SQLite3 MariaDB::client)

tenon_library(tenon_kafka FOLDERS connectors/kafka USES tenon_http ${RDKAFKA_LIBRARY})

tenon_library(tenon_changes FOLDERS connectors/changes USES tenon_http tenon_kafka tenon_sql)

# RocksDB is not linked: it is loaded when some state first outgrows memory.
tenon_library(tenon_state FOLDERS state USES tenon_runtime ${CMAKE_DL_LIBS})
target_include_directories(tenon_state SYSTEM PRIVATE ${ROCKSDB_INCLUDE_DIR})
target_compile_definitions(tenon_state PRIVATE TENON_ROCKSDB_LIBRARY="librocksdb.so.11")

# Every transform and connector is linked here, behind the catalogue.
tenon_library(tenon_plan
  FOLDERS epoch plan stream task transforms
  EXCEPT transforms/xml
  USES tenon_runtime tenon_changes tenon_files tenon_http tenon_sql tenon_state tenon_xml
       ${QUICKJS_LIBRARY})
tenon_embed(tenon_plan ScriptPrelude ${CMAKE_CURRENT_SOURCE_DIR}/transforms/script/prelude.js)
tenon_embed(tenon_plan HopFunctions ${CMAKE_CURRENT_SOURCE_DIR}/transforms/script/hop.js)
# Scripts keep UTC; see transforms/script/engine.cc.
target_link_options(tenon_plan INTERFACE LINKER:--wrap=localtime_r)

tenon_library(tenon_pipeline FOLDERS pipeline USES tenon_plan simdjson::simdjson yaml-cpp::yaml-cpp)

tenon_library(tenon_hop FOLDERS hop USES tenon_plan tenon_xml)
