#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace ttlstore::tools {

// A line on standard error that is redrawn in place, if that is a terminal. The destructor and
// log_message() clear it. Not thread-safe.
class ProgressBar {
 public:
  enum class Unit : std::uint8_t { keys, changes, bytes };

  explicit ProgressBar(std::string label, Unit unit = Unit::keys);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // Draws at most ten times a second. A `total` of 0 means unknown, and only `done` is shown.
  void update(std::uint64_t done, std::uint64_t total);

  // Erases the visible bar, if any, until its next update().
  static void clear_line();

 private:
  [[nodiscard]] std::string format_line(std::uint64_t done, std::uint64_t total) const;

  std::string label_;
  Unit unit_;
  bool is_terminal_;
  std::chrono::steady_clock::time_point next_draw_{};
};

}  // namespace ttlstore::tools
