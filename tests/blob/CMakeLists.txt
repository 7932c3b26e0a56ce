file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ttlstore_add_disk_tests(ttlstore-blob-tests ${sources})
