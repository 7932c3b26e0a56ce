#include <ttlstore/feed.hpp>

#include "platform/fork.hpp"
#include "replication/log_tailer.hpp"

namespace ttlstore {

using replication::LogTailer;

struct Feed::State {
  template <class Open>
  State(const std::filesystem::path& path, Open open)
      : directory(open_directory(path, false)), tailer(open(*directory)) {}

  ForkDetector fork;
  std::unique_ptr<Directory> directory;
  LogTailer tailer;
  CancellationEvent interrupt;
  std::uint64_t from = 0;        // May be inside the first batch, or past the end.
  std::size_t record_index = 0;  // Into the tailer's current batch.
  std::string chunk;
};

Feed Feed::open(const std::filesystem::path& directory, std::optional<std::uint64_t> from) {
  Feed feed(std::make_unique<State>(
      directory, [&](Directory& opened) { return LogTailer::open_at(opened, from); }));
  feed.state_->from = from.value_or(0);
  return feed;
}

Feed Feed::open(const std::filesystem::path& directory, const Position& after) {
  return Feed(std::make_unique<State>(
      directory, [&](Directory& opened) { return LogTailer::open_after(opened, after); }));
}

Feed::Feed(std::unique_ptr<State> state) : state_(std::move(state)) {}
Feed::Feed(Feed&&) noexcept = default;

Feed& Feed::operator=(Feed&& other) noexcept {
  Feed previous(std::move(other));
  std::swap(state_, previous.state_);
  return *this;
}

Feed::~Feed() { abandon_if_forked(state_); }

std::optional<Change> Feed::next() {
  State& state = get_checked_state(state_);
  for (auto batch = state.tailer.peek_batch(); !batch.empty(); batch = state.tailer.peek_batch()) {
    log::Record record = batch[state.record_index];
    if (record.sequence >= state.from) record.value = state.tailer.read_value(record);
    if (++state.record_index == batch.size()) {
      state.record_index = 0;
      state.tailer.pop_batch();
    }
    if (log::is_change(record.op) && record.sequence >= state.from) return log::to_change(record);
  }
  return std::nullopt;
}

std::optional<std::string_view> Feed::next_chunk(std::size_t max_bytes) {
  State& state = get_checked_state(state_);
  const std::optional<std::uint64_t> reported_synced = state.tailer.get_reported_synced();
  static const std::size_t header_size = replication::get_chunk_header_size();
  const replication::Chunk chunk =
      state.tailer.read_chunk(std::max(max_bytes, header_size) - header_size);
  state.record_index = 0;
  if (chunk.records.empty() && !chunk.piece &&
      (!reported_synced || chunk.source.synced_sequence <= *reported_synced))
    return std::nullopt;
  encode_chunk(chunk, state.chunk);
  return state.chunk;
}

bool Feed::wait(std::chrono::milliseconds timeout) {
  State& state = get_checked_state(state_);
  return state.tailer.wait(state.interrupt, timeout);
}

void Feed::interrupt() noexcept {
  if (state_) state_->interrupt.cancel();
}

Position Feed::position() const { return get_checked_state(state_).tailer.get_position(); }

}  // namespace ttlstore
