# Only `tools/dev aarch64` builds it, for each machine.
add_executable(ttlstore-crossing EXCLUDE_FROM_ALL crossing.cpp)
target_link_libraries(ttlstore-crossing PRIVATE ttlstore::ttlstore)

# Never built here. It gives clang-tidy and editors a compile command for the file.
add_library(ttlstore-outside-app OBJECT EXCLUDE_FROM_ALL app.cpp)
target_link_libraries(ttlstore-outside-app PRIVATE ttlstore::ttlstore)

if(NOT can_build_outside_projects)
  return()
endif()

set(cases installed_and_moved pkg_config_from_c fetch_content add_subdirectory headers_stand_alone
    unsupported_lmdb dlclose_with_open_store)
if(CMAKE_BUILD_TYPE STREQUAL Release)
  list(APPEND cases exports_only_the_api under_one_mebibyte)
endif()
if(TTLSTORE_BUILD_TOOLS)
  list(APPEND cases compiled_as_tested missing_dependency debian_package tarball manual_pages
       completion)
endif()
foreach(case ${cases})
  add_test(NAME Package.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${PROJECT_BINARY_DIR} ${case})
  set_tests_properties(Package.${case} PROPERTIES
    SKIP_RETURN_CODE 77 ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER}")
endforeach()
