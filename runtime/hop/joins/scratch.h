#pragma once

#include <string>
#include <vector>

#include "runtime/hop/masks.h"
#include "runtime/hop/step.h"

namespace tenon::v1 {
class LookupCache;
}

namespace tenon::hop {

/// Columns that a join needs for a while, such as keys in the form that Hop compares.
class Scratch {
 public:
  /// Its names avoid those of `taken`.
  Scratch(Step& step, Fields taken) : step_(step), taken_(std::move(taken)) {}

  /// Gives a name that is free, and takes it.
  std::string Name(const std::string& base);

  /// Gives a column for `value`: the field itself if that is all it is, else one that Flush adds.
  Field Column(Computed value, std::string_view purpose = "key");

  /// Gives the column that Hop compares for `field`, in the type and with the flags of `like`.
  Result<Field> Key(const Field& field, const Field& like);

  /// Adds the columns asked for since the last call.
  void Flush(Stream& rows);

 private:
  Step& step_;
  Fields taken_;
  std::vector<Computed> pending_;
};

/// Gives the fields of `a`, then those of `b`.
Fields Concatenated(Fields a, const Fields& b);

/// Converts a lookup's key: as Convert does, but a number becomes plain text.
Result<std::string> ConvertKey(const std::string& value, const Field& from, const Field& to);

/// Sets a cache's size from <cache_size>, where 0 is unbounded and less is off.
Status ReadCache(const Element& xml, bool enabled, v1::LookupCache& cache);

}  // namespace tenon::hop
