#include "base/error.hpp"

#include <cerrno>

namespace ttlstore {
namespace {

class ErrorCategory final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "ttlstore"; }

  [[nodiscard]] std::string message(int code) const override {
    switch (static_cast<Errc>(code)) {
      case Errc::invalid_argument: return "invalid argument";
      case Errc::too_large: return "key or value too large";
      case Errc::overflow: return "overflow";
      case Errc::not_an_integer: return "value is not an integer";
      case Errc::not_a_store: return "not a store";
      case Errc::newer_format: return "newer format";
      case Errc::locked: return "store is locked";
      case Errc::network_file_system: return "network file system";
      case Errc::read_only: return "store is read-only";
      case Errc::closed: return "store is closed";
      case Errc::forked: return "handle used after fork";
      case Errc::damaged: return "store is damaged";
      case Errc::sync_failed: return "sync failed";
      case Errc::directory_gone: return "directory is gone";
      case Errc::log_trimmed: return "log is trimmed";
      case Errc::full: return "store is full";
      case Errc::bad_input: return "bad input";
      case Errc::yielded: return "snapshot yielded";
      case Errc::replica: return "store is a replica";
      case Errc::diverged: return "histories differ";
      case Errc::out_of_order: return "chunk is out of order";
      case Errc::lock_timeout: return "timed out waiting for another process";
    }
    return "unknown error";
  }
};

std::string_view get_remedy(int error_number) {
  switch (error_number) {
    case ENOSPC:
    case EDQUOT: return "; free some space and try again";
    case EMFILE: return "; raise the limit on open files (ulimit -n)";
    case ENOMEM: return "; lower max_memory, or raise the limit on address space (ulimit -v)";
    case EAGAIN: return "; raise the limit on address space (ulimit -v) or threads (ulimit -u)";
    case EACCES: return "; check the owner and the mode of the store's directory and files";
    case EROFS: return "; it can still be opened read-only";
    default: return "";
  }
}

// The objects needed to report a failure without allocating. Never destroyed, because background
// threads and static destructors may fail while the process exits.
struct ErrorConstants {
  ErrorCategory category;
  Error out_of_memory = make_system_error(ENOMEM, "allocate memory");
  Error sync_failed{{static_cast<int>(Errc::sync_failed), category},
                    "a sync failed; the store accepts no write until it is reopened"};
  Error unsynced_write{{static_cast<int>(Errc::sync_failed), category},
                       "the write has taken effect, but is not synced yet"};
};

const ErrorConstants& get_error_constants() {
  static const auto* const constants = new ErrorConstants;
  return *constants;
}

// Constructs ErrorConstants at load time, before memory can run out.
[[gnu::constructor]] void initialize_error_constants() { get_error_constants(); }

Error wrap_as_sync_error(const Error& cause, const char* consequence,
                         const Error& fallback) noexcept {
  if (cause.code() == Errc::directory_gone || cause.code() == Errc::sync_failed) return cause;
  try {
    return {Errc::sync_failed, std::string(cause.what()) + consequence};
  } catch (const std::bad_alloc&) {
    return fallback;
  }
}

}  // namespace

const std::error_category& error_category() noexcept { return get_error_constants().category; }

Error make_system_error(int error_number, std::string_view action,
                        const std::filesystem::path& path) {
  const std::error_code code(error_number, std::generic_category());
  std::string message = "cannot " + std::string(action);
  if (!path.empty()) message += " " + path.string();
  return {code, message + ": " + code.message() + std::string(get_remedy(error_number))};
}

Error make_sync_error(const Error& cause) noexcept {
  return wrap_as_sync_error(cause, "; the store accepts no write until it is reopened",
                            get_error_constants().sync_failed);
}

Error make_unsynced_write_error(const Error& cause) noexcept {
  return wrap_as_sync_error(cause, "; the write has taken effect, but is not synced yet",
                            get_error_constants().unsynced_write);
}

Error make_out_of_memory_error() noexcept { return get_error_constants().out_of_memory; }

bool is_disk_full(const Error& error) noexcept {
  return error.code() == std::errc::no_space_on_device ||
         error.code() == std::error_condition(EDQUOT, std::generic_category());
}

CorruptionError make_corruption_error(const std::filesystem::path& file,
                                      const std::string& message) {
  return CorruptionError({file, message});
}

CorruptionError::CorruptionError(Damage damage)
    : Error(Errc::damaged, damage.file.string() + " is damaged: " + damage.finding +
                               "; `ttlstore repair` keeps what can be verified"),
      damage_(std::make_shared<Damage>(std::move(damage))) {}

Error make_replaced_store_error(const std::filesystem::path& directory) {
  return {Errc::directory_gone, directory.string() + " now contains a different store; reopen it"};
}

}  // namespace ttlstore
