#include <sys/mman.h>

#include <map>
#include <set>

#include "base/random.hpp"
#include "hot/expiry_heap.hpp"
#include "hot/keyspace.hpp"
#include "support/fixture.hpp"

namespace ttlstore::test {
namespace {

TEST(PagePoolTest, PrefaultsNextRegionOnlyWithinLimit) {
  for (const std::size_t max_bytes : {8_MiB, 10_MiB}) {
    int growth_count = 0;
    hot::PagePool pool(128_KiB, [&] { ++growth_count; });
    std::vector<hot::PagePool::Page> pages;
    while (pages.size() < 8_MiB / 128_KiB) pages.push_back(pool.allocate());
    EXPECT_EQ(growth_count, 1);
    pool.prefault_region(max_bytes);
    const hot::PagePool::Page page = pool.allocate();
    unsigned char residency = 0;
    ASSERT_EQ(::mincore(page.get(), 1, &residency), 0);
    EXPECT_EQ(residency & 1, max_bytes == 10_MiB ? 1 : 0);
  }
}

TEST(HashTableTest, GrowsOneBucketPerInsertAndShrinksWhenSparse) {
  hot::PagePool pool(8_KiB);
  hot::HashTable table(pool);
  const auto compute_hash = [](hot::Ref ref) { return static_cast<Hash>(mix64(ref)); };
  constexpr hot::Ref kCount = 50'000;
  for (hot::Ref ref = 1; ref <= kCount; ++ref) {
    const std::size_t before = table.get_memory_usage();
    table.insert({compute_hash(ref), ref});
    ASSERT_LE(table.get_memory_usage() - before, 8_KiB);
  }
  for (hot::Ref ref = 1; ref <= kCount; ++ref) {
    hot::Slot* slot = table.find(compute_hash(ref), [&](hot::Ref found) { return found == ref; });
    ASSERT_NE(slot, nullptr);
    table.erase(slot);
    table.shrink_if_sparse();
  }
  EXPECT_LE(table.get_memory_usage(), 8_KiB);
}

TEST(HashTableTest, PrefetcherLocatesSlotsAfterSplits) {
  for (const std::size_t page_size : {256, 8192}) {
    hot::PagePool pool(page_size);
    hot::HashTable table(pool);
    EXPECT_EQ(table.get_prefetcher().locate_slot(0), nullptr);
    const auto count = static_cast<hot::Ref>(page_size * 4);
    for (hot::Ref ref = 1; ref <= count; ++ref) table.insert({static_cast<Hash>(mix64(ref)), ref});
    std::size_t exact_count = 0;
    for (hot::Ref ref = 1; ref <= count; ++ref) {
      const auto hash = static_cast<Hash>(mix64(ref));
      const auto* slot = reinterpret_cast<const char*>(
          table.find(hash, [&](hot::Ref found) { return found == ref; }));
      const std::ptrdiff_t offset = table.get_prefetcher().locate_slot(hash) - slot;
      ASSERT_LT(std::abs(offset), page_size);
      exact_count += offset >= 0 && offset < 8 ? 1 : 0;
    }
    EXPECT_GT(exact_count, count / 2);  // Collisions have displaced the others.
  }
}

TEST(HashTableTest, SplitsEarlyButStaysSmallForSortedHashes) {
  hot::PagePool pool(8_KiB);
  hot::HashTable ordered(pool);
  hot::HashTable random_order(pool);
  constexpr hot::Ref kCount = 20'000;
  constexpr Hash kStride = UINT32_MAX / kCount;
  for (hot::Ref ref = 1; ref <= kCount; ++ref) {
    random_order.insert({static_cast<Hash>(mix64(ref)), ref});
    ordered.insert({ref * kStride, ref});
    // In a single bucket, these would all have their home index in the first few slots.
    if (ref == 200) {
      EXPECT_GE(ordered.get_memory_usage(), 4 * random_order.get_memory_usage());
    }
  }
  for (hot::Ref ref = 1; ref <= kCount; ++ref) {
    ASSERT_NE(ordered.find(ref * kStride, [&](hot::Ref found) { return found == ref; }), nullptr);
  }
  EXPECT_LE(ordered.get_memory_usage(), 2 * random_order.get_memory_usage());
}

TEST(HashTableTest, BoundsRebuildsWhenErasingFromNarrowHashRange) {
  hot::PagePool pool(8_KiB);
  hot::HashTable table(pool);
  const auto find_slot = [&](hot::Ref ref) {
    return table.find(ref * 4096, [&](hot::Ref found) { return found == ref; });
  };
  constexpr hot::Ref kCount = 2000;
  for (hot::Ref ref = 1; ref <= kCount; ++ref) table.insert({ref * 4096, ref});
  int rebuild_count = 0;
  for (hot::Ref ref = kCount; ref > 1; --ref) {
    table.erase(find_slot(ref));
    const hot::Slot* before = find_slot(1);
    table.shrink_if_sparse();
    if (find_slot(1) != before) ++rebuild_count;
  }
  EXPECT_LE(rebuild_count, 11);  // Once for each halving.
  EXPECT_EQ(table.get_memory_usage(), 8_KiB);
}

TEST(HashTableTest, VisitsExactlyTheRequestedRange) {
  hot::PagePool pool(256);
  hot::HashTable table(pool);
  Random random(1);
  std::multiset<Hash> hashes;
  for (hot::Ref ref = 1; ref <= 2000; ++ref) {
    const auto hash = static_cast<Hash>(random.next()) | 0xfffff;  // Many are equal.
    table.insert({hash, ref});
    hashes.insert(hash);
  }
  for (int trial = 0; trial < 500; ++trial) {
    const HashRange range = make_range_from(static_cast<Hash>(random.next()), trial, 2000);
    std::multiset<Hash> visited;
    table.visit(range, [&](const hot::Slot& slot) { visited.insert(slot.hash); });
    ASSERT_EQ(visited,
              std::multiset(hashes.lower_bound(range.first), hashes.upper_bound(range.last)));
  }
}

TEST(KeyspaceTest, CompactionKeepsEntriesAndReclaimsFragmentedBytes) {
  hot::PagePool pool(4_KiB);
  const KeyHasher hasher(1);
  hot::Keyspace keyspace(pool, hasher);
  std::map<std::string, std::string> expected;
  Random random(2);
  for (int step = 0; step < 10'000; ++step) {
    const std::string key = make_key(random.next() % 1000);
    const std::string& value = expected[key] = make_random_bytes(step, random.next() % 200);
    keyspace.put(hasher(key), keyspace.find(hasher(key)),
                 {.value_size = static_cast<std::uint32_t>(value.size())}, value);
  }
  ASSERT_GT(keyspace.get_fragmented_bytes(), keyspace.get_memory_usage() / 2);
  for (int page = 0; page < 300; ++page) keyspace.compact();
  EXPECT_LT(keyspace.get_fragmented_bytes(), keyspace.get_memory_usage() / 16);
  for (const auto& [key, value] : expected) {
    ASSERT_EQ(keyspace[*keyspace.find(hasher(key))].get_value(), value);
  }
}

TEST(ExpiryHeapTest, YieldsEntriesInDeadlineOrder) {
  hot::PagePool pool(256);
  hot::ExpiryHeap heap(pool);
  Random random(3);
  std::multiset<UnixMillis> deadlines;
  for (Hash hash = 0; hash < 1000; ++hash)
    heap.push({*deadlines.insert(random.next() % 500), hash});
  for (const UnixMillis deadline : deadlines) {
    ASSERT_EQ(heap.get_earliest().deadline, deadline);
    heap.replace_earliest({kNever, 0});
  }
  EXPECT_EQ(heap.get_earliest().deadline, kNever);
}

TEST(ExpiryHeapTest, KeepsEarliestDeadlineUnderRandomOperations) {
  hot::PagePool pool(256);
  hot::ExpiryHeap heap(pool);
  Random random(4);
  std::multiset<UnixMillis> deadlines;
  for (int step = 0; step < 20'000; ++step) {
    const UnixMillis deadline = random.next() % 100'000;
    const std::uint64_t choice = deadlines.empty() ? 0 : random.next() % 16;
    if (choice < 9) {
      heap.push({*deadlines.insert(deadline), 0});
    } else if (choice < 15) {
      deadlines.erase(deadlines.find(heap.pop_back().deadline));
    } else {
      deadlines.erase(deadlines.begin());
      heap.replace_earliest({*deadlines.insert(deadline), 0});
    }
    ASSERT_EQ(heap.get_earliest().deadline, deadlines.empty() ? kNever : *deadlines.begin());
  }
}

}  // namespace

}  // namespace ttlstore::test
