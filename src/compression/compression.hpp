// zstd frames without their 4-byte magic number. The caller stores sizes and checksums.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

struct ZSTD_CCtx_s;
struct ZSTD_CDict_s;
struct ZSTD_DCtx_s;
struct ZSTD_DDict_s;

namespace ttlstore {

struct ZstdDeleter {
  void operator()(ZSTD_CCtx_s* context) const;
  void operator()(ZSTD_CDict_s* dictionary) const;
  void operator()(ZSTD_DCtx_s* context) const;
  void operator()(ZSTD_DDict_s* dictionary) const;
};

// Thread-safe.
class Dictionary {
 public:
  // `samples` is the concatenation of values with these `sizes`. Returns nullopt if there are too
  // few to train on.
  [[nodiscard]] static std::optional<std::string> train(std::string_view samples,
                                                        std::span<const std::size_t> sizes,
                                                        std::size_t max_bytes);

  // Call this first for untrusted `bytes`: the constructor throws std::bad_alloc for an invalid
  // dictionary.
  [[nodiscard]] static bool is_valid(std::string_view bytes);

  explicit Dictionary(std::string_view bytes);

  [[nodiscard]] std::string_view get_bytes() const { return bytes_; }
  [[nodiscard]] const ZSTD_DDict_s* get_digested() const { return digested_.get(); }

 private:
  std::string bytes_;
  std::unique_ptr<ZSTD_DDict_s, ZstdDeleter> digested_;
};

// Not thread-safe.
class Compressor {
 public:
  explicit Compressor(std::shared_ptr<const Dictionary> dictionary = nullptr);

  [[nodiscard]] const std::shared_ptr<const Dictionary>& get_dictionary() const {
    return dictionary_;
  }

  // The result is valid until the next call, and may be larger than `bytes`.
  [[nodiscard]] std::string_view compress(std::string_view bytes);

 private:
  std::shared_ptr<const Dictionary> dictionary_;
  std::unique_ptr<ZSTD_CDict_s, ZstdDeleter> digested_;
  std::unique_ptr<ZSTD_CCtx_s, ZstdDeleter> context_;
  std::string frame_;
};

// Compressing a value, or replacing a dictionary, must save at least 10%.
[[nodiscard]] inline bool has_min_savings(std::size_t size, std::size_t original_size) {
  return size * 10 <= original_size * 9;
}

// Returns false unless `frame` decompresses to exactly `out.size()` bytes.
[[nodiscard]] bool decompress(std::string_view frame, std::span<char> out,
                              const Dictionary* dictionary);

}  // namespace ttlstore
