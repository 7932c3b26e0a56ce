#include <malloc.h>

#include "compression/compression.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

std::size_t get_allocated_bytes() {
  const struct mallinfo2 info = ::mallinfo2();
  return info.uordblks + info.hblkhd;
}

TEST(CompressionMemoryTest, FreesBuffersOfLargeFrame) {
  if (kSanitized) GTEST_SKIP() << "mallinfo2 does not count a sanitizer's allocations";
  const std::string input = make_random_bytes(1, 16_MiB);
  std::string output(input.size(), '\0');
  Compressor compressor;
  const std::size_t initial_bytes = get_allocated_bytes();

  ASSERT_TRUE(decompress(compressor.compress(input), output, nullptr));
  std::ignore = compressor.compress("small");
  EXPECT_TRUE(output == input);
  EXPECT_LT(get_allocated_bytes(), initial_bytes + 2_MiB);
}

}  // namespace
}  // namespace ttlstore::test
