#include "remote_replication/sender.hpp"

#include <algorithm>
#include <cassert>
#include <ostream>

#include "base/serialization.hpp"
#include "compression/compression.hpp"
#include "net/connection_options.hpp"
#include "platform/thread.hpp"
#include "remote_replication/protocol.hpp"
#include "replication/directory_source.hpp"
#include "snapshot/format.hpp"

namespace ttlstore::remote_replication {

using Kind = Message::Kind;

// Buffers and sends messages to one replica. Appending or flushing throws net::CancelledError once
// the stream is closed. Bytes written to the streambuf interface are sent as snapshot fragments.
class MessageWriter final : public std::streambuf {
 public:
  explicit MessageWriter(server::Stream& stream) : stream_(stream) {
    stream_.set_close_callback([this] { close_event_.cancel(); });
  }

  ~MessageWriter() override {
    stream_.set_close_callback({});
    close_event_.cancel();
    if (heartbeat_thread_.joinable()) heartbeat_thread_.join();
  }

  // Returns an event that is cancelled when the stream closes.
  [[nodiscard]] const CancellationEvent& get_close_event() const { return close_event_; }

  // Call at most once. A dedicated thread sends the heartbeats, even while the caller is busy.
  void start_heartbeats(std::chrono::milliseconds interval) {
    assert(!heartbeat_thread_.joinable());
    std::string heartbeat;
    append_message(heartbeat, {Kind::heartbeat});
    heartbeat_thread_ = start_thread("ttl-heartbeat", [this, interval, heartbeat] {
      try {
        do {
          close_event_.wait(interval);
        } while (!close_event_.is_cancelled() && write(heartbeat));
      } catch (const std::bad_alloc&) {
        // The replica times out and reconnects.
      }
    });
  }

  void append(Kind kind, std::string_view payload = {}) {
    append_message(unsent_, {kind, payload});
    if (unsent_.size() >= 64_KiB) flush();
  }

  // A chunk's size is unbounded, so all but its first fragment are compressed without a copy.
  void append_chunk(const replication::Chunk& chunk) {
    const std::string_view start = chunk.bytes.substr(0, kMaxFragmentBytes / 2);
    replication::encode_chunk(chunk, first_fragment_, start.size());
    std::string_view fragment = first_fragment_;
    for (std::size_t offset = start.size(); offset < chunk.bytes.size();
         offset += fragment.size()) {
      append(Kind::chunk_fragment, snapshot::compress_block(fragment, compressor_));
      fragment = chunk.bytes.substr(offset, kMaxFragmentBytes);
    }
    append(Kind::chunk_end, snapshot::compress_block(fragment, compressor_));
  }

  void append_struct(Kind kind, const auto& structure, std::string_view text = {}) {
    std::string payload;
    append_fields(payload, structure);
    append(kind, payload.append(text));
  }

  void flush() {
    if (!unsent_.empty() && !write(unsent_)) throw net::CancelledError();
    unsent_.clear();
  }

 private:
  std::streamsize xsputn(const char* bytes, std::streamsize count) override {
    const std::string_view all(bytes, count);
    for (std::size_t offset = 0; offset < all.size(); offset += kMaxFragmentBytes) {
      append(Kind::snapshot_fragment, all.substr(offset, kMaxFragmentBytes));
    }
    return count;
  }

  bool write(std::string_view messages) {
    const ScopedLock lock(write_mutex_);
    return stream_.write(messages);
  }

  server::Stream& stream_;
  std::string unsent_;
  std::string first_fragment_;
  Compressor compressor_;
  CancellationEvent close_event_;
  Mutex write_mutex_;  // Keeps heartbeats from interleaving with other messages.
  std::thread heartbeat_thread_;
};

class Sender::Session {
 public:
  Session(Sender& sender, server::Stream& stream)
      : sender_(sender), stream_(stream), writer_(stream) {}

  ~Session() {
    const ScopedLock lock(sender_.mutex_);
    if (status_) sender_.replicas_.erase(*status_);
  }

  // The replica rethrows ttlstore errors, and so handles them as it would with a local source. A
  // system error concerns only this host, and is sent as a RESP error.
  void run(std::span<const std::string> arguments) {
    try {
      handle_request(decode_request(arguments));
    } catch (const Error& error) {
      if (error.code().category() != error_category()) throw;
      const auto code = static_cast<std::uint32_t>(error.code().value());
      writer_.append_struct(Kind::failure, Failure{code, source_ && source_->was_log_reset()},
                            error.what());
    }
    writer_.flush();
  }

 private:
  // The message has no field for blobs, and a stalled replica compares its size with the source's.
  void send_source_info(replication::ReplicationSource::SourceInfo info) {
    info.stats.data_bytes += info.stats.blobs.stored_bytes;
    writer_.append_struct(Kind::source_info, info);
  }

  void handle_request(const Request& request) {
    if (request.process_token == get_process_token())
      throw Error(Errc::invalid_argument, "a server cannot follow itself");
    writer_.start_heartbeats(
        std::chrono::milliseconds(std::clamp<std::uint64_t>(request.heartbeat_ms, 10, 60'000)));
    source_.emplace(sender_.directory_, writer_.get_close_event());
    if (request.type == RequestType::source_info) return send_source_info(source_->read_info());
    if (request.type == RequestType::full_resync) {
      send_snapshot();
    } else if (!source_->try_resume(request.target, request.source_state)) {
      return writer_.append(Kind::cannot_resume);
    }
    writer_.append_struct(Kind::log_start, LogStart{source_->find_latest_sequence()});
    while (!writer_.get_close_event().is_cancelled()) {
      const replication::Chunk chunk = source_->read_chunk();
      record_progress(false, chunk.source.end.sequence);
      writer_.append_chunk(chunk);
      if (!source_->is_at_end()) continue;
      writer_.append(Kind::log_end);
      writer_.flush();
      source_->wait_for_chunk();
    }
  }

  void send_snapshot() {
    record_progress(true, 0);
    send_source_info(source_->prepare_full_resync());
    writer_.flush();
    source_->scan_snapshot({}, [this](snapshot::SnapshotScanner& scanner, const auto& /*pin*/) {
      std::ostream output(&writer_);
      output.exceptions(std::ios::badbit);
      scanner.write(output);
      writer_.append(Kind::snapshot_end);
      writer_.flush();
      // The replica does not read while it builds tables, so sending now could hit stall_timeout.
      if (!stream_.wait_for_input()) throw net::CancelledError();
    });
  }

  void record_progress(bool is_resyncing, std::uint64_t sent_sequence) {
    const ScopedLock lock(sender_.mutex_);
    if (!status_)
      status_ = sender_.replicas_.insert(sender_.replicas_.end(), {stream_.peer_address});
    (*status_)->is_resyncing = is_resyncing;
    (*status_)->sent_sequence = sent_sequence;
  }

  Sender& sender_;
  server::Stream& stream_;
  MessageWriter writer_;
  std::optional<replication::DirectorySource> source_;
  std::optional<std::list<ReplicaStatus>::iterator> status_;
};

void Sender::serve(std::span<const std::string> arguments, server::Stream& stream) {
  try {
    Session(*this, stream).run(arguments);
  } catch (const net::CancelledError&) {
    // The stream is closed, so no reply can be sent.
  }
}

}  // namespace ttlstore::remote_replication
