#include "codec/rdb_reader.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include <ttlstore/options.hpp>

#include "base/coding.hpp"
#include "base/text.hpp"
#include "codec/rdb_codes.hpp"
#include "codec/rdb_decoder.hpp"

namespace ttlstore::formats {
namespace {

constexpr std::size_t kRdbHeaderBytes = 9;
constexpr std::uint64_t kFirstVersionWithChecksum = 5;

class RdbRecordReader {
 public:
  RdbRecordReader(BufferedReader& input, std::uint64_t version,
                  std::optional<std::uint64_t> database_filter)
      : input_(input), decoder_(input, version), database_filter_(database_filter) {}

  RdbMetadata read_all(const std::function<void(const RdbKey&)>& visitor) {
    using std::chrono::milliseconds, std::chrono::seconds;
    while (true) {
      switch (const std::uint8_t code = input_.take_byte()) {
        case rdb::end_of_file: return metadata_;
        case rdb::select_database:
          database_ = decoder_.read_length();
          if (database_ >= kMaxDatabases) input_.throw_bad_input("database index out of range");
          break;
        case rdb::deadline_milliseconds: read_deadline<milliseconds, std::uint64_t>(); break;
        case rdb::deadline_seconds: read_deadline<seconds, std::uint32_t>(); break;
        case rdb::auxiliary: read_auxiliary(); break;
        case rdb::size_hints: decoder_.skip("LL"); break;
        case rdb::frequency: decoder_.skip("1"); break;
        case rdb::idle_time: decoder_.skip("L"); break;
        case rdb::module_data: decoder_.skip("LLLM"); break;
        case rdb::function_library: decoder_.skip("S"); break;
        // The name, the engine, an optional description and the code.
        case rdb::prerelease_function_library: decoder_.skip("SS[S]S"); break;
        case rdb::hash_template: decoder_.read_hash_template(); break;
        case rdb::slot_sizes: decoder_.skip("LLL"); break;
        case rdb::metadata_or_slot_import:
          decoder_.skip(decoder_.is_valkey() ? "S[LL]" : "[4M]");
          break;
        default: visitor(read_key(code));
      }
    }
  }

 private:
  template <class Unit, class Bits>
  void read_deadline() {
    const auto count =
        static_cast<std::int64_t>(decode_fixed<Bits>(input_.take(sizeof(Bits)).data()));
    deadline_ = TimePoint(Unit(std::max<std::int64_t>(count, 0)));
  }

  void read_auxiliary() {
    decoder_.read_string(key_, max_key_size, "auxiliary field name");
    if (key_ != "ctime" && key_ != "repl-stream-db") return decoder_.skip("S");
    decoder_.read_string(value_, max_key_size, "auxiliary field value");
    const std::int64_t number = parse_int64(value_).value_or(0);
    if (number <= 0 || number > INT64_MAX / 1000) return;
    if (key_ == "ctime") {
      metadata_.created_at = TimePoint(std::chrono::seconds(number));
    } else {
      metadata_.stream_database = number;
    }
  }

  RdbKey read_key(std::uint8_t type) {
    RdbKey key{database_, decoder_.get_redis_type(type)};
    const std::optional<TimePoint> deadline = std::exchange(deadline_, std::nullopt);
    if (key.type == RedisType::string && database_filter_.value_or(database_) == database_) {
      decoder_.read_string(key_, max_key_size, "key");
      decoder_.read_string(value_, max_value_size, "value");
      key.entry = {key_, value_, deadline};
    } else if (database_filter_) {
      decoder_.skip("S");
      decoder_.skip_value(type);
    } else {
      decoder_.read_string(key_, max_value_size, "key");
      decoder_.skip_value(type);
      key.entry = {key_, {}, deadline};
    }
    return key;
  }

  BufferedReader& input_;
  RdbDecoder decoder_;
  std::optional<std::uint64_t> database_filter_;
  std::uint64_t database_ = 0;
  std::optional<TimePoint> deadline_;  // Applies to the next key.
  RdbMetadata metadata_;
  std::string key_;
  std::string value_;
};

}  // namespace

RdbMetadata read_rdb(BufferedReader& input, const std::function<void(const RdbKey&)>& visitor,
                     std::optional<std::uint64_t> database_filter) {
  input.begin_checksum();
  const std::string_view header = input.take(kRdbHeaderBytes);
  const std::size_t digits = header.find_first_of("0123456789");
  const char* const end = header.data() + header.size();
  std::uint64_t version = 0;
  if (!has_rdb_magic(header) || digits == std::string_view::npos ||
      std::from_chars(&header[digits], end, version).ptr != end) {
    throw Error(Errc::bad_input, "the input has no valid RDB header");
  }
  const RdbMetadata metadata = RdbRecordReader(input, version, database_filter).read_all(visitor);
  const std::uint64_t checksum = input.end_checksum();
  if (version >= kFirstVersionWithChecksum) {
    const auto stored = decode_fixed<std::uint64_t>(input.take(sizeof checksum).data());
    // Redis writes zero under `rdbchecksum no`.
    if (stored != 0 && stored != checksum) input.throw_bad_input("RDB checksum mismatch");
  }
  return metadata;
}

void skip_eof_mark(BufferedReader& input) {
  const std::string_view rest = input.peek(rdb::kEofMarkBytes + 1);
  if (rest.size() == rdb::kEofMarkBytes &&
      rest.find_first_not_of("0123456789abcdef") == std::string_view::npos) {
    input.skip(rdb::kEofMarkBytes);
  }
}

}  // namespace ttlstore::formats
