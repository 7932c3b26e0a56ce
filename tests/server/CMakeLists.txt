file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ttlstore-server-tests ${sources} ../support/fixture.cpp
               ../support/hooked_directory.cpp ../support/process.cpp)
target_link_libraries(ttlstore-server-tests PRIVATE
  ttlstore-serving ttlstore-test-net ttlstore-test-redis GTest::gmock_main)
target_compile_definitions(ttlstore-server-tests PRIVATE
  TTLSTORE_PROGRAMS="$<TARGET_FILE_DIR:ttlstore-server>"
  TTLSTORE_DOCS="${PROJECT_SOURCE_DIR}/docs"
  TTLSTORE_CLIENT_SCRIPTS="${CMAKE_CURRENT_SOURCE_DIR}/clients")
target_compile_options(ttlstore-server-tests PRIVATE -O0)
add_dependencies(ttlstore-server-tests ttlstore-server)
gtest_discover_tests(ttlstore-server-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                     PROPERTIES TIMEOUT 600)
