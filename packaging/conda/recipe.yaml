# Build it with: rattler-build build --recipe packaging/conda
package:
  name: tenon
  version: 0.1.0

source:
  path: ../..

build:
  number: 0
  skip: not linux
  script:
    # conda-forge has no CAF, so the package carries Debian's.
    - apt-get download libcaf-dev libcaf-core0.17
    - for package in libcaf*.deb; do dpkg -x "$package" caf; done
    - cp caf/usr/lib/*/libcaf_core.so.* "$PREFIX/lib/"
    # Arrow's own libraries may change under the package, so it links to none of them.
    - >-
      cmake -G Ninja -S . -B build $CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release
      -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_PREFIX_PATH="$PREFIX" -DTENON_ORDER_LIBRARIES=OFF
      -DCAF_INCLUDE_DIR="$PWD/caf/usr/include"
      -DCAF_CORE_LIBRARY="$(echo "$PREFIX"/lib/libcaf_core.so.*)"
    - cmake --build build --target tenon --parallel "$CPU_COUNT"
    - cmake --install build --strip

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake 4.*
    - ninja
    - pkg-config
  host: # The libraries of environment.yml, and those that their headers bring in.
    - libarrow 25.0.*
    - libparquet 25.0.*
    - libgrpc 1.82.*
    - libprotobuf 7.35.*
    - libboost-headers 1.91.*
    - cli11 2.*
    - fast_float
    - gtest 1.*
    - gmock 1.*
    - aws-sdk-cpp
    - aws-crt-cpp
    - icu
    - libcurl 8.*
    - libiconv 1.*
    - libpq 18.*
    - librdkafka 2.*
    - libsqlite 3.*
    - libutf8proc 2.*
    - libxml2-devel 2.15.*
    - mariadb-connector-c 3.4.*
    - minizip 4.*
    - openssl 3.*
    - prometheus-cpp 1.3.*
    - quickjs 2025.9.*
    - re2 2025.11.*
    - rocksdb 11.*
    - simdjson 4.6.*
    - spdlog 1.*
    - xxhash 0.8.*
    - yaml-cpp 0.8.*
    - zlib 1.*
    - fmt
    - libabseil
  run:
    - ca-certificates
    - tzdata
  ignore_run_exports:
    from_package: [gtest, gmock]

tests:
  - files:
      source: [examples/enrich-sales/]
    script:
      - tenon run examples/enrich-sales/pipeline.yaml > rows.csv
      - cmp rows.csv examples/enrich-sales/expected.csv

about:
  summary: Joins and lookups over files and databases, on one machine or many
  license: Apache-2.0 AND BSD-3-Clause
  license_file:
    - LICENSE
    - caf/usr/share/doc/libcaf-core0.17/copyright
