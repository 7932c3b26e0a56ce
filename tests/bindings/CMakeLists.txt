# The suites of the Python and Node packages, which run on the packages as they are installed. The
# C API's tests are part of ttlstore-tests.
add_custom_target(ttlstore-packages ALL)
set(install_command ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR})
set(environment)

if(TTLSTORE_BUILD_PYTHON)
  add_custom_target(ttlstore-python-package
    COMMAND ${install_command} --component python --prefix ${PROJECT_BINARY_DIR}/packages)
  add_dependencies(ttlstore-python-package ttlstore-python)
  add_dependencies(ttlstore-packages ttlstore-python-package)
  list(APPEND environment PYTHONPATH=${PROJECT_BINARY_DIR}/packages PYTHONDONTWRITEBYTECODE=1
       TTLSTORE_PYTHON=${Python_EXECUTABLE})
  if(TTLSTORE_BUILD_TOOLS)
    list(APPEND environment TTLSTORE_PROGRAM=$<TARGET_FILE:ttlstore-cli>)
  endif()
  add_test(NAME Bindings.python WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/python
           COMMAND ${CMAKE_COMMAND} -E env ${environment} ${Python_EXECUTABLE} -m pytest --quiet)
endif()

if(TTLSTORE_BUILD_NODE)
  add_custom_target(ttlstore-node-package WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND ${install_command} --component node --prefix ${PROJECT_SOURCE_DIR}/build/node/lib
    COMMAND npm run --silent build:scripts)
  add_dependencies(ttlstore-node-package ttlstore-node)
  add_dependencies(ttlstore-packages ttlstore-node-package)
  add_test(NAME Bindings.node WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/node
           COMMAND ${CMAKE_COMMAND} -E env ${environment} node_modules/.bin/vitest run)
endif()
