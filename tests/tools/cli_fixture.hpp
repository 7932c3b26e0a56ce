#pragma once

#include <string>

#include "support/fixture.hpp"
#include "support/process.hpp"

namespace ttlstore::test {

inline constexpr TimePoint kYear2100{4'102'444'800'000ms};

// Runs the `ttlstore` program on `dir`, which does not exist yet.
class CliTest : public ::testing::Test {
 protected:
  // Builds `ttlstore NAME DIR ARGUMENTS...` from NAME and ARGUMENTS.
  [[nodiscard]] ArgumentList make_command(ArgumentList arguments) const {
    arguments.insert(arguments.begin() + 1, dir);
    arguments.insert(arguments.begin(), get_program_path("ttlstore"));
    return arguments;
  }

  [[nodiscard]] ProcessResult run(const ArgumentList& arguments,
                                  const std::string& input = "") const {
    return run_process(make_command(arguments), input);
  }

  [[nodiscard]] Store open(const Options& options = {}) const { return Store::open(dir, options); }

  [[nodiscard]] std::optional<Item> read_item(const std::string& key) const {
    return open({.read_only = true}).get_with_deadline(key);
  }

  [[nodiscard]] Stats read_stats() const { return open({.read_only = true}).stats(); }

  TempDirectory temp_directory;
  fs::path dir = temp_directory.get_path() / "store";
};

// Success, with exactly this output and no message.
inline ProcessResult make_success(const std::string& out = "") { return {0, out, ""}; }

// Success, with no output and exactly this message.
inline ProcessResult make_success_with_log(const std::string& message) {
  return {0, "", "ttlstore: " + message + "\n"};
}

inline ::testing::Matcher<ProcessResult> exits_with(int status, const std::string& message) {
  return ::testing::FieldsAre(status, "", ::testing::HasSubstr(message));
}
inline ::testing::Matcher<ProcessResult> fails_condition(const std::string& message) {
  return exits_with(1, message);
}
inline ::testing::Matcher<ProcessResult> fails_with(const std::string& message) {
  return exits_with(2, message);
}

}  // namespace ttlstore::test
