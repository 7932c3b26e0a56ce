# Installs the documentation, completion scripts and systemd unit, and configures CPack.
set(programs ttlstore-cli ttlstore-dump ttlstore-load)
if(TARGET ttlstore-server)
  list(APPEND programs ttlstore-server)
  # Not under CMAKE_INSTALL_LIBDIR: systemd looks in lib on every architecture.
  install(FILES ttlstore-server.service DESTINATION lib/systemd/system)
endif()

# Runs `program` with ARGN, and installs its standard output as `file` in `directory`.
function(install_output program file directory)
  add_custom_command(OUTPUT ${file} COMMAND ${program} ${ARGN} > ${file} DEPENDS ${program} VERBATIM)
  set(outputs ${outputs} ${file} PARENT_SCOPE)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${file} DESTINATION ${directory})
endfunction()

if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(STATUS "Without CMAKE_CROSSCOMPILING_EMULATOR, manual pages and completion are left out")
else()
  set(share ${CMAKE_INSTALL_DATADIR})
  foreach(program ${programs})
    string(REPLACE ttlstore-cli ttlstore name ${program})
    install_output(${program} ${name}.1 ${CMAKE_INSTALL_MANDIR}/man1 --manual)
    install_output(${program} ${name}.bash ${share}/bash-completion/completions --completion bash)
    install_output(${program} _${name} ${share}/zsh/site-functions --completion zsh)
    install_output(${program} ${name}.fish ${share}/fish/vendor_completions.d --completion fish)
    # Under /usr, Debian's zsh looks only here.
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_${name} DESTINATION ${share}/zsh/vendor-completions)
  endforeach()
  add_custom_target(ttlstore-manual ALL DEPENDS ${outputs})
endif()

install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB TGZ)
  set(CPACK_PACKAGE_CONTACT ttlstore CACHE STRING "The Maintainer of the Debian package")
  set(CPACK_PACKAGE_VENDOR ttlstore)
  set(CPACK_PACKAGE_DESCRIPTION
      "The static and shared libraries, the C and C++ headers, the programs and the manual.")
  set(CPACK_PACKAGE_FILE_NAME ttlstore-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION database)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "liblmdb-dev, libzstd-dev")  # For the static library.
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)  # Also makes the package run ldconfig.
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
  include(CPack)
endif()
