// Metadata, tags and stale reads.
#include "bindings/c/conversions.hpp"

namespace ttlstore::c {
namespace {

// What the `memory` of a ttlstore_info points to.
struct InfoMemory {
  ItemInfo info;
  std::vector<ttlstore_tag> tags;
};

}  // namespace

SetOptions from_c(const ttlstore_attributes* attributes) {
  if (attributes == nullptr) return {};
  SetOptions options{
      .metadata = to_view(attributes->metadata, attributes->metadata_size, "metadata"),
      .stale_for = std::chrono::milliseconds(attributes->stale_for_ms)};
  check_limit("the key", attributes->tag_count, "tags", max_tag_count);
  for (std::size_t index = 0; index < attributes->tag_count; ++index) {
    const ttlstore_tag& tag = require_non_null(attributes->tags, "tags")[index];
    check_limit("a tag", tag.size, "bytes", max_tag_size);
    options.tags.emplace_back(to_view(tag.data, tag.size, "a tag"));
  }
  return options;
}

bool assign_info(ttlstore_info* output, std::optional<ItemInfo> info) {
  auto memory = info ? std::make_unique<InfoMemory>(std::move(*info)) : nullptr;
  ttlstore_info_free(require_non_null(output, "info"));
  if (!memory) return false;
  *output = {.value_size = memory->info.value_size,
             .deadline_ms = to_c(memory->info.deadline),
             .attributes = to_c_attributes(memory->info, memory->tags),
             .is_stale = memory->info.is_stale,
             .memory = nullptr};
  output->memory = memory.release();
  return true;
}

}  // namespace ttlstore::c

using namespace ttlstore;
using namespace ttlstore::c;

void ttlstore_info_free(ttlstore_info* info) {
  if (info != nullptr) delete static_cast<InfoMemory*>(std::exchange(*info, {}).memory);
}

ttlstore_status ttlstore_set_with_attributes(ttlstore_store* store, const void* key,
                                             size_t key_size, const void* value, size_t value_size,
                                             ttlstore_expiry expiry, int32_t when,
                                             const ttlstore_attributes* attributes) {
  return run_catching([&] {
    SetOptions options = from_c(attributes);
    options.when = to_enum(When::present, when, "when");
    return get_commands(store)
        .set(to_view(key, key_size, "key"), to_view(value, value_size, "value"), from_c(expiry),
             options)
        .applied;
  });
}

ttlstore_status ttlstore_get_item(ttlstore_store* store, const void* key, size_t key_size,
                                  int32_t stale, ttlstore_value* value, ttlstore_value* metadata,
                                  int64_t* deadline_ms) {
  return run_catching([&] {
    OutputValue value_output(value);
    OutputValue metadata_output(metadata);
    require_non_null(deadline_ms, "deadline_ms");
    const std::string_view name = to_view(key, key_size, "key");
    std::optional<Item> item = to_enum(Stale::include, stale, "stale") == Stale::include
                                   ? get_commands(store).get_stale(name)
                                   : get_commands(store).get_with_deadline(name);
    if (!item) return false;
    *deadline_ms = to_c(item->deadline);
    return metadata_output.assign(std::move(item->metadata)) &&
           value_output.assign(std::move(item->value));
  });
}

ttlstore_status ttlstore_get_info(ttlstore_store* store, const void* key, size_t key_size,
                                  int32_t stale, ttlstore_info* info) {
  return run_catching([&] {
    return assign_info(info, get_commands(store).get_info(to_view(key, key_size, "key"),
                                                          to_enum(Stale::include, stale, "stale")));
  });
}

ttlstore_status ttlstore_set_metadata(ttlstore_store* store, const void* key, size_t key_size,
                                      const void* metadata, size_t metadata_size,
                                      ttlstore_expiry expiry) {
  return run_catching([&] {
    return get_commands(store).set_metadata(to_view(key, key_size, "key"),
                                            to_view(metadata, metadata_size, "metadata"),
                                            from_c(expiry));
  });
}

ttlstore_status ttlstore_erase_by_tag(ttlstore_store* store, const void* tag, size_t tag_size,
                                      uint64_t* erased) {
  return run_catching([&] {
    const uint64_t count = get_commands(store).erase_by_tag(to_view(tag, tag_size, "tag"));
    if (erased != nullptr) *erased = count;
  });
}
