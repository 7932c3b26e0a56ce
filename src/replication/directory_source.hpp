#pragma once

#include <cassert>
#include <functional>
#include <memory>
#include <optional>

#include "recovery/open_store.hpp"
#include "replication/divergence.hpp"
#include "replication/log_pin.hpp"
#include "replication/log_tailer.hpp"
#include "replication/replica_applier.hpp"
#include "replication/replication_source.hpp"
#include "snapshot/snapshot_scanner.hpp"

namespace ttlstore::replication {

// Reads a source store directly from its files. `stop` must outlive this object.
class DirectorySource final : public ReplicationSource {
 public:
  DirectorySource(const std::filesystem::path& path, const CancellationEvent& stop)
      : directory_(open_directory(path, false)), stop_(stop) {}

  [[nodiscard]] const std::filesystem::path& get_path() const { return directory_->get_path(); }

  SourceInfo read_info() override {
    const auto disk_snapshot = store::DiskSnapshot::open(*directory_);
    return {disk_snapshot->get_replication_info(), disk_snapshot->get_stats()};
  }

  bool try_resume(const store::ReplicationInfo& target,
                  const log::SourceState& last_source) override {
    const store::Manifest manifest = store::load_manifest(*directory_);
    try {
      check_same_history({manifest.directory_id, manifest.role_state, manifest.history}, target);
      const bool is_same_source = last_source.directory_id == manifest.directory_id;
      const log::Position hint = is_same_source ? last_source.position : log::Position{};
      tailer_.emplace(LogTailer::open_after(*directory_, target.get_position(), hint));
      return true;
    } catch (const Error& error) {
      // check_full_resync() has the terms, so it reports a more exact cause.
      if (error.code() == Errc::diverged || is_log_unavailable(error)) return false;
      throw;
    }
  }

  SourceInfo prepare_full_resync() override {
    release_files();
    snapshot_ = store::DiskSnapshot::open(*directory_);
    return {snapshot_->get_replication_info(), snapshot_->get_stats()};
  }

  void run_full_resync(ReplicaApplier& applier, const Progress& on_read,
                       const Progress& on_written) override {
    scan_snapshot(on_read, [&](snapshot::SnapshotScanner& scanner, const auto& extend_pin) {
      const auto read = [&](const auto& add, const auto& add_stream) {
        scanner.for_each(Stale::include, add, add_stream);
      };
      applier.install_snapshot(scanner.get_header().replication, read, [&](auto done, auto total) {
        extend_pin();
        on_written(done, total);
      });
    });
  }

  void release_files() override {
    snapshot_.reset();
    tailer_.reset();
  }

  Chunk read_chunk() override {
    const log::Address segment = tailer_->get_log_position().segment;
    if (just_resynced_ && std::exchange(pinned_from_, segment) != segment) tailer_->pin_segments();
    return tailer_->read_chunk(kChunkBytes);
  }

  bool is_at_end() override {
    if (!tailer_->peek_batch().empty()) return false;
    just_resynced_ = false;
    return true;
  }

  void wait_for_chunk() override { tailer_->wait(stop_, kNoTimeout); }
  std::uint64_t find_latest_sequence() override { return tailer_->find_latest_sequence(); }
  [[nodiscard]] bool was_log_reset() const override { return tailer_ && tailer_->was_log_reset(); }

  // An alternative to run_full_resync(): passes the prepared snapshot to `consumer` and pins the
  // log after it meanwhile. `consumer` should call `extend_pin` at each step of any other work.
  using SnapshotConsumer =
      std::function<void(snapshot::SnapshotScanner&, const std::function<void()>& extend_pin)>;

  void scan_snapshot(const Progress& on_read, const SnapshotConsumer& consumer) {
    assert(snapshot_);  // From prepare_full_resync().
    tailer_.emplace(*directory_, snapshot_->manifest, *snapshot_->reader);
    just_resynced_ = true;
    pinned_from_.reset();
    LogPin pin(*tailer_, *directory_);
    const auto extend_pin = [&] { pin.extend(); };
    const auto on_progress = [&](std::uint64_t done, std::uint64_t total) {
      extend_pin();
      if (on_read) on_read(done, total);
    };
    snapshot::SnapshotScanner scanner(std::move(snapshot_), directory_.get(),
                                      {.for_replica = true, .on_progress = on_progress});
    consumer(scanner, extend_pin);
  }

 private:
  static constexpr std::size_t kChunkBytes = 128_KiB;

  const std::unique_ptr<Directory> directory_;
  const CancellationEvent& stop_;
  std::unique_ptr<store::DiskSnapshot> snapshot_;
  std::optional<LogTailer> tailer_;
  bool just_resynced_ = false;  // True until the tailer reaches the end of the log.
  std::optional<log::Address> pinned_from_;
};

}  // namespace ttlstore::replication
