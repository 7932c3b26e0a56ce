#include "common/progress_bar.hpp"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <format>
#include <utility>

#include "common/quantities.hpp"
#include "platform/terminal.hpp"

namespace ttlstore::tools {
namespace {

constexpr std::chrono::milliseconds kRedrawPeriod{100};
constexpr std::size_t kBarCells = 24;
constexpr const char* kClearLine = "\r\x1b[K";

std::atomic<bool> is_bar_drawn = false;

}  // namespace

ProgressBar::ProgressBar(std::string label, Unit unit)
    : label_(std::move(label)), unit_(unit), is_terminal_(is_terminal(StandardStream::error)) {}

ProgressBar::~ProgressBar() { clear_line(); }

void ProgressBar::clear_line() {
  if (is_bar_drawn.exchange(false)) std::fputs(kClearLine, stderr);
}

void ProgressBar::update(std::uint64_t done, std::uint64_t total) {
  if (!is_terminal_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_draw_) return;
  next_draw_ = now + kRedrawPeriod;
  is_bar_drawn = true;
  // A line that wrapped could not be cleared.
  const std::string line = format_line(done, total).substr(0, get_terminal_width() - 1);
  std::fprintf(stderr, "%s%s", kClearLine, line.c_str());
}

std::string ProgressBar::format_line(std::uint64_t done, std::uint64_t total) const {
  const auto format_amount = unit_ == Unit::keys      ? format_keys
                             : unit_ == Unit::changes ? format_changes
                                                      : format_size;
  if (total == 0) return label_ + " " + format_amount(done);
  const double fraction = std::min(1.0, static_cast<double>(done) / static_cast<double>(total));
  const std::string bar(static_cast<std::size_t>(fraction * kBarCells), '#');
  return std::format("{} [{:-<{}}] {}% of {}", label_, bar, kBarCells,
                     static_cast<int>(fraction * 100), format_amount(total));
}

}  // namespace ttlstore::tools
