#include <tkrzw_dbm_hash.h>

#include <stdexcept>

#include "engines/deadline.hpp"
#include "engines/engine.hpp"

namespace ttlstore::bench {
namespace {

void check_status(const tkrzw::Status& status) {
  if (!status.IsOK()) throw std::runtime_error(tkrzw::ToString(status));
}

// Copies the value once, where Get and then stripping the deadline would copy it twice.
class LiveValueReader final : public tkrzw::DBM::RecordProcessor {
 public:
  explicit LiveValueReader(std::string& value) : value_(value) {}

  std::string_view ProcessFull(std::string_view, std::string_view stored) override {
    is_live_ = copy_if_live(stored, value_);
    return NOOP;
  }

  [[nodiscard]] bool is_live() const { return is_live_; }

 private:
  std::string& value_;
  bool is_live_ = false;
};

class Tkrzw final : public Engine {
 public:
  explicit Tkrzw(const EngineOptions& setup) {
    tkrzw::HashDBM::TuningParameters tuning;
    tuning.num_buckets = static_cast<std::int64_t>(2 * setup.keys);
    check_status(database_.OpenAdvanced(setup.directory / "cache.tkh", /*writable=*/true,
                                        tkrzw::File::OPEN_DEFAULT, tuning));
  }

  void set(std::string_view key, std::string_view value, std::chrono::milliseconds ttl) override {
    thread_local std::string stored;
    check_status(database_.Set(key, prepend_deadline(stored, compute_deadline(ttl), value)));
  }

  GetResult get(std::string_view key, std::string& value) override {
    LiveValueReader reader(value);
    check_status(database_.Process(key, &reader, /*writable=*/false));
    return make_result(reader.is_live(), value);
  }

  void finish() override { check_status(database_.Close()); }

 private:
  tkrzw::HashDBM database_;
};

}  // namespace

std::unique_ptr<Engine> open_tkrzw(const EngineOptions& setup) {
  return std::make_unique<Tkrzw>(setup);
}

}  // namespace ttlstore::bench
