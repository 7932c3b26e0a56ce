// A key's metadata, tags and stale_for. Every file and both tiers hold them in one encoding, which
// docs/formats.md describes, and which is empty for a key that has none of them.
#pragma once

#include <compare>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ttlstore/options.hpp>

#include "base/hash.hpp"
#include "base/time.hpp"

namespace ttlstore {

// An entry of the attribute index: a key with this `hash` may have a tag, or may become stale.
struct IndexEntry {
  static constexpr std::uint64_t kFirstTagTerm = std::uint64_t{1} << 63;
  static constexpr std::size_t kEncodedBytes = sizeof(std::uint64_t) + sizeof(Hash);

  std::uint64_t term = 0;  // The key's deadline, or from kFirstTagTerm on the hash of a tag.
  Hash hash = 0;

  auto operator<=>(const IndexEntry&) const = default;
};

[[nodiscard]] inline std::uint64_t compute_tag_term(std::string_view tag) {
  return compute_checksum(tag) | IndexEntry::kFirstTagTerm;
}

// A view of encoded attributes. Malformed bytes read as some other attributes.
class Attributes {
 public:
  static constexpr std::size_t kMaxBytes =
      max_metadata_size + max_tag_count * (max_tag_size + 2) + 16;

  Attributes() = default;
  explicit Attributes(std::string_view bytes) : bytes_(bytes) {}

  // `fields` is a public structure with the members `metadata`, `tags` and `stale_for`. Throws if
  // one of them exceeds its limit.
  [[nodiscard]] static std::string encode(const auto& fields) {
    if (fields.metadata.empty() && fields.tags.empty() && fields.stale_for.count() == 0) return {};
    return encode(fields.metadata, fields.tags, fields.stale_for.count());
  }

  void decode_into(auto& fields) const {
    if (bytes_.empty()) return;
    fields.metadata = get_metadata();
    fields.tags = get_tags();
    fields.stale_for = std::chrono::milliseconds(get_stale_for());
  }

  [[nodiscard]] std::string replace_metadata(std::string_view metadata) const;

  explicit operator bool() const { return !bytes_.empty(); }
  bool operator==(const Attributes&) const = default;

  [[nodiscard]] std::string_view get_bytes() const { return bytes_; }
  [[nodiscard]] std::string_view get_metadata() const;
  [[nodiscard]] std::vector<std::string> get_tags() const;
  [[nodiscard]] bool has_tag(std::string_view tag) const;
  [[nodiscard]] std::uint64_t get_stale_for() const;

  // Returns when the DEL of a key with `deadline` is due. From its deadline until then it is stale.
  [[nodiscard]] UnixMillis get_removal_time(UnixMillis deadline) const {
    if (bytes_.empty() || deadline == kNever) return deadline;
    return std::min<UnixMillis>(deadline + get_stale_for(), INT64_MAX);
  }

  // Returns an upper bound on the bytes that they take in a table, with their index entries.
  [[nodiscard]] std::uint32_t get_stored_size() const {
    return bytes_.empty() ? 0 : compute_stored_size();
  }

  // Visits the IndexEntry terms of a key with `deadline`.
  void for_each_term(UnixMillis deadline, const std::function<void(std::uint64_t)>& visitor) const;

 private:
  [[nodiscard]] static std::string encode(std::string_view metadata,
                                          std::span<const std::string> tags,
                                          std::int64_t stale_for);
  void for_each_tag(const std::function<void(std::string_view)>& visitor) const;
  [[nodiscard]] std::uint32_t compute_stored_size() const;

  std::string_view bytes_;
};

// What a key has beside its value.
struct KeyProperties {
  UnixMillis deadline = kNever;
  Attributes attributes{};

  [[nodiscard]] UnixMillis get_removal_time() const {
    return attributes.get_removal_time(deadline);
  }
};

// `fields` is as for Attributes::decode_into(), and also has a `deadline`.
template <class Fields>
[[nodiscard]] Fields add_properties(Fields fields, const KeyProperties& properties) {
  fields.deadline = to_time_point(properties.deadline);
  properties.attributes.decode_into(fields);
  return fields;
}

// Throws Errc::too_large if `size` exceeds `limit`. `unit` is plural.
void check_limit(const char* what, std::size_t size, const char* unit, std::size_t limit);

}  // namespace ttlstore
