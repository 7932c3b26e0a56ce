// Compiled with -mavx2, so it must use no inline function that the linker could share with others.
#include "base/hash.hpp"

#define XXH_INLINE_ALL
// Long inputs are seldom in the cache, and the default distance is too short for main memory.
#define XXH_PREFETCH_DIST 1536
#include <xxhash.h>

namespace ttlstore {

std::uint64_t compute_checksum_avx2(const char* bytes, std::size_t size, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes, size, seed);
}

}  // namespace ttlstore
