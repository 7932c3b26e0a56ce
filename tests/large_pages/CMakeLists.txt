add_library(ttlstore-large-pages MODULE preload.cpp)
target_link_libraries(ttlstore-large-pages PRIVATE ${CMAKE_DL_LIBS})

if(can_build_outside_projects)
  set(tests ColdTierTest.OverwritesAndErasesKeepTableSizeBounded
      DiskQuotaTest.FullStoreStaysUsableAfterEraseBatch *DiskQuotaStressTest*/4MiB_x5_small)
  list(JOIN tests : filter)
  add_test(NAME LargePagesTest.DoesNotIncreaseDiskUsage
           COMMAND ttlstore-tests --gtest_filter=${filter})
  set_tests_properties(LargePagesTest.DoesNotIncreaseDiskUsage PROPERTIES
    ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:ttlstore-large-pages>
    FAIL_REGULAR_EXPRESSION "cannot be preloaded; 0 tests")
endif()
