#include <random>
#include <utility>

#include <ttlstore/error.hpp>
#include <ttlstore/expiry.hpp>

#include "platform/entropy.hpp"
#include "platform/fork.hpp"

namespace ttlstore {

Expiry jittered(Expiry ttl, double fraction) {
  if (ttl.kind() != Expiry::Kind::after || !(fraction >= 0 && fraction < 1)) {
    throw Error(Errc::invalid_argument,
                "jitter needs a duration, and a fraction of at least 0 and below 1");
  }
  if (!ttl.milliseconds()) return ttl;  // The call that receives it reports the overflow.
  const std::int64_t max_millis = *ttl.milliseconds();
  const auto max_jitter_millis =
      static_cast<std::int64_t>(static_cast<double>(max_millis) * fraction);
  thread_local std::minstd_rand random(generate_random_id());
  // Otherwise all the workers that a server forks would draw the same TTLs.
  thread_local ForkDetector fork;
  if (std::exchange(fork, {}).is_in_child()) random.seed(generate_random_id());
  return std::chrono::milliseconds(
      max_millis - std::uniform_int_distribution<std::int64_t>(0, max_jitter_millis)(random));
}

}  // namespace ttlstore
