#include "cold/lmdb_file_writer.hpp"

#include <lmdb.h>

#include <array>
#include <bit>

#include <ttlstore/options.hpp>

#include "base/coding.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "platform/entropy.hpp"
#include "platform/file_descriptor.hpp"

static_assert(MDB_VERSION_MAJOR == 0 && sizeof(std::size_t) == 8,
              "LmdbFile reads the pages of LMDB 0.9 on a 64-bit machine");

namespace ttlstore::cold {
namespace {

// LMDB keeps a transaction's pages on the heap, so transactions are small.
constexpr std::uint64_t kTransactionBytes = 1_MiB;
constexpr std::uint64_t kMapHeadroom = 16_MiB;

// Allowance for the branch and free-list pages that a commit copies.
constexpr std::uint64_t kCommitPages = 12;

// Returns the two meta pages of an empty file in LMDB's data format 1. LMDB uses the system page
// size for a new file (16 or 64 KiB on some Arm systems), but keeps that of an existing one. Block
// sizes and the max_disk estimates assume 4 KiB.
std::string make_empty_lmdb_file() {
  constexpr std::uint16_t kMetaPage = 8;
  constexpr std::uint32_t kMagic = 0xBEEFC0DE;
  constexpr std::uint16_t kIntegerKeys = 8;
  constexpr std::uint64_t kZero = 0;
  constexpr std::uint64_t kNoRoot = UINT64_MAX;

  std::string file;
  const auto put = [&](auto... values) { (append_fixed(file, values), ...); };
  for (std::uint64_t page = 0; page < 2; ++page) {
    put(page, std::uint16_t{0}, kMetaPage, std::uint32_t{0});
    put(kMagic, std::uint32_t{1}, kZero, kZero);  // The version, and the map's address and size.
    // The tree of free pages, whose first field holds the page size, and then the main tree.
    put(std::uint32_t{kItemPageBytes}, kIntegerKeys, std::uint16_t{0});
    put(kZero, kZero, kZero, kZero, kNoRoot);
    put(kZero, kZero, kZero, kZero, kZero, kNoRoot);
    put(std::uint64_t{1}, kZero);  // The last page, and the last transaction.
    file.resize((page + 1) * kItemPageBytes);
  }
  return file;
}

}  // namespace

void LmdbDeleter::operator()(MDB_env* env) const { mdb_env_close(env); }
void LmdbDeleter::operator()(MDB_txn* txn) const { mdb_txn_abort(txn); }

// LMDB returns errno values, and negative codes of its own.
void LmdbFileWriter::check_status(int status, std::string_view action) const {
  if (status > 0) throw make_system_error(status, action, path_);
  if (status == 0) return;
  throw make_corruption_error(path_, std::string("LMDB error: ") + mdb_strerror(status));
}

LmdbFileWriter::LmdbFileWriter(File& file)
    : file_(file), path_(file.get_path()), metadata_{.salt = generate_random_id()} {
  file.write(0, make_empty_lmdb_file());
  MDB_env* created = nullptr;
  check_status(mdb_env_create(&created), "open");
  env_.reset(created);
  check_status(mdb_env_set_mapsize(env_.get(), kMapHeadroom), "map");
  // No lock file: the file is not read before finish(), and not written after it.
  constexpr unsigned kFlags = MDB_NOSYNC | MDB_NOSUBDIR | MDB_NOLOCK;
  file.call_with_path([this](const std::filesystem::path& path) {
    check_status(mdb_env_open(env_.get(), path.c_str(), kFlags, 0600), "open");
  });
  int descriptor = -1;
  check_status(mdb_env_get_fd(env_.get(), &descriptor), "open");
  set_close_on_exec(descriptor);
  MDB_stat status{};
  check_status(mdb_env_stat(env_.get(), &status), "open");
  metadata_.page_bytes = status.ms_psize;
}

std::uint64_t LmdbFileWriter::get_committed_bytes() const {
  MDB_envinfo info{};
  check_status(mdb_env_info(env_.get(), &info), "stat");
  return (info.me_last_pgno + 1) * metadata_.page_bytes;
}

void LmdbFileWriter::begin_transaction() {
  MDB_envinfo info{};
  check_status(mdb_env_info(env_.get(), &info), "stat");
  if (const std::uint64_t used = get_committed_bytes(); used + kMapHeadroom / 2 > info.me_mapsize) {
    check_status(mdb_env_set_mapsize(env_.get(), used + kMapHeadroom), "map");
  }
  MDB_txn* created = nullptr;
  check_status(mdb_txn_begin(env_.get(), nullptr, 0, &created), "write");
  txn_.reset(created);
  check_status(mdb_dbi_open(txn_.get(), nullptr, 0, &dbi_), "write");
}

void LmdbFileWriter::put(ItemId id, std::string_view payload, bool last) {
  if (!txn_) begin_transaction();
  std::array<char, kItemKeyBytes> key{id.section};
  encode_fixed(&key[1], std::byteswap(id.number));
  MDB_val key_value{key.size(), key.data()};
  MDB_val item{payload.size() + kChecksumBytes, nullptr};
  const unsigned flags = MDB_RESERVE | (last ? MDB_APPEND : 0);
  check_status(mdb_put(txn_.get(), dbi_, &key_value, &item, flags), "write");
  encode_fixed(copy_bytes(static_cast<char*>(item.mv_data), payload),
               compute_checksum(payload, metadata_.salt ^ id.to_key()));
  last_id_ = id;

  constexpr std::uint64_t kLeafBytes = 64;
  // An item of under half a page goes in a leaf, and leaves are at least half full.
  const std::uint64_t size = payload.size() + kItemOverhead;
  uncommitted_bytes_ += std::min(2 * size, round_up(size, metadata_.page_bytes)) + kLeafBytes;
  if (uncommitted_bytes_ < kTransactionBytes) return;
  commit_transaction();
  file_.start_writeback(File::kEndOfFile);
}

void LmdbFileWriter::commit_transaction() {
  // Allocate first, so that a full disk reports ENOSPC. LMDB reports a short write as EIO.
  file_.allocate(get_committed_bytes() + std::exchange(uncommitted_bytes_, 0) +
                 kCommitPages * metadata_.page_bytes);
  check_status(mdb_txn_commit(txn_.release()), "write");
}

LmdbFileMetadata LmdbFileWriter::finish() {
  if (txn_) commit_transaction();
  metadata_.bytes = get_committed_bytes();
  env_.reset();
  file_.truncate(metadata_.bytes);
  MemoryMapping contents = file_.map(Access::read);
  metadata_.root_page = LmdbFile::find_root(contents.view(), metadata_.page_bytes);
  std::ignore = LmdbFile(std::move(contents), path_, metadata_).get(last_id_);
  return metadata_;
}

}  // namespace ttlstore::cold
