// Checks that files are portable between architectures. `make DIR` writes a store and a snapshot of
// it, and `verify DIR`, on the other architecture, checks the entries of both.
#include <fstream>
#include <iostream>
#include <random>

#include <ttlstore/ttlstore.hpp>

using namespace std::chrono_literals;
using namespace ttlstore::literals;

namespace {

constexpr int kEntries = 20'000;

// Every byte value, in keys and in values from empty to several pages, with and without deadlines.
void for_each_entry(const std::function<void(const std::string&, const ttlstore::Item&)>& visit) {
  std::mt19937_64 random(1);
  for (int number = 0; number < kEntries; ++number) {
    ttlstore::Item item{std::string(random() % (number % 500 == 0 ? 200_KiB : 300), '\xe9'), {}};
    const std::size_t stride = number % 3 == 0 ? 1 : 40;
    for (std::size_t offset = 0; offset < item.value.size(); offset += stride) {
      item.value[offset] = static_cast<char>(random());
    }
    if (number % 2 == 0) item.deadline = ttlstore::TimePoint(4'102'444'800s + number * 1ms);
    visit(static_cast<char>(number) + std::to_string(number), item);
  }
}

void write_files(const std::filesystem::path& directory) {
  auto store = ttlstore::Store::open(directory / "store", {.max_memory = 1_MiB});
  for_each_entry([&](const std::string& key, const ttlstore::Item& item) {
    store.set(key, item.value, item.deadline ? ttlstore::Expiry(*item.deadline) : ttlstore::never);
  });
  std::ofstream out(directory / "snapshot", std::ios::binary);
  ttlstore::dump(store, out);
  store.close();
}

void expect_entries(ttlstore::Store& store, const std::string& name) {
  bool is_same = store.size() == kEntries;
  for_each_entry([&](const std::string& key, const ttlstore::Item& item) {
    is_same &= store.get_with_deadline(key) == item;
  });
  if (!is_same) throw std::runtime_error(name + " has unexpected entries");
}

void verify_files(const std::filesystem::path& directory) {
  auto loaded = ttlstore::Store::open(directory / "loaded");
  std::ifstream in(directory / "snapshot", std::ios::binary);
  ttlstore::load(loaded, in);
  expect_entries(loaded, "the snapshot");

  if (!ttlstore::check(directory / "store").damage.empty()) throw std::runtime_error("corruption");
  auto store = ttlstore::Store::open(directory / "store");
  expect_entries(store, "the store");
  store.compact();
  expect_entries(store, "the compacted store");
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view command = argc == 3 ? argv[1] : "";
  if (command != "make" && command != "verify") throw std::invalid_argument("make|verify DIR");
  (command == "make" ? write_files : verify_files)(argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
