#include "base/attributes.hpp"

#include <ttlstore/error.hpp>

#include "base/coding.hpp"

namespace ttlstore {
namespace {

struct AttributeFields {
  explicit AttributeFields(std::string_view bytes) {
    ByteReader reader(bytes);
    stale_for = reader.read_varint() & INT64_MAX;
    tags = reader.read_bytes(reader.read_varint());
    metadata = reader.get_remaining();
  }

  std::uint64_t stale_for;
  std::string_view tags;
  std::string_view metadata;
};

}  // namespace

void check_limit(const char* what, std::size_t size, const char* unit, std::size_t limit) {
  if (size <= limit) return;
  throw Error(Errc::too_large, std::string(what) + " has " + std::to_string(size) + " " + unit +
                                   ", and the limit is " + std::to_string(limit));
}

std::string Attributes::encode(std::string_view metadata, std::span<const std::string> tags,
                               std::int64_t stale_for) {
  check_limit("the metadata", metadata.size(), "bytes", max_metadata_size);
  check_limit("the key", tags.size(), "tags", max_tag_count);
  if (stale_for < 0) {
    throw Error(Errc::invalid_argument,
                "stale_for is " + std::to_string(stale_for) + " ms, and must be 0 or more");
  }
  std::string encoded_tags;
  for (const std::string& tag : tags) {
    check_limit("a tag", tag.size(), "bytes", max_tag_size);
    append_varint(encoded_tags, tag.size());
    encoded_tags += tag;
  }
  std::string bytes;
  if (metadata.empty() && tags.empty() && stale_for == 0) return bytes;
  append_varint(bytes, stale_for);
  append_varint(bytes, encoded_tags.size());
  return std::move(bytes.append(encoded_tags).append(metadata));
}

std::string Attributes::replace_metadata(std::string_view metadata) const {
  return encode(metadata, get_tags(), static_cast<std::int64_t>(get_stale_for()));
}

std::string_view Attributes::get_metadata() const { return AttributeFields(bytes_).metadata; }

std::uint64_t Attributes::get_stale_for() const { return AttributeFields(bytes_).stale_for; }

void Attributes::for_each_tag(const std::function<void(std::string_view)>& visitor) const {
  ByteReader tags(AttributeFields(bytes_).tags);
  for (std::size_t count = 0; count < max_tag_count && !tags.is_at_end(); ++count)
    visitor(tags.read_bytes(tags.read_varint()));
}

std::vector<std::string> Attributes::get_tags() const {
  std::vector<std::string> tags;
  for_each_tag([&](std::string_view tag) { tags.emplace_back(tag); });
  return tags;
}

bool Attributes::has_tag(std::string_view tag) const {
  bool is_found = false;
  for_each_tag([&](std::string_view each) { is_found = is_found || each == tag; });
  return is_found;
}

void Attributes::for_each_term(UnixMillis deadline,
                               const std::function<void(std::uint64_t)>& visitor) const {
  if (get_removal_time(deadline) != deadline) visitor(deadline);
  for_each_tag([&](std::string_view tag) { visitor(compute_tag_term(tag)); });
}

std::uint32_t Attributes::compute_stored_size() const {
  constexpr std::size_t kMaxSizeFieldBytes = 3;
  std::size_t term_count = get_stale_for() > 0 ? 1 : 0;
  for_each_tag([&](std::string_view) { ++term_count; });
  return static_cast<std::uint32_t>(kMaxSizeFieldBytes + bytes_.size() +
                                    term_count * IndexEntry::kEncodedBytes);
}

}  // namespace ttlstore
