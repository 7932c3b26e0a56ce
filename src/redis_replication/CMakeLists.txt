# Replication from and to Redis. Only the tools link this.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ttlstore-bridge STATIC ${sources})
target_link_libraries(ttlstore-bridge PUBLIC ttlstore-net)
