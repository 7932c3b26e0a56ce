#include "snapshot/format.hpp"

#include <istream>
#include <ostream>
#include <utility>

#include <ttlstore/error.hpp>

#include "base/serialization.hpp"
#include "engine/option_validation.hpp"
#include "runtime/parallel_job_queue.hpp"

namespace ttlstore::snapshot {
namespace {

constexpr char kHeaderFrame = 'H';
constexpr char kBlockFrame = 'B';
constexpr char kLargeEntryFrame = 'L';
constexpr char kPieceFrame = 'P';
constexpr char kEndFrame = 'E';
constexpr std::size_t kFrameHeaderBytes = 1 + 4 + kChecksumBytes;

// The size of an entry's attributes shares a number with that of its key, or of its large value.
constexpr unsigned kKeySizeBits = 17;
constexpr unsigned kValueSizeBits = 40;

// A block ends with the first entry that reaches this size.
constexpr std::size_t kTargetBlockBytes = 512_KiB;
constexpr std::size_t kMaxBlockBytes = max_value_size + 1_MiB;
constexpr std::size_t kMaxFrameBytes = kMaxBlockBytes + 4_MiB;

// One byte of a zstd frame decompresses to at most a quarter of a 128 KiB block.
constexpr std::uint64_t kMaxCompressionRatio = 32_KiB;

// Encodes a deadline relative to `taken_at`, so that its varint is short. 0 means no deadline.
std::uint64_t encode_deadline(UnixMillis deadline, UnixMillis taken_at) {
  return deadline == kNever ? 0 : ((deadline - taken_at) & INT64_MAX) + 1;
}

UnixMillis decode_deadline(std::uint64_t code, UnixMillis taken_at) {
  return code == 0 ? kNever : (code - 1 + taken_at) & INT64_MAX;
}

std::string make_preamble() {
  std::string bytes(snapshot_magic);
  append_fixed(bytes, kSnapshotVersion);
  return bytes;
}

}  // namespace

void BlockBuilder::reserve() {
  for (std::string* column : {&varints_, &keys_, &values_}) column->reserve(kReservedBytes);
}

void BlockBuilder::add(std::string_view key, std::string_view value,
                       const KeyProperties& properties) {
  const std::string_view attributes = properties.attributes.get_bytes();
  ++entry_count_;
  append_varint(varints_, attributes.size() << kKeySizeBits | key.size());
  append_varint(varints_, value.size());
  append_varint(varints_, encode_deadline(properties.deadline, taken_at_));
  keys_ += key;
  if (!attributes.empty()) keys_ += attributes;
  values_ += value;
}

bool BlockBuilder::is_full() const {
  return varints_.size() + keys_.size() + values_.size() >= kTargetBlockBytes;
}

std::string BlockBuilder::finish(std::string buffer) {
  buffer.clear();
  buffer.reserve(3 * kMaxVarintBytes + varints_.size() + keys_.size() + values_.size());
  append_varint(buffer, std::exchange(entry_count_, 0));
  append_varint(buffer, varints_.size());
  append_varint(buffer, keys_.size());
  for (std::string* column : {&varints_, &keys_, &values_}) {
    buffer += *column;
    column->clear();
    if (column->capacity() > 4 * kTargetBlockBytes) column->shrink_to_fit();
  }
  return buffer;
}

std::uint64_t read_block(std::string_view block, UnixMillis taken_at, const EntryVisitor& visitor) {
  ByteReader values(block);
  const std::uint64_t count = values.read_varint();
  const std::uint64_t varint_bytes = values.read_varint();
  const std::uint64_t key_bytes = values.read_varint();
  ByteReader varints(values.read_bytes(varint_bytes));
  ByteReader keys(values.read_bytes(key_bytes));
  std::uint64_t read_count = 0;
  for (; read_count < count; ++read_count) {
    const std::uint64_t sizes = varints.read_varint();
    const std::string_view key = keys.read_bytes(sizes % (1U << kKeySizeBits));
    const std::string_view attributes = keys.read_bytes(sizes >> kKeySizeBits);
    const std::string_view value = values.read_bytes(varints.read_varint());
    const UnixMillis deadline = decode_deadline(varints.read_varint(), taken_at);
    if (!varints.is_ok() || !keys.is_ok() || !values.is_ok()) break;
    if (key.size() > max_key_size || value.size() > max_value_size ||
        attributes.size() > Attributes::kMaxBytes)
      break;
    visitor(key, value, {deadline, Attributes(attributes)});
  }
  if (read_count < count || !values.is_ok() || !varints.is_at_end() || !keys.is_at_end() ||
      !values.is_at_end()) {
    throw Error(Errc::bad_input, "the snapshot is corrupt: malformed entries in a block");
  }
  return count;
}

std::string compress_block(std::string_view block, Compressor& compressor, std::string buffer) {
  buffer.clear();
  append_fixed(buffer, static_cast<std::uint32_t>(block.size()));
  buffer += compressor.compress(block);
  return buffer;
}

FrameWriter::FrameWriter(std::ostream& out, const Header& header)
    : out_(out), chained_checksum_(compute_checksum(make_preamble())) {
  write(make_preamble());
  std::string payload;
  append_fields(payload, header);
  const store::PersistentLimits limits = header.limits.value_or(store::PersistentLimits{});
  append_fields(payload, limits);
  append_extension(payload, limits);
  write_frame(kHeaderFrame, payload);
}

void FrameWriter::write_block(std::string_view compressed) { write_frame(kBlockFrame, compressed); }

void FrameWriter::write_large_entry(std::string_view key, ValueStream& value,
                                    const KeyProperties& properties) {
  const std::string_view attributes = properties.attributes.get_bytes();
  std::string payload;
  append_fixed(payload, attributes.size() << kValueSizeBits | value.size());
  append_fixed(payload, encode_deadline(properties.deadline, 0));
  write_frame(kLargeEntryFrame, payload.append(attributes).append(key));
  Compressor compressor;
  value.for_each_piece(
      [&](std::string_view piece) { write_frame(kPieceFrame, compress_block(piece, compressor)); });
}

void FrameWriter::finish(std::uint64_t entry_count) {
  std::string payload;
  append_fixed(payload, entry_count);
  write_frame(kEndFrame, payload);
  out_.flush();
  write({});
}

// The header has its own checksum, so that a reader never uses a corrupt size.
void FrameWriter::write_frame(char type, std::string_view payload) {
  std::string header(1, type);
  append_fixed(header, static_cast<std::uint32_t>(payload.size()));
  append_checksum(header, chained_checksum_);
  chained_checksum_ = compute_checksum(payload, compute_checksum(header));
  std::string trailer;
  append_fixed(trailer, chained_checksum_);
  write(header);
  write(payload);
  write(trailer);
}

void FrameWriter::write(std::string_view bytes) {
  if (out_.write(bytes.data(), std::ssize(bytes))) return;
  throw Error(std::make_error_code(std::errc::io_error),
              "cannot write the snapshot: output stream error");
}

FrameReader::FrameReader(std::istream& in) : in_(in) {
  std::string magic(snapshot_magic.size(), '\0');
  magic.resize(in_.read(magic.data(), std::ssize(magic)).gcount());
  offset_ = magic.size();
  if (magic.empty()) throw Error(Errc::bad_input, "the input is not a snapshot: it is empty");
  if (!snapshot_magic.starts_with(magic)) {
    throw Error(Errc::bad_input, "the input is not a snapshot: invalid magic number");
  }
  read_exactly(sizeof kSnapshotVersion, payload_);
  const auto version = decode_fixed<std::uint32_t>(payload_.data());
  if (version > kSnapshotVersion) {
    throw Error(Errc::newer_format, "the snapshot has format version " + std::to_string(version) +
                                        ", newer than the " + std::to_string(kSnapshotVersion) +
                                        " that this release reads; upgrade ttlstore");
  }
  chained_checksum_ = compute_checksum(magic + payload_);
  verify(read_frame() == kHeaderFrame, "missing header frame");
  ByteReader reader(payload_);
  header_ = read_fields<Header>(reader);
  if (version >= 2) header_.limits = read_fields<store::PersistentLimits>(reader);
  if (version >= 4) read_extension(reader, header_.limits.value());
  verify(reader.is_ok() && reader.is_at_end() && header_.taken_at <= INT64_MAX, "invalid header");
  try {
    if (header_.limits) store::validate(store::get_limits(*header_.limits));
  } catch (const Error& error) {
    throw_corruption(std::string("invalid header: ") + error.what());
  }
}

void FrameReader::decompress_payload(std::string& bytes) const {
  ByteReader compressed(payload_);
  const auto size = compressed.read_fixed<std::uint32_t>();
  if (size > kMaxBlockBytes || size > compressed.get_remaining().size() * kMaxCompressionRatio) {
    throw_corruption("block size " + std::to_string(size) + " exceeds the limit");
  }
  bytes.resize(size);
  verify(decompress(compressed.get_remaining(), bytes, nullptr), "block decompression failed");
}

void FrameReader::read_large_entry(const StreamVisitor& visitor) {
  ByteReader fields(payload_);
  const auto sizes = fields.read_fixed<std::uint64_t>();
  const std::uint64_t value_size = sizes % (1ULL << kValueSizeBits);
  const UnixMillis deadline = decode_deadline(fields.read_fixed<std::uint64_t>(), 0);
  const std::string attributes(fields.read_bytes(sizes >> kValueSizeBits));
  const std::string key(fields.get_remaining());
  verify(fields.is_ok() && attributes.size() <= Attributes::kMaxBytes &&
             key.size() <= max_key_size && value_size > kMaxUnsplitValueBytes &&
             value_size <= max_streamed_value_size,
         "invalid large entry frame");
  std::string piece;
  ValueStream value(value_size, [&](std::uint64_t, std::size_t size) -> std::string_view {
    verify(read_frame() == kPieceFrame, "missing piece frame");
    decompress_payload(piece);
    verify(piece.size() == size, "piece size mismatch");
    return piece;
  });
  visitor(key, value, {deadline, Attributes(attributes)});
  value.for_each_piece([](std::string_view) {});  // `visitor` may have skipped the value.
}

void FrameReader::read_entries(const EntryVisitor& visitor, const StreamVisitor& stream_visitor) {
  if (!stream_visitor) return read_entries(visitor, make_copying_visitor(visitor));
  Mutex visitor_mutex;
  std::uint64_t entry_count = 0;
  bool has_failed = false;  // A visitor that has thrown is not called again.
  const auto run_visitor = [&](const auto& visit) {
    const ScopedLock lock(visitor_mutex);
    if (std::exchange(has_failed, true)) return false;
    entry_count += visit();
    has_failed = false;
    return true;
  };
  ParallelJobQueue blocks;
  blocks.start_consumer([&](std::string_view block) {
    run_visitor([&] { return read_block(block, header_.taken_at, visitor); });
  });
  const auto visit_large_entry = [&] {
    read_large_entry(stream_visitor);
    return 1U;
  };
  char type = 0;
  while ((type = read_frame()) == kBlockFrame || type == kLargeEntryFrame) {
    if (type == kBlockFrame) {
      std::string block;
      decompress_payload(block);
      blocks.push_result(std::move(block));
    } else if (!run_visitor(visit_large_entry)) {
      break;  // finish() throws the consumer's error.
    }
  }
  blocks.finish();
  verify(type == kEndFrame, "unknown frame type");
  verify(payload_.size() == sizeof entry_count &&
             decode_fixed<std::uint64_t>(payload_.data()) == entry_count,
         "entry count mismatch in the end frame");
  verify(in_.peek() == std::istream::traits_type::eof(), "trailing bytes after the end frame");
}

char FrameReader::read_frame() {
  std::string header;
  read_exactly(kFrameHeaderBytes, header);
  verify(strip_checksum(header, chained_checksum_).has_value(), "frame header checksum mismatch");
  const auto size = decode_fixed<std::uint32_t>(&header[1]);
  if (size > kMaxFrameBytes) {
    throw_corruption("frame size " + std::to_string(size) + " exceeds the limit");
  }
  read_exactly(size + kChecksumBytes, payload_);
  verify(strip_checksum(payload_, compute_checksum(header)).has_value(), "frame checksum mismatch");
  chained_checksum_ = decode_fixed<std::uint64_t>(&payload_[size]);
  payload_.resize(size);
  return header[0];
}

// Grows `bytes` in steps, so that memory use depends on the bytes received and not on `size`.
void FrameReader::read_exactly(std::uint64_t size, std::string& bytes) {
  for (bytes.clear(); bytes.size() < size;) {
    const std::size_t old_size = bytes.size();
    const auto step_bytes =
        static_cast<std::streamsize>(std::min<std::uint64_t>(size - old_size, 1_MiB));
    bytes.resize(old_size + step_bytes);
    offset_ += in_.read(&bytes[old_size], step_bytes).gcount();
    if (in_.bad()) {
      throw Error(std::make_error_code(std::errc::io_error),
                  "cannot read the snapshot: input stream error");
    }
    if (in_.gcount() == step_bytes) continue;
    throw Error(Errc::bad_input, "the snapshot is truncated after " + std::to_string(offset_) +
                                     " bytes; copy or dump it again");
  }
}

void FrameReader::throw_corruption(const std::string& message) const {
  throw Error(Errc::bad_input, "the snapshot is corrupt before byte " + std::to_string(offset_) +
                                   ": " + message + "; copy or dump it again");
}

}  // namespace ttlstore::snapshot
