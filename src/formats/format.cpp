#include "formats/format.hpp"

#include <algorithm>
#include <format>
#include <string>

#include <ttlstore/error.hpp>
#include <ttlstore/snapshot.hpp>

#include "base/text.hpp"
#include "codec/rdb_reader.hpp"
#include "codec/unicode.hpp"
#include "commands/command_groups.hpp"

namespace ttlstore::formats {
namespace {

using namespace std::string_view_literals;

struct InputEncoding {
  std::string_view magic;
  const char* name;
  const char* decode_command;
};

// UTF-32's mark starts with UTF-16's, so it comes first.
constexpr InputEncoding kInputEncodings[] = {
    {"\x1f\x8b", "compressed with gzip", "gzip -dc"},
    {"\x28\xb5\x2f\xfd", "compressed with zstd", "zstd -dc"},
    {"\xfd\x37zXZ", "compressed with xz", "xz -dc"},
    {"BZh", "compressed with bzip2", "bzip2 -dc"},
    {"\x04\x22\x4d\x18", "compressed with lz4", "lz4 -dc"},
    {"VCS\x01\x01", "an RDB that Valkey compressed with lz4", "tail -c +8 | lz4 -dc"},
    {"PK\x03\x04", "a ZIP archive", "funzip"},
    {"\xff\xfe\0\0"sv, "UTF-32", "iconv -f UTF-32 -t UTF-8"},
    {"\0\0\xfe\xff"sv, "UTF-32", "iconv -f UTF-32 -t UTF-8"},
    {"\xff\xfe", "UTF-16", "iconv -f UTF-16 -t UTF-8"},
    {"\xfe\xff", "UTF-16", "iconv -f UTF-16 -t UTF-8"},
    {"{\0"sv, "UTF-16", "iconv -f UTF-16LE -t UTF-8"},
    {"\0{"sv, "UTF-16", "iconv -f UTF-16BE -t UTF-8"},
};

}  // namespace

std::optional<Format> parse_format(std::string_view name) {
  if (name == "snapshot") return Format::snapshot;
  if (name == "jsonl") return Format::jsonl;
  if (name == "rdb") return Format::rdb;
  if (name == "resp" || name == "aof") return Format::resp;
  return std::nullopt;
}

std::optional<Format> detect_format_by_extension(const std::filesystem::path& file) {
  const std::string extension = to_upper(file.extension().string());
  if (extension == ".JSONL" || extension == ".NDJSON" || extension == ".JSON") return Format::jsonl;
  if (extension == ".RDB") return Format::rdb;
  if (extension == ".RESP" || extension == ".AOF") return Format::resp;
  return std::nullopt;
}

std::optional<Format> detect_format_by_content(std::string_view head) {
  if (head.starts_with(snapshot_magic)) return Format::snapshot;
  if (has_rdb_magic(head)) return is_aof_preamble(head) ? Format::resp : Format::rdb;

  constexpr std::string_view kSpace = " \t\r\n";
  const bool may_continue = head.size() == kFormatProbeBytes;
  if (head.starts_with(kByteOrderMark)) head.remove_prefix(kByteOrderMark.size());
  head.remove_prefix(std::min(head.find_first_not_of(kSpace), head.size()));
  if (head.starts_with('{') || (head.empty() && may_continue)) return Format::jsonl;
  if (head.starts_with('[')) {
    throw Error(Errc::bad_input,
                "the input is a JSON array, not JSON Lines; pipe it through jq -c '.[]'");
  }
  const std::string name = to_upper(head.substr(0, head.find_first_of(kSpace)));
  const bool is_command = find_string_command(name) != nullptr || name == "SELECT" ||
                          name == "MULTI" || name.starts_with("FLUSH");
  if (head.starts_with('*') || head.starts_with('#') || is_command) return Format::resp;
  return std::nullopt;
}

void reject_encoded_input(std::string_view head) {
  for (const InputEncoding& encoding : kInputEncodings) {
    if (!head.starts_with(encoding.magic)) continue;
    throw Error(Errc::bad_input, std::format("the input is {}; pipe it through {}", encoding.name,
                                             encoding.decode_command));
  }
}

}  // namespace ttlstore::formats
