# The codecs, commands, formats and platform code of the programs. The library does not link this.
ttlstore_require(liblzf-dev find_package liblzf)
ttlstore_require(libsimdjson-dev find_package simdjson)
ttlstore_require(libutfcpp-dev find_path UTF8CPP_INCLUDE_DIR utf8.h PATH_SUFFIXES utf8cpp)
ttlstore_require(libmodpbase64-dev find_library MODP_BASE64_LIBRARY modpbase64)
ttlstore_require(libisal-dev find_library ISAL_LIBRARY isal)

file(GLOB sources CONFIGURE_DEPENDS ../codec/*.cpp ../commands/*.cpp *.cpp
     ../platform/linux/programs/*.cpp)
add_library(ttlstore-formats STATIC ${sources})
target_include_directories(ttlstore-formats PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_include_directories(ttlstore-formats SYSTEM PRIVATE
  ${UTF8CPP_INCLUDE_DIR} ${TTLSTORE_xxhash_INCLUDE_DIR})
target_link_libraries(ttlstore-formats
  PUBLIC ttlstore::ttlstore
  PRIVATE liblzf::liblzf simdjson::simdjson ${MODP_BASE64_LIBRARY} ${ISAL_LIBRARY})
