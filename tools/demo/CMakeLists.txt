add_executable(ttlstore-demo main.cpp source_files.cpp)
target_link_libraries(ttlstore-demo PRIVATE ttlstore::ttlstore ttlstore-tools-common)
