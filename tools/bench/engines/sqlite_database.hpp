// Connection settings and throwing statement wrappers for both SQLite baselines.
#pragma once

#include <sqlite3.h>

#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "engines/engine.hpp"

namespace ttlstore::bench::sqlite {

using Database = std::unique_ptr<sqlite3, decltype(&sqlite3_close)>;
using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

inline void check_status(int status, int expected = SQLITE_OK) {
  if (status != expected) throw std::runtime_error(sqlite3_errstr(status));
}

inline void run_script(const Database& database, const std::string& sql) {
  check_status(sqlite3_exec(database.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

// Within one process, no mode makes a system call per lock. A single connection is fastest.
enum class Connections { one, several, several_processes };

inline Database open_database(const EngineOptions& setup, const std::string& schema,
                              Connections connections = Connections::one) {
  // SQLite lowers mmap_size to its compile-time maximum.
  constexpr const char* tuning = R"(
    PRAGMA journal_mode = WAL;
    PRAGMA mmap_size = 1099511627776;
  )";
  constexpr int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
  sqlite3* opened = nullptr;
  const int status = sqlite3_open_v2((setup.directory / "cache.db").c_str(), &opened, flags,
                                     connections == Connections::several ? "unix-excl" : nullptr);
  Database database(opened, sqlite3_close);
  check_status(status);
  run_script(database, connections == Connections::one ? "PRAGMA locking_mode = EXCLUSIVE"
                                                       : "PRAGMA busy_timeout = 60000");
  run_script(database,
             setup.sync == Sync::always ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = OFF");
  run_script(database, "PRAGMA cache_size = -" + std::to_string(setup.max_memory >> 10));  // KiB.
  run_script(database, tuning + schema);
  return database;
}

inline Statement prepare_statement(const Database& database, const char* sql) {
  sqlite3_stmt* statement = nullptr;
  check_status(sqlite3_prepare_v2(database.get(), sql, -1, &statement, nullptr));
  return {statement, sqlite3_finalize};
}

// `bytes` must stay valid until the statement has run.
inline void bind_bytes(const Statement& statement, int position, std::string_view bytes) {
  check_status(
      sqlite3_bind_blob64(statement.get(), position, bytes.data(), bytes.size(), SQLITE_STATIC));
}

inline void bind_integer(const Statement& statement, int position, sqlite3_int64 number) {
  check_status(sqlite3_bind_int64(statement.get(), position, number));
}

// Runs a statement that returns no rows.
inline void execute_statement(const Statement& statement) {
  check_status(sqlite3_step(statement.get()), SQLITE_DONE);
  check_status(sqlite3_reset(statement.get()));
}

inline void copy_first_column(const Statement& row, std::string& value) {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(row.get(), 0));
  value.assign(bytes, sqlite3_column_bytes(row.get(), 0));
}

// Runs a statement, and copies out its first row's first column, if it has a row.
inline bool fetch_value(const Statement& statement, std::string& value) {
  const bool found = sqlite3_step(statement.get()) == SQLITE_ROW;
  if (found) copy_first_column(statement, value);
  check_status(sqlite3_reset(statement.get()));  // Also reports a step that failed.
  return found;
}

inline std::uint64_t count_rows(const Database& database) {
  std::string rows;
  fetch_value(prepare_statement(database, "SELECT count(*) FROM cache"), rows);
  return std::stoull(rows);
}

inline void checkpoint_wal(const Database& database) {
  run_script(database, "PRAGMA wal_checkpoint(TRUNCATE)");
}

inline void run_in_transaction(const Database& database, const std::function<void()>& body) {
  run_script(database, "BEGIN");
  body();
  run_script(database, "COMMIT");
}

}  // namespace ttlstore::bench::sqlite
