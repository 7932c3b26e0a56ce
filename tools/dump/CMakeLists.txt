add_executable(ttlstore-dump main.cpp)
target_link_libraries(ttlstore-dump PRIVATE ttlstore-tools-common)
install(TARGETS ttlstore-dump)
