include(${PROJECT_SOURCE_DIR}/tools/cmake/ttlstore-dependencies.cmake)
ttlstore_require(libcli11-dev find_package CLI11 2.1)
ttlstore_require(pkg-config find_package PkgConfig)
pkg_check_modules(BENCH_BASELINES IMPORTED_TARGET hiredis lmdb rocksdb sqlite3)
ttlstore_stop_unless("${BENCH_BASELINES_FOUND}" "the benchmark's baselines"
                     "librocksdb-dev libsqlite3-dev libhiredis-dev liblmdb-dev")
# Tkrzw's pkg-config file lists its private dependencies, which would need their -dev packages.
ttlstore_require(libtkrzw-dev find_library TKRZW_LIBRARY tkrzw)

add_executable(ttlstore-bench
  engines/catalog.cpp
  engines/files.cpp
  engines/lmdb.cpp
  engines/redis.cpp
  engines/rocksdb.cpp
  engines/sqlite.cpp
  engines/sqlite_lru.cpp
  engines/tkrzw.cpp
  engines/ttlstore.cpp
  engines/ttlstore_c.cpp
  harness/child.cpp
  harness/disk.cpp
  harness/page.cpp
  harness/plot.cpp
  harness/process.cpp
  harness/redis_server.cpp
  harness/report.cpp
  harness/trials.cpp
  main.cpp
  suites/calls.cpp
  suites/case.cpp
  suites/comparison.cpp
  suites/curves.cpp
  suites/dump.cpp
  suites/expiry.cpp
  suites/full.cpp
  suites/hot.cpp
  suites/interfaces.cpp
  suites/large.cpp
  suites/latency.cpp
  suites/open.cpp
  suites/processes.cpp
  suites/remote.cpp
  suites/replay.cpp
  suites/replica.cpp
  suites/replicated_pair.cpp
  suites/server.cpp
  suites/shapes.cpp
  suites/stream.cpp
  suites/sync.cpp
  suites/tags.cpp
  suites/trace_study.cpp
  suites/traces.cpp
  suites/values.cpp
  workloads/trace.cpp
  workloads/value_corpus.cpp
  workloads/workload.cpp)
target_include_directories(ttlstore-bench PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ttlstore-bench PRIVATE
  ttlstore::ttlstore ttlstore::zstd CLI11::CLI11 PkgConfig::BENCH_BASELINES ${TKRZW_LIBRARY})
target_compile_definitions(ttlstore-bench PRIVATE
  TTLSTORE_COMPILER="${CMAKE_CXX_COMPILER}"
  TTLSTORE_INCLUDE_DIRECTORY="${PROJECT_SOURCE_DIR}/include"
  TTLSTORE_CLI="$<TARGET_FILE:ttlstore-cli>"
  TTLSTORE_SERVER_PROGRAM="$<TARGET_FILE:ttlstore-server>"
  TTLSTORE_DUMP_PROGRAM="$<TARGET_FILE:ttlstore-dump>"
  TTLSTORE_LOAD_PROGRAM="$<TARGET_FILE:ttlstore-load>")
add_dependencies(ttlstore-bench ttlstore-cli ttlstore-dump ttlstore-load ttlstore-server)
