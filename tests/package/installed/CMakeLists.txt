cmake_minimum_required(VERSION 4.4)
project(app LANGUAGES CXX)

add_library(code OBJECT ../app.cpp)
add_executable(app $<TARGET_OBJECTS:code>)

find_package(ttlstore REQUIRED)
target_link_libraries(app PRIVATE ttlstore::ttlstore)

# Two parts of a project may each ask for it.
find_package(ttlstore 0.1 REQUIRED)
target_link_libraries(code PRIVATE ttlstore::ttlstore)
foreach(kind static shared)
  add_executable(app-${kind} $<TARGET_OBJECTS:code>)
  target_link_libraries(app-${kind} PRIVATE ttlstore::${kind})
endforeach()
