#pragma once

#include <sstream>

#include "codec/resp.hpp"
#include "formats/export.hpp"
#include "formats/import.hpp"
#include "support/contents.hpp"

namespace ttlstore::test::transfer {

using formats::Format;
using Script = std::vector<std::vector<std::string>>;

inline std::string encode_resp(const Script& commands) {
  std::string bytes;
  for (const auto& arguments : commands) {
    formats::append_command(bytes,
                            std::vector<std::string_view>(arguments.begin(), arguments.end()));
  }
  return bytes;
}

class FormatTest : public StoreTest {
 protected:
  std::string export_contents(const Contents& contents, Format format) {
    const TempDirectory temp_directory;
    Store source = open_at(temp_directory.get_path());
    set_all(source, contents);
    Snapshot snapshot = Snapshot::take(source);
    std::ostringstream out;
    EXPECT_EQ(formats::export_snapshot(snapshot, format, out).dumped, contents.size());
    return out.str();
  }

  // Return the contents of a new store after importing `bytes` or `path`, and set `report`.
  Contents import_bytes(const std::string& bytes, const formats::ImportOptions& options = {}) {
    std::istringstream in(bytes);
    return run_import(in, formats::import_stream, options);
  }
  Contents import_file(const fs::path& path, const formats::ImportOptions& options = {}) {
    return run_import(path, formats::import_path, options);
  }

  formats::ImportReport report;

 private:
  Contents run_import(auto& source, auto import, formats::ImportOptions options) {
    const TempDirectory temp_directory;
    Store target = open_at(temp_directory.get_path());
    Load load(target);
    options.now = clock->now();
    report = import(source, load, options);
    load.commit();
    return scan_contents(target);
  }
};

inline Contents make_contents(std::initializer_list<std::pair<std::string, std::string>> values) {
  Contents contents;
  for (const auto& [key, value] : values) contents[key].value = value;
  return contents;
}

}  // namespace ttlstore::test::transfer
