// A rate limiter in C: three attempts an hour for each user, persisted across restarts.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <ttlstore/ttlstore.h>

enum { kAttempts = 3, kMinuteMs = 60 * 1000, kWindowMs = 60 * kMinuteMs };

struct Attempt {
  const char* user;
  int64_t number;
  int64_t window_left_ms;
};

// Runs in a batch, so that the window cannot end between the two calls.
static ttlstore_status count_attempt(void* context, ttlstore_store* batch) {
  struct Attempt* attempt = context;
  const size_t size = strlen(attempt->user);
  const ttlstore_status status = ttlstore_increment(batch, attempt->user, size, 1,
                                                    ttlstore_after_ms(kWindowMs), &attempt->number);
  if (status != TTLSTORE_OK) return status;
  return ttlstore_ttl(batch, attempt->user, size, &attempt->window_left_ms);
}

static int log_error(const char* message) {
  fprintf(stderr, "%s\n", message);
  return 1;
}

int main(int argc, char** argv) {
  if (argc < 3) return log_error("usage: rate_limiter DIR USER...");

  ttlstore_options options;
  ttlstore_options_init(&options, sizeof options);
  options.max_memory = 4 << 20;
  ttlstore_store* store;
  if (ttlstore_open(argv[1], &options, &store) < 0) return log_error(ttlstore_error_message());

  for (int index = 2; index < argc; ++index) {
    struct Attempt attempt = {.user = argv[index]};
    if (ttlstore_batch(store, count_attempt, &attempt) < 0) {
      log_error(ttlstore_error_message());
      ttlstore_close(store);
      return 1;
    }
    if (attempt.number <= kAttempts) {
      printf("%s: attempt %" PRId64 " of %d\n", attempt.user, attempt.number, kAttempts);
    } else {
      printf("%s: wait %" PRId64 " minutes\n", attempt.user, attempt.window_left_ms / kMinuteMs);
    }
  }
  return ttlstore_close(store) < 0 ? log_error(ttlstore_error_message()) : 0;
}
