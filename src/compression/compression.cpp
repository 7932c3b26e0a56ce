#include "compression/compression.hpp"

#include <zdict.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <new>

#include "base/coding.hpp"
#include "base/prefetch.hpp"
#include "base/scope_exit.hpp"
#include "platform/thread.hpp"

namespace ttlstore {
namespace {

constexpr int kLevel = 1;
constexpr std::uint32_t kMagic = ZSTD_MAGICNUMBER;

template <class T>
std::unique_ptr<T, ZstdDeleter> take_ownership(T* created) {
  if (created == nullptr) throw std::bad_alloc();
  return std::unique_ptr<T, ZstdDeleter>(created);
}

// With valid parameters and a buffer of ZSTD_compressBound() bytes, only an allocation can fail.
std::size_t check_result(std::size_t result) {
  if (ZSTD_isError(result) != 0) throw std::bad_alloc();
  return result;
}

// A buffer above this size is freed instead of reused for a smaller frame.
constexpr std::size_t kMaxRetainedBufferBytes = std::size_t{1} << 20;

struct Decompressor {
  std::unique_ptr<ZSTD_DCtx, ZstdDeleter> context = take_ownership(ZSTD_createDCtx());
  std::string frame_buffer;
};

struct alignas(kCacheLineBytes) DecompressorSlot {
  std::atomic<Decompressor*> idle = nullptr;
};

// One for each core. Unlike a thread_local, this has no constructor or destructor to run, so it is
// valid in static constructors, in the destructors of statics and thread_locals, and during exit.
constinit std::array<DecompressorSlot, 256> decompressor_slots;

}  // namespace

void ZstdDeleter::operator()(ZSTD_CCtx* context) const { ZSTD_freeCCtx(context); }
void ZstdDeleter::operator()(ZSTD_CDict* dictionary) const { ZSTD_freeCDict(dictionary); }
void ZstdDeleter::operator()(ZSTD_DCtx* context) const { ZSTD_freeDCtx(context); }
void ZstdDeleter::operator()(ZSTD_DDict* dictionary) const { ZSTD_freeDDict(dictionary); }

std::optional<std::string> Dictionary::train(std::string_view samples,
                                             std::span<const std::size_t> sizes,
                                             std::size_t max_bytes) {
  std::string bytes(max_bytes, '\0');
  const std::size_t size = ZDICT_trainFromBuffer(bytes.data(), bytes.size(), samples.data(),
                                                 sizes.data(), static_cast<unsigned>(sizes.size()));
  if (ZDICT_isError(size) != 0) return std::nullopt;
  bytes.resize(size);
  return bytes;
}

bool Dictionary::is_valid(std::string_view bytes) {
  const std::size_t header = ZDICT_getDictHeaderSize(bytes.data(), bytes.size());
  if (ZSTD_getErrorCode(header) == ZSTD_error_memory_allocation) throw std::bad_alloc();
  return ZDICT_isError(header) == 0;
}

Dictionary::Dictionary(std::string_view bytes)
    : bytes_(bytes), digested_(take_ownership(ZSTD_createDDict(bytes.data(), bytes.size()))) {}

Compressor::Compressor(std::shared_ptr<const Dictionary> dictionary)
    : dictionary_(std::move(dictionary)), context_(take_ownership(ZSTD_createCCtx())) {
  check_result(ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, kLevel));
  check_result(ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_dictIDFlag, 0));
  if (!dictionary_) return;
  const std::string_view bytes = dictionary_->get_bytes();
  digested_ = take_ownership(ZSTD_createCDict(bytes.data(), bytes.size(), kLevel));
  check_result(ZSTD_CCtx_refCDict(context_.get(), digested_.get()));
}

std::string_view Compressor::compress(std::string_view bytes) {
  const std::size_t bound = ZSTD_compressBound(bytes.size());
  if (frame_.size() > std::max(2 * bound, kMaxRetainedBufferBytes)) std::string().swap(frame_);
  if (frame_.size() < bound) frame_.resize(bound);
  const std::size_t size = check_result(
      ZSTD_compress2(context_.get(), frame_.data(), frame_.size(), bytes.data(), bytes.size()));
  return std::string_view(frame_).substr(sizeof kMagic, size - sizeof kMagic);
}

bool decompress(std::string_view frame, std::span<char> out, const Dictionary* dictionary) {
  std::atomic<Decompressor*>& slot =
      decompressor_slots[get_current_core() % decompressor_slots.size()].idle;
  Decompressor* decompressor = slot.exchange(nullptr, std::memory_order_acquire);
  if (decompressor == nullptr) decompressor = new Decompressor;
  const ScopeExit release([&] { delete slot.exchange(decompressor, std::memory_order_acq_rel); });

  std::string large_buffer;
  std::string& full_frame =
      frame.size() > kMaxRetainedBufferBytes / 2 ? large_buffer : decompressor->frame_buffer;
  full_frame.clear();
  append_fixed(full_frame, kMagic);
  full_frame += frame;
  return ZSTD_decompress_usingDDict(decompressor->context.get(), out.data(), out.size(),
                                    full_frame.data(), full_frame.size(),
                                    dictionary != nullptr ? dictionary->get_digested() : nullptr) ==
         out.size();
}

}  // namespace ttlstore
