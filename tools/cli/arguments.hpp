// Arguments that several commands share. Each declares itself on a CommandLine when constructed,
// and has its value once that is parsed.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include <ttlstore/store.hpp>

#include "common/command_line.hpp"

namespace ttlstore::tools::cli {

// The CommandLine holds references to an argument, which therefore cannot be copied or moved.
class Argument {
 public:
  Argument(const Argument&) = delete;
  Argument& operator=(const Argument&) = delete;

 protected:
  Argument() = default;
  ~Argument() = default;
};

class DirectoryArgument : Argument {
 public:
  explicit DirectoryArgument(CommandLine& line, const char* name = "DIR",
                             const char* help = "The store's directory");

  [[nodiscard]] const std::filesystem::path& get_path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// DIR, and the options for reading it.
class ReadSource : Argument {
 public:
  explicit ReadSource(CommandLine& line);

  [[nodiscard]] const std::filesystem::path& get_path() const { return directory_.get_path(); }
  [[nodiscard]] Store open() const { return Store::open(get_path(), options_); }

 private:
  DirectoryArgument directory_;
  Options options_{.read_only = true};
};

enum class Presence { required, optional };

class KeyArgument : Argument {
 public:
  explicit KeyArgument(CommandLine& line, Presence presence = Presence::required);

  [[nodiscard]] bool is_given() const { return bytes_.has_value(); }
  [[nodiscard]] const std::string& get_bytes() const { return bytes_.value(); }

  // Both log why the command had no effect, and return ExitStatus::condition_failed.
  [[nodiscard]] ExitStatus log_failed_condition(const std::string& reason) const;
  [[nodiscard]] ExitStatus log_absent() const { return log_failed_condition("no such key"); }

 private:
  std::optional<std::string> bytes_;
};

// The --stale flag.
class StaleArgument : Argument {
 public:
  explicit StaleArgument(CommandLine& line) {
    line.add_flag("--stale", "Also find a key that is past its deadline, within --stale-for",
                  is_given_);
  }

  [[nodiscard]] Stale get_mode() const { return is_given_ ? Stale::include : Stale::exclude; }

 private:
  bool is_given_ = false;
};

// The --ttl and --at options. add_operand() adds a positional TTL.
class ExpiryArgument : Argument {
 public:
  explicit ExpiryArgument(CommandLine& line);
  void add_operand(CommandLine& line);

  [[nodiscard]] bool is_given() const { return ttl_ || deadline_; }

  // Throws if the deadline has passed since parsing, such as while the program waited for input or
  // for the lock. The store would erase the key.
  void require_future_deadline() const;

  // Calls require_future_deadline(), so call it immediately before the write.
  [[nodiscard]] Expiry value_or(Expiry fallback) const;

 private:
  [[nodiscard]] CommandLine::ValueParser make_ttl_parser();

  std::optional<std::chrono::milliseconds> ttl_;
  std::optional<TimePoint> deadline_;
};

}  // namespace ttlstore::tools::cli
