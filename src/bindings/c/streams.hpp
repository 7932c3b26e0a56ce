// Streams over C callbacks. They rethrow on badbit, so that a callback's status propagates.
#pragma once

#include <istream>
#include <ostream>
#include <vector>

#include <ttlstore/options.hpp>

#include "bindings/c/conversions.hpp"

namespace ttlstore::c {

using SinkFunction = ttlstore_status (*)(void*, const void*, size_t);
using SourceFunction = ttlstore_status (*)(void*, void*, size_t, size_t*);

class CallbackSink final : public std::streambuf {
 public:
  CallbackSink(SinkFunction sink, void* context)
      : sink_(require_non_null(sink, "sink")), context_(context) {
    stream.exceptions(std::ios::badbit);
  }

  std::ostream stream{this};

 private:
  std::streamsize xsputn(const char* data, std::streamsize size) override {
    if (size > 0) check_callback_status(sink_(context_, data, size));
    return size;
  }

  int_type overflow(int_type byte) override {
    const char one = traits_type::to_char_type(byte);
    if (byte != traits_type::eof()) xsputn(&one, 1);
    return traits_type::not_eof(byte);
  }

  SinkFunction sink_;
  void* context_;
};

class CallbackSource final : public std::streambuf {
 public:
  CallbackSource(SourceFunction source, void* context)
      : source_(require_non_null(source, "source")), context_(context) {
    stream.exceptions(std::ios::badbit);
  }

  std::istream stream{this};

 private:
  int_type underflow() override {
    std::size_t size = 0;
    check_callback_status(source_(context_, buffer_.data(), buffer_.size(), &size));
    if (size > buffer_.size()) throw_invalid_argument("source", "returned a size above capacity");
    setg(buffer_.data(), buffer_.data(), buffer_.data() + size);
    return size == 0 ? traits_type::eof() : traits_type::to_int_type(buffer_.front());
  }

  SourceFunction source_;
  void* context_;
  std::vector<char> buffer_ = std::vector<char>(256_KiB);
};

}  // namespace ttlstore::c
