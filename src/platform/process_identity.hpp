#pragma once

#include <array>
#include <cstdint>

namespace ttlstore {

// Identifies a process in messages and listings. The host name distinguishes containers.
struct ProcessIdentity {
  std::int32_t process_id = 0;
  std::array<char, 28> host_name{};  // Truncated, and null-terminated.
};

[[nodiscard]] ProcessIdentity get_process_identity();

}  // namespace ttlstore
