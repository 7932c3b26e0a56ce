add_executable(ttlstore-server main.cpp replication.cpp server_options.cpp)
target_link_libraries(ttlstore-server PRIVATE ttlstore-serving ttlstore-remote ttlstore-tools-network)
install(TARGETS ttlstore-server)
