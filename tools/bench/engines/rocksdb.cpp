#include <rocksdb/utilities/db_ttl.h>

#include <optional>
#include <stdexcept>

#include "engines/engine.hpp"

namespace ttlstore::bench {
namespace {

constexpr std::size_t min_blob_size = 64_KiB;  // Compactions then leave the values in place.

void check_status(const rocksdb::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

bool check_found(const rocksdb::Status& status) {
  if (status.IsNotFound()) return false;
  check_status(status);
  return true;
}

rocksdb::Options make_rocksdb_options(const EngineOptions& setup) {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.OptimizeForPointLookup(setup.max_memory >> 20);
  options.compression = setup.is_compressible ? rocksdb::kLZ4Compression : rocksdb::kNoCompression;
  return options;
}

class Rocksdb final : public EvictingEngine {
 public:
  // Uses DBWithTTL unless `setup.max_ttl` is zero. That has one TTL for all keys, and applies it
  // only when it compacts.
  Rocksdb(const EngineOptions& setup, const rocksdb::Options& options) {
    write_options_.sync = setup.sync == Sync::always;
    if (setup.max_ttl.count() == 0) {
      rocksdb::DB* opened = nullptr;
      check_status(rocksdb::DB::Open(options, setup.directory, &opened));
      database_.reset(opened);
    } else {
      rocksdb::DBWithTTL* opened = nullptr;
      check_status(rocksdb::DBWithTTL::Open(options, setup.directory, &opened,
                                            static_cast<std::int32_t>(setup.max_ttl.count())));
      database_.reset(opened);
    }
  }

  void set(std::string_view key, std::string_view value, std::chrono::milliseconds) override {
    check_status(bulk_ ? bulk_->Put(key, value) : database_->Put(write_options_, key, value));
  }

  GetResult get(std::string_view key, std::string& value) override {
    return make_result(check_found(database_->Get(read_options_, key, &value)), value);
  }

  void get_many(std::span<const std::string_view> keys, Values& values) override {
    std::vector<std::string> read;
    const std::vector<rocksdb::Status> statuses =
        database_->MultiGet(read_options_, {keys.begin(), keys.end()}, &read);
    for (std::size_t index = 0; index < keys.size(); ++index) {
      values[index] =
          check_found(statuses[index]) ? std::optional(std::move(read[index])) : std::nullopt;
    }
  }

  void run_bulk_load(const std::function<void()>& body) override {
    // A cache's warm-up must read its own writes, which a batch would hide.
    if (database_->GetOptions().compaction_style == rocksdb::kCompactionStyleFIFO) return body();
    bulk_.emplace();
    body();
    rocksdb::WriteOptions unlogged;
    unlogged.disableWAL = true;  // Closing flushes the unlogged writes.
    check_status(database_->Write(unlogged, &*bulk_));
    bulk_.reset();
  }

  std::uint64_t count_live_bytes() override {
    std::uint64_t total = 0;
    const std::unique_ptr<rocksdb::Iterator> entry(database_->NewIterator(read_options_));
    for (entry->SeekToFirst(); entry->Valid(); entry->Next()) {
      total += entry->key().size() + entry->value().size();
    }
    check_status(entry->status());
    return total;
  }

  void flush() override { check_status(database_->Flush({})); }
  void finish() override { check_status(database_->Close()); }

 private:
  std::unique_ptr<rocksdb::DB> database_;
  rocksdb::WriteOptions write_options_;
  rocksdb::ReadOptions read_options_;
  std::optional<rocksdb::WriteBatch> bulk_;
};

}  // namespace

std::unique_ptr<Engine> open_rocksdb(const EngineOptions& setup) {
  rocksdb::Options options = make_rocksdb_options(setup);
  options.enable_blob_files = setup.value_size >= min_blob_size;
  return std::make_unique<Rocksdb>(setup, options);
}

std::unique_ptr<Engine> open_rocksdb_blobs(const EngineOptions& setup) {
  rocksdb::Options options = make_rocksdb_options(setup);
  options.enable_blob_files = true;
  options.min_blob_size = 2_KiB;
  options.enable_blob_garbage_collection = true;
  return std::make_unique<Rocksdb>(setup, options);
}

std::unique_ptr<EvictingEngine> open_rocksdb_fifo(const EngineOptions& setup) {
  rocksdb::Options options = make_rocksdb_options(setup);
  options.compaction_style = rocksdb::kCompactionStyleFIFO;
  // The last eighth of max_disk is for the logs of two memtables.
  options.compaction_options_fifo.max_table_files_size = setup.max_disk / 8 * 7;
  options.write_buffer_size = setup.max_disk / 16;
  options.manifest_preallocation_size = 64_KiB;  // The default is 4 MiB.
  return std::make_unique<Rocksdb>(setup, options);
}

}  // namespace ttlstore::bench
