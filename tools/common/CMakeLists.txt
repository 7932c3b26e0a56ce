ttlstore_require(libcli11-dev find_package CLI11 2.1)

# CLI11 is slow to compile, so it is included by one file only.
add_library(ttlstore-tools-common STATIC
  command_line.cpp
  completion.cpp
  credentials.cpp
  escape.cpp
  expiry_arguments.cpp
  follow_events.cpp
  format_option.cpp
  json.cpp
  manual_page.cpp
  program.cpp
  progress_bar.cpp
  quantities.cpp
  store_options.cpp
  streams.cpp
  timestamps.cpp
  usage.cpp)
target_include_directories(ttlstore-tools-common PUBLIC ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(ttlstore-tools-common
  PUBLIC ttlstore::ttlstore ttlstore-formats
  PRIVATE CLI11::CLI11)

# A separate target, so that only the programs that use the network need OpenSSL.
add_library(ttlstore-tools-network STATIC network_options.cpp)
target_link_libraries(ttlstore-tools-network PUBLIC ttlstore-tools-common ttlstore-net)
