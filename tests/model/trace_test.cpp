#include <zstd.h>

#include <map>
#include <sstream>

#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

struct Request {
  std::string key;
  std::size_t size;
  bool write;
};

// Its lines are time_s,key,key_size,value_size,op,ttl_s.
std::vector<Request> read_trace(const fs::path& path) {
  const std::string compressed = read_file(path);
  std::string text(16_MiB, '\0');
  const std::size_t size =
      ZSTD_decompress(text.data(), text.size(), compressed.data(), compressed.size());
  if (ZSTD_isError(size) != 0) throw std::runtime_error(ZSTD_getErrorName(size));
  text.resize(size);
  std::replace(text.begin(), text.end(), ',', ' ');

  std::vector<Request> requests;
  std::istringstream fields(text.substr(text.find('\n')));
  Request request{};
  for (std::string skipped, op;
       fields >> skipped >> request.key >> skipped >> request.size >> op >> skipped;) {
    request.write = op == "set";
    requests.push_back(request);
  }
  return requests;
}

TEST(TraceTest, ReplaysCloudPhysicsWithTenPercentOfDataInMemory) {
  const char* data = std::getenv("TTLSTORE_TEST_DATA");
  if (data == nullptr) GTEST_SKIP() << "set TTLSTORE_TEST_DATA to the directory that holds traces/";
  const std::vector<Request> requests = read_trace(fs::path(data) / "traces/cloudphysics.csv.zst");
  ASSERT_EQ(requests.size(), 113'872);

  // Request n stores the substring of these bytes at offset n.
  const std::string random_bytes = make_random_bytes(0, requests.size() + 128_KiB);
  const auto get_value = [&](std::size_t n) {
    return std::string_view(random_bytes).substr(n, requests[n].size);
  };
  std::map<std::string, std::size_t> last_write;
  for (std::size_t n = 0; n < requests.size(); ++n) {
    if (requests[n].write || !last_write.contains(requests[n].key)) last_write[requests[n].key] = n;
  }
  std::uint64_t data_bytes = 0;
  for (const auto& [key, n] : last_write) data_bytes += key.size() + requests[n].size;
  last_write.clear();

  const TempDirectory temp_dir(true);
  const Options options{.max_memory = data_bytes / 10};
  Store store = Store::open(temp_dir.get_path(), options);
  std::string value;
  for (std::size_t n = 0; n < requests.size(); ++n) {
    const auto& [key, size, write] = requests[n];
    const bool hit = !write && store.get_into(key, value);
    ASSERT_EQ(hit, !write && last_write.contains(key));
    if (hit) {
      ASSERT_TRUE(value == get_value(last_write[key])) << "request " << n;
    } else {
      store.set(key, get_value(last_write[key] = n));
    }
  }
  for (int pass = 0; pass < 2; ++pass) {
    for (const auto& [key, n] : last_write) {
      ASSERT_TRUE(store.get_into(key, value) && value == get_value(n)) << key;
    }
    EXPECT_EQ(store.stats().data_bytes, data_bytes);
    EXPECT_LE(store.stats().used_memory, options.max_memory);
    store.close();
    store = Store::open(temp_dir.get_path(), options);
  }
}

}  // namespace
}  // namespace ttlstore::test
