ttlstore_require("libgtest-dev libgmock-dev" find_package GTest)
include(GoogleTest)
include(${PROJECT_SOURCE_DIR}/tools/cmake/ttlstore-dependencies.cmake)

# A library built with a sanitizer does not link into an ordinary program.
set(can_build_outside_projects ${TTLSTORE_INSTALL})
if(CMAKE_CROSSCOMPILING OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  set(can_build_outside_projects OFF)
endif()

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp base/*.cpp platform/*.cpp runtime/*.cpp log/*.cpp
     hot/*.cpp cold/*.cpp eviction/*.cpp manifest/*.cpp quota/*.cpp recovery/*.cpp checkpoint/*.cpp
     write/*.cpp store/*.cpp snapshot/*.cpp replication/*.cpp bindings/c/*.cpp model/*.cpp
     fault/crash/*.cpp fault/io_error/*.cpp soak/*.cpp)
list(FILTER sources EXCLUDE REGEX support/process)  # For the programs' tests, which add it.
add_executable(ttlstore-tests ${sources})
target_include_directories(ttlstore-tests PRIVATE ${PROJECT_SOURCE_DIR}/src .)
target_link_libraries(ttlstore-tests PRIVATE ttlstore::ttlstore ttlstore::zstd GTest::gmock_main)
target_compile_definitions(ttlstore-tests PRIVATE TTLSTORE_DATA="${PROJECT_SOURCE_DIR}/data")
# Optimizing the tests themselves takes longer than it saves.
target_compile_options(ttlstore-tests PRIVATE -O0)
gtest_discover_tests(ttlstore-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                     PROPERTIES TIMEOUT 600)

# Apart from the rest, because these replace fsync, and run long enough to be worth optimizing.
file(GLOB sources CONFIGURE_DEPENDS fault/power_loss/*.cpp fault/corruption/*.cpp)
add_executable(ttlstore-fault-tests ${sources} support/fixture.cpp support/hooked_directory.cpp
               support/mounted_disk.cpp support/deterministic.cpp)
target_include_directories(ttlstore-fault-tests PRIVATE ${PROJECT_SOURCE_DIR}/src .)
target_link_libraries(ttlstore-fault-tests PRIVATE ttlstore::ttlstore ttlstore::lmdb
                      GTest::gmock_main)
target_compile_options(ttlstore-fault-tests PRIVATE -Og)
gtest_discover_tests(ttlstore-fault-tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)

# Adds an executable with the simulated disk, which replaces fsync.
add_library(ttlstore-test-disk OBJECT fault/power_loss/simulated_disk.cpp
            replication/replication_fixture.cpp support/deterministic.cpp support/fixture.cpp
            support/hooked_directory.cpp)
target_include_directories(ttlstore-test-disk PUBLIC ${PROJECT_SOURCE_DIR}/src .)
target_link_libraries(ttlstore-test-disk PUBLIC ttlstore::ttlstore GTest::gmock_main)
target_compile_definitions(ttlstore-test-disk PUBLIC TTLSTORE_DATA="${PROJECT_SOURCE_DIR}/data")
target_compile_options(ttlstore-test-disk PUBLIC -O0)
function(ttlstore_add_disk_tests name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE ttlstore-test-disk)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 600)
endfunction()

add_subdirectory(attributes)
add_subdirectory(bindings)
add_subdirectory(blob)
add_subdirectory(fault/allocation)
add_subdirectory(ipc)
add_subdirectory(large_pages)
add_subdirectory(layout)
add_subdirectory(package)
if(TTLSTORE_BUILD_TOOLS)
  add_subdirectory(docs)
  add_subdirectory(formats)
  add_subdirectory(tools)
  add_subdirectory(net)
  add_subdirectory(redis_replication)
  add_subdirectory(server)
  add_subdirectory(fuzz)
endif()
