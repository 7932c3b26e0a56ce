#include "workloads/workload.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <future>
#include <stdexcept>

namespace ttlstore::bench {
namespace {

// A prime above any key count, so that multiplying by it permutes the keys. Otherwise the popular
// keys would be the first ones written, and be adjacent.
constexpr std::uint64_t rank_scatter = 2'654'435'761;
static_assert(rank_scatter > Workload::max_keys);

constexpr std::size_t max_planned_operations = 50'000'000;
constexpr std::size_t bulk_bytes = 4_MiB;

// Runs one thread's operations. It generates a group of keys and values before making the calls,
// since loading bytes that were just stored would stall the processor.
class WorkerThread {
 public:
  static constexpr std::size_t group_size = 32;

  WorkerThread(Engine& engine, const Phase& phase, const ProfileGenerator& records)
      : engine_(engine), phase_(phase), records_(group_size, records) {}

  void run_group(std::span<const Operation> group) {
    for (std::size_t slot = 0; slot < group.size(); ++slot) generate_record(slot, group[slot]);
    if (phase_.gets_many) {
      engine_.get_many(std::span(keys_).first(group.size()), many_read_);
      for (std::size_t slot = 0; slot < group.size(); ++slot) {
        verify_read(slot, many_read_[slot]);
      }
    } else if (phase_.times_each_call) {
      for (std::size_t slot = 0; slot < group.size(); ++slot) {
        const auto start = std::chrono::steady_clock::now();
        run_operation(slot, group[slot]);
        (group[slot].is_set ? result_.sets : result_.gets)
            .add(std::chrono::steady_clock::now() - start);
      }
    } else {
      for (std::size_t slot = 0; slot < group.size(); ++slot) run_operation(slot, group[slot]);
    }
    result_.operations += group.size();
  }

  [[nodiscard]] const PhaseResult& get_result() const { return result_; }

 private:
  void generate_record(std::size_t slot, const Operation& operation) {
    const auto [key, version, is_set] = operation;
    keys_[slot] = records_[slot].make_key(key);
    values_[slot] = version == 0 ? std::string_view() : records_[slot].make_value(key, version);
    if (!is_set) return;
    ttls_[slot] =
        phase_.sets == WriteMode::short_lived ? short_ttl : records_[slot].get_ttl(key, version);
  }

  void run_operation(std::size_t slot, const Operation& operation) {
    if (operation.is_set) return engine_.set(keys_[slot], values_[slot], ttls_[slot]);
    verify_read(slot, engine_.get(keys_[slot], read_));
  }

  // Comparing all of each long value would take as long as reading it.
  void verify_read(std::size_t slot, const GetResult& read) {
    constexpr std::size_t end_size = 256;
    const std::string_view key = keys_[slot];
    const std::string_view expected = values_[slot];
    if (!read) {
      if (!expected.empty()) throw std::runtime_error("missing key " + std::string(key));
    } else if (expected.empty()) {
      throw std::runtime_error("found a key that was never set");
    } else if (expected.size() <= 2 * end_size || read->size() != expected.size() ||
               long_reads_++ % group_size == 0) {
      verify_value(key, *read, expected);
    } else {
      const std::size_t tail = expected.size() - end_size;
      verify_value(key, read->substr(0, end_size), expected.substr(0, end_size));
      verify_value(key, read->substr(tail), expected.substr(tail));
    }
  }

  Engine& engine_;
  Phase phase_;
  std::vector<ProfileGenerator> records_;  // One for each slot, since each has one buffer.
  std::array<std::string_view, group_size> keys_{};
  std::array<std::string_view, group_size> values_{};  // Empty where a miss is expected.
  std::array<std::chrono::milliseconds, group_size> ttls_{};
  std::string read_;
  std::size_t long_reads_ = 0;
  Values many_read_{group_size};
  PhaseResult result_;
};

template <class Set>
void set_in_bulk(Engine& engine, const DataProfile& profile, std::size_t count, Set set) {
  const std::size_t batch_size = bulk_bytes / profile.get_data_bytes(1) + 1;
  for (std::size_t done = 0; done < count;) {
    const std::size_t end = std::min(done + batch_size, count);
    engine.run_bulk_load([&] {
      while (done < end) set(done++);
    });
  }
}

}  // namespace

Workload::Workload(const DataProfile& profile, std::uint32_t keys, std::uint64_t seed)
    : profile_(profile),
      keys_(keys),
      text_(make_corpus(profile, seed)),
      records_(profile, text_, seed),
      random_(seed),
      zipf_(keys, profile.zipf_exponent),
      versions_(keys),
      next_short_lived_(2 * keys),
      plan_(std::max(std::size_t{2} * keys, max_planned_operations)) {}

void Workload::plan_phase(const Phase& phase, Engine& engine) {
  phase_ = phase;
  handles_.clear();
  pending_.clear();
  const std::size_t count = get_operations_per_thread();
  for (unsigned thread = 0; thread < phase.threads; ++thread) {
    const std::span<Operation> slice = plan_.subspan(thread * count, count);
    for (std::size_t position = 0; position < count; ++position) {
      slice[position] = next_operation(position, thread);
    }
    pending_.emplace_back(slice);
    handles_.push_back(&engine.get_thread_handle(thread));
  }
}

// Planning is costly, so the count approximates what the fastest engine can complete.
std::size_t Workload::get_operations_per_thread() const {
  if (phase_.is_fill()) return static_cast<std::size_t>(keys_ / phase_.set_ratio);
  constexpr double max_bytes_per_second = 30e9;
  const double operations_per_second =
      std::min(std::lerp(6e6, 2e6, phase_.set_ratio),
               max_bytes_per_second / static_cast<double>(profile_.value_size));
  const auto total = static_cast<std::size_t>(operations_per_second * phase_.seconds *
                                              std::min(phase_.threads, 2U));
  return std::min(total, max_planned_operations) / phase_.threads;
}

Operation Workload::next_operation(std::size_t position, unsigned thread) {
  const bool is_set = phase_.is_fill() ? filled_ <= static_cast<double>(position) * phase_.set_ratio
                                       : random_.next_fraction() < phase_.set_ratio;
  if (is_set && phase_.sets == WriteMode::short_lived) return {next_short_lived_++, 1, true};
  const std::uint32_t key = is_set && phase_.is_fill() ? filled_++ : choose_key(thread);
  if (key >= keys_) return {key, 0, false};
  if (is_set) ++versions_[key];
  return {key, versions_[key], is_set};
}

std::uint32_t Workload::choose_key(unsigned thread) {
  if (phase_.keys == KeyDistribution::absent) return keys_ + random_.next_below(keys_);
  const std::uint32_t key =
      phase_.keys == KeyDistribution::uniform
          ? random_.next_below(filled_)
          : static_cast<std::uint32_t>(zipf_.draw_rank(random_) * rank_scatter % keys_);
  if (phase_.threads == 1 || phase_.set_ratio == 0) return key;
  // Each writing thread has a disjoint key set, so that each read has one expected value.
  const std::uint32_t owned_key = key - key % phase_.threads + thread;
  return owned_key < keys_ ? owned_key : thread;
}

PhaseResult Workload::run(Seconds time_limit) {
  // All threads stop when the first does, so that the rate reflects concurrent execution.
  std::atomic<bool> is_done = false;
  const std::size_t between_clock_reads =
      std::min(WorkerThread::group_size, bulk_bytes / profile_.get_data_bytes(1) + 1);
  const Stopwatch watch;
  const auto run_thread = [&](unsigned thread) {
    WorkerThread worker(*handles_[thread], phase_, records_);
    std::span<const Operation> remaining = pending_[thread];
    do {
      const std::size_t count = std::min(remaining.size(), between_clock_reads);
      worker.run_group(remaining.first(count));
      remaining = remaining.subspan(count);
    } while (!remaining.empty() && !is_done && watch.get_elapsed() < time_limit);
    is_done = true;
    pending_[thread] = remaining;
    return worker.get_result();
  };
  std::vector<std::future<PhaseResult>> futures;
  for (unsigned thread = 1; thread < phase_.threads; ++thread) {
    futures.push_back(std::async(std::launch::async, run_thread, thread));
  }
  PhaseResult result = run_thread(0);
  for (std::future<PhaseResult>& future : futures) result.operations += future.get().operations;
  return result;
}

void Workload::cancel_pending() {
  for (const std::span<const Operation> remaining : pending_) {
    for (const Operation& operation : remaining) {
      if (!operation.is_set || operation.key >= keys_) continue;
      if (--versions_[operation.key] == 0) --filled_;
    }
  }
  pending_.clear();
}

bool Workload::complete_fill(Engine& engine) {
  if (filled_ == keys_) return false;
  set_in_key_order(engine, filled_);
  filled_ = keys_;
  return true;
}

void Workload::overwrite_all(Engine& engine) {
  set_in_bulk(engine, profile_, keys_,
              [&](std::size_t key) { set_next_version(engine, static_cast<std::uint32_t>(key)); });
}

void Workload::set_in_key_order(Engine& engine, std::uint32_t first_key) {
  struct SortEntry {
    std::uint64_t leading_digits;
    std::uint32_t key;
  };
  const SharedArray<SortEntry> order(keys_ - first_key);
  for (std::uint32_t key = first_key; key < keys_; ++key) {
    std::uint64_t digits = 0;
    std::memcpy(&digits, &records_.make_key(key)[profile_.key_size - 2 * sizeof digits],
                sizeof digits);
    order[key - first_key] = {std::byteswap(digits), key};
  }
  std::ranges::sort(order, {}, &SortEntry::leading_digits);
  set_in_bulk(engine, profile_, order.size(),
              [&](std::size_t index) { set_next_version(engine, order[index].key); });
}

void Workload::set_next_version(Engine& engine, std::uint32_t key) {
  const std::uint32_t version = ++versions_[key];
  engine.set(records_.make_key(key), records_.make_value(key, version),
             records_.get_ttl(key, version));
}

void Workload::add_keys_due_at(Engine& engine, std::uint32_t count, TimePoint deadline) {
  using std::chrono::milliseconds;
  set_in_bulk(engine, profile_, count, [&](std::size_t) {
    const std::uint32_t key = next_short_lived_++;
    const milliseconds left = deadline - floor<milliseconds>(std::chrono::system_clock::now());
    engine.set(records_.make_key(key), records_.make_value(key, 1),
               std::max(left, milliseconds(1)));
  });
}

void Workload::verify_sample(Engine& engine) {
  constexpr std::uint32_t sample_size = 500;
  WorkerThread worker(engine, get_phase, records_);
  for (std::uint32_t key = 0; key < keys_; key += keys_ / sample_size + 1) {
    worker.run_group(std::array{Operation{key, versions_[key], false}});
  }
}

}  // namespace ttlstore::bench
