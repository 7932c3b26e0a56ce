#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

#include "cold/lmdb_file.hpp"
#include "platform/directory.hpp"

struct MDB_env;
struct MDB_txn;

namespace ttlstore::cold {

struct LmdbDeleter {
  void operator()(MDB_env* env) const;
  void operator()(MDB_txn* txn) const;
};

// Not thread-safe. The file's contents are invalid until finish() returns.
class LmdbFileWriter {
 public:
  // `file` is new and empty, and must outlive this object.
  explicit LmdbFileWriter(File& file);

  // Set `last` only if `id` sorts after all earlier items. LMDB then fills pages completely.
  void put(ItemId id, std::string_view payload, bool last);

  // Requires at least one item. The caller syncs the file.
  [[nodiscard]] LmdbFileMetadata finish();

 private:
  void check_status(int status, std::string_view action) const;
  void begin_transaction();
  void commit_transaction();
  [[nodiscard]] std::uint64_t get_committed_bytes() const;

  File& file_;
  std::filesystem::path path_;
  LmdbFileMetadata metadata_;
  std::unique_ptr<MDB_env, LmdbDeleter> env_;
  std::unique_ptr<MDB_txn, LmdbDeleter> txn_;
  unsigned dbi_ = 0;
  std::uint64_t uncommitted_bytes_ = 0;
  ItemId last_id_{};
};

}  // namespace ttlstore::cold
