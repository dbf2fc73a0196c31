#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "runtime/batch/packing.h"
#include "runtime/operator/operator.h"
#include "runtime/stream/change.h"
#include "runtime/stream/state/state_store.h"

namespace tenon {

/// What one transform has to do one epoch's work in one lane.
struct EpochContext {
  Context& context;
  StateStore& state;

  /// Whether the state has just been loaded, and so lacks its passing spaces.
  bool loaded = false;

  /// The owner of its spaces, and the scope of those that are keyed by the rows of port 0.
  uint32_t owner = 0;
  Space::Scope row_scope = Space::Scope::kGrouped;

  /// By input port: its changes, if it is a change stream.
  std::vector<BlockSource> changes;

  /// By any other port: its cache if the operator is kByKey, else its rows when `loaded`.
  std::vector<std::shared_ptr<const Cache>> caches;
  std::vector<BatchSource> tables;

  /// By output port. Changes must go in the order of their places.
  std::array<ChangeWriter*, 2> outputs{};
};

/// A transform that takes changes and gives changes. A lane has all the changes of its other ports,
/// but of port 0 only those of its own keys.
class ChangeOperator : public Operator {
 public:
  explicit ChangeOperator(Traits traits) : Operator(InRole(std::move(traits), this)) {}

  virtual Status Apply(EpochContext& epoch) const = 0;

 private:
  static Traits InRole(Traits traits, const ChangeOperator* self) {
    traits.change_operator = self;
    return traits;
  }
};

}  // namespace tenon
