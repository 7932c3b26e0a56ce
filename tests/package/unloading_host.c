// Opens a store through the library that argv[1] names, and unloads that library with the store
// open. Exits with 0 if its code is still mapped afterwards.
#include <dlfcn.h>
#include <string.h>

#include <ttlstore/ttlstore.h>

int main(int argc, char** argv) {
  void* library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : nullptr;
  if (library == nullptr) return 2;
  typeof(ttlstore_open)* open_store = nullptr;
  typeof(ttlstore_clear)* clear_store = nullptr;
  // ISO C has no conversion from an object pointer to a function pointer.
  memcpy(&open_store, &(void*){dlsym(library, "ttlstore_open")}, sizeof(open_store));
  memcpy(&clear_store, &(void*){dlsym(library, "ttlstore_clear")}, sizeof(clear_store));

  ttlstore_store* store = nullptr;
  if (open_store("cache", nullptr, &store) != TTLSTORE_OK) return 3;
  dlclose(library);
  return clear_store(store) == TTLSTORE_OK ? 0 : 1;
}
