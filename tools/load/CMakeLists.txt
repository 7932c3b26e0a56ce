add_executable(ttlstore-load main.cpp summary.cpp)
target_link_libraries(ttlstore-load PRIVATE ttlstore-tools-common)
install(TARGETS ttlstore-load)
