#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ttlstore/expiry.hpp>

namespace ttlstore {

namespace store {
class Engine;
class Transaction;
}  // namespace store

enum class When : std::uint8_t { always, absent, present };

struct SetOptions {
  When when = When::always;      // Redis's NX is `absent`, and XX is `present`.
  bool return_previous = false;  // Redis's GET.

  // The key's attributes, which replace its earlier ones. If none of the three is set and the
  // expiry is `keep`, the earlier ones remain.
  std::string_view metadata{};      // Up to max_metadata_size bytes beside the value.
  std::vector<std::string> tags{};  // For erase_by_tag(): max_tag_count of max_tag_size bytes.
  std::chrono::milliseconds stale_for{};  // How long after its deadline get_stale() finds the key.
};

struct SetResult {
  bool applied = false;                   // False if the condition was not met.
  std::optional<std::string> previous{};  // With `return_previous`, even if not applied.

  explicit operator bool() const { return applied; }
};

// Redis's EXPIRE flags. `nx` combines with no other, nor `gt` with `lt`.
struct ExpireOptions {
  bool nx = false;  // Only if the key has no deadline.
  bool xx = false;  // Only if it has one.
  bool gt = false;  // Only to a later deadline; having none counts as the latest.
  bool lt = false;  // Only to an earlier one.
};

struct Item {
  std::string value;
  std::optional<TimePoint> deadline;
  std::string metadata{};

  bool operator==(const Item&) const = default;
};

// Whether a read finds a key that is past its deadline, but within its `stale_for`.
enum class Stale : std::uint8_t { exclude, include };

struct ItemInfo {
  std::uint64_t value_size = 0;
  std::optional<TimePoint> deadline{};
  std::string metadata{};
  std::vector<std::string> tags{};
  std::chrono::milliseconds stale_for{};
  bool is_stale = false;

  bool operator==(const ItemInfo&) const = default;
};

// The commands of Store and Batch. Each one for a single key is atomic, and treats an expired key
// as absent. Misses and unmet conditions are return values; failures throw Error. A write that
// throws has changed nothing, unless its sync failed.
class Commands {
 public:
  SetResult set(std::string_view key, std::string_view value, Expiry expiry = never,
                const SetOptions& options = {});

  // Sets the key only if it holds `expected`, where std::nullopt expects it to be absent. This and
  // increment() keep its attributes.
  bool compare_and_set(std::string_view key, std::optional<std::string_view> expected,
                       std::string_view value, Expiry expiry = keep);

  // Adds to a decimal 64-bit integer, keeping its deadline, and returns the sum. An absent key
  // counts as 0 and gets `expiry_if_new`.
  std::int64_t increment(std::string_view key, std::int64_t amount = 1,
                         Expiry expiry_if_new = never);

  [[nodiscard]] std::optional<std::string> get(std::string_view key);

  // Reuses the buffer of `value`, and leaves it unchanged on a miss.
  [[nodiscard]] bool get_into(std::string_view key, std::string& value);

  [[nodiscard]] std::optional<Item> get_with_deadline(std::string_view key);

  // Like get_with_deadline(), but also returns a stale key, whose deadline has passed.
  [[nodiscard]] std::optional<Item> get_stale(std::string_view key);

  // Reads no value, and counts no access.
  [[nodiscard]] std::optional<ItemInfo> get_info(std::string_view key,
                                                 Stale stale = Stale::exclude);

  // Replaces the metadata and the deadline, without rewriting the value. It also renews a stale
  // key. False if the key is neither present nor stale.
  bool set_metadata(std::string_view key, std::string_view metadata, Expiry expiry = keep);

  // Returns up to `length` bytes of the value from `offset`, and reads little more than those.
  [[nodiscard]] std::optional<std::string> get_range(std::string_view key, std::uint64_t offset,
                                                     std::uint64_t length);

  // Redis's GETEX and GETDEL.
  std::optional<std::string> get_and_renew(std::string_view key, Expiry expiry);
  std::optional<std::string> get_and_erase(std::string_view key);

  [[nodiscard]] bool contains(std::string_view key);

  // True if the key was present. It also removes a stale key.
  bool erase(std::string_view key);

  // Erases the keys that have `tag`, and returns how many were present or stale. Outside a batch it
  // works in small batches. No get_or_compute() with that tag that began earlier stores its result.
  std::uint64_t erase_by_tag(std::string_view tag);

  // True if the key was present and the conditions held.
  bool expire(std::string_view key, Expiry expiry, ExpireOptions options = {});

  // Removes the key's deadline. True if it had one.
  bool persist(std::string_view key);

  [[nodiscard]] Ttl ttl(std::string_view key);

 protected:
  Commands(store::Engine* engine, store::Transaction* transaction)
      : engine_(engine), transaction_(transaction) {}
  Commands(const Commands&) = default;
  Commands& operator=(const Commands&) = default;
  ~Commands() = default;

  [[nodiscard]] store::Engine& engine() const;

  store::Engine* engine_;  // Null once moved from.

 private:
  store::Transaction* transaction_;  // Null outside a batch.
};

}  // namespace ttlstore
