#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/connectors/sql/candidates.h"
#include "runtime/operator/binding.h"
#include "runtime/transforms/lookup/appender.h"
#include "tenon/v1/databases.pb.h"

namespace tenon::dimension {

/// The options of either dimension transform, with their defaults filled in. A combination is a
/// dimension whose keys have one version each, valid at all times.
struct Dimension {
  v1::DimensionLookup options;
  bool replace = false;
  std::string hash_column;

  /// Whether the rows that it inserts are placeholders.
  bool infers() const { return !options.inferred().empty() && options.attributes().empty(); }
  bool closes() const { return options.on_absent() == v1::DimensionLookup::ON_ABSENT_CLOSE; }
  bool versioned() const { return !options.valid_from().empty(); }
};

enum class Role {
  kSurrogate,
  kVersion,
  kFrom,
  kTo,
  kKey,
  kInferred,
  kAttribute,
  kCurrent,
  kInserted,
  kUpdated,
  kChanged,
  kHash,
};

/// A table column that the transform reads or maintains.
struct Part {
  Role role;
  std::string name;

  /// The option that names it.
  std::string option;

  /// The values that it gets, and the input column that gives them, if one does.
  std::shared_ptr<arrow::Field> field;
  int input = -1;

  v1::DimensionLookup::OnChange on_change = v1::DimensionLookup::ON_CHANGE_UNSPECIFIED;

  /// Its place in the table, once that is known.
  int column = -1;
};

/// A dimension bound to its input and its table.
struct Layout {
  /// If `table` is absent, this gives it the columns that it will be created with.
  static Result<Layout> Bind(Dimension dimension, SchemaPtr input, sql::Table table,
                             std::vector<std::string>& warnings);

  /// The table column with a role that only one can have, or -1.
  int ColumnOf(Role role) const;

  /// Says which of the table's rows are placeholders.
  Result<std::vector<bool>> Placeholders(const Batch& rows) const;

  const sql::Table& table() const { return query.table; }

  Dimension dimension;
  SchemaPtr input;

  /// In the order of a new table's columns; the surrogate key is first.
  std::vector<Part> parts;

  /// Finds a natural key's rows. With `update`, it takes keys in the table's own shape and types.
  sql::KeyQuery query;

  /// Input columns. A date of -1 is the job's start; a start of -1 is none.
  KeySpec input_key;
  int date = -1;
  int start = -1;

  /// The unknown row's surrogate key, as text.
  std::string unknown_key;
};

/// Appends the surrogate key and the fields, and drops the keys if they are to be replaced.
class KeyAppender {
 public:
  static Result<KeyAppender> Bind(const Layout& layout);

  const SchemaPtr& output() const { return output_; }
  bool drops_keys() const { return !dropped_.empty(); }

  /// These are as Appender's.
  Drops drops() const { return appender_.drops(); }
  void Prune(Demand demand, ColumnSet& input, ColumnSet& table);
  Status Emit(const Batch& batch, const RowStore& rows, std::span<const RowId> found,
              Context& context, Output& out) const;

 private:
  Appender appender_;
  SchemaPtr output_;

  /// Input columns, rising.
  std::vector<int> dropped_;
};

Result<OperatorPtr> BindReader(Layout layout, KeyAppender appender, const Binding& binding);
Result<OperatorPtr> BindUpdater(Layout layout, KeyAppender appender);

}  // namespace tenon::dimension
