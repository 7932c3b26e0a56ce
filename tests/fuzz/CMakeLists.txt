# Only the `fuzz` preset builds it. Elsewhere it gives clang-tidy and editors a compile command.
add_executable(ttlstore-fuzz EXCLUDE_FROM_ALL main.cpp sample_store.cpp server_target.cpp store_targets.cpp
               stream_targets.cpp ../support/fixture.cpp ../support/hooked_directory.cpp
               ../support/deterministic.cpp)
target_include_directories(ttlstore-fuzz PRIVATE ..)
target_link_libraries(ttlstore-fuzz PRIVATE ttlstore-serving GTest::gmock)
target_link_options(ttlstore-fuzz PRIVATE -fsanitize=fuzzer)
