# A fault-injecting proxy and TLS certificates, for any test.
add_library(ttlstore-test-net STATIC certificate.cpp proxy.cpp)
target_include_directories(ttlstore-test-net PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(ttlstore-test-net PUBLIC ttlstore-net)

add_executable(ttlstore-net-tests
  address_test.cpp
  resp_client_test.cpp
  password_leak_test.cpp
  password_test.cpp
  ../remote_replication/remote_failure_test.cpp
  ../remote_replication/remote_fixture.cpp
  ../remote_replication/remote_error_test.cpp
  ../remote_replication/remote_replica_test.cpp
  tls_test.cpp
  ../replication/replication_fixture.cpp
  ../server/server_fixture.cpp
  ../support/contents.cpp
  ../support/fixture.cpp
  ../support/hooked_directory.cpp
  ../support/process.cpp)
target_link_libraries(ttlstore-net-tests PRIVATE
  ttlstore-remote ttlstore-serving ttlstore-test-net ttlstore-test-redis GTest::gmock_main)
target_compile_definitions(ttlstore-net-tests PRIVATE
  TTLSTORE_PROGRAMS="$<TARGET_FILE_DIR:ttlstore-cli>")
target_compile_options(ttlstore-net-tests PRIVATE -O0)
add_dependencies(ttlstore-net-tests ttlstore-cli ttlstore-dump ttlstore-load ttlstore-server)
gtest_discover_tests(ttlstore-net-tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)
