# A separate executable, because it replaces the allocator.
add_executable(ttlstore-allocation-tests allocation_failure.cpp allocation_failure_test.cpp
               ../../support/fixture.cpp ../../support/hooked_directory.cpp)
target_include_directories(ttlstore-allocation-tests PRIVATE ${PROJECT_SOURCE_DIR}/src ../..)
target_link_libraries(ttlstore-allocation-tests PRIVATE ttlstore::ttlstore GTest::gmock_main)
target_compile_options(ttlstore-allocation-tests PRIVATE -O0)
gtest_discover_tests(ttlstore-allocation-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                     PROPERTIES TIMEOUT 600)
