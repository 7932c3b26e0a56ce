# Sockets and TLS. Only the programs link this, so the library has none of its dependencies.
ttlstore_require(libssl-dev find_package OpenSSL 3)
ttlstore_require(libasio-dev find_path ASIO_INCLUDE_DIR asio.hpp)
ttlstore_require(libhiredis-dev find_library HIREDIS_LIBRARY hiredis)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ttlstore-net STATIC ${sources})
target_include_directories(ttlstore-net SYSTEM PUBLIC ${ASIO_INCLUDE_DIR})
target_include_directories(ttlstore-net SYSTEM PRIVATE ${TTLSTORE_xxhash_INCLUDE_DIR})
target_link_libraries(ttlstore-net
  PUBLIC ttlstore-formats OpenSSL::SSL Threads::Threads
  PRIVATE ${HIREDIS_LIBRARY})
