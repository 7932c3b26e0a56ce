# A separate executable, because the simulated disk replaces fsync.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ttlstore-ipc-tests ${sources} ../fault/power_loss/simulated_disk.cpp
               ../replication/replication_fixture.cpp ../support/deterministic.cpp
               ../support/fixture.cpp ../support/hooked_directory.cpp)
target_include_directories(ttlstore-ipc-tests PRIVATE ${PROJECT_SOURCE_DIR}/src ..)
target_link_libraries(ttlstore-ipc-tests PRIVATE ttlstore::ttlstore GTest::gmock_main)
target_compile_options(ttlstore-ipc-tests PRIVATE -O0)
gtest_discover_tests(ttlstore-ipc-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                     PROPERTIES TIMEOUT 600)
