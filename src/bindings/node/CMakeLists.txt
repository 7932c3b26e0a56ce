find_program(TTLSTORE_NODE node REQUIRED)
execute_process(COMMAND ${TTLSTORE_NODE} --print "path.join(process.execPath, '../../include/node')"
                OUTPUT_VARIABLE node_headers OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_path(TTLSTORE_NODE_ADDON_API napi.h REQUIRED HINTS ${PROJECT_SOURCE_DIR}/node_modules/node-addon-api
          NO_DEFAULT_PATH)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
add_library(ttlstore-node MODULE ${sources})
target_include_directories(ttlstore-node SYSTEM PRIVATE ${node_headers} ${TTLSTORE_NODE_ADDON_API})
# Electron rejects external buffers.
target_compile_definitions(ttlstore-node PRIVATE NAPI_VERSION=10 NAPI_CPP_EXCEPTIONS
  NODE_ADDON_API_DISABLE_DEPRECATED NODE_API_NO_EXTERNAL_BUFFERS_ALLOWED
  NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
target_link_libraries(ttlstore-node PRIVATE ttlstore-bindings-common)
set_target_properties(ttlstore-node PROPERTIES PREFIX "" OUTPUT_NAME ttlstore SUFFIX .node
                      CXX_VISIBILITY_PRESET hidden INSTALL_RPATH $ORIGIN)

install(TARGETS ttlstore-node LIBRARY DESTINATION . COMPONENT node EXCLUDE_FROM_ALL)
# The package has its own copies, because the static libraries are not position-independent.
foreach(name lmdb zstd)
  file(REAL_PATH ${TTLSTORE_${name}_LIBRARY} library)
  cmake_path(GET library FILENAME file_name)
  string(REGEX MATCH "^.*\\.so\\.[0-9]+" soname ${file_name})
  install(FILES ${library} DESTINATION . RENAME ${soname} COMPONENT node EXCLUDE_FROM_ALL)
  install(FILES /usr/share/doc/lib${name}-dev/copyright DESTINATION . RENAME lib${name}.copyright
          OPTIONAL COMPONENT node EXCLUDE_FROM_ALL)
endforeach()
