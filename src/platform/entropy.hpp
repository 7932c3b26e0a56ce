#pragma once

#include <cstdint>

namespace ttlstore {

// From the kernel's random number generator. It opens no device, so it works in a chroot. Never
// returns 0.
[[nodiscard]] std::uint64_t generate_random_id();

}  // namespace ttlstore
