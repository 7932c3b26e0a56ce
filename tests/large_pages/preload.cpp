// For LD_PRELOAD: reports 64 KiB pages to LMDB, as some Arm kernels do.
#include <dlfcn.h>
#include <unistd.h>

extern "C" long sysconf(int name) noexcept {
  static const auto real = reinterpret_cast<long (*)(int)>(::dlsym(RTLD_NEXT, "sysconf"));
  return name == _SC_PAGESIZE ? 64L * 1024 : real(name);
}
