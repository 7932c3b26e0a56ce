#include "bindings/c/status.hpp"

#include <array>
#include <cerrno>
#include <string>

#include "base/error.hpp"

namespace ttlstore::c {
namespace {

static_assert(TTLSTORE_ERROR_INVALID_ARGUMENT == -static_cast<int>(Errc::invalid_argument));
static_assert(TTLSTORE_ERROR_LOCK_TIMEOUT == -static_cast<int>(Errc::lock_timeout));

// Trivially destructible, so that it never allocates and stays valid in an atexit handler.
struct LastError {
  ttlstore_status status;
  std::array<char, 5120> message;  // PATH_MAX plus the rest of the message.
};

thread_local LastError last_error;

// Owns its message, because get_or_compute rethrows it on other threads.
struct CallbackAbort {
  ttlstore_status status;
  int error_number;
  std::string message;
};

ttlstore_status record_error(ttlstore_status status, std::string_view message) {
  auto& text = last_error.message;
  text[message.copy(text.data(), text.size() - 1)] = '\0';
  return last_error.status = status;
}

ttlstore_status record_error(const std::system_error& error) {
  const std::error_code code = error.code();
  if (code.category() == error_category()) return record_error(-code.value(), error.what());
  errno = code.value();
  return record_error(TTLSTORE_ERROR_SYSTEM, error.what());
}

}  // namespace

ttlstore_status translate_exception() noexcept {
  try {
    throw;
  } catch (const CallbackAbort& aborted) {
    errno = aborted.error_number;
    return aborted.status > 0 ? aborted.status : record_error(aborted.status, aborted.message);
  } catch (const std::system_error& error) {
    return record_error(error);
  } catch (const std::bad_alloc&) {
    return record_error(make_out_of_memory_error());
  } catch (const std::exception& error) {
    return record_error(TTLSTORE_ERROR_UNEXPECTED, error.what());
  } catch (...) {
    return record_error(TTLSTORE_ERROR_UNEXPECTED, "a callback threw an exception");
  }
}

void check_callback_status(ttlstore_status status) {
  if (status == TTLSTORE_OK) return;
  const int error_number = errno;
  const bool is_propagated = status == last_error.status;
  throw CallbackAbort{
      status, error_number,
      is_propagated ? last_error.message.data() : "a callback returned " + std::to_string(status)};
}

void throw_invalid_argument(const char* argument, const char* problem) {
  throw Error(Errc::invalid_argument, std::string(argument) + " " + problem);
}

}  // namespace ttlstore::c

const char* ttlstore_error_message() { return ttlstore::c::last_error.message.data(); }
