#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "support/contents.hpp"
#include "tools/cli_fixture.hpp"

namespace ttlstore::test::transfer {

// `dir` is the store to dump, and `target` the one to load, which does not exist yet.
class DumpAndLoadTest : public CliTest {
 protected:
  DumpAndLoadTest() {
    Store store = open();
    set_all(store, contents);
    fs::create_directory(output_directory);
  }

  [[nodiscard]] ArgumentList make_dump_command(ArgumentList arguments = {}) const {
    arguments.insert(arguments.begin(), {get_program_path("ttlstore-dump"), dir});
    return arguments;
  }
  [[nodiscard]] ArgumentList make_load_command(ArgumentList arguments = {}) const {
    arguments.insert(arguments.begin(), {get_program_path("ttlstore-load"), target});
    return arguments;
  }

  [[nodiscard]] Contents read_target() const {
    Store store = Store::open(target, {.read_only = true});
    return scan_contents(store);
  }

  void fill_target() const {
    Store store = Store::open(target);
    set_all(store, old);
  }

  static std::vector<std::string> list_file_names(const fs::path& directory) {
    std::vector<std::string> names;
    for (const fs::path& path : fs::directory_iterator(directory)) names.push_back(path.filename());
    std::ranges::sort(names);
    return names;
  }

  static ::testing::Matcher<ProcessResult> has_summary(const std::string& counts) {
    return ::testing::FieldsAre(0, "", ::testing::EndsWith(counts + "\n"));
  }

  const Contents contents{{"a:1", {"one", kYear2100}}, {"a:2", {"\xff", {}}}, {"b", {"", {}}}};
  const Contents old{{"a:1", {"old", {}}}, {"z", {"old", {}}}};
  const fs::path target = temp_directory.get_path() / "target";
  const fs::path output_directory = temp_directory.get_path() / "dumps";
};

}  // namespace ttlstore::test::transfer
