#include "platform/liveness_lock.hpp"

#include <fcntl.h>

#include <cerrno>

#include "base/error.hpp"
#include "platform/file_descriptor.hpp"
#include "platform/linux/file_system.hpp"

namespace ttlstore {
namespace {

int open_for_liveness_lock(const Directory& directory, bool is_required) {
  occupy_standard_descriptors();
  int descriptor = -1;
  directory.call_with_path([&](const std::filesystem::path& path) {
    descriptor = ::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0 && is_required) throw make_system_error(errno, "open", directory.get_path());
  });
  return descriptor;
}

}  // namespace

LivenessLocks::LivenessLocks(const Directory& directory, bool is_required)
    : descriptor_([&] { return open_for_liveness_lock(directory, is_required); }) {}

// close() alone would leave the locks held by a child that is between vfork and exec.
LivenessLocks::~LivenessLocks() { unlock_bytes(descriptor_.get(), 0, 0); }

bool LivenessLocks::acquire(std::uint64_t number) { return lock_byte(descriptor_.get(), number); }

void LivenessLocks::release(std::uint64_t number) { unlock_bytes(descriptor_.get(), number, 1); }

std::optional<bool> LivenessLocks::is_held_elsewhere(std::uint64_t number) const {
  return is_byte_locked(descriptor_.get(), number);
}

}  // namespace ttlstore
