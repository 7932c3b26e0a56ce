// Opening and closing a store, and its limits.
#include <cstddef>
#include <memory>
#include <type_traits>

#include "bindings/c/conversions.hpp"

namespace ttlstore::c {
namespace {

static_assert(TTLSTORE_UNLIMITED == unlimited);
static_assert(TTLSTORE_ALLKEYS_ADAPTIVE == static_cast<int>(Eviction::allkeys_adaptive));
// A future field in today's padding would be read from bytes that the caller never initialized.
static_assert(std::has_unique_object_representations_v<ttlstore_options>);

// The size of ttlstore_options in the first release.
constexpr std::size_t kMinOptionsSize = offsetof(ttlstore_options, context) + sizeof(void*);
// A larger size probably means an uninitialized struct.
constexpr std::size_t kMaxOptionsSize = 4096;

class CallbackClock final : public Clock {
 public:
  explicit CallbackClock(const ttlstore_options& options) : options_(options) {}

  [[nodiscard]] TimePoint now() const noexcept override {
    return TimePoint(std::chrono::milliseconds(options_.clock_ms(options_.context)));
  }

 private:
  ttlstore_options options_;
};

ttlstore_options make_default_options() {
  const Options defaults;
  return {.size = sizeof(ttlstore_options),
          .max_memory = defaults.max_memory,
          .max_disk = TTLSTORE_UNSET,
          .max_keys = TTLSTORE_UNSET,
          .log_retention = TTLSTORE_UNSET,
          .eviction = TTLSTORE_EVICTION_UNSET,
          .sync = static_cast<std::int32_t>(defaults.sync),
          .read_only = defaults.read_only,
          .create_if_missing = defaults.create_if_missing,
          .hz = defaults.hz,
          .maxmemory_samples = defaults.maxmemory_samples,
          .lfu_log_factor = defaults.lfu_log_factor,
          .lfu_decay_minutes = static_cast<std::int32_t>(defaults.lfu_decay_time.count()),
          .on_removal = nullptr,
          .clock_ms = nullptr,
          .context = nullptr,
          .purge_after_ms = 0};
}

// Returns the caller's fields, with defaults for those that its release lacks.
ttlstore_options fill_missing_fields(const ttlstore_options* c_options) {
  ttlstore_options options = make_default_options();
  if (c_options == nullptr) return options;
  if (c_options->size < kMinOptionsSize || c_options->size > kMaxOptionsSize) {
    throw_invalid_argument("options", "has an invalid size; call ttlstore_options_init()");
  }
  const std::size_t known = std::min(c_options->size, sizeof options);
  const std::string_view unknown = to_view(c_options, c_options->size, "options").substr(known);
  if (unknown.find_first_not_of('\0') != std::string_view::npos) {
    throw_invalid_argument("options", "sets an unknown field; upgrade ttlstore");
  }
  std::memcpy(&options, c_options, known);
  return options;
}

std::optional<std::uint64_t> convert_limit(std::uint64_t amount) {
  return amount == TTLSTORE_UNSET ? std::nullopt : std::optional(amount);
}

std::optional<Eviction> convert_policy(std::int32_t number) {
  if (number == TTLSTORE_EVICTION_UNSET) return std::nullopt;
  return to_enum(Eviction::allkeys_adaptive, number, "eviction");
}

}  // namespace

Options convert_options(const ttlstore_options* input) {
  const ttlstore_options c_options = fill_missing_fields(input);
  Options options{.max_memory = convert_limit(c_options.max_memory).value_or(Options().max_memory),
                  .max_disk = convert_limit(c_options.max_disk),
                  .max_keys = convert_limit(c_options.max_keys),
                  .eviction = convert_policy(c_options.eviction),
                  .sync = to_enum(Sync::no, c_options.sync, "sync"),
                  .read_only = c_options.read_only != 0,
                  .create_if_missing = c_options.create_if_missing != 0,
                  .hz = c_options.hz,
                  .log_retention = convert_limit(c_options.log_retention),
                  .maxmemory_samples = c_options.maxmemory_samples,
                  .lfu_log_factor = c_options.lfu_log_factor,
                  .lfu_decay_time = std::chrono::minutes(c_options.lfu_decay_minutes)};
  if (c_options.purge_after_ms != 0)
    options.purge_after = std::chrono::milliseconds(c_options.purge_after_ms);
  if (c_options.clock_ms != nullptr) options.clock = std::make_shared<CallbackClock>(c_options);
  if (c_options.on_removal != nullptr) {
    options.on_removal = [c_options](Store& store, const Change& change) {
      ttlstore_store borrowed(store);
      std::vector<ttlstore_tag> tags;
      const ttlstore_change removal = to_c(change, tags);
      c_options.on_removal(c_options.context, &borrowed, &removal);
    };
  }
  return options;
}

}  // namespace ttlstore::c

using namespace ttlstore;
using namespace ttlstore::c;

void ttlstore_options_init(ttlstore_options* options, size_t size) {
  if (options == nullptr) return;
  ttlstore_options defaults = make_default_options();
  defaults.size = size;
  copy_out(defaults, options, size);
}

ttlstore_status ttlstore_open(const char* directory, const ttlstore_options* options,
                              ttlstore_store** store) {
  return run_catching([&] {
    ttlstore_store*& opened = reset_output(store, "store");
    opened = new ttlstore_store(
        Store::open(require_non_null(directory, "directory"), convert_options(options)));
  });
}

ttlstore_status ttlstore_close(ttlstore_store* store) {
  if (store == nullptr) return TTLSTORE_OK;
  return run_catching([&] {
    if (!store->owned) throw_invalid_argument("store", "is borrowed and cannot be closed");
    std::unique_ptr<ttlstore_store>(store)->store->close();
  });
}

ttlstore_status ttlstore_set_limits(ttlstore_store* store, uint64_t max_memory, uint64_t max_disk,
                                    uint64_t max_keys, int32_t eviction, uint64_t log_retention) {
  return run_catching([&] {
    get_store(store).set_limits({.max_memory = convert_limit(max_memory),
                                 .max_disk = convert_limit(max_disk),
                                 .max_keys = convert_limit(max_keys),
                                 .eviction = convert_policy(eviction),
                                 .log_retention = convert_limit(log_retention)});
  });
}

ttlstore_status ttlstore_set_purge_after(ttlstore_store* store, int64_t purge_after_ms) {
  return run_catching([&] {
    get_store(store).set_limits({.purge_after = std::chrono::milliseconds(purge_after_ms)});
  });
}
