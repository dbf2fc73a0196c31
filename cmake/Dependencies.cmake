find_package(Threads REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(Arrow CONFIG REQUIRED)
find_package(Parquet CONFIG REQUIRED)
find_library(AWS_CORE_LIBRARY aws-cpp-sdk-core REQUIRED)
find_library(AWS_CRT_LIBRARY aws-crt-cpp REQUIRED)
find_library(AWS_S3_LIBRARY aws-cpp-sdk-s3 REQUIRED)
find_package(CURL 8 REQUIRED)
find_package(ICU REQUIRED COMPONENTS i18n uc)
find_package(OpenSSL 3 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(re2 CONFIG REQUIRED)
find_package(simdjson CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
find_package(LibXml2 2.15 REQUIRED)
find_package(SQLite3 REQUIRED)
find_library(ICONV_LIBRARY iconv REQUIRED)
find_library(MINIZIP_LIBRARY minizip REQUIRED)
find_library(PROMETHEUS_LIBRARY prometheus-cpp-core REQUIRED)
find_library(QUICKJS_LIBRARY quickjs PATH_SUFFIXES quickjs REQUIRED)
find_library(RDKAFKA_LIBRARY rdkafka REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
find_package(PostgreSQL REQUIRED)
find_path(ROCKSDB_INCLUDE_DIR rocksdb/c.h REQUIRED)

# MariaDB's client, which also speaks to MySQL, keeps to folders of its own.
find_path(MARIADB_INCLUDE_DIR mariadb_version.h PATH_SUFFIXES mariadb REQUIRED)
find_library(MARIADB_LIBRARY mariadb PATH_SUFFIXES mariadb REQUIRED)
add_library(MariaDB::client SHARED IMPORTED)
set_target_properties(MariaDB::client PROPERTIES
  IMPORTED_LOCATION ${MARIADB_LIBRARY}
  INTERFACE_INCLUDE_DIRECTORIES ${MARIADB_INCLUDE_DIR})

# CAF 0.17 installs no CMake package.
find_path(CAF_INCLUDE_DIR caf/actor_system.hpp REQUIRED)
find_library(CAF_CORE_LIBRARY caf_core REQUIRED)
add_library(CAF::core UNKNOWN IMPORTED)
set_target_properties(CAF::core PROPERTIES
  IMPORTED_LOCATION ${CAF_CORE_LIBRARY}
  INTERFACE_INCLUDE_DIRECTORIES ${CAF_INCLUDE_DIR})

# Asio and Beast are only headers, which come without a CMake package.
find_path(BOOST_INCLUDE_DIR boost/beast.hpp REQUIRED)
add_library(Boost::headers INTERFACE IMPORTED)
set_target_properties(Boost::headers PROPERTIES INTERFACE_INCLUDE_DIRECTORIES ${BOOST_INCLUDE_DIR})
