#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/operator/operator.h"

namespace tenon {

namespace v1 {
class Discovery;
class Pipeline;
}  // namespace v1

/// An input port, as an operator sees it when it is bound.
struct Input {
  SchemaPtr schema;

  /// Whether its rows come in a promised order.
  bool ordered = true;

  /// Whether it is a change stream, whose last column is __op. See changes.h.
  bool changes = false;

  /// A change stream's primary key; empty if a select has dropped part of it.
  std::vector<int> primary_key;
};

/// What a transform's `Bind` function works with. See plan/catalogue.cc for how a type offers
///
///   Result<OperatorPtr> BindX(const v1::X&, Binding&);
///
/// and, if it must look outside the pipeline first (on a worker, with no input known yet),
///
///   Result<v1::Discovery> DiscoverX(const v1::X&, bool survey, Context&);
///
/// and, if it writes, a function that publishes or discards what its tasks staged,
///
///   Status SettleX(const v1::X&, bool publish, std::span<const std::string> staged, Context&);
///
/// Settling must be safe to repeat, on any worker, also after a crash part-way. A discard may get
/// only some of what was staged, or none, and still removes what any attempt of the job left.
class Binding {
 public:
  virtual ~Binding() = default;

  /// Adds the next input port: the union of the named outputs. `option` names it in errors.
  template <class Names>
  Result<Input> AddInput(const std::string& option, const Names& names) {
    return AddPort(option, {names.begin(), names.end()});
  }

  /// The transform's name.
  virtual const std::string& name() const = 0;

  virtual const v1::Pipeline& pipeline() const = 0;

  /// What its type's `discover` found, without the splits. If its table is absent and the job
  /// creates that first, the detail is the creator's Traits::table.
  virtual const v1::Discovery& discovery() const = 0;

  /// Whether the job follows changes, and so may run for long.
  virtual bool streaming() const = 0;

  virtual void Warn(std::string warning) = 0;

 private:
  virtual Result<Input> AddPort(const std::string& option, std::vector<std::string> names) = 0;
};

}  // namespace tenon
