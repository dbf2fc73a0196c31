# The toolchain, libraries and linters. scripts/setup creates it in .env/.
name: tenon
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain
  - clang-22=22.1
  - gxx=14.4 # Has the C++ library that Clang uses.
  - cmake=4
  - ninja=1
  - mold=2
  - patchelf
  - pkg-config
  # Libraries
  - libarrow=25.0
  - libparquet=25.0
  - libgrpc=1.82
  - libprotobuf=7.35
  - libboost-headers=1.91
  - cli11=2
  - fast_float
  - gtest=1
  - gmock=1
  - aws-sdk-cpp
  - icu
  - libcurl=8
  - libiconv=1
  - libpq=18
  - librdkafka=2
  - libsqlite=3
  - libutf8proc=2
  - libxml2-devel=2.15
  - mariadb-connector-c=3.4
  - minizip=4
  - openssl=3
  - prometheus-cpp=1.3
  - quickjs=2025.9
  - re2=2025.11
  - rocksdb=11
  - simdjson=4.6
  - spdlog=1
  - xxhash=0.8
  - yaml-cpp=0.8
  - zlib=1
  # Tests, benchmarks and linters
  - python=3.13
  - pytest
  - pytest-xdist
  - duckdb-cli=1.5
  - postgresql=18
  - minio-server
  - buf=1.66
  - clang-format=22.1
  - clang-tools=22.1
  - mypy
  - ruff
  - shellcheck
