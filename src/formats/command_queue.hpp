#pragma once

#include <cstdint>
#include <functional>
#include <istream>
#include <streambuf>
#include <string>
#include <utility>

#include <ttlstore/commands.hpp>
#include <ttlstore/options.hpp>

#include "base/scope_exit.hpp"
#include "codec/resp.hpp"

namespace ttlstore::formats {

// Queues the commands between MULTI and EXEC. All but the last MiB spills to `spill_store`, under
// keys that start with a zero byte.
class CommandQueue final : std::streambuf {
 public:
  explicit CommandQueue(Commands& spill_store) : spill_store_(spill_store) {}

  void push(Command command) {
    append_command(tail_, command);
    std::string_view rest = tail_;
    for (; rest.size() >= kQueueBlockBytes; rest.remove_prefix(kQueueBlockBytes)) {
      spill_store_.set(make_block_key(block_count_++), rest.substr(0, kQueueBlockBytes));
    }
    tail_.erase(0, tail_.size() - rest.size());
  }

  void clear() {
    block_count_ = 0;
    tail_.clear();
  }

  // Whether some of the commands are in the store, and not in memory.
  [[nodiscard]] bool has_stored_blocks() const { return block_count_ > 0; }

  // Calls `visitor` for each command in order, and empties the queue.
  void drain(const std::function<void(Command)>& visitor) {
    if (block_count_ == 0) return visit_commands(BufferedReader(std::exchange(tail_, {})), visitor);
    next_block_ = 0;
    const ScopeExit reset([&] {
      clear();
      setg(nullptr, nullptr, nullptr);
    });
    std::istream stream(this);
    visit_commands(BufferedReader(stream), visitor);
  }

 private:
  static constexpr std::size_t kQueueBlockBytes = 1_MiB;

  static std::string make_block_key(std::uint64_t block) { return '\0' + std::to_string(block); }

  static void visit_commands(BufferedReader&& input, const std::function<void(Command)>& visitor) {
    CommandReader reader(input);
    while (const std::optional<Command> command = reader.read_command()) visitor(*command);
  }

  // Yields the stored blocks, then `tail_`.
  int_type underflow() override {
    block_ = next_block_ < block_count_
                 ? spill_store_.get_and_erase(make_block_key(next_block_++)).value()
                 : std::exchange(tail_, {});
    setg(block_.data(), block_.data(), block_.data() + block_.size());
    return block_.empty() ? traits_type::eof() : traits_type::to_int_type(block_.front());
  }

  Commands& spill_store_;
  std::uint64_t block_count_ = 0;  // These blocks, then `tail_`, form one RESP stream.
  std::string tail_;
  std::uint64_t next_block_ = 0;  // The read position of drain().
  std::string block_;
};

}  // namespace ttlstore::formats
