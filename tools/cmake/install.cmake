# Installs both libraries, the headers, and the files for find_package and pkg-config, as the
# component `library`. None of them names the prefix, so the installed tree can be moved.
include(CMakePackageConfigHelpers)

set(default_kind static)
if(BUILD_SHARED_LIBS)
  set(default_kind shared)
endif()

# The runtime libraries that a C++ compiler links implicitly, and a C compiler does not.
set(cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER cxx_runtime INCLUDE REGEX "c\\+\\+|^m$")
list(TRANSFORM cxx_runtime PREPEND -l)
list(JOIN cxx_runtime " " cxx_runtime_flags)
foreach(flag ${cxx_runtime})
  target_link_libraries(ttlstore INTERFACE $<INSTALL_INTERFACE:$<$<LINK_LANGUAGE:C>:${flag}>>)
endforeach()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ttlstore)
configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/ttlstore-config.cmake.in ttlstore-config.cmake
                              INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(ttlstore-config-version.cmake COMPATIBILITY SameMajorVersion)

cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX
           BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig OUTPUT_VARIABLE pc_to_prefix)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR
           BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE prefix_to_headers)
configure_file(${CMAKE_CURRENT_LIST_DIR}/ttlstore.pc.in ttlstore.pc @ONLY)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
install(TARGETS ttlstore ttlstore-shared EXPORT ttlstore-targets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT ttlstore-targets NAMESPACE ttlstore:: DESTINATION ${package_dir})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ttlstore TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/ttlstore-dependencies.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/ttlstore-config.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/ttlstore-config-version.cmake
        DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ttlstore.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
