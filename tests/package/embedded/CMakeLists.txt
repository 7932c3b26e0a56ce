# Builds ttlstore as a part of itself, from the git URL in TTLSTORE_URL or the directory in TTLSTORE_DIR.
cmake_minimum_required(VERSION 4.4)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
project(app VERSION 1 LANGUAGES CXX)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
add_executable(app ../app.cpp)

# What ttlstore may not leave behind is anything new but its own names and CMake's own findings.
find_package(Threads)
include(FetchContent)
get_directory_property(before VARIABLES)

if(TTLSTORE_DIR)
  add_subdirectory(${TTLSTORE_DIR} ttlstore)
  target_link_libraries(app PRIVATE ttlstore::ttlstore)
else()
  include(FetchContent)
  FetchContent_Declare(ttlstore GIT_REPOSITORY ${TTLSTORE_URL} GIT_TAG main)
  FetchContent_MakeAvailable(ttlstore)
  target_link_libraries(app PRIVATE ttlstore::ttlstore)
endif()

get_directory_property(leaked VARIABLES)
list(REMOVE_ITEM leaked before ${before})
list(FILTER leaked EXCLUDE REGEX "^(TTLSTORE_|ttlstore_|FETCHCONTENT_|GIT_|Git_|FIND_PACKAGE_MESSAGE|_)")
if(leaked OR CMAKE_BUILD_TYPE)
  message(FATAL_ERROR "ttlstore has set: ${leaked} ${CMAKE_BUILD_TYPE}")
endif()
