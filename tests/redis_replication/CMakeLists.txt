# Apart from the rest, because the simulated disk replaces fsync.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ttlstore-bridge-tests ${sources} ../fault/power_loss/simulated_disk.cpp ../support/contents.cpp
               ../support/fixture.cpp ../support/hooked_directory.cpp ../support/deterministic.cpp
               ../support/process.cpp)
target_link_libraries(ttlstore-bridge-tests PRIVATE ttlstore-bridge ttlstore-test-net
                      ttlstore-test-redis GTest::gmock_main)
target_compile_definitions(ttlstore-bridge-tests PRIVATE
  TTLSTORE_PROGRAMS="$<TARGET_FILE_DIR:ttlstore-cli>")
target_compile_options(ttlstore-bridge-tests PRIVATE -O0)
add_dependencies(ttlstore-bridge-tests ttlstore-cli)
gtest_discover_tests(ttlstore-bridge-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                     PROPERTIES TIMEOUT 600)
