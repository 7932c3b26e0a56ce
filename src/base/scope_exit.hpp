#pragma once

#include <utility>

namespace ttlstore {

// Runs `action`, which must not throw, on scope exit by return or by exception.
template <class Action>
class ScopeExit {
 public:
  explicit ScopeExit(Action action) : action_(std::move(action)) {}
  ScopeExit(const ScopeExit&) = delete;
  ~ScopeExit() { action_(); }

 private:
  Action action_;
};

}  // namespace ttlstore
