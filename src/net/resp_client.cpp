#include "net/resp_client.hpp"

#include <format>

#include <hiredis/hiredis.h>

#include <ttlstore/options.hpp>

namespace ttlstore::net {
namespace {

constexpr std::size_t kMaxLineBytes = 64_KiB;

Reply to_reply(const redisReply& parsed) {
  using enum Reply::Kind;
  const auto text = [&] { return std::string(parsed.str, parsed.len); };
  switch (parsed.type) {
    case REDIS_REPLY_NIL: return {};
    case REDIS_REPLY_STATUS: return {status, text()};
    case REDIS_REPLY_ERROR: return {error, text()};
    case REDIS_REPLY_STRING: return {string, text()};
    case REDIS_REPLY_INTEGER: return {.kind = integer, .integer = parsed.integer};
    default: break;
  }
  Reply reply{array};
  for (const redisReply* element : std::span(parsed.element, parsed.elements)) {
    reply.elements.push_back(to_reply(*element));
  }
  return reply;
}

}  // namespace

// Sends AUTH only after a response to PING, so that a TLS port never receives a plaintext password.
RespClient::RespClient(const ConnectionOptions& options, const CancellationEvent& stop)
    : socket_(options, stop) {
  const Address& address = options.address;
  // The response is read as a line, which bounds its size even if the peer is not a RESP server.
  std::string response;
  try {
    enqueue({"PING"});
    response = read_line();
  } catch (const ConnectionError& error) {
    if (address.uses_tls || !address.socket_path.empty()) throw;
    Address secure = address;
    secure.uses_tls = true;
    throw ConnectionError(
        std::format("{}; if it uses TLS, give {}", error.what(), secure.get_name()));
  }
  if (!response.starts_with('+') && !response.starts_with('-')) throw_error("sent invalid RESP");
  const auto throw_permanent = [&](const std::string& message) {
    throw Error(Errc::invalid_argument, address.get_name() + " " + message);
  };
  if (response.contains("max number of clients")) throw_error("has too many clients");
  if (response.contains("DENIED"))
    throw_permanent("is in protected mode and accepts only local clients");
  if (!address.password) {
    if (response.contains("NOAUTH"))
      throw_permanent("needs a password; give " + options.password_source);
    return;
  }
  address.user.empty() ? enqueue({"AUTH", *address.password})
                       : enqueue({"AUTH", address.user, *address.password});
  response = read_line();
  if (response.contains("without any password"))
    throw_permanent("has no password, but one was given");
  // Do not quote `response`: an "unknown command" error repeats the arguments.
  if (!response.starts_with('+')) throw_permanent("rejected the password");
}

Reply RespClient::read_reply() {
  flush();
  while (true) {
    if (!parser_) parser_.reset(redisReaderCreate(), redisReaderFree);
    if (!parser_) throw std::bad_alloc();
    const std::string_view buffered = socket_.peek();
    if (!std::exchange(is_parser_fed_, true))
      redisReaderFeed(parser_.get(), buffered.data(), buffered.size());
    void* parsed = nullptr;
    if (redisReaderGetReply(parser_.get(), &parsed) != REDIS_OK) {
      throw_error(std::string("sent invalid RESP: ") + parser_->errstr);
    }
    const std::unique_ptr<void, void (*)(void*)> owner(parsed, freeReplyObject);
    const std::size_t remaining = parsed != nullptr ? parser_->len - parser_->pos : 0;
    socket_.consume(buffered.size() - remaining);
    is_parser_fed_ = remaining > 0;
    if (parsed != nullptr) return to_reply(*static_cast<redisReply*>(parsed));
  }
}

std::string_view RespClient::peek_raw() {
  flush();
  if (std::exchange(is_parser_fed_, false)) parser_.reset();
  return socket_.peek();
}

void RespClient::read_exactly(std::size_t count, std::string& to) {
  for (const std::size_t start = to.size(); to.size() - start < count;) {
    to += read_some(count - (to.size() - start));
  }
}

std::string RespClient::read_line() {
  std::string line;
  while (!line.ends_with('\n')) {
    const std::string_view buffered = peek_raw();
    line += read_some(std::min(buffered.find('\n'), buffered.size()) + 1);
    if (line.size() > kMaxLineBytes) throw_error("sent a line of over 64 KiB");
  }
  line.resize(line.size() - (line.ends_with("\r\n") ? 2 : 1));
  return line;
}

}  // namespace ttlstore::net
