#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/program.hpp"

namespace CLI {
class App;
}

namespace ttlstore::tools {

// Parses the arguments of one program or command: declare them, then call parse(). Keeps CLI11's
// headers out of every other file.
class CommandLine {
 public:
  // Receives an argument's exact bytes during parse(), and may throw UsageError.
  using ValueParser = std::function<void(const std::string&)>;

  // `name` is what the user types before `arguments`, such as "ttlstore set".
  CommandLine(const std::string& name, const std::string& description, Arguments arguments);
  ~CommandLine();

  void add_required(const std::string& name, const std::string& help, ValueParser parser);
  void add_optional(const std::string& name, const std::string& help, ValueParser parser);
  void add_option(const std::string& name, const std::string& value_name, const std::string& help,
                  ValueParser parser);
  void add_flag(const std::string& name, const std::string& help, bool& is_given);
  // `parser` is called for each occurrence.
  void add_repeated_option(const std::string& name, const std::string& value_name,
                           const std::string& help, ValueParser parser);

  // Makes the arguments in `names` mutually exclusive. They must be declared already.
  void make_exclusive(std::initializer_list<std::string> names);

  // Throws UsageError, or HelpRequest for --help.
  void parse();

  // After parse(): returns the value of `option` and all later arguments, or an empty span if
  // `option` is absent.
  [[nodiscard]] Arguments get_arguments_after(std::string_view option) const;

 private:
  std::unique_ptr<CLI::App> app_;
  std::vector<std::string> arguments_;
};

// Throws UsageError if `text` is empty, as from an unset shell variable, or resembles a server
// address, whose password would otherwise become part of a file name.
[[nodiscard]] std::string parse_path(const std::string& text);

// Returns a parser that stores the result of parse_path() in `path`.
[[nodiscard]] CommandLine::ValueParser make_path_parser(std::filesystem::path& path);

}  // namespace ttlstore::tools
