#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>

namespace ttlstore::bench {

[[noreturn]] inline void throw_errno(const std::string& action) {
  throw std::system_error(errno, std::generic_category(), "cannot " + action);
}

class CheckedDescriptor {
 public:
  // Takes the result of a system call, and throws if that failed.
  CheckedDescriptor(int number, const std::string& action) : number_(number) {
    if (number < 0) throw_errno(action);
  }
  CheckedDescriptor(const CheckedDescriptor&) = delete;
  CheckedDescriptor& operator=(const CheckedDescriptor&) = delete;
  ~CheckedDescriptor() { ::close(number_); }

  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

}  // namespace ttlstore::bench
