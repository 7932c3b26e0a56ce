#include "formats/export.hpp"

#include <array>
#include <format>
#include <ostream>
#include <utility>

#include <ttlstore/error.hpp>
#include <ttlstore/options.hpp>

#include "codec/crc64.hpp"
#include "codec/json_text.hpp"
#include "codec/rdb_writer.hpp"
#include "codec/resp.hpp"
#include "formats/dump_markers.hpp"
#include "snapshot/snapshot_scanner.hpp"

namespace ttlstore::formats {
namespace {

constexpr std::size_t kExportBlockBytes = 256_KiB;

constexpr std::string_view kJsonlEntryEnd = "}\n";

// Writes the output buffer and empties it.
using FlushBlock = std::function<void()>;

void append_jsonl_entry(std::string& out, const Entry& entry, const FlushBlock& flush) {
  out += '{';
  append_json_entry(out, entry, flush);
  out += kJsonlEntryEnd;
}

// Adds a member to the entry at the end of `out`.
void append_jsonl_marker(std::string& out, std::string_view name, std::string_view json_text) {
  out.resize(out.size() - kJsonlEntryEnd.size());
  append_json_member(out, name, json_text);
  out += kJsonlEntryEnd;
}

// Uses one command, so that truncation cannot separate a key from its deadline. `append_value`
// appends `value_size` bytes.
void append_resp_entry(std::string& out, const Entry& entry, std::uint64_t value_size,
                       const auto& append_value) {
  const auto append_size = [&](std::uint64_t size) {
    out.append("\r\n$").append(std::to_string(size)).append("\r\n");
  };
  const auto append_argument = [&](std::string_view argument) {
    append_size(argument.size());
    out += argument;
  };
  out += entry.deadline ? "*5" : "*3";
  append_argument("SET");
  append_argument(entry.key);
  append_size(value_size);
  append_value();
  if (entry.deadline) {
    append_argument("PXAT");
    append_argument(std::to_string(entry.deadline->time_since_epoch().count()));
  }
  out += "\r\n";
}

void append_entry(std::string& out, Format format, const Entry& entry, const FlushBlock& flush) {
  if (format == Format::rdb) return append_rdb_entry(out, entry);
  if (format == Format::jsonl) return append_jsonl_entry(out, entry, flush);
  append_resp_entry(out, entry, entry.value.size(), [&] { out += entry.value; });
}

// `value` replaces the value of `entry`.
void append_large_entry(std::string& out, Format format, Entry entry, snapshot::ValueStream& value,
                        const FlushBlock& flush) {
  snapshot::check_exportable_size(value.size(), format == Format::rdb     ? "RDB"
                                                : format == Format::jsonl ? "JSON Lines"
                                                                          : "RESP");
  const auto append_value = [&] {
    value.for_each_piece([&](std::string_view piece) {
      flush();
      out += piece;
    });
  };
  if (format == Format::resp) return append_resp_entry(out, entry, value.size(), append_value);
  if (format == Format::rdb) {
    append_rdb_entry_start(out, entry, static_cast<std::uint32_t>(value.size()));
    return append_value();
  }
  // The member's name depends on whether the whole value is UTF-8, so this needs one copy.
  const snapshot::ContiguousValue contiguous(value);
  entry.value = contiguous.view();
  append_jsonl_entry(out, entry, flush);
}

void append_resp_marker(std::string& out, std::string_view message) {
  append_command(out, std::array<std::string_view, 2>{"ECHO", message});
}

void write_block(std::ostream& out, std::string& block) {
  if (!out.write(block.data(), std::ssize(block)).flush()) {
    throw Error(std::make_error_code(std::errc::io_error), "cannot write the output");
  }
  block.clear();
}

}  // namespace

ExportResult export_snapshot(Snapshot& snapshot, Format format, std::ostream& out) {
  if (format == Format::snapshot) return {snapshot.write(out)};

  const bool is_rdb = format == Format::rdb;
  std::string block;
  std::uint64_t checksum = 0;
  if (is_rdb) append_rdb_header(block, snapshot.info().taken_at, snapshot.size());
  if (format == Format::resp) append_resp_marker(block, kRespStartMarker);
  bool needs_start_member = format == Format::jsonl;
  const FlushBlock flush = [&] {
    if (is_rdb) checksum = compute_crc64(block, checksum);
    write_block(out, block);
  };
  ExportResult result;
  const UnixMillis taken_at = snapshot.info().taken_at.time_since_epoch().count();
  const auto export_entry = [&](const KeyProperties& properties, const auto& append) {
    if (format != Format::jsonl && properties.attributes) {
      const bool is_stale = is_expired(properties.deadline, taken_at);
      ++(is_stale ? result.stale_count : result.stripped_count);
      if (is_stale) return;
    }
    // Writing before appending keeps the end of the last entry in `block`, for the jsonl end
    // marker.
    if (block.size() >= kExportBlockBytes) flush();
    append();
    if (std::exchange(needs_start_member, false)) {
      append_jsonl_marker(block, kDumpStartMember, "true");
    }
  };
  try {
    static_cast<DumpResult&>(result) = ttlstore::snapshot::get_scanner(snapshot).for_each(
        Stale::include,
        [&](std::string_view key, std::string_view value, const KeyProperties& properties) {
          export_entry(properties, [&] {
            append_entry(block, format, add_properties(Entry{key, value}, properties), flush);
          });
        },
        [&](std::string_view key, snapshot::ValueStream& value, const KeyProperties& properties) {
          export_entry(properties, [&] {
            append_large_entry(block, format, add_properties(Entry{key, {}}, properties), value,
                               flush);
          });
        });
  } catch (const std::exception&) {
    // Makes a merge fail too, and any reader that does not check the end marker.
    if (!is_rdb && out) out << "TTLSTORE-DUMP-FAILED\r\n" << std::flush;
    throw;
  }
  result.dumped -= result.stale_count;
  result.expired += result.stale_count;
  if (is_rdb) append_rdb_end(block, checksum);
  if (format == Format::resp) {
    append_resp_marker(block, std::format("{}{}", kRespEndMarkerPrefix, result.dumped));
  }
  if (format == Format::jsonl && result.dumped > 0) {
    append_jsonl_marker(block, kDumpEndMember, std::to_string(result.dumped));
  }
  write_block(out, block);
  return result;
}

}  // namespace ttlstore::formats
