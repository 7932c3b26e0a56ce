if(NOT can_build_outside_projects)
  return()
endif()

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
foreach(page ${pages})
  cmake_path(GET page STEM name)
  add_test(NAME Manual.${name}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run-page ${PROJECT_BINARY_DIR} ${page})
  set_tests_properties(Manual.${name} PROPERTIES
    SKIP_RETURN_CODE 77 ENVIRONMENT CXX=${CMAKE_CXX_COMPILER})
endforeach()

add_test(NAME Manual.FalsePagesFail
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/false-pages-fail ${PROJECT_BINARY_DIR})
set_tests_properties(Manual.FalsePagesFail PROPERTIES SKIP_RETURN_CODE 77)
