# The RESP server. Only the programs link this.
file(GLOB sources CONFIGURE_DEPENDS *.cpp handlers/*.cpp)
add_library(ttlstore-serving STATIC ${sources})
target_link_libraries(ttlstore-serving PUBLIC ttlstore-net)
