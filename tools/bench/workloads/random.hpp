#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/random.hpp"

namespace ttlstore::bench {

// Unlike <random>'s distributions, it generates the same numbers with every standard library.
class Random : public ttlstore::Random {
 public:
  using ttlstore::Random::Random;

  std::uint32_t next_below(std::uint32_t limit) {
    return static_cast<std::uint32_t>(next() % limit);
  }
  double next_fraction() { return static_cast<double>(next() >> 11) * 0x1p-53; }
};

// Ranks from 0 to count - 1 by Zipf's law, exactly and with no table: Hörmann and Derflinger's
// rejection-inversion. The exponent must not be 1.
class Zipf {
 public:
  Zipf(std::uint32_t count, double exponent)
      : count_(count),
        exponent_(exponent),
        min_area_(compute_area(1.5) - 1),
        max_area_(compute_area(count + 0.5)),
        always_accepted_(2 - invert_area(compute_area(2.5) - compute_weight(2))) {}

  std::uint32_t draw_rank(Random& random) const {
    while (true) {
      const double drawn = min_area_ + random.next_fraction() * (max_area_ - min_area_);
      const double point = invert_area(drawn);
      const double rank = std::clamp(std::round(point), 1.0, count_);
      if (rank - point <= always_accepted_ ||
          drawn >= compute_area(rank + 0.5) - compute_weight(rank)) {
        return static_cast<std::uint32_t>(rank) - 1;
      }
    }
  }

 private:
  [[nodiscard]] double compute_weight(double rank) const { return std::pow(rank, -exponent_); }

  // The integral of compute_weight().
  [[nodiscard]] double compute_area(double rank) const {
    return std::pow(rank, 1 - exponent_) / (1 - exponent_);
  }

  [[nodiscard]] double invert_area(double value) const {
    return std::pow(value * (1 - exponent_), 1 / (1 - exponent_));
  }

  double count_;
  double exponent_;
  double min_area_;
  double max_area_;
  double always_accepted_;
};

}  // namespace ttlstore::bench
