cmake_minimum_required(VERSION 4.4)
project(ttlstore VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "An embedded, durable cache with Redis's TTL and eviction semantics")

# Inside another project, only the library is built, and that project's settings are left alone.
option(TTLSTORE_BUILD_TOOLS "Build the programs (docs/install.md says what they need)"
       ${PROJECT_IS_TOP_LEVEL})
option(TTLSTORE_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(TTLSTORE_BUILD_BENCHMARK "Build the benchmark (needs RocksDB, SQLite and Tkrzw)" OFF)
option(TTLSTORE_BUILD_PYTHON "Build the Python module (needs nanobind)" OFF)
option(TTLSTORE_BUILD_NODE "Build the Node module (needs npm ci --ignore-scripts)" OFF)
if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests (needs GoogleTest)" ON)
  option(BUILD_SHARED_LIBS "Make the installed ttlstore::ttlstore the shared library" OFF)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16
   AND NOT CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "ttlstore needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is version "
                      "${CMAKE_CXX_COMPILER_VERSION}. Set CXX and CC to newer compilers.")
endif()

foreach(language C CXX)
  set(CMAKE_${language}_STANDARD 23)
  set(CMAKE_${language}_STANDARD_REQUIRED ON)
  set(CMAKE_${language}_EXTENSIONS OFF)
endforeach()
# There are no modules, and a scanned source file is left out of unity builds.
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# By default files are compiled twelve at a time, as the tests check them, which is also faster. An
# editor that asks for compile commands needs one for each file.
if(NOT DEFINED CMAKE_UNITY_BUILD AND NOT (PROJECT_IS_TOP_LEVEL AND CMAKE_EXPORT_COMPILE_COMMANDS))
  set(CMAKE_UNITY_BUILD ON)
endif()
if(NOT DEFINED CMAKE_UNITY_BUILD_BATCH_SIZE)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
endif()
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion)
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wthread-safety>)

if(TTLSTORE_INSTALL)
  include(GNUInstallDirs)
endif()
include(tools/cmake/require.cmake)
include(tools/cmake/cxx-runtime.cmake)

add_subdirectory(src)
if(TTLSTORE_BUILD_TOOLS)
  add_subdirectory(tools)
endif()
if(TTLSTORE_BUILD_TOOLS AND TTLSTORE_INSTALL)
  add_subdirectory(tools/package)
endif()
if(BUILD_TESTING AND PROJECT_IS_TOP_LEVEL)
  enable_testing()
  add_subdirectory(tests)
endif()
