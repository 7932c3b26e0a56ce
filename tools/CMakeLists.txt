set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_subdirectory(common)
add_subdirectory(cli)
add_subdirectory(demo)
if(TTLSTORE_BUILD_BENCHMARK)
  add_subdirectory(bench)
endif()
