# These read only the source, so one build is enough.
if(can_build_outside_projects)
  add_test(NAME Layout.IncludesPointOneWay
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-includes ${PROJECT_SOURCE_DIR})
  add_test(NAME Layout.WrongIncludesAreFound COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/wrong-includes-fail)
endif()
