#pragma once

#include <utility>

namespace ttlstore {

// The system's identifier of an open file, timer or event.
using NativeHandle = int;
inline constexpr NativeHandle kInvalidHandle = -1;

// Owns a handle, or holds the kInvalidHandle that a failed call returned.
class FileDescriptor {
 public:
  explicit FileDescriptor(NativeHandle handle) : handle_(handle) {}
  FileDescriptor(FileDescriptor&& other) noexcept : handle_(other.release()) {}
  ~FileDescriptor();

  [[nodiscard]] NativeHandle get() const { return handle_; }
  [[nodiscard]] NativeHandle release() { return std::exchange(handle_, kInvalidHandle); }
  [[nodiscard]] bool is_valid() const { return handle_ != kInvalidHandle; }

 private:
  NativeHandle handle_;
};

// For a descriptor that another library opened.
void set_close_on_exec(NativeHandle descriptor);

// Opens a placeholder for each of descriptors 0 to 2 that is closed. Otherwise a store's file could
// become standard output or error, and the next message would overwrite it. LMDB opens files too,
// so renumbering only this library's descriptors would not be enough.
void occupy_standard_descriptors();

}  // namespace ttlstore
