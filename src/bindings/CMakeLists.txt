# The Python and Node modules. The C API is part of the library.
add_library(ttlstore-bindings-common STATIC common/names.cpp common/snapshot_files.cpp
            ../platform/linux/programs/atomic_file.cpp)
target_include_directories(ttlstore-bindings-common PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_include_directories(ttlstore-bindings-common SYSTEM PUBLIC ${TTLSTORE_xxhash_INCLUDE_DIR})
target_link_libraries(ttlstore-bindings-common PUBLIC ttlstore::static)
set_target_properties(ttlstore-bindings-common PROPERTIES POSITION_INDEPENDENT_CODE ON)
# A module has a private copy of the C++ runtime, since its host's may be older.
target_link_options(ttlstore-bindings-common INTERFACE
  -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL,--gc-sections)

if(TTLSTORE_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(TTLSTORE_BUILD_NODE)
  add_subdirectory(node)
endif()
