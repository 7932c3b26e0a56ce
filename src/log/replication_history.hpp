#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/coding.hpp"
#include "log/record.hpp"

namespace ttlstore::log {

// The changes made from one open until the last writer closes. The id is random, so two stores that
// share a term have identical histories up to the earlier of its two ends.
struct Term {
  std::uint64_t first_sequence = 0;
  std::uint64_t id = 0;

  void serialize(auto& io) { io(first_sequence, id); }
  bool operator==(const Term&) const = default;
};

// The terms that produced a store's changes. Outlives the log; a replica has its source's.
struct ReplicationHistory {
  static constexpr std::size_t kMaxTerms = 256;

  std::uint64_t origin_id = 0;  // The id of the directory in which the history began.
  std::uint64_t repair_id = 0;  // Identifies the latest repair that lost data, or 0.
  std::vector<Term> terms{};    // The latest kMaxTerms, oldest first.

  // Ignores a term that is already present, so replay is idempotent.
  void add_term(const Term& term) {
    if (!terms.empty() && term.first_sequence <= terms.back().first_sequence) return;
    if (terms.size() == kMaxTerms) terms.erase(terms.begin());
    terms.push_back(term);
  }

  void add_terms_from(std::span<const Record> records) {
    for (const Record& record : records) {
      if (record.op != kTerm || is_replication_offset(record)) continue;
      add_term({record.sequence, ByteReader(record.value).read_fixed<std::uint64_t>()});
    }
  }

  // Returns a copy without the terms that begin after `sequence`.
  [[nodiscard]] ReplicationHistory get_prefix(std::uint64_t sequence) const {
    ReplicationHistory prefix = *this;
    std::erase_if(prefix.terms, [&](const Term& term) { return term.first_sequence > sequence; });
    return prefix;
  }

  void serialize(auto& io) {
    io(origin_id, repair_id);
    io.serialize_list(terms, kMaxTerms);
  }
};

// Returns the highest sequence common to two histories with the same origin_id, or nullopt if
// `target_sequence` precedes the oldest term of `source`.
[[nodiscard]] inline std::optional<std::uint64_t> find_common_sequence(
    const ReplicationHistory& source, std::uint64_t source_sequence,
    const ReplicationHistory& target, std::uint64_t target_sequence) {
  std::uint64_t end_in_target = target_sequence;
  for (auto term = target.terms.rbegin(); term != target.terms.rend(); ++term) {
    if (auto match = std::ranges::find(source.terms, *term); match != source.terms.end()) {
      const bool is_last = ++match == source.terms.end();
      return std::min(end_in_target, is_last ? source_sequence : match->first_sequence - 1);
    }
    end_in_target = term->first_sequence - 1;
  }
  const bool is_before_history =
      !source.terms.empty() && target_sequence < source.terms[0].first_sequence;
  return is_before_history ? std::nullopt : std::optional<std::uint64_t>(0);
}

}  // namespace ttlstore::log
