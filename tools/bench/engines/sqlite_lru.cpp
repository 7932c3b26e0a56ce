// SQLite as an exact LRU cache of a fixed number of bytes.
#include "engines/deadline.hpp"
#include "engines/engine.hpp"
#include "engines/sqlite_database.hpp"

namespace ttlstore::bench {
namespace {

using namespace sqlite;

// last_use is the rowid, so it orders the table itself, which is faster than a separate index. With
// no index on the deadline it cannot evict expired keys first, but it writes fewer pages. A get
// moves the row, so a long value is stored in long_values, and `value` then holds its integer id.
constexpr const char* lru_schema = R"(
  CREATE TABLE cache (key BLOB UNIQUE, value BLOB, deadline INTEGER, last_use INTEGER PRIMARY KEY,
                      size INTEGER);
  CREATE TABLE long_values (id INTEGER PRIMARY KEY, value BLOB);
)";
constexpr std::size_t max_inline_value_size = 512;
constexpr std::uint64_t sqlite_data_percent = 85;  // Of max_disk. The rest is for pages and WAL.

class SqliteLru final : public EvictingEngine {
 public:
  explicit SqliteLru(const EngineOptions& setup)
      : database_(open_database(setup, lru_schema)),
        capacity_(setup.max_disk / 100 * sqlite_data_percent) {}

  void set(std::string_view key, std::string_view value, std::chrono::milliseconds ttl) override {
    const bool is_autocommit = sqlite3_get_autocommit(database_.get()) != 0;
    if (is_autocommit) execute_statement(begin_);  // A set and its evictions share one commit.
    const std::size_t size = key.size() + value.size();
    while (live_bytes_ > 0 && live_bytes_ + size > capacity_) delete_row(evict_);

    const std::int64_t id = ++access_clock_;
    if (value.size() <= max_inline_value_size) {
      bind_bytes(insert_, 2, value);
    } else {
      bind_integer(insert_long_, 1, id);
      bind_bytes(insert_long_, 2, value);
      execute_statement(insert_long_);
      bind_integer(insert_, 2, id);
    }
    bind_bytes(insert_, 1, key);
    bind_integer(insert_, 3, compute_deadline(ttl));
    bind_integer(insert_, 4, id);
    bind_integer(insert_, 5, static_cast<std::int64_t>(size));
    execute_statement(insert_);
    if (sqlite3_changes(database_.get()) == 0) {
      bind_bytes(erase_, 1, key);
      delete_row(erase_);
      execute_statement(insert_);
    }
    live_bytes_ += size;
    if (is_autocommit) execute_statement(commit_);
  }

  GetResult get(std::string_view key, std::string& value) override {
    bind_bytes(touch_, 1, key);
    bind_integer(touch_, 2, get_unix_millis());
    bind_integer(touch_, 3, ++access_clock_);
    const bool is_found = sqlite3_step(touch_.get()) == SQLITE_ROW;
    if (is_found && bind_long_value_id(touch_, select_long_)) {
      fetch_value(select_long_, value);
    } else if (is_found) {
      copy_first_column(touch_, value);
    }
    sqlite::check_status(sqlite3_reset(touch_.get()));
    return make_result(is_found, value);
  }

  void run_bulk_load(const std::function<void()>& body) override {
    run_in_transaction(database_, body);
  }

  void flush() override { checkpoint_wal(database_); }
  std::uint64_t count_live_bytes() override { return live_bytes_; }

 private:
  // If the first column of `row` is an id in long_values, binds it in `statement` and returns true.
  static bool bind_long_value_id(const Statement& row, const Statement& statement) {
    if (sqlite3_column_type(row.get(), 0) != SQLITE_INTEGER) return false;
    bind_integer(statement, 1, sqlite3_column_int64(row.get(), 0));
    return true;
  }

  // `statement` deletes one row of `cache`, and returns its value and size.
  void delete_row(const Statement& statement) {
    sqlite::check_status(sqlite3_step(statement.get()), SQLITE_ROW);
    const bool is_long = bind_long_value_id(statement, delete_long_);
    live_bytes_ -= static_cast<std::uint64_t>(sqlite3_column_int64(statement.get(), 1));
    sqlite::check_status(sqlite3_reset(statement.get()));
    if (is_long) execute_statement(delete_long_);
  }

  Database database_;
  Statement begin_ = prepare_statement(database_, "BEGIN");
  Statement commit_ = prepare_statement(database_, "COMMIT");
  Statement insert_ =
      prepare_statement(database_, "INSERT OR IGNORE INTO cache VALUES (?1, ?2, ?3, ?4, ?5)");
  Statement erase_ =
      prepare_statement(database_, "DELETE FROM cache WHERE key = ?1 RETURNING value, size");
  Statement evict_ = prepare_statement(
      database_,
      "DELETE FROM cache WHERE last_use = (SELECT min(last_use) FROM cache) RETURNING value, size");
  Statement touch_ = prepare_statement(
      database_, "UPDATE cache SET last_use = ?3 WHERE key = ?1 AND deadline > ?2 RETURNING value");
  Statement insert_long_ = prepare_statement(database_, "INSERT INTO long_values VALUES (?1, ?2)");
  Statement select_long_ =
      prepare_statement(database_, "SELECT value FROM long_values WHERE id = ?1");
  Statement delete_long_ = prepare_statement(database_, "DELETE FROM long_values WHERE id = ?1");
  std::uint64_t capacity_;
  std::uint64_t live_bytes_ = 0;
  std::int64_t access_clock_ = 0;
};

}  // namespace

std::unique_ptr<EvictingEngine> open_sqlite_lru(const EngineOptions& setup) {
  return std::make_unique<SqliteLru>(setup);
}

}  // namespace ttlstore::bench
