#include <array>
#include <cassert>
#include <utility>

#include "platform/socket_options.hpp"
#include "platform/thread.hpp"
#include "server/input_buffer.hpp"
#include "server/request_parser.hpp"
#include "server/server_context.hpp"

namespace ttlstore::server {
namespace {

constexpr std::size_t kMaxRequestsPerSlice = 1024;
constexpr std::chrono::milliseconds kTimeSlice{10};
constexpr std::size_t kMaxUnsentBytes = 64_KiB;
constexpr std::size_t kMaxUnsentBytesBeforeAuth = 1_KiB;
constexpr std::size_t kMaxStreams = 64;

// One client may buffer up to max_client_memory / kReadAheadDivisor bytes ahead of its replies.
constexpr std::uint64_t kReadAheadDivisor = 16;

void produce_stream(const StreamCommand& spec, const std::vector<std::string>& arguments,
                    Stream& stream) {
  try {
    spec.produce(arguments, stream);
  } catch (const std::exception& error) {
    ReplyWriter reply(Stream::kBufferBytes);
    reply.write_error(std::string("ERR ") + error.what());
    std::ignore = stream.write(reply.get_bytes());
  }
  stream.finish();
}

// The I/O of one client: reads requests, executes them and sends the replies.
//
// Unsent replies apply backpressure: execution pauses, which bounds memory. But many clients send
// an entire pipeline before they read, and would deadlock. So reading continues, up to a limit,
// while a write is blocked, and requests execute while the unsent replies are smaller than the
// unread input.
class Connection final : public Session,
                         public Socket::Handler,
                         public std::enable_shared_from_this<Connection> {
 public:
  using Session::Session;

  void start() {
    if (context.clients.try_add(shared_from_this())) return process_io();
    is_closed_ = true;
    socket->write("-ERR max number of clients reached\r\n", shared_from_this());
    socket->close();
  }

  void wake() override {
    if (std::exchange(is_scheduled_, true)) return;
    context.loop.post([self = shared_from_this(), writes_before = completed_write_count_] {
      self->is_scheduled_ = false;
      self->is_write_blocked_ = self->is_writing_ && self->completed_write_count_ == writes_before;
      if (!self->is_closed_) self->process_io();
    });
  }

  void disconnect() override {
    if (std::exchange(is_closed_, true)) return;
    const auto self = shared_from_this();
    close_after_reply = true;
    socket->close();
    if (stream_) stream_->close();
    reset_state();
    context.clients.remove(*this);
  }

  bool check_timeouts() override {
    const Settings& settings = context.settings;
    const std::chrono::seconds now = get_coarse_time();
    const bool is_stalled = is_writing_ && (!is_reading_ || stream_);
    const bool can_idle = settings.idle_timeout.count() > 0 && !is_subscribed() && !stream_;
    if (is_stalled && now - write_started_at_ > settings.stall_timeout) {
      context.clients.evict(*this, "timed out writing replies to the client");
    } else if ((!has_ever_authenticated && now - connected_at > settings.login_timeout) ||
               (can_idle && now - last_active_at > settings.idle_timeout)) {
      disconnect();
    }
    return !is_closed_ && (is_writing_ || can_idle || !has_ever_authenticated);
  }

  [[nodiscard]] bool is_streaming() const override { return stream_ != nullptr; }

 private:
  // Why run_requests() returned.
  enum class SuspendReason : std::uint8_t { needs_input, yielded, output_full };

  void on_read(std::size_t count) override {
    is_reading_ = false;
    if (is_closed_) return;
    last_active_at = get_coarse_time();
    input_.commit(count);
    has_input_ended_ = count == 0;
    context.counters.input_bytes += count;
    process_io();
  }

  void on_written(std::size_t count) override {
    is_writing_ = is_write_blocked_ = false;
    if (is_closed_ || count == 0) return disconnect();
    ++completed_write_count_;
    context.counters.output_bytes += count;
    write_offset_ += count;
    assert(write_offset_ <= write_buffer_.size());
    if (write_offset_ == write_buffer_.size()) {
      write_offset_ = 0;
      write_buffer_.clear();
      if (write_buffer_.capacity() > kRetainedBufferBytes && !stream_)
        write_buffer_.shrink_to_fit();
    }
    process_io();
  }

  void begin_stream(const StreamCommand& spec, Command command) override {
    auto& threads = context.stream_threads.by_client_id;
    if (threads.size() >= kMaxStreams) throw CommandFailure("max number of replicas reached");
    // The producer may outlive this connection, so neither lambda captures `this`.
    auto stream =
        std::make_shared<Stream>(socket->peer_address, [&server = context, client_id = id] {
          server.loop.post([&server, client_id] { server.clients.wake(client_id); });
        });
    const auto body = [&loop = context.loop, &threads, &spec, client_id = id, stream,
                       arguments = std::vector<std::string>(command.begin(), command.end())] {
      produce_stream(spec, arguments, *stream);
      loop.post([&threads, client_id] { threads.extract(client_id).mapped().join(); });
    };
    try {
      threads.emplace(id, start_thread("ttl-stream", body));
    } catch (const Error& error) {
      throw CommandFailure(error.what());
    }
    stream_ = std::move(stream);
    set_tcp_ack_timeout(socket->descriptor, context.settings.stall_timeout);
    reset_state();
  }

  void process_io() try {
    const SuspendReason reason = run_requests();
    if (is_closed_) return;
    if (reply.has_overflowed()) {
      return context.clients.evict(*this, "the reply buffer exceeds --max-client-memory");
    }
    if (has_input_ended_ && stream_) return disconnect();
    if (has_input_ended_ && reason == SuspendReason::needs_input) close_after_reply = true;
    start_write(reason);
    if (close_after_reply) {
      if (get_unsent_size() == 0) return disconnect();
    } else if (reason == SuspendReason::needs_input || (is_write_blocked_ && may_read_ahead())) {
      start_read();
    }
    const bool may_be_blocked =
        reason == SuspendReason::output_full && is_writing_ && !is_write_blocked_;
    if (reason == SuspendReason::yielded || may_be_blocked) wake();
    context.clients.update_memory_usage(*this, get_memory_usage());
  } catch (const std::bad_alloc&) {
    context.clients.evict(*this, "the server has run out of memory");
  }

  [[nodiscard]] SuspendReason run_requests() {
    const std::chrono::nanoseconds slice_end = read_monotonic_clock(true) + kTimeSlice;
    bool has_time = true;
    for (std::size_t count = 0; count < kMaxRequestsPerSlice;) {
      if (stream_ && !input_.get_unread().empty()) stream_->notify_input();
      if (close_after_reply || stream_) input_.consume(input_.get_unread().size());
      if (input_.get_unread().empty()) return SuspendReason::needs_input;
      if (!has_output_capacity()) return SuspendReason::output_full;
      if (!has_time) break;
      const std::span<const Request> requests = parse_requests();
      if (requests.empty()) return SuspendReason::needs_input;
      last_active_at = get_coarse_time();
      if (requests.size() > 1) prefetch(requests);
      for (const Request& request : requests) {
        if (!request.arguments.empty()) execute(request.arguments);
        input_.consume(request.size);
        has_time = last_command_end < slice_end;
        if (close_after_reply || stream_ || !is_authenticated || !has_output_capacity() ||
            !has_time)
          break;
      }
      count += requests.size();
      parser_.release();
    }
    return SuspendReason::yielded;
  }

  [[nodiscard]] std::span<const Request> parse_requests() {
    const Settings& settings = context.settings;
    try {
      return parser_.parse(input_.get_unread(),
                           {std::min(settings.max_argument_size, settings.max_client_memory),
                            is_authenticated, settings.max_client_memory});
    } catch (const HttpRequest&) {
      close_after_reply = true;
    } catch (const ProtocolError& error) {
      reply.write_error(std::string("ERR Protocol error: ") + error.what());
      close_after_reply = true;
    }
    return {};
  }

  // Assumes that the first argument is a key, as it is for nearly all commands.
  void prefetch(std::span<const Request> requests) {
    std::array<std::string_view, RequestParser::kMaxRequests> keys;
    std::size_t count = 0;
    for (const Request& request : requests) {
      if (request.arguments.size() < 2 || request.arguments[1].size() > max_key_size) continue;
      keys[count++] = request.arguments[1];
      context.idle_times.prefetch(request.arguments[1]);
    }
    context.keyspace.prefetch(std::span(keys).first(count));
  }

  void start_write(SuspendReason reason) {
    if (is_writing_) return;
    if (write_buffer_.empty()) {
      write_buffer_.swap(reply.get_bytes());
      required_change_count_ = observed_change_count;
    }
    if (write_buffer_.empty() && stream_ && !stream_->take_output(write_buffer_))
      close_after_reply = true;
    if (write_buffer_.empty() ||
        !context.group_commit.try_release_reply(required_change_count_, id))
      return;
    is_writing_ = true;
    last_active_at = write_started_at_ = get_coarse_time();
    context.clients.request_timeout_check();
    const std::string_view bytes = std::string_view(write_buffer_).substr(write_offset_);
    if (reason != SuspendReason::needs_input) return socket->write(bytes, shared_from_this());
    context.loop.enqueue_write(*socket, bytes, shared_from_this());
  }

  void start_read() {
    if (is_reading_ || has_input_ended_) return;
    const std::span<char> buffer = input_.prepare(parser_.get_min_request_size());
    is_reading_ = true;
    socket->read(buffer, shared_from_this());
  }

  [[nodiscard]] std::size_t get_unsent_size() {
    return write_buffer_.size() - write_offset_ + reply.get_bytes().size();
  }

  [[nodiscard]] bool has_output_capacity() {
    return get_unsent_size() <= (is_authenticated ? kMaxUnsentBytes + input_.get_unread().size()
                                                  : kMaxUnsentBytesBeforeAuth);
  }

  [[nodiscard]] bool may_read_ahead() const {
    return is_authenticated &&
           input_.get_unread().size() < context.settings.max_client_memory / kReadAheadDivisor;
  }

  // Excludes the first kRetainedBufferBytes of each buffer.
  [[nodiscard]] std::size_t get_memory_usage() {
    const auto excess = [](std::size_t size) {
      return size - std::min(size, kRetainedBufferBytes);
    };
    return excess(input_.capacity()) + (stream_ ? 0 : excess(write_buffer_.size())) +
           excess(reply.get_bytes().size()) + index_bytes + name.size() + library_name.size() +
           library_version.size() + (transaction ? transaction->bytes : 0);
  }

  InputBuffer input_;
  RequestParser parser_;
  std::shared_ptr<Stream> stream_;

  std::string write_buffer_;  // Being sent. Later replies accumulate in `reply`.
  std::size_t write_offset_ = 0;
  std::uint64_t required_change_count_ = 0;  // Must be durable before `write_buffer_` is sent.
  std::uint64_t completed_write_count_ = 0;
  std::chrono::seconds write_started_at_{};

  bool is_reading_ = false;
  bool is_writing_ = false;
  bool is_write_blocked_ = false;  // The write has been pending for an event loop iteration.
  bool is_scheduled_ = false;      // A call of process_io() is posted.
  bool has_input_ended_ = false;
  bool is_closed_ = false;
};

}  // namespace

void accept_client(ServerContext& server, std::unique_ptr<Socket> client) {
  std::make_shared<Connection>(server, std::move(client))->start();
}

}  // namespace ttlstore::server
