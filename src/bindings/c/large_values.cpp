// Writers, readers and views.
#include <ttlstore/error.hpp>

#include "bindings/c/conversions.hpp"

struct ttlstore_writer {
  std::optional<ttlstore::ValueWriter> writer;  // Empty after a write with an invalid argument.
};

struct ttlstore_reader {
  ttlstore::ValueReader reader;
};

struct ttlstore_view {
  ttlstore::ValueView view;
};

using namespace ttlstore;
using namespace ttlstore::c;

namespace {

ValueWriter& get_writer(ttlstore_writer* handle) {
  std::optional<ValueWriter>& writer = require_non_null(handle, "writer")->writer;
  if (!writer) throw Error(Errc::closed, "the writer has failed; open another");
  return *writer;
}

ttlstore_status open_c_reader(ttlstore_store* store, const void* key, size_t key_size, Stale stale,
                              ttlstore_reader** reader) {
  return run_catching([&] {
    ttlstore_reader*& opened = reset_output(reader, "reader");
    std::optional<ValueReader> found =
        get_store(store).open_reader(to_view(key, key_size, "key"), stale);
    if (!found) return false;
    opened = new ttlstore_reader{std::move(*found)};
    return true;
  });
}

}  // namespace

ttlstore_status ttlstore_writer_open(ttlstore_store* store, const void* key, size_t key_size,
                                     ttlstore_expiry expiry, uint64_t size,
                                     ttlstore_writer** writer) {
  return run_catching([&] {
    ttlstore_writer*& opened = reset_output(writer, "writer");
    std::optional<uint64_t> declared_size;
    if (size != TTLSTORE_UNKNOWN_SIZE) declared_size = size;
    opened = new ttlstore_writer{
        get_store(store).open_writer(to_view(key, key_size, "key"), from_c(expiry), declared_size)};
  });
}

ttlstore_status ttlstore_writer_write(ttlstore_writer* writer, const void* data, size_t size) {
  return run_catching([&] {
    ValueWriter& target = get_writer(writer);
    if (data == nullptr && size != 0) {
      writer->writer.reset();  // A commit would store the value without these bytes.
      throw_invalid_argument("data", "is NULL");
    }
    target.write(to_view(data, size, "data"));
  });
}

ttlstore_status ttlstore_writer_commit(ttlstore_writer* writer) {
  return run_catching([&] { get_writer(writer).commit(); });
}

ttlstore_status ttlstore_writer_commit_with_attributes(ttlstore_writer* writer, int32_t when,
                                                       const ttlstore_attributes* attributes) {
  return run_catching([&] {
    SetOptions options = from_c(attributes);
    options.when = to_enum(When::present, when, "when");
    return get_writer(writer).commit(options);
  });
}

void ttlstore_writer_free(ttlstore_writer* writer) { delete writer; }

ttlstore_status ttlstore_reader_open(ttlstore_store* store, const void* key, size_t key_size,
                                     ttlstore_reader** reader) {
  return open_c_reader(store, key, key_size, Stale::exclude, reader);
}

ttlstore_status ttlstore_reader_open_stale(ttlstore_store* store, const void* key, size_t key_size,
                                           ttlstore_reader** reader) {
  return open_c_reader(store, key, key_size, Stale::include, reader);
}

ttlstore_status ttlstore_reader_info(const ttlstore_reader* reader, ttlstore_info* info) {
  return run_catching(
      [&] { assign_info(info, require_non_null(reader, "reader")->reader.info()); });
}

ttlstore_status ttlstore_reader_size(const ttlstore_reader* reader, uint64_t* size) {
  return run_catching(
      [&] { *require_non_null(size, "size") = require_non_null(reader, "reader")->reader.size(); });
}

ttlstore_status ttlstore_reader_read(const ttlstore_reader* reader, uint64_t offset, void* buffer,
                                     size_t capacity, size_t* size) {
  return run_catching([&] {
    *require_non_null(size, "size") = 0;
    if (capacity != 0) require_non_null(buffer, "buffer");
    const std::span output(static_cast<char*>(buffer), capacity);
    *size = require_non_null(reader, "reader")->reader.read(offset, output);
  });
}

void ttlstore_reader_free(ttlstore_reader* reader) { delete reader; }

ttlstore_status ttlstore_get_view(ttlstore_store* store, const void* key, size_t key_size,
                                  ttlstore_view** view, const char** data, size_t* size) {
  return run_catching([&] {
    ttlstore_view*& opened = reset_output(view, "view");
    const char*& output = reset_output(data, "data");
    *require_non_null(size, "size") = 0;
    std::optional<ValueView> found = get_store(store).get_view(to_view(key, key_size, "key"));
    if (!found) return false;
    const std::string_view bytes = found->bytes();  // A move does not invalidate it.
    opened = new ttlstore_view{std::move(*found)};
    output = bytes.empty() ? "" : bytes.data();
    *size = bytes.size();
    return true;
  });
}

void ttlstore_view_free(ttlstore_view* view) { delete view; }
