#pragma once

#include <functional>
#include <memory>
#include <string>

#include "runtime/connectors/sql/database.h"
#include "runtime/connectors/sql/watermark_store.h"
#include "runtime/operator/binding.h"
#include "tenon/v1/databases.pb.h"

namespace tenon::sql {

/// Keeps a read_sql to the rows that are new since its pipeline last succeeded.
class Increment {
 public:
  static Result<Increment> Bind(const v1::ReadSql& options, const Table& table,
                                const Binding& binding);

  /// Gives a condition that lets through at least the rows that may be new; or nothing.
  using Condition = std::function<std::string(const Database&)>;

  /// `open` starts reading all the columns of the rows that meet a condition.
  using Open = std::function<Result<std::unique_ptr<Reader>>(const Condition&)>;
  Result<std::unique_ptr<Reader>> Read(const Open& open, Context& context) const;

 private:
  class NewRows;

  std::string Bound(const Database& database, Int128 floor) const;

  WatermarkStore store_;
  std::string source_;
  SchemaPtr schema_;
  int column_ = 0;
  SqlColumn described_;

  /// In the units of Watermark's floor.
  Int128 overlap_ = 0;
};

}  // namespace tenon::sql
