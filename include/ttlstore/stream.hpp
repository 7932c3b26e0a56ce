// Reading and writing a value without holding all of it in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include <ttlstore/commands.hpp>

namespace ttlstore {

// From Store::open_writer(). The value is invisible until commit(), and destroying the writer
// before then discards it. After a call throws, every later one does. Not thread-safe.
class ValueWriter {
 public:
  ValueWriter(ValueWriter&&) noexcept;
  ValueWriter& operator=(ValueWriter&&) noexcept;
  ~ValueWriter();

  // Appends `bytes`. They count against `max_disk` at once, and so may evict other keys.
  void write(std::string_view bytes);

  // Sets the key, unless `when` is not met. Returns whether it did. A TTL counts from this call.
  bool commit(When when = When::always);
  // The same with attributes. `return_previous` must be false.
  bool commit(const SetOptions& options);
  // The same with an expiry that replaces the one given to open_writer().
  bool commit(const SetOptions& options, Expiry expiry);

  struct State;

 private:
  friend class Store;
  explicit ValueWriter(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// From Store::open_reader(). It keeps showing the value that it opened, even after the key is
// removed or the store is closed, and blocks no writer. Thread-safe.
class ValueReader {
 public:
  ValueReader(ValueReader&&) noexcept;
  ValueReader& operator=(ValueReader&&) noexcept;
  ~ValueReader();

  [[nodiscard]] std::uint64_t size() const;

  // Of the version that this reads, when it was opened.
  [[nodiscard]] ItemInfo info() const;

  // Copies the bytes from `offset` into `buffer`, and returns their count. That is less than the
  // buffer's size only at the end of the value.
  std::size_t read(std::uint64_t offset, std::span<char> buffer) const;

  struct State;

 private:
  friend class Store;
  friend class ValueView;
  explicit ValueReader(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// From Store::get_view(): a verified value, which is not copied where it is stored uncompressed in
// a blob file. It outlives its key and the store as a ValueReader does.
class ValueView {
 public:
  // Valid until this object is destroyed or assigned to. A move does not invalidate it.
  [[nodiscard]] std::string_view bytes() const;

 private:
  friend class Store;
  explicit ValueView(std::unique_ptr<ValueReader::State> state);

  ValueReader reader_;
};

}  // namespace ttlstore
