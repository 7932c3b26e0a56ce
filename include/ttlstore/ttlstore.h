// ttlstore's C API, for C99 and for any language that can call C. Each function does what the C++
// call of the same name does; this file states what differs.
//
// - Keys and values are a pointer and a size, and are copied where they have to be kept. Paths and
//   patterns are NUL-terminated.
// - A pointer may be NULL only where documented, or where its size is 0. Otherwise the call fails.
// - The arguments of a callback are valid until it returns. A callback must return:
//   it may not throw, longjmp or end its thread, nor close or free a handle that is in a call.
// - A thread may not be cancelled inside a call.
// - Times are milliseconds, and deadlines are Unix milliseconds.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// MAJOR.MINOR.PATCH, in static memory.
const char* ttlstore_version(void);

// Errors ------------------------------------------------------------------------------------------

// One of the following. Every failure is negative, and later releases may add some.
typedef int32_t ttlstore_status;

enum {
  TTLSTORE_OK = 0,
  TTLSTORE_UNMET = 1,  // Not an error: an absent key, an unmet condition, or no new data.

  // <ttlstore/error.hpp> explains these.
  TTLSTORE_ERROR_INVALID_ARGUMENT = -1,
  TTLSTORE_ERROR_TOO_LARGE = -2,
  TTLSTORE_ERROR_OVERFLOW = -3,
  TTLSTORE_ERROR_NOT_AN_INTEGER = -4,
  TTLSTORE_ERROR_NOT_A_STORE = -5,
  TTLSTORE_ERROR_NEWER_FORMAT = -6,
  TTLSTORE_ERROR_LOCKED = -7,
  TTLSTORE_ERROR_NETWORK_FILE_SYSTEM = -8,
  TTLSTORE_ERROR_READ_ONLY = -9,
  TTLSTORE_ERROR_CLOSED = -10,
  TTLSTORE_ERROR_FORKED = -11,
  TTLSTORE_ERROR_DAMAGED = -12,
  TTLSTORE_ERROR_SYNC_FAILED = -13,
  TTLSTORE_ERROR_DIRECTORY_GONE = -14,
  TTLSTORE_ERROR_LOG_TRIMMED = -15,
  TTLSTORE_ERROR_FULL = -16,
  TTLSTORE_ERROR_BAD_INPUT = -17,
  TTLSTORE_ERROR_YIELDED = -18,
  TTLSTORE_ERROR_REPLICA = -19,
  TTLSTORE_ERROR_DIVERGED = -20,
  TTLSTORE_ERROR_OUT_OF_ORDER = -21,
  TTLSTORE_ERROR_LOCK_TIMEOUT = -22,

  TTLSTORE_ERROR_SYSTEM = -100,    // A system call or an allocation failed. Sets errno.
  TTLSTORE_ERROR_CALLBACK = -101,  // For a callback to return when it fails.
  TTLSTORE_ERROR_UNEXPECTED = -102
};

// Returns the message for the calling thread's latest failure. Never NULL. The library owns it, and
// it is valid until that thread's next failure.
const char* ttlstore_error_message(void);

// Values and deadlines ----------------------------------------------------------------------------

// An output buffer that owns its bytes. Zero-initialize it, pass it to any number of calls, which
// reuse its memory, and release it with ttlstore_value_free(). Not thread-safe.
typedef struct ttlstore_value {
  const char* data;  // NUL-terminated. NULL if the latest call returned no value.
  size_t size;
  void* memory;  // Internal.
} ttlstore_value;

// Copies `data` into `value`. A loader returns its result this way.
ttlstore_status ttlstore_value_assign(ttlstore_value* value, const void* data, size_t size);

// Frees the memory of `value` and zeroes it. Accepts NULL.
void ttlstore_value_free(ttlstore_value* value);

enum { TTLSTORE_EXPIRY_NEVER, TTLSTORE_EXPIRY_KEEP, TTLSTORE_EXPIRY_AFTER, TTLSTORE_EXPIRY_AT };

// When a key expires. All zeros means never. A zero duration or a past time erases the key.
typedef struct ttlstore_expiry {
  int64_t kind;
  int64_t ms;
} ttlstore_expiry;

static inline ttlstore_expiry ttlstore_never(void) {
  const ttlstore_expiry expiry = {TTLSTORE_EXPIRY_NEVER, 0};
  return expiry;
}

static inline ttlstore_expiry ttlstore_keep(void) {
  const ttlstore_expiry expiry = {TTLSTORE_EXPIRY_KEEP, 0};
  return expiry;
}

static inline ttlstore_expiry ttlstore_after_ms(int64_t ttl) {
  const ttlstore_expiry expiry = {TTLSTORE_EXPIRY_AFTER, ttl};
  return expiry;
}

static inline ttlstore_expiry ttlstore_at_ms(int64_t deadline) {
  const ttlstore_expiry expiry = {TTLSTORE_EXPIRY_AT, deadline};
  return expiry;
}

// The deadline and the TTL reported for a key that has no deadline.
enum { TTLSTORE_NO_DEADLINE = -1 };

enum { TTLSTORE_OP_SET = 1, TTLSTORE_OP_DEL, TTLSTORE_OP_EXPIRE, TTLSTORE_OP_CLEAR };

enum {
  TTLSTORE_CAUSE_USER,
  TTLSTORE_CAUSE_EXPIRED_LAZY,
  TTLSTORE_CAUSE_EXPIRED_ACTIVE,
  TTLSTORE_CAUSE_EVICTED
};

typedef struct ttlstore_tag {
  const char* data;
  size_t size;
} ttlstore_tag;

// A key's attributes, as in SetOptions. All zeros, or a NULL pointer to it, means none.
typedef struct ttlstore_attributes {
  const char* metadata;
  size_t metadata_size;
  const ttlstore_tag* tags;
  size_t tag_count;
  int64_t stale_for_ms;
} ttlstore_attributes;

// An output that owns its bytes. Zero-initialize it, pass it to any number of calls, and release it
// with ttlstore_info_free(). It is zeroed if a call returns TTLSTORE_UNMET.
typedef struct ttlstore_info {
  uint64_t value_size;
  int64_t deadline_ms;
  ttlstore_attributes attributes;
  int32_t is_stale;
  void* memory;  // Internal.
} ttlstore_info;

// Accepts NULL.
void ttlstore_info_free(ttlstore_info* info);

// Whether a read finds a stale key.
enum { TTLSTORE_STALE_EXCLUDE, TTLSTORE_STALE_INCLUDE };

// One record of the log. The library owns it, and its bytes are not NUL-terminated.
typedef struct ttlstore_change {
  uint64_t sequence;
  int32_t op;
  int32_t cause;  // For a DEL.
  const char* key;
  size_t key_size;
  const char* value;  // For a SET.
  size_t value_size;
  int64_t deadline_ms;             // For a SET or an EXPIRE.
  int32_t batch_continues;         // The next change belongs to the same atomic batch.
  ttlstore_attributes attributes;  // For a SET or an EXPIRE.
} ttlstore_change;

// A position in a store's history.
typedef struct ttlstore_position {
  uint64_t store_id;
  uint64_t sequence;
  uint64_t checksum;
} ttlstore_position;

// Opening -----------------------------------------------------------------------------------------

// A thread-safe handle to one directory.
typedef struct ttlstore_store ttlstore_store;

#define TTLSTORE_UNLIMITED UINT64_MAX    // Removes a quota.
#define TTLSTORE_UNSET (UINT64_MAX - 1)  // Keeps the store's current limit.

enum {
  TTLSTORE_EVICTION_UNSET = -1,
  TTLSTORE_NOEVICTION,
  TTLSTORE_ALLKEYS_LRU,
  TTLSTORE_ALLKEYS_LFU,
  TTLSTORE_ALLKEYS_RANDOM,
  TTLSTORE_VOLATILE_LRU,
  TTLSTORE_VOLATILE_LFU,
  TTLSTORE_VOLATILE_RANDOM,
  TTLSTORE_VOLATILE_TTL,
  TTLSTORE_ALLKEYS_ADAPTIVE
};

enum { TTLSTORE_SYNC_EVERYSEC, TTLSTORE_SYNC_ALWAYS, TTLSTORE_SYNC_NO };

// <ttlstore/options.hpp> explains the fields. They are only ever appended, and `size` tells the
// library which of them the caller knows, so a program runs with earlier and later releases. An
// earlier release rejects the options if a field that it does not know is nonzero.
typedef struct ttlstore_options {
  size_t size;
  uint64_t max_memory;
  uint64_t max_disk;
  uint64_t max_keys;
  uint64_t log_retention;
  int32_t eviction;
  int32_t sync;
  int32_t read_only;
  int32_t create_if_missing;
  int32_t hz;
  int32_t maxmemory_samples;
  int32_t lfu_log_factor;
  int32_t lfu_decay_minutes;

  // Called for each expiry and eviction, possibly on several threads at once. It may use `store`,
  // but not close it.
  void (*on_removal)(void* context, ttlstore_store* store, const ttlstore_change* change);

  // Replaces the system clock, mostly for tests. It is read from several threads.
  int64_t (*clock_ms)(void* context);

  void* context;  // Passed to both callbacks. It must outlive the store.

  int64_t purge_after_ms;  // 0 keeps the store's.
} ttlstore_options;

// Fills in the defaults. `size` is the caller's `sizeof(ttlstore_options)`.
void ttlstore_options_init(ttlstore_options* options, size_t size);

// `options` may be NULL. On failure `*store` is NULL.
ttlstore_status ttlstore_open(const char* directory, const ttlstore_options* options,
                              ttlstore_store** store);

// Syncs, and frees the handle even if that fails. No other thread may be using it. Accepts NULL.
ttlstore_status ttlstore_close(ttlstore_store* store);

// Single-key commands, for a store or a batch -----------------------------------------------------

ttlstore_status ttlstore_set(ttlstore_store* store, const void* key, size_t key_size,
                             const void* value, size_t value_size, ttlstore_expiry expiry);

enum { TTLSTORE_WHEN_ALWAYS, TTLSTORE_WHEN_ABSENT, TTLSTORE_WHEN_PRESENT };

// Unless it is NULL, `previous` gets the key's earlier value, whether or not the set applies.
ttlstore_status ttlstore_set_when(ttlstore_store* store, const void* key, size_t key_size,
                                  const void* value, size_t value_size, ttlstore_expiry expiry,
                                  int32_t when, ttlstore_value* previous);

// An `expected` of NULL expects the key to be absent.
ttlstore_status ttlstore_compare_and_set(ttlstore_store* store, const void* key, size_t key_size,
                                         const void* expected, size_t expected_size,
                                         const void* value, size_t value_size,
                                         ttlstore_expiry expiry);

// `sum` may be NULL.
ttlstore_status ttlstore_increment(ttlstore_store* store, const void* key, size_t key_size,
                                   int64_t amount, ttlstore_expiry expiry_if_new, int64_t* sum);

ttlstore_status ttlstore_get(ttlstore_store* store, const void* key, size_t key_size,
                             ttlstore_value* value);

ttlstore_status ttlstore_get_with_deadline(ttlstore_store* store, const void* key, size_t key_size,
                                           ttlstore_value* value, int64_t* deadline_ms);

// Gets up to `length` bytes from `offset`. A range past the end of the value is empty.
ttlstore_status ttlstore_get_range(ttlstore_store* store, const void* key, size_t key_size,
                                   uint64_t offset, uint64_t length, ttlstore_value* value);

ttlstore_status ttlstore_get_and_renew(ttlstore_store* store, const void* key, size_t key_size,
                                       ttlstore_expiry expiry, ttlstore_value* value);

ttlstore_status ttlstore_get_and_erase(ttlstore_store* store, const void* key, size_t key_size,
                                       ttlstore_value* value);

ttlstore_status ttlstore_contains(ttlstore_store* store, const void* key, size_t key_size);

ttlstore_status ttlstore_erase(ttlstore_store* store, const void* key, size_t key_size);

enum {
  TTLSTORE_EXPIRE_NX = 1,
  TTLSTORE_EXPIRE_XX = 2,
  TTLSTORE_EXPIRE_GT = 4,
  TTLSTORE_EXPIRE_LT = 8
};

// `conditions` is 0, or a bitwise OR of TTLSTORE_EXPIRE_ flags.
ttlstore_status ttlstore_expire(ttlstore_store* store, const void* key, size_t key_size,
                                ttlstore_expiry expiry, int32_t conditions);

ttlstore_status ttlstore_persist(ttlstore_store* store, const void* key, size_t key_size);

ttlstore_status ttlstore_ttl(ttlstore_store* store, const void* key, size_t key_size,
                             int64_t* left_ms);

// Metadata, tags and stale reads, for a store or a batch ------------------------------------------

ttlstore_status ttlstore_set_with_attributes(ttlstore_store* store, const void* key,
                                             size_t key_size, const void* value, size_t value_size,
                                             ttlstore_expiry expiry, int32_t when,
                                             const ttlstore_attributes* attributes);

// Gets the value, the metadata and the deadline of one version. `stale` is a TTLSTORE_STALE_
// constant.
ttlstore_status ttlstore_get_item(ttlstore_store* store, const void* key, size_t key_size,
                                  int32_t stale, ttlstore_value* value, ttlstore_value* metadata,
                                  int64_t* deadline_ms);

ttlstore_status ttlstore_get_info(ttlstore_store* store, const void* key, size_t key_size,
                                  int32_t stale, ttlstore_info* info);

ttlstore_status ttlstore_set_metadata(ttlstore_store* store, const void* key, size_t key_size,
                                      const void* metadata, size_t metadata_size,
                                      ttlstore_expiry expiry);

// `erased` may be NULL.
ttlstore_status ttlstore_erase_by_tag(ttlstore_store* store, const void* tag, size_t tag_size,
                                      uint64_t* erased);

// Store-wide operations ---------------------------------------------------------------------------
//
// In the functions below, a callback returns TTLSTORE_OK to continue. Any other status aborts the
// call, which returns that status.

// Reads `count` keys atomically. Each array has `count` elements. An absent key does not cause
// TTLSTORE_UNMET, but leaves its value's `data` NULL.
ttlstore_status ttlstore_get_many(ttlstore_store* store, size_t count, const char* const* keys,
                                  const size_t* key_sizes, ttlstore_value* values);

// Runs `body` once while blocking all other callers, and applies its writes atomically if it
// returns TTLSTORE_OK. The `batch` handle supports only the commands of the two sections above.
ttlstore_status ttlstore_batch(ttlstore_store* store,
                               ttlstore_status (*body)(void* context, ttlstore_store* batch),
                               void* context);

// On a miss, `loader` fills `loaded` with ttlstore_value_assign(), or returns TTLSTORE_UNMET if no
// value exists. That result is cached for `absent_expiry`.
ttlstore_status ttlstore_get_or_compute(ttlstore_store* store, const void* key, size_t key_size,
                                        ttlstore_status (*loader)(void* context,
                                                                  ttlstore_value* loaded),
                                        void* context, ttlstore_expiry expiry,
                                        ttlstore_expiry absent_expiry, ttlstore_value* value);

enum { TTLSTORE_STALE_IF_ERROR = 1, TTLSTORE_STALE_WHILE_REVALIDATE = 2 };

// The same with attributes for the result. `flags` is 0, or a bitwise OR of those two.
ttlstore_status ttlstore_get_or_compute_with_attributes(
    ttlstore_store* store, const void* key, size_t key_size,
    ttlstore_status (*loader)(void* context, ttlstore_value* loaded), void* context,
    ttlstore_expiry expiry, ttlstore_expiry absent_expiry, const ttlstore_attributes* attributes,
    int32_t flags, ttlstore_value* value);

// Examines about `count` keys from `*cursor`, calls `visitor` for those that match Redis's glob
// `pattern`, and then advances the cursor. The cursor starts at 0, and is 0 again at the end.
// `visitor` may use the store.
ttlstore_status ttlstore_scan(
    ttlstore_store* store, uint64_t* cursor, const char* pattern, size_t count,
    ttlstore_status (*visitor)(void* context, const char* key, size_t key_size), void* context);

// `erased` may be NULL.
ttlstore_status ttlstore_erase_matching(ttlstore_store* store, const char* pattern,
                                        uint64_t* erased);

ttlstore_status ttlstore_size(ttlstore_store* store, uint64_t* keys);
ttlstore_status ttlstore_clear(ttlstore_store* store);
ttlstore_status ttlstore_sync(ttlstore_store* store);
ttlstore_status ttlstore_compact(ttlstore_store* store);

// Makes a replica a primary. Returns TTLSTORE_UNMET if it already is one.
ttlstore_status ttlstore_promote(ttlstore_store* store);

// TTLSTORE_UNSET, or TTLSTORE_EVICTION_UNSET, leaves a limit unchanged.
ttlstore_status ttlstore_set_limits(ttlstore_store* store, uint64_t max_memory, uint64_t max_disk,
                                    uint64_t max_keys, int32_t eviction, uint64_t log_retention);
ttlstore_status ttlstore_set_purge_after(ttlstore_store* store, int64_t purge_after_ms);

// <ttlstore/stats.hpp> explains the fields. They are only ever appended.
typedef struct ttlstore_stats {
  uint64_t keys;
  uint64_t expires;
  uint64_t data_bytes;
  uint64_t expired_keys;
  uint64_t evicted_keys;
  uint64_t sequence;
  uint64_t used_disk;
  uint64_t log_bytes;
  uint64_t cold_bytes;
  uint64_t retained_log_bytes;
  uint64_t overdue_keys;
  double compression_ratio;
  uint64_t max_disk;
  uint64_t max_keys;
  uint64_t log_retention;
  int32_t eviction;
  int32_t is_replica;
  uint64_t lag_records;
  int64_t lag_ms;
  int32_t time_in_doubt;
  int32_t clock_unset;
  uint64_t max_memory;
  uint64_t used_memory;
  uint64_t hot_keys;
  uint64_t demoted_keys;
  uint64_t keyspace_hits;
  uint64_t hot_hits;
  uint64_t cold_hits;
  uint64_t keyspace_misses;
  uint64_t checkpoints;
  uint64_t torn_log_bytes;
  int64_t purge_after_ms;
} ttlstore_stats;

// `size` is the caller's `sizeof(ttlstore_stats)`. Fields that the library does not know are zero.
ttlstore_status ttlstore_get_stats(ttlstore_store* store, ttlstore_stats* stats, size_t size);

// Gets the latest error in a background task or a listener. TTLSTORE_UNMET if there was none.
ttlstore_status ttlstore_background_error(ttlstore_store* store, ttlstore_value* message);

// Large values ------------------------------------------------------------------------------------
//
// A writer, a reader and a view may each be freed after their store is closed. The functions that
// create them do not accept a batch, and set the handle to NULL unless they return TTLSTORE_OK.

// Writes one value in pieces. Not thread-safe.
typedef struct ttlstore_writer ttlstore_writer;

#define TTLSTORE_UNKNOWN_SIZE UINT64_MAX

// `size` is the exact size of the value, or TTLSTORE_UNKNOWN_SIZE. A `size` that is too large is
// rejected before any key is evicted.
ttlstore_status ttlstore_writer_open(ttlstore_store* store, const void* key, size_t key_size,
                                     ttlstore_expiry expiry, uint64_t size,
                                     ttlstore_writer** writer);

// Appends to the value. A failure discards the value, so that a later commit fails too.
ttlstore_status ttlstore_writer_write(ttlstore_writer* writer, const void* data, size_t size);

// Sets the key. The writer must still be freed.
ttlstore_status ttlstore_writer_commit(ttlstore_writer* writer);
ttlstore_status ttlstore_writer_commit_with_attributes(ttlstore_writer* writer, int32_t when,
                                                       const ttlstore_attributes* attributes);

// Discards the value unless it was committed. Accepts NULL.
void ttlstore_writer_free(ttlstore_writer* writer);

// Reads the value that a key had when the reader was opened. Thread-safe.
typedef struct ttlstore_reader ttlstore_reader;

// Both return TTLSTORE_UNMET if the key is absent. The second also opens a stale key.
ttlstore_status ttlstore_reader_open(ttlstore_store* store, const void* key, size_t key_size,
                                     ttlstore_reader** reader);
ttlstore_status ttlstore_reader_open_stale(ttlstore_store* store, const void* key, size_t key_size,
                                           ttlstore_reader** reader);

ttlstore_status ttlstore_reader_info(const ttlstore_reader* reader, ttlstore_info* info);

ttlstore_status ttlstore_reader_size(const ttlstore_reader* reader, uint64_t* size);

// Copies the bytes from `offset` into `buffer`. `*size` gets their count, which is less than
// `capacity` only at the end of the value, and 0 on failure.
ttlstore_status ttlstore_reader_read(const ttlstore_reader* reader, uint64_t offset, void* buffer,
                                     size_t capacity, size_t* size);

// Accepts NULL.
void ttlstore_reader_free(ttlstore_reader* reader);

// Owns the bytes of a verified value, which are not copied where they are stored uncompressed.
typedef struct ttlstore_view ttlstore_view;

// `*data` is valid until `*view` is freed, and is not NUL-terminated. If the key is absent, returns
// TTLSTORE_UNMET, with `*data` NULL and `*size` 0.
ttlstore_status ttlstore_get_view(ttlstore_store* store, const void* key, size_t key_size,
                                  ttlstore_view** view, const char** data, size_t* size);

// Accepts NULL.
void ttlstore_view_free(ttlstore_view* view);

// Snapshots ---------------------------------------------------------------------------------------

// A store's keys that match `pattern`, at one sequence number. Not thread-safe.
typedef struct ttlstore_snapshot ttlstore_snapshot;

// On failure `*snapshot` is NULL. The second works from any process.
ttlstore_status ttlstore_snapshot_take(ttlstore_store* store, const char* pattern,
                                       ttlstore_snapshot** snapshot);
ttlstore_status ttlstore_snapshot_take_directory(const char* directory, const char* pattern,
                                                 ttlstore_snapshot** snapshot);

// For ttlstore_replica_seed(): every key, with those that have expired and are not yet removed.
ttlstore_status ttlstore_snapshot_take_for_replica(const char* directory,
                                                   ttlstore_snapshot** snapshot);

// Accepts NULL.
void ttlstore_snapshot_free(ttlstore_snapshot* snapshot);

// Gets the position at which to open a feed to see every later change.
ttlstore_status ttlstore_snapshot_position(ttlstore_snapshot* snapshot,
                                           ttlstore_position* position);

// Either of the next two functions consumes the snapshot, which must still be freed.
ttlstore_status ttlstore_snapshot_for_each(
    ttlstore_snapshot* snapshot,
    ttlstore_status (*visitor)(void* context, const char* key, size_t key_size, const char* value,
                               size_t value_size, int64_t deadline_ms),
    void* context);

// Writes the snapshot format. `sink` must consume all `size` bytes.
ttlstore_status ttlstore_snapshot_write(ttlstore_snapshot* snapshot,
                                        ttlstore_status (*sink)(void* context, const void* data,
                                                                size_t size),
                                        void* context);

enum { TTLSTORE_LOAD_MERGE, TTLSTORE_LOAD_KEEP_EXISTING, TTLSTORE_LOAD_REPLACE };

// Reads the snapshot format, and changes the store only once all of it is verified. `source` puts
// up to `capacity` bytes in `buffer` and their number in `*size`, where 0 means the end. `loaded`
// may be NULL.
ttlstore_status ttlstore_load(ttlstore_store* store, int32_t mode,
                              ttlstore_status (*source)(void* context, void* buffer,
                                                        size_t capacity, size_t* size),
                              void* context, uint64_t* loaded);

// The feed ----------------------------------------------------------------------------------------

// Reads a store's log in order, from any process. Not thread-safe.
typedef struct ttlstore_feed ttlstore_feed;

// Starts at sequence number `from`, or for 0 at the oldest change that the log holds. On failure
// `*feed` is NULL.
ttlstore_status ttlstore_feed_open(const char* directory, uint64_t from, ttlstore_feed** feed);
ttlstore_status ttlstore_feed_open_after(const char* directory, const ttlstore_position* position,
                                         ttlstore_feed** feed);

// Accepts NULL.
void ttlstore_feed_free(ttlstore_feed* feed);

// `*change` is valid until the feed is next read, waited on or freed. NULL at the end of the log.
ttlstore_status ttlstore_feed_next(ttlstore_feed* feed, const ttlstore_change** change);

// Gets the next changes encoded for ttlstore_replica_apply(), with the same lifetime as a change:
// complete batches, up to `max_bytes` unless one is larger. `*chunk` is NULL without new data.
ttlstore_status ttlstore_feed_next_chunk(ttlstore_feed* feed, size_t max_bytes, const char** chunk,
                                         size_t* size);

// Blocks until there is data to read, indefinitely if `timeout_ms` is negative. Returns
// TTLSTORE_UNMET on timeout, or after an interrupt.
ttlstore_status ttlstore_feed_wait(ttlstore_feed* feed, int64_t timeout_ms);

// Cancels all current and future waits. Thread-safe and async-signal-safe.
void ttlstore_feed_interrupt(ttlstore_feed* feed);

ttlstore_status ttlstore_feed_position(ttlstore_feed* feed, ttlstore_position* position);

// Replicas ----------------------------------------------------------------------------------------

// A store that only applies another store's changes. Not thread-safe, except for
// ttlstore_replica_store() and ttlstore_replica_stop().
typedef struct ttlstore_replica ttlstore_replica;

// As ttlstore_open() and ttlstore_close().
ttlstore_status ttlstore_replica_open(const char* directory, const ttlstore_options* options,
                                      ttlstore_replica** replica);
ttlstore_status ttlstore_replica_close(ttlstore_replica* replica);

// Gets a handle for reads, limits, syncing and promotion. A promoted replica applies no more
// changes until it is reopened. The replica owns the handle and closes it.
ttlstore_status ttlstore_replica_store(ttlstore_replica* replica, ttlstore_store** store);

// Gets the position at which to open a feed for this replica.
ttlstore_status ttlstore_replica_position(ttlstore_replica* replica, ttlstore_position* position);

enum { TTLSTORE_FOLLOW_ONCE = 1, TTLSTORE_FOLLOW_RESEED = 2 };

enum {
  TTLSTORE_EVENT_RESUMING,
  TTLSTORE_EVENT_SEEDING,
  TTLSTORE_EVENT_SEEDED,
  TTLSTORE_EVENT_CAUGHT_UP,
  TTLSTORE_EVENT_STALLED
};

// `flags` is 0, or a bitwise OR of TTLSTORE_FOLLOW_ flags. `on_event` may be NULL. Its `reason` is
// NUL-terminated. <ttlstore/replica.hpp> explains the flags and the events.
ttlstore_status ttlstore_replica_follow(ttlstore_replica* replica, const char* source,
                                        int32_t flags,
                                        ttlstore_status (*on_event)(void* context, int32_t event,
                                                                    uint64_t sequence,
                                                                    const char* reason),
                                        void* context);

// Cancels all current and future follow calls. Thread-safe and async-signal-safe.
void ttlstore_replica_stop(ttlstore_replica* replica);

// Runs a full resync, even one that loses data if `reseed` is nonzero. `source` is as for
// ttlstore_load().
ttlstore_status ttlstore_replica_seed(ttlstore_replica* replica, int32_t reseed,
                                      ttlstore_status (*source)(void* context, void* buffer,
                                                                size_t capacity, size_t* size),
                                      void* context);

// `applied`, which may be NULL, gets the number of changes that were new.
ttlstore_status ttlstore_replica_apply(ttlstore_replica* replica, const void* chunk, size_t size,
                                       uint64_t* applied);

#ifdef __cplusplus
}
#endif
