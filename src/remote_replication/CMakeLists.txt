file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ttlstore-remote STATIC ${sources})
target_include_directories(ttlstore-remote SYSTEM PRIVATE ${TTLSTORE_xxhash_INCLUDE_DIR})
target_link_libraries(ttlstore-remote PUBLIC ttlstore-net)
