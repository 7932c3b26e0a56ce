#include "codec/resp.hpp"

#include <format>

#include <ttlstore/options.hpp>

#include "base/scope_exit.hpp"
#include "codec/reply_writer.hpp"
#include "codec/tokenizer.hpp"

namespace ttlstore::formats {
namespace {

constexpr std::uint64_t kMaxArgumentCount = INT32_MAX;  // As in Redis.
constexpr int kMaxCountDigits = 19;
constexpr std::size_t kMaxInlineBytes = 64_MiB;

}  // namespace

void append_command(std::string& out, Command command) {
  ReplyWriter writer(SIZE_MAX);
  writer.get_bytes().swap(out);
  const ScopeExit restore([&] { writer.get_bytes().swap(out); });
  writer.write_array(command);
}

std::optional<Command> CommandReader::read_command() {
  bytes_.clear();
  ends_.clear();
  while (ends_.empty()) {
    if (input_.at_end()) return std::nullopt;
    start_ = input_.get_position();
    input_.peek(1) == "*" ? read_array() : read_inline_command();
  }
  arguments_.clear();
  std::size_t begin = 0;
  for (const std::size_t end : ends_) {
    arguments_.emplace_back(bytes_.data() + begin, end - begin);
    begin = end;
  }
  return arguments_;
}

void CommandReader::read_array() {
  has_seen_array_ = true;
  allows_inline_ = allows_inline_.value_or(false);
  const std::uint64_t count = read_count('*');
  if (count == 0 || count > kMaxArgumentCount) {
    input_.throw_bad_input(std::format("invalid argument count {}", count));
  }
  for (std::uint64_t index = 0; index < count; ++index) {
    const std::uint64_t size = read_count('$');
    if (size > max_value_size) {
      input_.throw_bad_input(
          std::format("argument size {} exceeds the limit of {} bytes", size, max_value_size));
    }
    input_.append_to(bytes_, size);
    ends_.push_back(bytes_.size());
    take_line_end();
  }
}

std::uint64_t CommandReader::read_count(char marker) {
  if (input_.take(1).front() != marker) input_.throw_bad_input("expected '$' before an argument");
  std::uint64_t count = 0;
  for (int digits = 0; digits == 0 || (input_.peek(1) != "\r" && input_.peek(1) != "\n");) {
    const unsigned digit = input_.take_byte() - unsigned{'0'};
    if (digit > 9 || ++digits > kMaxCountDigits) input_.throw_bad_input("invalid length");
    count = count * 10 + digit;
  }
  take_line_end();
  return count;
}

void CommandReader::take_line_end() {
  for (const char expected : {'\r', '\n'}) {
    if (input_.take(1).front() == expected) continue;
    input_.throw_bad_input(
        "expected CRLF; the input is corrupt or its line endings were converted");
  }
}

void CommandReader::read_inline_command() {
  ++line_number_;
  const bool may_be_skipped = input_.peek(1).find_first_of("#\r\n") == 0;
  const auto require_allowed = [this] {
    if (allows_inline_ == false) input_.throw_bad_input("corrupt input: expected a RESP array");
  };
  if (!may_be_skipped) require_allowed();

  std::string line;
  input_.append_line_to(line, kMaxInlineBytes);
  if (line.size() > kMaxInlineBytes) input_.throw_bad_input("a line exceeds 64 MiB");
  has_unterminated_line_ = !line.ends_with('\n');
  if (line.starts_with('#')) return;
  const auto tokens = split_arguments(line);
  if (!tokens) throw Error(Errc::bad_input, format_location() + ": unbalanced quotes");
  if (tokens->empty()) return;
  require_allowed();
  allows_inline_ = true;
  for (const std::string& argument : *tokens) ends_.push_back(bytes_.append(argument).size());
}

}  // namespace ttlstore::formats
