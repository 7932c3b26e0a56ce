#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "platform/directory.hpp"

namespace ttlstore::test {

// Runs a test's hook, which may throw, before each step that modifies the directory. Example steps:
// "sync 0000000000000000.log", "remove 0000000000000007.mdb", "sync directory". Thread-safe.
class Hooks {
 public:
  using Hook = std::function<void(const std::string& step)>;

  void set(Hook hook);

  // Runs `action` once, before the next step that starts with `verb` and ends with `suffix`.
  void set_once(const std::string& verb, const std::string& suffix, std::function<void()> action);

  // Makes every matching step fail with `error_number`.
  void inject_error(const std::string& verb, const std::string& suffix, int error_number);

  void run_before(const std::string& step);

  std::optional<FileSystem> file_system;  // Overrides the real type.

 private:
  std::mutex mutex_;
  std::shared_ptr<Hook> hook_;
};

[[nodiscard]] std::unique_ptr<Directory> wrap_with_hooks(std::unique_ptr<Directory> directory,
                                                         std::shared_ptr<Hooks> hooks);

}  // namespace ttlstore::test
