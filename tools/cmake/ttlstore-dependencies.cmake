# Finds the libraries that ttlstore links, for its own build and for its installed package. Lists
# the Debian packages of those that it cannot find in `ttlstore_missing_packages`.
set(ttlstore_missing_packages "")

function(ttlstore_find_library name package)
  if(TARGET ttlstore::${name})
    return()
  endif()
  find_library(TTLSTORE_${name}_LIBRARY ${name})
  find_path(TTLSTORE_${name}_INCLUDE_DIR ${name}.h)
  if(NOT TTLSTORE_${name}_LIBRARY OR NOT TTLSTORE_${name}_INCLUDE_DIR)
    set(ttlstore_missing_packages "${ttlstore_missing_packages} ${package}" PARENT_SCOPE)
    return()
  endif()
  add_library(ttlstore::${name} UNKNOWN IMPORTED)
  set_target_properties(ttlstore::${name} PROPERTIES
    IMPORTED_LOCATION "${TTLSTORE_${name}_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${TTLSTORE_${name}_INCLUDE_DIR}")
endfunction()

ttlstore_find_library(lmdb liblmdb-dev)
ttlstore_find_library(zstd libzstd-dev)
