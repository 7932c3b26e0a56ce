add_executable(ttlstore-cli
  arguments.cpp
  attributes.cpp
  compact.cpp
  integrity.cpp
  keyspace_profile.cpp
  log.cpp
  main.cpp
  reads.cpp
  replication.cpp
  replication_directory.cpp
  replication_job.cpp
  replication_redis.cpp
  replication_server.cpp
  stats.cpp
  stats_json.cpp
  stats_prometheus.cpp
  stats_table.cpp
  write_target.cpp
  writes.cpp)
set_target_properties(ttlstore-cli PROPERTIES OUTPUT_NAME ttlstore)
target_link_libraries(ttlstore-cli PRIVATE
  ttlstore::ttlstore ttlstore-bridge ttlstore-remote ttlstore-tools-network)
install(TARGETS ttlstore-cli)
