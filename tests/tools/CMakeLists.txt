# These join the engine's tests in one executable, and share their fixtures.
target_sources(ttlstore-tests PRIVATE
  cli_attributes_test.cpp
  cli_corruption_test.cpp
  cli_clock_test.cpp
  cli_input_test.cpp
  cli_limits_test.cpp
  cli_output_test.cpp
  cli_replication_test.cpp
  cli_stats_test.cpp
  cli_test.cpp
  demo_test.cpp
  dump_and_load_test.cpp
  dump_output_test.cpp
  encoding_test.cpp
  parsers_test.cpp
  ../support/process.cpp)
target_link_libraries(ttlstore-tests PRIVATE ttlstore-tools-common)
target_compile_definitions(ttlstore-tests PRIVATE
  TTLSTORE_PROGRAMS="$<TARGET_FILE_DIR:ttlstore-cli>")
add_dependencies(ttlstore-tests ttlstore-cli ttlstore-demo)
add_dependencies(ttlstore-tests ttlstore-dump ttlstore-load)
