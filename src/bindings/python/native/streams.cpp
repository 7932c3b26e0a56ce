// ValueReader and ValueWriter.
#include "bindings/common/names.hpp"
#include "bindings/python/native/module.hpp"

namespace ttlstore::python {
namespace {

// A ValueWriter that any thread may call, and that aborts without holding the GIL while it waits.
class Writer {
 public:
  Writer(Handle& handle, ValueWriter writer) : handle_(handle), writer_(std::move(writer)) {}
  Writer(const Writer&) = delete;
  ~Writer() { abort(); }

  auto run(Duration duration, auto call) {
    return handle_.run_on_store(
        [&](Store&) {
          const ScopedLock lock(mutex_);
          if (!writer_) throw Error(Errc::closed, "the writer was aborted; open another");
          return call(*writer_);
        },
        duration);
  }

  void abort() {
    const GilRelease release(Duration::brief);
    const ScopedLock lock(mutex_);
    writer_.reset();
  }

 private:
  Handle& handle_;
  Mutex mutex_;
  std::optional<ValueWriter> writer_;
};

void define_reader(nb::module_& module) {
  nb::class_<ValueReader>(module, "ValueReader")
      .def_prop_ro("size", &ValueReader::size)
      .def_prop_ro("info", &ValueReader::info)
      .def("read", read_bytes, "offset"_a = 0, "length"_a = UINT64_MAX)
      .def(
          "read_into",
          [](const ValueReader& reader, std::uint64_t offset, nb::handle buffer) {
            const Bytes target(buffer, PyBUF_WRITABLE);
            return run_native(estimate_duration(target.size()),
                              [&] { return reader.read(offset, target.get_writable()); });
          },
          "offset"_a, "buffer"_a);
}

void define_writer(nb::module_& module) {
  nb::class_<Writer>(module, "ValueWriter")
      .def(
          "write",
          [](Writer& writer, nb::handle data) {
            const Bytes bytes(data);
            writer.run(estimate_duration(bytes.size()),
                       [&](ValueWriter& target) { target.write(bytes); });
            return bytes.size();
          },
          "data"_a)
      .def(
          "commit",
          [](Writer& writer, std::string_view when, nb::handle metadata, nb::handle tags,
             nb::handle stale_for) {
            const Bytes metadata_bytes(metadata);
            const SetOptions options{bindings::to_when(when), false, metadata_bytes,
                                     to_strings(tags, "tags"), to_milliseconds(stale_for)};
            return writer.run(Duration::slow,
                              [&](ValueWriter& target) { return target.commit(options); });
          },
          nb::kw_only(), "when"_a = "always", "metadata"_a = nb::bytes(""), "tags"_a = nb::tuple(),
          "stale_for"_a = 0)
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", [](Writer& writer, const nb::args&) { writer.abort(); });
}

}  // namespace

void define_streams(nb::module_& module, nb::class_<Handle>& store) {
  define_reader(module);
  define_writer(module);
  store.def(
      "open_reader",
      [](Handle& handle, nb::handle key, bool stale) {
        const Bytes key_bytes(key);
        return handle.run_on_store(
            [&](Store& source) { return source.open_reader(key_bytes, to_stale(stale)); },
            Duration::brief);
      },
      "key"_a, nb::kw_only(), "stale"_a = false);
  store.def(
      "open_writer",
      [](Handle& handle, nb::handle key, nb::handle expiry, std::optional<std::uint64_t> size) {
        const Bytes key_bytes(key);
        return new Writer(handle,
                          handle.run_on_store([&, key_expiry = to_expiry(expiry)](Store& target) {
                            return target.open_writer(key_bytes, key_expiry, size);
                          }));
      },
      "key"_a, "expiry"_a = nb::none(), "size"_a = nb::none(), nb::keep_alive<0, 1>());
}

}  // namespace ttlstore::python
