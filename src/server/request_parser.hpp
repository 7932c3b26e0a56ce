#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "codec/resp.hpp"
#include "codec/tokenizer.hpp"

namespace ttlstore::server {

// The rest of the input cannot be parsed. what() is Redis's text after "Protocol error: ".
struct ProtocolError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Blocks cross-protocol attacks: a web page can make a browser send an HTTP body to a local port.
struct HttpRequest : ProtocolError {
  HttpRequest() : ProtocolError("this is not an HTTP server") {}
};

struct Request {
  formats::Command arguments;  // Empty for a blank line or an empty array.
  std::size_t size = 0;        // The encoded size in bytes.
};

struct RequestLimits {
  std::uint64_t max_argument_size = 0;
  bool is_authenticated = true;               // If false, requests are small and parsed singly.
  std::uint64_t max_index_size = UINT64_MAX;  // Bytes for the string_views of all arguments.
};

// An incremental parser for RESP arrays of bulk strings and for inline commands.
class RequestParser {
 public:
  static constexpr std::size_t kMaxRequests = 32;
  static constexpr std::int64_t kMaxArguments = 1 << 22;
  static constexpr std::size_t kMaxInlineBytes = 64 << 10;
  static constexpr std::int64_t kMaxArgumentsBeforeAuth = 10;
  static constexpr std::int64_t kMaxArgumentBytesBeforeAuth = 16 << 10;

  // Returns up to kMaxRequests complete requests, which point into `input` and are valid until the
  // next call. Throws only if the first request is invalid. After an empty result, the next `input`
  // must extend this one; scanning resumes where it stopped.
  [[nodiscard]] std::span<const Request> parse(std::string_view input,
                                               const RequestLimits& limits) {
    release();
    min_request_size_ = input.size() + 1;
    if (input.starts_with('*')) {
      parse_arrays(input, limits);
    } else if (!input.empty()) {
      parse_inline(input, limits);
    }
    // Rebase the spans, since `arguments_` may have been reallocated.
    for (const std::string_view* first = arguments_.data(); Request& request : requests_) {
      request.arguments = {first, request.arguments.size()};
      first += request.arguments.size();
      has_seen_command_ |= !request.arguments.empty();
    }
    if (requests_.empty()) release();
    return requests_;
  }

  // Invalidates the last requests, and frees their memory if it is large.
  void release() {
    requests_.clear();
    arguments_.clear();
    if (arguments_.capacity() > kMaxRetainedArguments) arguments_.shrink_to_fit();
    if (!inline_arguments_.empty()) inline_arguments_ = std::vector<std::string>();
  }

  // After an empty result of parse(), returns a lower bound on the size of the incomplete request.
  [[nodiscard]] std::size_t get_min_request_size() const { return min_request_size_; }

 private:
  static constexpr std::size_t kMaxRetainedArguments = 1024;

  // Parses the integer between the type marker at `offset` and a CRLF, and advances `offset` past
  // the CRLF. Returns nullopt if the line is incomplete.
  [[gnu::always_inline]] static std::optional<std::int64_t> parse_length(std::string_view input,
                                                                         std::size_t& offset,
                                                                         const char* message) {
    constexpr std::size_t kMaxDigits = 18;
    const bool is_negative = offset + 1 < input.size() && input[offset + 1] == '-';
    const std::size_t first = offset + (is_negative ? 2 : 1);
    std::size_t end = first;
    std::int64_t count = 0;
    for (; end < input.size() && input[end] >= '0' && input[end] <= '9'; ++end) {
      if (end - first == kMaxDigits || (end > first && count == 0)) throw ProtocolError(message);
      count = count * 10 + (input[end] - '0');
    }
    if (end + 2 > input.size()) return std::nullopt;
    if (end == first || input[end] != '\r' || input[end + 1] != '\n') throw ProtocolError(message);
    offset = end + 2;
    return is_negative ? -count : count;
  }

  static bool is_http(const std::vector<std::string>& arguments, bool is_first_command) {
    const std::string name = to_upper(arguments.front());
    return name == "POST" || name.starts_with("HOST:") ||
           (is_first_command && arguments.size() >= 3 && arguments.back().starts_with("HTTP/"));
  }

  // A position between two elements of an array.
  struct Progress {
    std::size_t offset = 0;
    std::int64_t remaining_count = 0;
  };

  // Appends the arguments from `progress` on, and returns whether the array is complete.
  bool scan_array(std::string_view input, const RequestLimits& limits, Progress& progress) {
    if (progress.offset == 0) {
      const auto count = parse_length(input, progress.offset, "invalid multibulk length");
      if (!count) return false;
      if (*count > kMaxArguments) throw ProtocolError("invalid multibulk length");
      if (!limits.is_authenticated && *count > kMaxArgumentsBeforeAuth) {
        throw ProtocolError("unauthenticated multibulk length");
      }
      progress.remaining_count = *count;
    }
    for (; progress.remaining_count > 0; --progress.remaining_count) {
      std::size_t start = progress.offset;
      if (start == input.size()) return false;
      if (input[start] != '$') {
        throw ProtocolError(std::string("expected '$', got '") + std::max(input[start], ' ') + "'");
      }
      const auto size = parse_length(input, start, "invalid bulk length");
      if (!size) return false;
      if (static_cast<std::uint64_t>(*size) > limits.max_argument_size) {
        throw ProtocolError("invalid bulk length");
      }
      if (!limits.is_authenticated && *size > kMaxArgumentBytesBeforeAuth) {
        throw ProtocolError("unauthenticated bulk length");
      }
      const std::size_t end = start + *size;
      if (end + 2 > input.size()) {
        min_request_size_ = end + 2;
        return false;
      }
      if (input[end] != '\r' || input[end + 1] != '\n') throw ProtocolError("invalid bulk length");
      if (arguments_.size() >= limits.max_index_size / sizeof(std::string_view)) {
        throw ProtocolError("too many arguments for --max-client-memory");
      }
      arguments_.emplace_back(input.data() + start, *size);
      progress.offset = end + 2;
    }
    return true;
  }

  void parse_arrays(std::string_view input, const RequestLimits& limits) {
    if (unfinished_.offset > 0) {
      const bool is_complete = scan_array(input, limits, unfinished_);
      arguments_.clear();
      if (!is_complete) return;
      unfinished_ = {};
    }
    const std::size_t max_requests = limits.is_authenticated ? kMaxRequests : 1;
    while (input.starts_with('*') && requests_.size() < max_requests) {
      const std::size_t first_index = arguments_.size();
      Progress progress;
      try {
        if (!scan_array(input, limits, progress)) {
          if (requests_.empty()) unfinished_ = progress;
          return;
        }
      } catch (const ProtocolError&) {
        if (requests_.empty()) throw;
        return;  // Reply to the valid requests first; the next call throws.
      }
      requests_.push_back({std::span(arguments_).subspan(first_index), progress.offset});
      input.remove_prefix(progress.offset);
    }
  }

  void parse_inline(std::string_view input, const RequestLimits& limits) {
    const std::size_t max_size =
        limits.is_authenticated ? kMaxInlineBytes : kMaxArgumentBytesBeforeAuth;
    const std::size_t end = input.substr(0, max_size + 1).find('\n');
    if (end == std::string_view::npos) {
      if (input.size() > max_size) throw ProtocolError("too big inline request");
      return;
    }
    auto arguments = formats::split_arguments(input.substr(0, end));
    if (!arguments) throw ProtocolError("unbalanced quotes in request");
    if (!arguments->empty() && is_http(*arguments, !has_seen_command_)) throw HttpRequest();
    inline_arguments_ = std::move(*arguments);
    arguments_.assign(inline_arguments_.begin(), inline_arguments_.end());
    requests_.push_back({arguments_, end + 1});
  }

  std::vector<Request> requests_;
  std::vector<std::string_view> arguments_;
  std::vector<std::string> inline_arguments_;
  Progress unfinished_;
  std::size_t min_request_size_ = 0;
  bool has_seen_command_ = false;
};

}  // namespace ttlstore::server
