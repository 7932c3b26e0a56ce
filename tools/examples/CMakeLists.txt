# Each is one file that uses only the public API. tests/docs runs them, from the pages in docs/.
enable_language(C)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

foreach(source edge_device.cpp rate_limiter.c response_cache.cpp session_store.cpp
               shared_workers.cpp)
  cmake_path(GET source STEM name)
  add_executable(ttlstore-example-${name} ${source})
  set_target_properties(ttlstore-example-${name} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(ttlstore-example-${name} PRIVATE ttlstore::ttlstore)
endforeach()
