#include <lmdb.h>

#include <optional>
#include <stdexcept>

#include "engines/deadline.hpp"
#include "engines/engine.hpp"

namespace ttlstore::bench {
namespace {

constexpr std::size_t map_size = std::size_t{256} << 30;  // The file is sparse.

using Environment = std::shared_ptr<MDB_env>;
using Transaction = std::unique_ptr<MDB_txn, decltype(&mdb_txn_abort)>;

void check_status(int status) {
  if (status != MDB_SUCCESS) throw std::runtime_error(mdb_strerror(status));
}

bool check_found(int status) {
  if (status == MDB_NOTFOUND) return false;
  check_status(status);
  return true;
}

MDB_val to_val(std::string_view bytes) { return {bytes.size(), const_cast<char*>(bytes.data())}; }

std::string_view to_view(const MDB_val& val) {
  return {static_cast<const char*>(val.mv_data), val.mv_size};
}

Environment open_environment(const EngineOptions& setup) {
  MDB_env* created = nullptr;
  check_status(mdb_env_create(&created));
  Environment environment(created, mdb_env_close);
  check_status(mdb_env_set_mapsize(created, map_size));
  check_status(mdb_env_set_maxdbs(created, 1));
  const unsigned durability = setup.sync == Sync::always ? 0 : MDB_NOSYNC | MDB_WRITEMAP;
  check_status(mdb_env_open(created, setup.directory.c_str(), durability | MDB_NOTLS, 0600));
  return environment;
}

enum class ExpiryIndex : bool { without, with };

class Lmdb final : public Engine {
 public:
  Lmdb(const EngineOptions& setup, ExpiryIndex index) : environment_(open_environment(setup)) {
    Transaction writer = begin_transaction(0);
    // Uses the unnamed database, because LMDB looks up a named one in every transaction.
    check_status(mdb_dbi_open(writer.get(), nullptr, 0, &values_));
    if (index == ExpiryIndex::with) {
      check_status(mdb_dbi_open(writer.get(), "expiry", MDB_CREATE, &index_.emplace()));
    }
    check_status(mdb_txn_commit(writer.release()));
    prepare_reader();
  }

  // Creates a handle on the same databases for another thread.
  explicit Lmdb(const Lmdb* first)
      : environment_(first->environment_), values_(first->values_), index_(first->index_) {
    prepare_reader();
  }

  void set(std::string_view key, std::string_view value, std::chrono::milliseconds ttl) override {
    const std::int64_t deadline = compute_deadline(ttl);
    MDB_val key_val = to_val(key);
    MDB_val reserved{deadline_size + value.size(), nullptr};
    Transaction writer = begin_transaction(0);
    if (index_) {
      // One cursor, so that the put need not search again. The transaction frees it.
      MDB_cursor* cursor = nullptr;
      check_status(mdb_cursor_open(writer.get(), values_, &cursor));
      MDB_val old{};
      if (check_found(mdb_cursor_get(cursor, &key_val, &old, MDB_SET))) {
        MDB_val old_entry = make_index_key(decode_deadline(to_view(old)), key);
        check_status(mdb_del(writer.get(), *index_, &old_entry, nullptr));
      }
      MDB_val new_entry = make_index_key(deadline, key);
      MDB_val empty_value = to_val("");
      check_status(mdb_put(writer.get(), *index_, &new_entry, &empty_value, 0));
      check_status(mdb_cursor_put(cursor, &key_val, &reserved, MDB_RESERVE));
    } else {
      check_status(mdb_put(writer.get(), values_, &key_val, &reserved, MDB_RESERVE));
    }
    write_with_deadline(static_cast<char*>(reserved.mv_data), deadline, value);
    check_status(mdb_txn_commit(writer.release()));
  }

  GetResult get(std::string_view key, std::string& value) override {
    check_status(mdb_txn_renew(reader_.get()));
    const bool is_live = read_value(key, value);
    mdb_txn_reset(reader_.get());
    return make_result(is_live, value);
  }

  void get_many(std::span<const std::string_view> keys, Values& values) override {
    check_status(mdb_txn_renew(reader_.get()));
    read_each(keys, values, [this](auto key, auto& value) { return read_value(key, value); });
    mdb_txn_reset(reader_.get());
  }

  Engine& get_thread_handle(unsigned number) override {
    if (number == 0) return *this;
    if (number > thread_handles_.size()) thread_handles_.push_back(std::make_unique<Lmdb>(this));
    return *thread_handles_[number - 1];
  }

  void remove_expired() override {
    const std::int64_t now = get_unix_millis();
    while (index_ && remove_expired_batch(now) == removal_batch_size) continue;
  }

  std::optional<std::uint64_t> size() override {
    if (!index_) return std::nullopt;
    MDB_stat table{};
    check_status(mdb_stat(begin_transaction(MDB_RDONLY).get(), values_, &table));
    return table.ms_entries - 1;  // The unnamed database has an entry for the index.
  }

 private:
  void prepare_reader() {
    reader_ = begin_transaction(MDB_RDONLY);
    mdb_txn_reset(reader_.get());
  }

  bool read_value(std::string_view key, std::string& value) {
    MDB_val key_val = to_val(key);
    MDB_val stored{};
    return check_found(mdb_get(reader_.get(), values_, &key_val, &stored)) &&
           copy_if_live(to_view(stored), value);
  }

  int remove_expired_batch(std::int64_t now) {
    Transaction writer = begin_transaction(0);
    MDB_cursor* cursor = nullptr;
    check_status(mdb_cursor_open(writer.get(), *index_, &cursor));
    int removed = 0;
    for (MDB_val first{}, empty_value{}; removed < removal_batch_size; ++removed) {
      if (!check_found(mdb_cursor_get(cursor, &first, &empty_value, MDB_FIRST))) break;
      if (decode_deadline(to_view(first)) > now) break;
      MDB_val key_val = to_val(to_view(first).substr(deadline_size));
      check_status(mdb_del(writer.get(), values_, &key_val, nullptr));
      check_status(mdb_cursor_del(cursor, 0));
    }
    check_status(mdb_txn_commit(writer.release()));
    return removed;
  }

  Transaction begin_transaction(unsigned flags) {
    MDB_txn* transaction = nullptr;
    check_status(mdb_txn_begin(environment_.get(), nullptr, flags, &transaction));
    return {transaction, mdb_txn_abort};
  }

  // The result is valid until the next call.
  MDB_val make_index_key(std::int64_t deadline, std::string_view key) {
    return to_val(prepend_deadline(index_key_, deadline, key));
  }

  Environment environment_;
  Transaction reader_{nullptr, mdb_txn_abort};
  MDB_dbi values_ = 0;
  std::optional<MDB_dbi> index_;
  std::string index_key_;
  std::vector<std::unique_ptr<Lmdb>> thread_handles_;
};

}  // namespace

std::unique_ptr<Engine> open_bare_lmdb(const EngineOptions& setup) {
  return std::make_unique<Lmdb>(setup, ExpiryIndex::without);
}

std::unique_ptr<Engine> open_indexed_lmdb(const EngineOptions& setup) {
  return std::make_unique<Lmdb>(setup, ExpiryIndex::with);
}

}  // namespace ttlstore::bench
