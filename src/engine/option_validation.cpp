#include "engine/option_validation.hpp"

#include <ttlstore/error.hpp>

namespace ttlstore::store {
namespace {

void check_option(bool is_valid, const char* name, auto value, const char* requirement) {
  if (is_valid) return;
  throw Error(Errc::invalid_argument,
              std::string(name) + " is " + std::to_string(value) + ", and must be " + requirement);
}

}  // namespace

void validate(const Limits& limits) {
  const auto& [memory, disk, keys, policy, retention, purge_after] = limits;
  if (purge_after)
    check_option(*purge_after >= std::chrono::seconds(1), "purge_after", purge_after->count(),
                 "at least 1000 ms");
  if (memory)
    check_option(*memory >= 64_KiB, "max_memory", *memory, "at least 65536 bytes (64 KiB)");
  if (disk) check_option(*disk >= 4_MiB, "max_disk", *disk, "at least 4194304 bytes (4 MiB)");
  if (keys) check_option(*keys >= 1, "max_keys", *keys, "at least 1, or unlimited");
  if (policy) {
    check_option(*policy <= Eviction::allkeys_adaptive, "eviction", static_cast<int>(*policy),
                 "a valid eviction policy");
  }
}

void validate(const Options& options) {
  validate(get_limits(options));
  check_option(options.hz >= 1 && options.hz <= 500, "hz", options.hz, "from 1 to 500");
  const int samples = options.maxmemory_samples;
  check_option(samples >= 1 && samples <= 64, "maxmemory_samples", samples, "from 1 to 64");
  check_option(options.lfu_log_factor >= 0, "lfu_log_factor", options.lfu_log_factor, "0 or more");
  const auto decay = options.lfu_decay_time.count();
  check_option(decay >= 0, "lfu_decay_time", decay, "0 or more");
}

}  // namespace ttlstore::store
