#include "platform/process_identity.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <string_view>

namespace ttlstore {

ProcessIdentity get_process_identity() {
  ProcessIdentity identity{::getpid()};
  if (utsname names{}; ::uname(&names) == 0)
    std::string_view(names.nodename).copy(identity.host_name.data(), identity.host_name.size() - 1);
  return identity;
}

}  // namespace ttlstore
