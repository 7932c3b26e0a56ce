#include "remote_replication/follow.hpp"

#include <atomic>
#include <charconv>
#include <istream>
#include <optional>

#include "base/serialization.hpp"
#include "compression/compression.hpp"
#include "net/resp_client.hpp"
#include "net/retry.hpp"
#include "remote_replication/protocol.hpp"
#include "replication/follower.hpp"

namespace ttlstore::remote_replication {
namespace {

// Sends one request to the source server and reads the response messages. A failure message is
// rethrown as the source's Error. A protocol violation throws net::ConnectionError.
class MessageReader {
 public:
  MessageReader(const net::ConnectionOptions& source, Request request,
                const CancellationEvent& stop)
      : name_(source.address.get_name()), client_(source, stop) {
    request.heartbeat_ms = source.timeout.count() / 4;
    request.process_token = get_process_token();
    const std::vector<std::string> arguments = encode_request(request);
    client_.enqueue(std::vector<std::string_view>(std::from_range, arguments));
  }

  // Returns the next message, skipping heartbeats. It is valid until a later message is read.
  [[nodiscard]] const Message& peek() {
    while (!next_) {
      const Message message = read_message();
      if (message.kind == Message::Kind::failure) {
        ByteReader reader(message.payload);
        const auto failure = read_fields<Failure>(reader);
        if (!reader.is_ok()) throw_corrupt_message();
        was_log_reset_ = failure.was_log_reset;
        throw Error(static_cast<Errc>(failure.code),
                    name_ + ": " + std::string(reader.get_remaining()));
      }
      if (message.kind != Message::Kind::heartbeat) next_ = message;
    }
    return *next_;
  }

  // Consumes the next message and returns its payload. Throws if its kind is not `kind`.
  std::string_view read_payload(Message::Kind kind) {
    const std::string_view payload = peek().payload;
    if (!skip_message(kind)) client_.throw_error("sent an unexpected message type");
    return payload;
  }

  // Consumes the next message and returns true if its kind is `kind`.
  bool skip_message(Message::Kind kind) {
    if (peek().kind != kind) return false;
    next_.reset();
    return true;
  }

  template <class Structure>
  [[nodiscard]] Structure read_struct(Message::Kind kind) {
    ByteReader payload(read_payload(kind));
    auto structure = read_fields<Structure>(payload);
    if (!payload.is_ok() || !payload.is_at_end()) throw_corrupt_message();
    return structure;
  }

  // Decompresses and concatenates a chunk's fragments. The result is valid until the next call.
  [[nodiscard]] std::string_view read_chunk() {
    if (chunk_.size() > kMaxFragmentBytes) std::string().swap(chunk_);
    chunk_.clear();
    for (bool is_last = false; !is_last;) {
      is_last = peek().kind == Message::Kind::chunk_end;
      ByteReader compressed(
          read_payload(is_last ? Message::Kind::chunk_end : Message::Kind::chunk_fragment));
      const auto size = compressed.read_fixed<std::uint32_t>();
      if (size > kMaxFragmentBytes) throw_corrupt_message();
      chunk_.resize(chunk_.size() + size);
      if (!decompress(compressed.get_remaining(), std::span(chunk_).last(size), nullptr))
        throw_corrupt_message();
    }
    return chunk_;
  }

  // Tells the source that the snapshot is installed, so that it starts to send the log.
  void send_ready() {
    client_.enqueue_bytes("\n");
    client_.flush();
  }

  // Returns the flag of the last failure message.
  [[nodiscard]] bool was_log_reset() const { return was_log_reset_; }

 private:
  // Avoids read_reply(), which would buffer a string of any size and copy it three times.
  [[nodiscard]] Message read_message() {
    const std::string line = client_.read_line();
    if (line.starts_with("-ERR unknown command")) {
      throw Error(Errc::invalid_argument,
                  name_ + " is not a ttlstore server; for Redis or Valkey, use redis://");
    }
    if (line.starts_with('-')) client_.throw_error("returned an error: " + line.substr(1));
    if (!line.starts_with('$')) throw_corrupt_message();
    std::size_t size = 0;
    std::from_chars(line.data() + 1, line.data() + line.size(), size);
    if (size > kMaxMessageBytes) throw_corrupt_message();
    bytes_.clear();
    client_.read_exactly(size + 2, bytes_);
    const std::optional<Message> message = decode_message(std::string_view(bytes_).substr(0, size));
    if (!message) throw_corrupt_message();
    return *message;
  }

  [[noreturn]] void throw_corrupt_message() const { client_.throw_error("sent a corrupt message"); }

  const std::string name_;
  net::RespClient client_;
  std::string bytes_;
  std::optional<Message> next_;
  std::string chunk_;
  bool was_log_reset_ = false;
};

// Presents a snapshot's fragments as one input stream.
class SnapshotStreamBuffer final : public std::streambuf {
 public:
  explicit SnapshotStreamBuffer(MessageReader& reader) : reader_(reader) {}

  std::function<void()> on_fragment = [] {};

 private:
  int_type underflow() override {
    while (gptr() == egptr()) {
      if (reader_.peek().kind == Message::Kind::snapshot_end) return traits_type::eof();
      on_fragment();
      const std::string_view fragment = reader_.read_payload(Message::Kind::snapshot_fragment);
      char* const start = const_cast<char*>(fragment.data());  // Never written.
      setg(start, start, start + fragment.size());
    }
    return traits_type::to_int_type(*gptr());
  }

  MessageReader& reader_;
};

// The client of a Sender. Any call may throw net::ConnectionError or net::CancelledError. `server`
// and `stop` must outlive this object.
class NetworkSource final : public replication::ReplicationSource {
 public:
  NetworkSource(const net::ConnectionOptions& server, const CancellationEvent& stop)
      : server_(server), stop_(stop) {}

  SourceInfo read_info() override {
    auto info = MessageReader(server_, {RequestType::source_info}, stop_)
                    .read_struct<SourceInfo>(Message::Kind::source_info);
    if (latest_sequence_) latest_sequence_ = info.replication.end.sequence;
    return info;
  }

  bool try_resume(const store::ReplicationInfo& target,
                  const log::SourceState& source_state) override {
    Request request{.type = RequestType::resume, .target = target, .source_state = source_state};
    request.target.history.terms.clear();
    reader_.emplace(server_, request, stop_);
    if (reader_->skip_message(Message::Kind::cannot_resume)) return false;
    latest_sequence_ = reader_->read_struct<LogStart>(Message::Kind::log_start).latest_sequence;
    return true;
  }

  SourceInfo prepare_full_resync() override {
    latest_sequence_.reset();
    return reader_.emplace(server_, Request{RequestType::full_resync}, stop_)
        .read_struct<SourceInfo>(Message::Kind::source_info);
  }

  void run_full_resync(replication::ReplicaApplier& applier, const Progress& on_read,
                       const Progress& on_written) override {
    SnapshotStreamBuffer buffer(*reader_);
    std::istream stream(&buffer);
    stream.exceptions(std::ios::badbit);
    snapshot::FrameReader frames(stream);
    std::atomic<std::uint64_t> read_count = 0;  // Entries are counted on another thread.
    buffer.on_fragment = [&] { on_read(read_count, frames.get_header().max_entry_count); };
    const auto make_counting_visitor = [&](const auto& add) {
      return [&read_count, &add](std::string_view key, auto&& value,
                                 const KeyProperties& properties) {
        add(key, value, properties);
        read_count.store(read_count.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
      };
    };
    const auto read_all = [&](const snapshot::EntryVisitor& add,
                              const snapshot::StreamVisitor& add_stream) {
      frames.read_entries(make_counting_visitor(add), make_counting_visitor(add_stream));
      reader_->read_payload(Message::Kind::snapshot_end);
    };
    applier.install_snapshot(frames.get_header().replication, read_all, on_written);
  }

  void release_files() override { reader_.reset(); }

  replication::Chunk read_chunk() override {
    replication::Chunk chunk = replication::decode_chunk(reader_->read_chunk());
    latest_sequence_ = chunk.latest_sequence =
        std::max(chunk.latest_sequence, latest_sequence_.value_or(0));
    return chunk;
  }

  bool is_at_end() override { return reader_->skip_message(Message::Kind::log_end); }
  void wait_for_chunk() override { std::ignore = reader_->peek(); }

  std::uint64_t find_latest_sequence() override {
    if (!latest_sequence_) {
      reader_->send_ready();
      latest_sequence_ = reader_->read_struct<LogStart>(Message::Kind::log_start).latest_sequence;
    }
    return *latest_sequence_;
  }

  [[nodiscard]] bool was_log_reset() const override { return reader_ && reader_->was_log_reset(); }

 private:
  const net::ConnectionOptions& server_;
  const CancellationEvent& stop_;
  std::optional<MessageReader> reader_;
  std::optional<std::uint64_t> latest_sequence_;  // Unset from a full resync until log_start.
};

}  // namespace

void follow_server(Replica& replica, const net::ConnectionOptions& source,
                   const FollowOptions& options, const CancellationEvent& stop,
                   const std::function<void(const net::ConnectionError&)>& on_connection_error) {
  FollowOptions current = options;
  current.on_event = [&](const FollowEvent& event) {
    using enum FollowEvent::Kind;
    if (event.kind == resuming || event.kind == seeded) current.reseed = false;
    if (options.on_event) options.on_event(event);
  };
  const auto attempt = [&] {
    NetworkSource server(source, stop);
    replication::Follower(store::get_engine(replica.store()), server, current, stop).run();
  };
  net::retry_with_backoff(stop, attempt, on_connection_error);
}

}  // namespace ttlstore::remote_replication
