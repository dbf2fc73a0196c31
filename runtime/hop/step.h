#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/connectors/sql/sql_text.h"
#include "runtime/hop/element.h"
#include "runtime/hop/field.h"

namespace tenon {
class Access;
}

namespace tenon::v1 {
class Transform;
}

namespace tenon::hop {

/// Quotes a column's name, or a text, for a native expression.
std::string SqlName(std::string_view name);
std::string SqlText(std::string_view text);

/// The rows on a hop: a native output whose columns are exactly `fields`, in order.
struct Stream {
  /// How a Sort Rows made the stream. A merge may then read `before`, and the sort is dropped.
  struct Sorted {
    /// A native output with the same columns and rows, unsorted.
    std::string before;

    /// The sort's fields, with their flags.
    Fields by;
  };

  /// As a native transform names its input, such as "orders" or "check.rejected".
  std::string name;
  Fields fields;
  std::optional<Sorted> sorted;

  /// Whether an earlier problem hides its fields. Translators still run, to report their options.
  bool unknown = false;

  /// Finds a field, ignoring case; the error suggests the nearest. In an unknown stream, any name
  /// finds a String.
  Result<Field> Find(std::string_view field) const;
};

/// A field, and the native expression that gives its values.
struct Computed {
  Field field;
  std::string expr;
};

/// A field, and the column that it comes from.
struct Selected {
  Field field;
  std::string from;
};

/// One column of an ordering, with NULL below every value.
struct Ranking {
  std::string column;
  bool descending = false;
};

/// Rows for an error hop.
struct Rejects {
  /// The transform's input fields, then any others that the expressions need, which are dropped.
  Stream rows;

  /// Native expressions for the error's description, fields and code. Empty is NULL.
  std::string description;
  std::string fields;
  std::string code;
};

/// What differs between databases.
struct Habits {
  bool has_booleans = true;
  sql::Dialect dialect = sql::Dialect::kPostgres;

  /// Whether an ascending ORDER BY puts NULL first.
  bool nulls_first() const { return dialect != sql::Dialect::kPostgres; }

  /// Whether a generated key cannot be 0.
  bool counts_from_one() const { return dialect != sql::Dialect::kPostgres; }

  /// Whether text usually compares by a collation that ignores case.
  bool ignores_case() const { return dialect == sql::Dialect::kMysql; }
};

struct Arguments;

/// What passes between a pipeline and the workflow that runs it.
struct Handover {
  const ResultRows* previous = nullptr;

  /// Outputs with the columns of ResultRows::lines.
  std::vector<Stream> rows;

  /// Outputs with a variable's name, its value, and the levels that it is set in.
  std::vector<Stream> variables;
};

/// One transform of a Hop pipeline, as its translator sees it. The importer deals rows to hops and
/// copies, names the last native transform after the Hop one, and puts the file, line, type and
/// name before each message.
class Step {
 public:
  virtual ~Step() = default;

  // What the file says.

  virtual const std::string& name() const = 0;
  virtual const Element& xml() const = 0;

  /// The <transform> of every other transform that runs.
  virtual std::vector<const Element*> others() const = 0;

  /// Expands variables; an unknown one stays as it is.
  virtual std::string Expand(std::string_view text) const = 0;
  std::string Expanded(std::string_view path) const { return Expand(xml().Text(path)); }

  /// Expands a file's name, and gives it as a native path: no file://, and absolute.
  virtual std::string Path(std::string_view text) const = 0;

  /// Through which it looks at files.
  virtual const Access& access() const = 0;

  /// A variable's value; empty if it is not set.
  virtual std::string Variable(const std::string& name) const = 0;
  virtual std::map<std::string, std::string> AllVariables() const = 0;
  bool empty_is_null() const { return Variable("HOP_EMPTY_STRING_DIFFERS_FROM_NULL") != "Y"; }

  /// Which copy this is, from 0, and of how many. See Translator::row_by_row.
  virtual int copy() const = 0;
  virtual int copies() const = 0;

  /// Whether any result can show the order of the rows that it gives.
  virtual bool order_shows() const = 0;

  /// See Settings::surveys. A translator that then cannot go on gives Cancelled.
  virtual bool surveys() const = 0;

  /// Null unless a workflow runs the pipeline.
  virtual Handover* handover() = 0;

  // What comes in.

  /// The transforms whose enabled hops lead here, in hop order.
  virtual std::vector<std::string> sources() const = 0;

  /// Takes the rows of one source, which are then no part of Input(). `option` names it in errors.
  virtual Result<Stream> Info(std::string_view option, std::string_view source) = 0;

  /// As Info, but the source may run in any number of copies.
  virtual Result<Stream> From(std::string_view source) = 0;

  /// The union of the sources that Info has not taken. With none it is an error; see has_input.
  virtual Result<Stream> Input() = 0;
  virtual bool has_input() const = 0;

  /// Gives the rows of the streams one after another, lined up as several inputs are.
  virtual Result<Stream> Union(std::vector<Stream> streams) = 0;

  /// Holds rows back until these transforms, and all that feed them, have changed their tables.
  virtual Status Await(Stream& rows, const std::vector<std::string>& transforms) = 0;

  /// Gives the rows, by running now what makes them, in a job that commits nothing.
  virtual Result<Lines> Rehearse(const Stream& rows) = 0;

  // Mappings.

  /// Translates the pipeline in a file as a part of this one, and gives its output, if it has one.
  virtual Result<std::optional<Stream>> Inline(const std::string& path, const Arguments& arguments,
                                               std::optional<Stream> input) = 0;

  /// Within a mapping, the rows that it takes and those that it gives.
  virtual const std::optional<Stream>& mapping_input() const = 0;
  virtual std::optional<Stream>& mapping_output() = 0;

  // Native transforms.

  /// Adds a native transform called "NAME: purpose", for the caller to fill in, and makes `rows`
  /// stand for its output. So take the input's name first; and keep `rows.fields` true.
  ///
  ///   const std::string input = rows.name;
  ///   v1::Sort& sort = *step.Add(rows, "sorted").mutable_sort();
  ///   sort.add_input(input);
  virtual v1::Transform& Add(Stream& rows, std::string_view purpose) = 0;

  /// Appends fields, or replaces in place those whose name is taken exactly. Does nothing for none.
  void Compute(Stream& rows, const std::vector<Computed>& columns);

  /// Keeps the rows that meet a native condition, and gives the others.
  Stream Filter(Stream& rows, const std::string& where);

  /// Keeps, orders and renames fields. Adds no transform if the columns stay as they are.
  void Select(Stream& rows, const std::vector<Selected>& columns);

  /// Keeps these fields, found by their own names.
  void Keep(Stream& rows, const Fields& fields);

  /// Appends an Integer that counts rows from 1, and gives its name: `name` if that is free. With
  /// `gaps` it only rises from row to row, and is made in parallel.
  std::string Number(Stream& rows, const std::string& name, bool gaps);

  /// Sorts stably. Does nothing for no columns.
  void Sort(Stream& rows, const std::vector<Ranking>& by, std::string_view purpose = "sorted");

  /// Fails the run if there are more rows than `most`.
  void Abort(Stream& rows, int64_t most, const std::string& message);

  /// Gives one row, with the count of `rows`.
  Stream Count(const Stream& rows, const std::string& name);

  /// Gives the rows of the streams, which have the same fields, one after another.
  Stream Concatenate(const std::vector<Stream>& parts);

  // Databases.

  /// Declares the connection that <connection> names, and gives its native name.
  virtual Result<std::string> Connection() = 0;

  /// Has a native transform, by its name, run before all others that use a database.
  virtual void RunFirst(const std::string& transform) = 0;

  /// Gives <sql>, or the file that takes its place; expanded if the flag at `expands` is set.
  Result<std::string> Sql(std::string_view expands) const;

  /// Gives a native `table` from Hop's schema and table, expanded, minding the connection's
  /// preferred schema and forced case.
  virtual std::string Table(const std::string& connection, std::string_view schema,
                            std::string_view table) const = 0;

  virtual Habits HabitsOf(const std::string& connection) const = 0;

  /// Spells a native `table`, or a column's name, so that SQL finds what Hop's would.
  virtual std::string TableInSql(const std::string& connection, const std::string& table) const = 0;
  virtual std::string ColumnInSql(const std::string& connection, std::string_view column) const = 0;

  /// Gives what a database is handed for a field: NULL for empty text, and Y or N for a Boolean
  /// where it has no such type.
  Computed Bound(const std::string& connection, const Field& field) const;

  /// Converts bound values, named as their columns, as the database would to store them. Each
  /// then has its column's own name. Gives false, and does nothing, if it cannot see the table.
  bool FitColumns(const std::string& connection, const std::string& table,
                  std::span<Computed> values);

  /// Gives these columns of a table, in order, as the database describes them now.
  virtual Result<arrow::FieldVector> Columns(const std::string& connection,
                                             const std::string& table,
                                             const std::vector<std::string>& columns) = 0;

  /// Gives the rows of a query, as the database has them now.
  virtual Result<Lines> Query(const std::string& connection, const std::string& sql) = 0;

  /// Learns the fields of `rows` from its real columns, which asks the database now. Those in
  /// `rows.fields` are kept as its first; the rest are appended, named and cast as Hop would.
  virtual Status Describe(Stream& rows) = 0;

  // What goes out. Without a call of Output or OutputTo, hops that lead on get no rows.

  /// Gives the rows for every hop that is no named target and no error hop, and for --capture.
  virtual void Output(Stream rows) = 0;

  /// Gives the rows for the hop to one transform. With no such enabled hop they are dropped.
  /// Without Output, --capture gets the rows of all targets.
  virtual void OutputTo(std::string_view target, Stream rows) = 0;

  /// If it has an error hop and never calls Reject, a row that fails there fails the run.
  virtual bool has_error_hop() const = 0;
  virtual void Reject(Rejects rejects) = 0;

  // Problems.

  /// Notes an option that would change a result and is not built, such as "<parallel>"; `instead`
  /// says what to do. Translation goes on, so that all are listed: call it before what may fail.
  virtual void Unsupported(std::string_view option, std::string_view instead = "") = 0;

  /// Calls Unsupported if the flag at `path` is set.
  void RefuseFlag(std::string_view path, std::string_view instead = "");

  virtual void Warn(std::string_view warning) = 0;
};

/// What the order of a transform's input does.
enum class Order {
  /// It can show in a result: a file, a table, a counter, a group's first row.
  kShows,
  /// It decides only the order of the output.
  kPasses,
  kIgnored,
};

/// How one type of Hop transform becomes native ones.
struct Translator {
  /// Hop's <type>.
  std::string_view type;
  Status (*translate)(Step&);
  Order order = Order::kShows;

  /// Whether copies that share out its input give, together, the rows that one would. If so it is
  /// translated once; else once for each copy, with that copy's rows.
  bool row_by_row = false;

  /// The tag that names a source whose order always shows.
  std::string_view info;
};

/// Whether Hop prints a message of this level unless it is told otherwise.
bool IsShown(std::string_view log_level);

/// The joins and lookups, in joins/; and all others, in steps/.
std::vector<Translator> JoinTranslators();
std::vector<Translator> StepTranslators();

}  // namespace tenon::hop
