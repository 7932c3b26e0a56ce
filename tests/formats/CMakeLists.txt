ttlstore_require(libhiredis-dev find_library HIREDIS_LIBRARY hiredis)
set(bench ${PROJECT_SOURCE_DIR}/tools/bench)

# Apart from the tests, whose unity build would mix its names with theirs.
add_library(ttlstore-test-redis STATIC ${bench}/harness/redis_server.cpp)
target_include_directories(ttlstore-test-redis PUBLIC ${bench})
target_link_libraries(ttlstore-test-redis PRIVATE ${HIREDIS_LIBRARY})

target_sources(ttlstore-tests PRIVATE aof_test.cpp formats_test.cpp jsonl_test.cpp rdb_test.cpp
                                      redis_test.cpp)
target_link_libraries(ttlstore-tests PRIVATE ttlstore-formats ttlstore-test-redis)
