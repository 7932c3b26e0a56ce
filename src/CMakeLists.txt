find_package(Threads REQUIRED)
set(cmake_dir ${PROJECT_SOURCE_DIR}/tools/cmake)
include(${cmake_dir}/ttlstore-dependencies.cmake)
# Compiled in from its header, so users of the installed package do not need it.
ttlstore_find_library(xxhash libxxhash-dev)
if(ttlstore_missing_packages)
  message(FATAL_ERROR "ttlstore needs LMDB, zstd and xxHash. "
                      "On Debian or Ubuntu: apt install${ttlstore_missing_packages}")
endif()

# Tables are stored in LMDB 0.9's page layout, which the library reads by itself.
file(STRINGS ${TTLSTORE_lmdb_INCLUDE_DIR}/lmdb.h lmdb_version
     REGEX "^#define[ \t]+MDB_VERSION_(MAJOR|MINOR)[ \t]")
list(TRANSFORM lmdb_version REPLACE "[^0-9]" "")
list(JOIN lmdb_version . lmdb_version)
if(NOT lmdb_version STREQUAL 0.9)
  message(FATAL_ERROR "ttlstore needs LMDB 0.9.x, and ${TTLSTORE_lmdb_INCLUDE_DIR}/lmdb.h is version "
                      "${lmdb_version}. Set CMAKE_PREFIX_PATH to an installation of 0.9.x.")
endif()

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     base/*.cpp platform/linux/*.cpp runtime/*.cpp file/*.cpp ipc/*.cpp compression/*.cpp blob/*.cpp log/*.cpp
     hot/*.cpp cold/*.cpp eviction/*.cpp manifest/*.cpp quota/*.cpp partition/*.cpp recovery/*.cpp
     checkpoint/*.cpp write/*.cpp engine/*.cpp transaction/*.cpp store/*.cpp snapshot/*.cpp
     replication/*.cpp bindings/c/*.cpp)

function(ttlstore_add_objects name)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${ARGN})
  target_link_libraries(${name} PRIVATE ttlstore::lmdb ttlstore::zstd Threads::Threads)
  target_compile_definitions(${name} PRIVATE TTLSTORE_VERSION="${PROJECT_VERSION}")
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(${name} SYSTEM PRIVATE ${TTLSTORE_xxhash_INCLUDE_DIR})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  # Otherwise position-independent code may not inline its own functions.
  target_compile_options(${name} PRIVATE -fno-semantic-interposition -ffunction-sections
                         -fdata-sections)
  # SLP vectorization loads two fields at once, which stalls if they have just been stored separately.
  target_compile_options(${name} PRIVATE
    "$<$<CONFIG:Release>:-O2;$<$<CXX_COMPILER_ID:GNU>:-fno-tree-slp-vectorize>>")
  # A parent project's default would hide the API too.
  set_property(TARGET ${name} PROPERTY CXX_VISIBILITY_PRESET)
endfunction()

# A get or a set passes through many small functions. Compiling them as one unit, with more inlining,
# makes it 10 to 15% faster.
string(JOIN | key_path_pattern "^base/(attributes|hash)\\." "^platform/linux/clock" "^hot/" "^eviction/demoter"
       "^blob/(file_cache|reader|record)" "^log/(record|writer|writer_sharing)\\."
       "^cold/(lmdb_file|record|table|table_list)\\." "^partition/partition(_expiry|_memory|_read)?\\."
       "^write/(committer|write_lock|write_path)" "^engine/operation_runner" "^transaction/"
       "^store/(commands|get_many|get_or_compute|value_reader)" "^ipc/load_table")
set(key_path_sources ${sources})
set(other_sources ${sources})
list(FILTER key_path_sources INCLUDE REGEX ${key_path_pattern})
list(FILTER other_sources EXCLUDE REGEX ${key_path_pattern})
ttlstore_add_objects(ttlstore-key-path ${key_path_sources})
set_target_properties(ttlstore-key-path PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(ttlstore-key-path PRIVATE "$<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:\
--param=max-inline-insns-auto=120;--param=max-inline-insns-single=200;\
--param=inline-unit-growth=200;--param=large-stack-frame=2048>")

ttlstore_add_objects(ttlstore-objects ${other_sources})
# With a sanitizer, the compiler runs out of memory on all of the sources in one unit.
if(CMAKE_UNITY_BUILD_BATCH_SIZE EQUAL 0)
  set_target_properties(ttlstore-objects PROPERTIES UNITY_BUILD_BATCH_SIZE 40)
endif()
set(shared_objects $<TARGET_OBJECTS:ttlstore-key-path> $<TARGET_OBJECTS:ttlstore-objects>)
set(lto_options)
add_library(ttlstore STATIC ${shared_objects})
set_target_properties(ttlstore PROPERTIES EXPORT_NAME static LINKER_LANGUAGE CXX)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set_source_files_properties(base/hash_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
endif()
# It configures xxHash differently from base/hash.cpp.
set_source_files_properties(base/hash_avx2.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# To keep an installed shared library under 1 MiB, it has objects of its own. Only those on the path
# of each key are compiled for speed, and link-time optimization saves another 6%.
if(CMAKE_BUILD_TYPE STREQUAL Release AND CMAKE_CXX_COMPILER_ID STREQUAL GNU AND TTLSTORE_INSTALL)
  string(JOIN | size_pattern "^(bindings|platform|file|ipc|manifest|checkpoint|engine|replication)/"
         "^base/(attributes|error|glob)" "^runtime/" "^blob/file_set"
         "^partition/partition_(checkpoint|index)" "^quota/"
         "^log/(segment|truncation|writer_handoff|writer_segments|writer_sharing|writer_sync)"
         "^cold/(lmdb_file_writer|value_compressor)" "^hot/page_pool" "^partition/partition_expiry"
         "^recovery/(disk_snapshot|integrity_check|mixed_states|open_store|repair|wal_index)"
         "^write/(admission|blob_collector|blob_ranking|blob_scan|blob_stager)"
         "^store/(attribute|erase_by_tag|get_or_compute|jitter|scan|store|value_writer)"
         "^snapshot/(bounded_sorter|bulk_load|format|ingest|load|overflow_store|snapshot|value_stream)")
  set(size_sources ${sources})
  list(FILTER size_sources INCLUDE REGEX ${size_pattern})
  list(FILTER sources EXCLUDE REGEX ${size_pattern})
  ttlstore_add_objects(ttlstore-fast ${sources})
  ttlstore_add_objects(ttlstore-small ${size_sources})
  target_compile_options(ttlstore-fast PRIVATE -flto -fno-align-functions -fno-align-jumps
                         -fno-align-loops -fno-reorder-blocks-and-partition)
  target_compile_options(ttlstore-small PRIVATE -flto -Oz)
  # The linker keeps the first copy of each inline function, so the fast objects come first.
  set(shared_objects $<TARGET_OBJECTS:ttlstore-fast> $<TARGET_OBJECTS:ttlstore-small>)
  set(lto_options -flto=auto -ffunction-sections -fdata-sections)
endif()

# SOVERSION rises when a program linked to an earlier release would break.
add_library(ttlstore-shared SHARED ${shared_objects})
set(exports ${cmake_dir}/exports.map)
set_target_properties(ttlstore-shared PROPERTIES
  EXPORT_NAME shared OUTPUT_NAME ttlstore VERSION ${PROJECT_VERSION} SOVERSION 0
  LINKER_LANGUAGE CXX LINK_DEPENDS ${exports})
target_link_options(ttlstore-shared PRIVATE "LINKER:--version-script=${exports},--gc-sections"
                    LINKER:-z,pack-relative-relocs,--hash-style=gnu ${lto_options})
ttlstore_use_system_cxx_runtime(ttlstore-shared)

# An open store has threads, so dlclose must not unmap their code: neither the shared library, nor
# a plugin that contains the static one.
target_link_options(ttlstore-shared PRIVATE LINKER:-z,nodelete)
target_link_options(ttlstore INTERFACE LINKER:-z,nodelete)

foreach(library ttlstore ttlstore-shared)
  target_compile_features(${library} PUBLIC cxx_std_20)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE ttlstore::lmdb ttlstore::zstd Threads::Threads)
endforeach()

add_library(ttlstore::static ALIAS ttlstore)
add_library(ttlstore::shared ALIAS ttlstore-shared)
# The programs and the tests use internals, which the shared library hides.
if(BUILD_SHARED_LIBS AND NOT TTLSTORE_BUILD_TOOLS AND NOT PROJECT_IS_TOP_LEVEL)
  add_library(ttlstore::ttlstore ALIAS ttlstore-shared)
else()
  add_library(ttlstore::ttlstore ALIAS ttlstore)
endif()

if(TTLSTORE_INSTALL)
  include(${cmake_dir}/install.cmake)
else()
  set_target_properties(ttlstore-shared PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

if(TTLSTORE_BUILD_TOOLS)
  add_subdirectory(formats)
  add_subdirectory(net)
  add_subdirectory(server)
  add_subdirectory(redis_replication)
  add_subdirectory(remote_replication)
endif()
if(TTLSTORE_BUILD_PYTHON OR TTLSTORE_BUILD_NODE)
  add_subdirectory(bindings)
endif()
