# The compiler's libstdc++ may be newer than the system's. These two functions make a binary run
# with the system's, so that packages need only what the distribution has.
if(PROJECT_IS_TOP_LEVEL AND CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT CMAKE_CROSSCOMPILING
   AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  find_library(TTLSTORE_STATIC_LIBSTDCXX libstdc++.a HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})
  find_library(TTLSTORE_SYSTEM_LIBSTDCXX libstdc++.so.6 NO_DEFAULT_PATH
               PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE} /usr/lib64)
endif()

# The programs of the calling directory get a copy of their own.
function(ttlstore_embed_cxx_runtime)
  if(TTLSTORE_STATIC_LIBSTDCXX)
    add_link_options(-static-libstdc++ -static-libgcc)
  endif()
endfunction()

# A shared library exchanges exceptions, streams and error categories with its host, so both must
# use one runtime. It takes from the compiler's archive only the functions that the system's lacks.
function(ttlstore_use_system_cxx_runtime target)
  if(TTLSTORE_STATIC_LIBSTDCXX AND TTLSTORE_SYSTEM_LIBSTDCXX)
    target_link_libraries(${target} PRIVATE ${TTLSTORE_SYSTEM_LIBSTDCXX})
    target_link_options(${target} PRIVATE -static-libstdc++)
  endif()
endfunction()
