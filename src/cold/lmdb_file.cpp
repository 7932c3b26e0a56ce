// The layouts are those of MDB_page, MDB_node and MDB_meta in LMDB's data format 1, on a 64-bit
// machine. The writer reads every file back through here before it is used.
#include "cold/lmdb_file.hpp"

#include <algorithm>
#include <bit>
#include <string>

#include "base/coding.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/prefetch.hpp"

namespace ttlstore::cold {
namespace {

constexpr std::size_t kPageHeaderBytes = 16;
constexpr std::size_t kPageFlagsOffset = 10;
constexpr std::size_t kPageLowerOffset = 12;  // Holds the end of the node offset array.
constexpr std::uint16_t kBranchPage = 1;
constexpr std::uint16_t kLeafPage = 2;

constexpr std::size_t kNodeHeaderBytes = 8;
constexpr std::uint16_t kBigData = 1;

constexpr std::size_t kMetaRootOffset = kPageHeaderBytes + 112;
constexpr std::size_t kMetaTransactionOffset = kPageHeaderBytes + 128;

constexpr int kMaxPagesPerSeek = 32;

[[noreturn]] void throw_item_error(const std::filesystem::path& path, const char* problem,
                                   ItemId id) {
  throw make_corruption_error(path, std::string(problem) + ": section '" + id.section +
                                        "', number " + std::to_string(id.number));
}

}  // namespace

struct LmdbFile::Node {
  std::uint64_t key = 0;
  std::uint32_t low = 0;  // In a leaf, the data's size and flags. In a branch, the child's number.
  std::uint16_t high = 0;
  std::string_view rest{};  // The page's bytes after the key.

  [[nodiscard]] std::uint64_t get_child_page() const { return std::uint64_t{high} << 32 | low; }
};

// A bounds-checked view of a page. Out-of-bounds fields read as empty or zero.
class LmdbFile::Page {
 public:
  explicit Page(std::string_view bytes) : bytes_(bytes) {
    if (bytes.size() < kPageHeaderBytes) return;
    flags_ = decode_fixed<std::uint16_t>(&bytes[kPageFlagsOffset]);
    const std::size_t lower = decode_fixed<std::uint16_t>(&bytes[kPageLowerOffset]);
    size_ = (std::clamp(lower, kPageHeaderBytes, bytes.size()) - kPageHeaderBytes) / 2;
  }

  [[nodiscard]] bool has_type(std::uint16_t kind) const { return flags_ == kind && size_ > 0; }
  [[nodiscard]] std::size_t size() const { return size_; }

  [[nodiscard]] Node operator[](std::size_t index) const {
    constexpr std::size_t kFixedBytes = kNodeHeaderBytes + kItemKeyBytes;
    const std::size_t offset = get_node_offset(index);
    if (offset + kNodeHeaderBytes > bytes_.size()) return {};
    const char* start = &bytes_[offset];
    Node node{.low = decode_fixed<std::uint32_t>(start),
              .high = decode_fixed<std::uint16_t>(start + 4)};
    // The first node of a branch may have no key.
    if (offset + kFixedBytes > bytes_.size()) return node;
    const char* encoded = start + kNodeHeaderBytes;
    node.key = ItemId{encoded[0], std::byteswap(decode_fixed<std::uint32_t>(encoded + 1))}.to_key();
    node.rest = bytes_.substr(offset + kFixedBytes);
    return node;
  }

  // Also prefetches the start of the preceding node, which is adjacent and which a search reads.
  void prefetch_node(std::size_t index) const {
    prefetch(bytes_.data() + get_node_offset(index),
             std::min(bytes_.size() / size_, kItemPageBytes) + kCacheLineBytes);
  }

  // Returns the first index from `first` with a key of at least `key`. Probes `estimate` first.
  [[nodiscard]] std::size_t lower_bound(std::size_t first, std::uint64_t key,
                                        std::optional<std::size_t> estimate = {}) const {
    int probes_near_estimate = estimate ? 4 : 0;
    for (std::size_t last = size_; first < last;) {
      const std::size_t middle =
          probes_near_estimate-- > 0 ? std::clamp(*estimate, first, last - 1) : (first + last) / 2;
      if ((*this)[middle].key < key) {
        first = middle + 1;
      } else {
        last = middle;
      }
    }
    return first;
  }

 private:
  [[nodiscard]] std::size_t get_node_offset(std::size_t index) const {
    return decode_fixed<std::uint16_t>(&bytes_[kPageHeaderBytes + 2 * index]);
  }

  std::string_view bytes_;
  std::uint16_t flags_ = 0;
  std::size_t size_ = 0;
};

std::uint64_t LmdbFile::find_root(std::string_view contents, std::uint64_t page_bytes) {
  const auto read_field = [&](std::uint64_t page, std::size_t offset) {
    return ByteReader(contents.substr(page * page_bytes + offset)).read_fixed<std::uint64_t>();
  };
  return read_field(
      read_field(1, kMetaTransactionOffset) > read_field(0, kMetaTransactionOffset) ? 1 : 0,
      kMetaRootOffset);
}

std::optional<LmdbFile::Node> LmdbFile::seek_node(std::uint64_t key) const {
  std::uint64_t number = metadata_.root_page;
  std::uint64_t next_subtree = 0;  // The nearest subtree to the right. Page 0 is never in the tree.
  std::uint64_t min_key = 0;       // The page's subtree has keys in [min_key, end_key).
  std::uint64_t end_key = (key | UINT32_MAX) + 1;
  for (int step = 0; step < kMaxPagesPerSeek; ++step) {
    const std::string_view bytes = get_bytes_at(number, metadata_.page_bytes);
    prefetch(bytes.data(), 6 * kCacheLineBytes);  // The node offset array.
    // Numbers are uniform within a section, so interpolation avoids most cache misses. Appended
    // nodes fill a page from its end, so their position can be estimated before the header arrives.
    const bool can_estimate = min_key >> 32 == key >> 32 && min_key <= key && key < end_key;
    const auto interpolate = [&](std::size_t count) {
      return (key - min_key) * count / (end_key - min_key);
    };
    if (can_estimate && bytes.size() == kItemPageBytes) {
      constexpr std::size_t kBlockBytes = kItemPageBytes / 4;
      prefetch(&bytes[kBlockBytes * (3 - interpolate(4))], kBlockBytes);
    }
    const Page page(bytes);
    std::optional<std::size_t> estimate;
    if (can_estimate) estimate = interpolate(page.size());
    if (page.has_type(kBranchPage)) {
      const std::size_t after = page.lower_bound(1, key + 1, estimate);
      if (after > 1) min_key = page[after - 1].key;
      if (after < page.size()) {
        next_subtree = page[after].get_child_page();
        end_key = page[after].key;
      }
      number = page[after - 1].get_child_page();
    } else if (page.has_type(kLeafPage)) {
      if (estimate) page.prefetch_node(*estimate);
      const std::size_t index = page.lower_bound(0, key, estimate);
      if (index < page.size()) return page[index];
      number = std::exchange(next_subtree, 0);
    } else {
      break;
    }
  }
  return std::nullopt;
}

std::optional<std::string_view> LmdbFile::read_payload(const Node& node) const {
  std::string_view bytes = node.rest.substr(0, node.low);
  if ((node.high & kBigData) != 0) {
    bytes = get_bytes_at(ByteReader(node.rest).read_fixed<std::uint64_t>(),
                         kPageHeaderBytes + node.low);
    bytes.remove_prefix(std::min(kPageHeaderBytes, bytes.size()));
  }
  if (bytes.size() != node.low) return std::nullopt;
  // Kernel read-ahead is disabled for this mapping, to keep small lookups cheap.
  if (bytes.size() > 8 * kItemPageBytes) read_ahead(bytes.data(), bytes.size());
  prefetch(bytes.data(), std::min(bytes.size(), kItemPageBytes));
  return strip_checksum(bytes, metadata_.salt ^ node.key);
}

LmdbFile::Item LmdbFile::seek(ItemId id) const {
  const auto is_in_section = [&](std::uint64_t key) { return key >> 32 == id.to_key() >> 32; };
  if (salvaged_items_) {
    const auto found = salvaged_items_->lower_bound(id.to_key());
    if (found != salvaged_items_->end() && is_in_section(found->first)) {
      return {static_cast<std::uint32_t>(found->first), found->second};
    }
  } else if (const std::optional<Node> node = seek_node(id.to_key());
             node && is_in_section(node->key)) {
    const std::optional<std::string_view> payload = read_payload(*node);
    if (!payload) throw_item_error(path_, "item checksum mismatch", id);
    return {static_cast<std::uint32_t>(node->key), *payload};
  }
  throw_item_error(path_, "item not found", id);
}

std::string_view LmdbFile::get(ItemId id) const {
  const Item item = seek(id);
  if (item.number != id.number) throw_item_error(path_, "item not found", id);
  return item.payload;
}

void LmdbFile::salvage() {
  salvaged_items_.emplace();
  if (metadata_.page_bytes < kItemPageBytes) return;
  for (std::uint64_t number = 0; number < mapping_.size() / metadata_.page_bytes; ++number) {
    const Page page(get_bytes_at(number, metadata_.page_bytes));
    for (std::size_t index = 0; page.has_type(kLeafPage) && index < page.size(); ++index) {
      const Node node = page[index];
      if (salvaged_items_->contains(node.key)) continue;  // A commit leaves old copies of leaves.
      if (const auto payload = read_payload(node)) salvaged_items_->emplace(node.key, *payload);
    }
  }
}

}  // namespace ttlstore::cold
