cmake_minimum_required(VERSION 4.4)
project(app LANGUAGES C)

find_package(ttlstore REQUIRED)
foreach(kind static shared)
  add_executable(app-${kind} ../../../tools/examples/rate_limiter.c)
  target_link_libraries(app-${kind} PRIVATE ttlstore::${kind})
endforeach()
