#include "fault/corruption/corruption.hpp"

#include <algorithm>
#include <array>

namespace ttlstore::test {
namespace {

constexpr std::array<std::string_view, 10> kCorruptionNames = {
    "flipped bit", "flipped byte", "zeroed sectors", "misplaced sectors", "truncated",
    "extended",    "missing",      "swapped",        "foreign",           "stale"};

std::string pick_file(const Files& files, std::string_view extension, TestRandom& random) {
  std::vector<std::string> names;
  for (const auto& file : files) {
    if (file.first.ends_with(extension)) names.push_back(file.first);
  }
  return names.empty() ? random.pick(files).first : random.pick(names);
}

// Uniform offsets would rarely hit a file or page header, and would often hit unused zeros.
std::size_t pick_offset(const std::string& bytes, TestRandom& random) {
  const std::size_t uniform = random.next_below(bytes.size());
  switch (random.next_below(8)) {
    case 0: return uniform;
    case 1: return uniform % 1100;
    case 2: return std::min(uniform / 4_KiB * 4_KiB + random.next_below(40), bytes.size() - 1);
    default: return std::min(bytes.find_first_not_of('\0', uniform), uniform | 4095) % bytes.size();
  }
}

}  // namespace

Corruption::Corruption(const ReferenceStore& reference, const ReferenceStore& other_store,
                       TestRandom& random)
    : kind(static_cast<Kind>(random.one_in(3) ? random.next_below(3)
                                              : random.next_below(kCorruptionNames.size()))),
      files(reference.files) {
  constexpr std::array<std::string_view, 8> kExtensions = {".mdb", ".mdb", ".mdb",      ".log",
                                                           ".log", ".log", ".manifest", ".spare"};
  const std::string_view extension = random.pick(kExtensions);
  const std::string name = corrupt_files.emplace_back(pick_file(files, extension, random));
  std::string& bytes = files[name];
  offset = pick_offset(bytes, random);
  const std::size_t sector = offset / 512 * 512;
  const std::size_t length =
      std::min<std::size_t>(512 << random.next_below(5), bytes.size() - sector);
  const auto copy_from = [&](const Files& others) {
    bytes = others.at(others.contains(name) ? name : pick_file(others, extension, random));
  };
  switch (kind) {
    case Kind::flipped_bit:
      bytes[offset] = static_cast<char>(bytes[offset] ^ 1 << random.next_below(8));
      break;
    case Kind::flipped_byte: bytes[offset] = static_cast<char>(~bytes[offset]); break;
    case Kind::zeroed_sectors: bytes.replace(offset = sector, length, length, '\0'); break;
    case Kind::misplaced_sectors:
      bytes.replace(offset = sector, length,
                    bytes.substr(random.next_below(bytes.size() / length) * length, length));
      break;
    case Kind::truncated:
      bytes.resize(offset = random.pick(std::array{offset, sector, 0UL}));
      break;
    case Kind::extended:
      bytes.append(random.one_in(2) ? 4_KiB : 1 + random.next_below(100), '\0');
      break;
    case Kind::missing: files.erase(name); break;
    case Kind::swapped:
      bytes.swap(files[corrupt_files.emplace_back(
          pick_file(files, random.one_in(2) ? extension : "", random))]);
      break;
    case Kind::foreign: copy_from(other_store.files); break;
    case Kind::stale: copy_from(random.pick(reference.earlier_files)); break;
  }
}

std::string_view Corruption::get_kind_name() const {
  return kCorruptionNames.at(static_cast<std::size_t>(kind));
}

bool Corruption::affects_file(std::string_view extension) const {
  return std::ranges::any_of(corrupt_files,
                             [&](const auto& name) { return name.ends_with(extension); });
}

}  // namespace ttlstore::test
