#include <mutex>

#include "engines/deadline.hpp"
#include "engines/engine.hpp"
#include "engines/sqlite_database.hpp"

namespace ttlstore::bench {
namespace {

using namespace sqlite;

// SQLite advises WITHOUT ROWID for rows of up to a twentieth of a page.
std::string make_schema(std::size_t value_size) {
  constexpr std::size_t max_clustered_value_size = 200;
  return std::string(
             "CREATE TABLE IF NOT EXISTS cache (key BLOB PRIMARY KEY, deadline INTEGER, value "
             "BLOB)") +
         (value_size <= max_clustered_value_size ? " WITHOUT ROWID;" : ";") +
         "CREATE INDEX IF NOT EXISTS by_deadline ON cache (deadline);";
}

struct SqliteConnection {
  SqliteConnection(const EngineOptions& setup, Connections connections)
      : database(open_database(setup, make_schema(setup.value_size), connections)) {}

  GetResult get(std::string_view key, std::string& value) const {
    bind_bytes(select, 1, key);
    bind_integer(select, 2, get_unix_millis());
    return fetch_value(select, value) ? GetResult(value) : std::nullopt;
  }

  Database database;
  Statement upsert = prepare_statement(database,
                                       "INSERT INTO cache VALUES (?1, ?3, ?2) "
                                       "ON CONFLICT (key) DO UPDATE SET value = ?2, deadline = ?3");
  Statement select =
      prepare_statement(database, "SELECT value FROM cache WHERE key = ?1 AND deadline > ?2");
  Statement delete_expired =
      prepare_statement(database,
                        "DELETE FROM cache WHERE key IN "
                        "(SELECT key FROM cache WHERE deadline <= ?1 LIMIT ?2)");
};

// Reads through its own connection. SQLite allows one writer at a time, and sharing the writer's
// connection keeps its page cache valid and avoids sleeping in the busy handler.
class SqliteThread final : public Engine {
 public:
  SqliteThread(const EngineOptions& setup, Engine& writer)
      : connection_(setup, Connections::several), writer_(writer) {}

  void set(std::string_view key, std::string_view value, std::chrono::milliseconds ttl) override {
    writer_.set(key, value, ttl);
  }

  GetResult get(std::string_view key, std::string& value) override {
    return connection_.get(key, value);
  }

 private:
  SqliteConnection connection_;
  Engine& writer_;
};

class Sqlite final : public Engine {
 public:
  explicit Sqlite(const EngineOptions& setup)
      : setup_(setup),
        connection_(std::in_place, setup,
                    setup.is_shared ? Connections::several_processes : Connections::one) {}

  void set(std::string_view key, std::string_view value, std::chrono::milliseconds ttl) override {
    const std::lock_guard lock(mutex_);
    bind_bytes(connection_->upsert, 1, key);
    bind_bytes(connection_->upsert, 2, value);
    bind_integer(connection_->upsert, 3, compute_deadline(ttl));
    execute_statement(connection_->upsert);
  }

  GetResult get(std::string_view key, std::string& value) override {
    const std::lock_guard lock(mutex_);
    return connection_->get(key, value);
  }

  Engine& get_thread_handle(unsigned number) override {
    if (number == 0) return *this;
    if (thread_handles_.empty()) connection_.emplace(setup_, Connections::several);
    if (number > thread_handles_.size())
      thread_handles_.push_back(std::make_unique<SqliteThread>(setup_, *this));
    return *thread_handles_[number - 1];
  }

  void run_bulk_load(const std::function<void()>& body) override {
    run_in_transaction(connection_->database, body);
  }

  void remove_expired() override {
    const std::int64_t now = get_unix_millis();
    for (int removed = removal_batch_size; removed == removal_batch_size;) {
      const std::lock_guard lock(mutex_);
      bind_integer(connection_->delete_expired, 1, now);
      bind_integer(connection_->delete_expired, 2, removal_batch_size);
      execute_statement(connection_->delete_expired);
      removed = sqlite3_changes(connection_->database.get());
    }
  }

  void flush() override { checkpoint_wal(connection_->database); }

  std::optional<std::uint64_t> size() override { return count_rows(connection_->database); }

 private:
  EngineOptions setup_;
  std::mutex mutex_;
  std::optional<SqliteConnection> connection_;
  std::vector<std::unique_ptr<SqliteThread>> thread_handles_;
};

}  // namespace

std::unique_ptr<Engine> open_sqlite(const EngineOptions& setup) {
  return std::make_unique<Sqlite>(setup);
}

}  // namespace ttlstore::bench
