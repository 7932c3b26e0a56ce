// An application that uses only the public API. It leaves a store in `cache`.
#include <atomic>
#include <iostream>
#include <sstream>

#include <ttlstore/ttlstore.hpp>

using namespace std::chrono_literals;
using namespace ttlstore::literals;

namespace {

void expect(bool condition, const char* description) {
  if (!condition) throw std::logic_error(std::string("check failed: ") + description);
}

class ManualClock final : public ttlstore::Clock {
 public:
  [[nodiscard]] ttlstore::TimePoint now() const noexcept override { return time; }

  std::atomic<ttlstore::TimePoint> time{ttlstore::TimePoint(4'102'444'800s)};
};

void check_data_above_max_memory() {
  const auto clock = std::make_shared<ManualClock>();
  const ttlstore::Options options{.max_memory = 256_KiB, .clock = clock};
  {
    auto store = ttlstore::Store::open("cache", options);
    for (int key = 0; key < 2000; ++key) store.set(std::to_string(key), std::string(500, 'v'), 1h);
    store.set("theme", "dark");
  }
  auto store = ttlstore::Store::open("cache", options);
  expect(store.get("1234") == std::string(500, 'v'), "a value after reopening");
  clock->time = clock->now() + 1h;
  expect(!store.contains("1234"), "a key past its deadline");

  std::stringstream snapshot;
  expect(ttlstore::dump(store, snapshot).dumped == 1, "the keys in a snapshot");
  auto copy = ttlstore::Store::open("copy");
  ttlstore::load(copy, snapshot);
  expect(copy.get("theme") == "dark", "a value from a snapshot");
}

void check_exception_propagation() {
  auto store = ttlstore::Store::open("copy");
  try {
    std::ignore = ttlstore::repair("copy");
    expect(false, "a repair beside a writer");
  } catch (const ttlstore::Error& error) {
    expect(error.code() == ttlstore::Errc::locked, "the code of the library's exception");
  }
  struct CallerException {};
  try {
    store.batch([](ttlstore::Batch& batch) {
      batch.erase("theme");
      throw CallerException();
    });
    expect(false, "a batch that threw");
  } catch (const CallerException&) {
    expect(store.contains("theme"), "the writes of a batch that threw");
  }
}

}  // namespace

int main() try {
  check_data_above_max_memory();
  check_exception_propagation();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
