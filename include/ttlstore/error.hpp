#pragma once

#include <string>
#include <system_error>

namespace ttlstore {

// Error codes specific to ttlstore. A failed system call carries its errno instead, so
// `error.code() == std::errc::no_space_on_device` works too.
enum class Errc {
  invalid_argument = 1,
  too_large,            // A key or value exceeds its maximum size.
  overflow,             // A deadline or a counter exceeds 64 bits.
  not_an_integer,       // `increment` found a value that is not an integer.
  not_a_store,          // The directory is missing or contains other files.
  newer_format,         // A later release wrote the directory.
  locked,               // A repair or a replica needs the directory to itself.
  network_file_system,  // Shared mappings and locks are unreliable on it.
  read_only,
  closed,
  forked,          // The handle belongs to the parent process.
  damaged,         // Corruption: stored bytes are missing or fail their checksum.
  sync_failed,     // No write is accepted until the store is reopened.
  directory_gone,  // The directory was deleted or moved under the open store.
  log_trimmed,     // The log no longer contains the requested sequence number.
  full,            // `max_disk` or `max_keys` is reached and no key can be evicted.
  bad_input,       // A snapshot or a chunk is truncated, corrupt or in another format.
  yielded,         // A snapshot was aborted to free disk space.
  replica,         // A replica rejects local writes.
  diverged,        // The target's history is not a prefix of the source's.
  out_of_order,    // A chunk starts after the replica's position.
  lock_timeout,    // Another process holds a lock, and is stopped or inside a long batch.
};

[[nodiscard]] const std::error_category& error_category() noexcept;

[[nodiscard]] inline std::error_code make_error_code(Errc code) noexcept {
  return {static_cast<int>(code), error_category()};
}

// The exception for every failure. The message gives the cause and the remedy, and never quotes a
// key or a value.
class Error : public std::system_error {
 public:
  Error(std::error_code code, const std::string& message)
      : std::system_error(code), message_(message) {}

  [[nodiscard]] const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // Unlike a string, it is copied without throwing.
};

}  // namespace ttlstore

template <>
struct std::is_error_code_enum<ttlstore::Errc> : std::true_type {};
