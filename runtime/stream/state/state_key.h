#pragma once

#include <compare>
#include <cstdint>
#include <string_view>

namespace tenon {

/// A set of keys within a StateStore.
struct Space {
  enum class Scope : uint32_t {
    /// Every lane has all of it. The first lane saves it.
    kShared,
    /// Its keys are rows' keys, and each lane has its own groups of them.
    kGrouped,
    /// It is never saved.
    kPassing,
  };

  /// Owners and numbers are below this.
  static constexpr uint32_t kMost = 1 << 15;

  Space() = default;
  Space(Scope scope, uint32_t owner, uint32_t number = 0)
      : code((static_cast<uint32_t>(scope) * kMost + owner) * kMost + number) {}

  Scope scope() const { return static_cast<Scope>(code / kMost / kMost); }
  uint32_t owner() const { return code / kMost % kMost; }
  uint32_t number() const { return code % kMost; }
  auto operator<=>(const Space&) const = default;

  uint32_t code = 0;
};

/// A key of a StateStore with its hash, for those who use it more than once. It owns nothing.
struct StateKey {
  StateKey() = default;
  StateKey(Space in, std::string_view name) : space(in), hash(Hash(in, name)), bytes(name) {}

  static uint32_t Hash(Space space, std::string_view bytes);

  Space space;
  uint32_t hash = 0;
  std::string_view bytes;
};

}  // namespace tenon
