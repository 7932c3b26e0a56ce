#include "platform/file_descriptor.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

namespace ttlstore {

FileDescriptor::~FileDescriptor() {
  if (is_valid()) ::close(handle_);
}

void set_close_on_exec(NativeHandle descriptor) { ::fcntl(descriptor, F_SETFD, FD_CLOEXEC); }

void occupy_standard_descriptors() {
  for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; ++descriptor) {
    if (::fcntl(descriptor, F_GETFD) != -1) continue;
    int placeholder = ::open("/dev/null", O_RDWR);
    // A chroot or a sandbox may lack /dev.
    if (placeholder < 0) placeholder = ::eventfd(0, EFD_NONBLOCK);
    if (placeholder > STDERR_FILENO) ::close(placeholder);
  }
}

}  // namespace ttlstore
