#include "platform/entropy.hpp"

#include <unistd.h>

#include <cerrno>

#include "base/error.hpp"

namespace ttlstore {

std::uint64_t generate_random_id() {
  std::uint64_t id = 0;
  while (id == 0) {
    if (::getentropy(&id, sizeof id) != 0) throw make_system_error(errno, "read", "random bytes");
  }
  return id;
}

}  // namespace ttlstore
