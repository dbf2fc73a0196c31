// Group By and Memory Group By.

#include <algorithm>
#include <cmath>
#include <map>

#include "runtime/base/names.h"
#include "runtime/hop/steps/steps.h"
#include "runtime/hop/values.h"
#include "runtime/values/parse.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

using Native = v1::GroupAdjacent;

/// Groups rows, with native summaries and expressions over them.
class Grouping {
 public:
  Grouping(Step& step, Stream rows, bool adjacent)
      : step_(step),
        rows_(std::move(rows)),
        adjacent_(adjacent),
        all_rows_(adjacent && step.xml().Flag("all_rows")),
        row_if_empty_(!all_rows_ && step.xml().Flag("give_back_row")) {}

  Status Translate() {
    const Element& xml = step_.xml();
    if (all_rows_) output_ = Unchanged(rows_.fields);
    if (xml.Flag("ignore_aggregate")) {
      ARROW_ASSIGN_OR_RAISE(const Field flag, rows_.Find(step_.Expanded("field_ignore")));
      ARROW_ASSIGN_OR_RAISE(ignored_, Convert(SqlName(flag.name), flag, {.type = Type::kBoolean}));
    }
    for (const std::string& name : xml.Texts("group/field/name")) ARROW_RETURN_NOT_OK(AddKey(name));
    for (const Element* options : xml.All("fields/field")) {
      ARROW_RETURN_NOT_OK(
          Prefix("field " + Quote(options->Text("aggregate")), AddAggregate(*options)));
    }
    if (all_rows_ && xml.Flag("add_linenr") && !xml.Text("linenr_fieldname").empty()) {
      Output({.name = xml.Text("linenr_fieldname"), .type = Type::kInteger},
             Summary(Native::FUNCTION_ROW_NUMBER, ""));
    }
    const bool in_any_order = keys_.empty() || (!adjacent_ && !row_if_empty_);
    if (in_any_order && !all_rows_ && std::ranges::all_of(summaries_, SqlFunction)) {
      Aggregate();
    } else {
      GroupAdjacent();
    }
    Project(step_, rows_, output_);
    step_.Output(std::move(rows_));
    return Status::OK();
  }

 private:
  /// What `aggregate` calls it; null if only group_adjacent has it.
  static const char* SqlFunction(const Native::Summary& summary) {
    static const std::map<Native::Function, const char*> names = {{Native::FUNCTION_COUNT, "count"},
                                                                  {Native::FUNCTION_SUM, "sum"},
                                                                  {Native::FUNCTION_MIN, "min"},
                                                                  {Native::FUNCTION_MAX, "max"}};
    const auto found = names.find(summary.function());
    return found == names.end() ? nullptr : found->second;
  }

  /// Asks for a summary of an expression, and gives the column that will hold it, quoted.
  std::string Summary(Native::Function function, const std::string& of) {
    Native::Summary& summary = summaries_.emplace_back();
    summary.set_name(FreeName(rows_.fields, "summary " + std::to_string(summaries_.size())));
    summary.set_function(function);
    summary.set_of(of);
    return SqlName(summary.name());
  }

  void Output(Field field, std::string expr) {
    Fields taken;
    for (const Computed& column : output_) taken.push_back(column.field);
    field.name = FreeName(taken, field.name);
    output_.push_back({std::move(field), std::move(expr)});
  }

  Status AddKey(const std::string& name) {
    ARROW_ASSIGN_OR_RAISE(Field key, rows_.Find(name));
    // Memory Group By hashes the text as it is.
    key.ignores_case = key.ignores_case && adjacent_;
    const std::string column = KeyColumns(step_, rows_, {key}).front();
    if (std::ranges::count(keys_, column) == 0) keys_.push_back(column);
    if (all_rows_) return Status::OK();
    if (!key.ignores_case) {
      Output(key, SqlName(column));
    } else {
      Output(key, Summary(Native::FUNCTION_LAST, SqlName(key.name)));
    }
    return Status::OK();
  }

  std::string UnlessIgnored(const std::string& value) const {
    return ignored_.empty() ? value
                            : "case when (" + ignored_ + ") is not true then " + value + " end";
  }

  Status AddAggregate(const Element& options) {
    const std::string& type = options.Text("type");
    const Field count{.name = options.Text("aggregate"), .type = Type::kInteger};
    if (count.name.empty()) return Status::Invalid("an aggregate has no name; give it one");
    if (type == "COUNT_ANY") {
      Output(count, Summary(Native::FUNCTION_COUNT, ignored_.empty() ? "" : UnlessIgnored("1")));
      return Status::OK();
    }
    ARROW_ASSIGN_OR_RAISE(Field subject, rows_.Find(options.Text("subject")));
    Field as_written = subject;
    as_written.ignores_case = false;
    const std::string value = UnlessIgnored(Comparable(step_, as_written));
    subject.name = count.name;
    subject.origin.clear();
    subject.descending = false;
    if (type == "COUNT_ALL" || type == "COUNT_DISTINCT") {
      Output(count,
             Summary(type == "COUNT_ALL" ? Native::FUNCTION_COUNT : Native::FUNCTION_COUNT_DISTINCT,
                     value));
    } else if (type == "MIN" || type == "MAX") {
      AddExtreme(type == "MIN" ? Native::FUNCTION_MIN : Native::FUNCTION_MAX, subject, value);
    } else if (type == "FIRST" || type == "LAST" || type == "FIRST_INCL_NULL" ||
               type == "LAST_INCL_NULL") {
      Output(subject,
             Summary(type.starts_with("FIRST") ? Native::FUNCTION_FIRST : Native::FUNCTION_LAST,
                     value));
      summaries_.back().set_keep_nulls(type.ends_with("NULL"));
      if (type.ends_with("NULL") && !ignored_.empty())
        step_.Unsupported(type + " with <ignore_aggregate>");
    } else if (type.starts_with("CONCAT_")) {
      AddConcatenation(options, subject, value);
    } else {
      return AddArithmetic(options, subject, value);
    }
    return Status::OK();
  }

  void AddExtreme(Native::Function function, const Field& subject, const std::string& value) {
    if (!subject.ignores_case) {
      Output(subject, Summary(function, value));
      return;
    }
    // The folded text decides, and the text itself rides behind it.
    const std::string mark = SqlText("\x01");
    const std::string both =
        Summary(function, Call("lower", {value}) + " || " + mark + " || " + value);
    Output(subject, Call("substring", {both, "length(" + both + ") / 2 + 2"}));
  }

  void AddConcatenation(const Element& options, const Field& subject, const std::string& value) {
    const std::string& type = options.Text("type");
    // Their texts would sort otherwise than their values do.
    if (type == "CONCAT_DISTINCT" && !FormatsNatively(subject) && subject.type != Type::kBoolean) {
      step_.Unsupported("CONCAT_DISTINCT of formatted numbers or dates",
                        "make them Strings with Select Values");
    }
    Output({.name = subject.name},
           Summary(type == "CONCAT_DISTINCT" ? Native::FUNCTION_CONCAT_DISTINCT
                                             : Native::FUNCTION_CONCAT,
                   FormatsNatively(subject) ? value : Formatted(value, subject)));
    summaries_.back().set_separator(type == "CONCAT_COMMA" ? ", "
                                    : type == "CONCAT_STRING_CRLF"
                                        ? "\r\n"
                                        : step_.Expand(options.Text("valuefield")));
  }

  Status AddArithmetic(const Element& options, const Field& subject, std::string value) {
    const std::string& type = options.Text("type");
    const Field number{.name = subject.name, .type = Type::kNumber};
    Field same{.name = subject.name, .type = subject.type, .scale = subject.scale};
    if (!IsNumeric(subject.type)) {
      same = number;
      ARROW_ASSIGN_OR_RAISE(value, Convert(value, subject, number));
    }
    const bool runs = all_rows_ && type.starts_with("CUM_");
    if (type == "SUM" || type == "CUM_SUM") {
      Output(same, Summary(runs ? Native::FUNCTION_RUNNING_SUM : Native::FUNCTION_SUM, value));
    } else if (type == "AVERAGE" || type == "CUM_AVG") {
      AddAverage(runs, same, value);
    } else if (type == "STD_DEV") {
      Output(number, Summary(Native::FUNCTION_STDDEV_POP, value));
    } else if (type == "STD_DEV_SAMPLE") {
      const std::string count = Summary(Native::FUNCTION_COUNT, value);
      Output(number, "case when " + count + " = 1 then double 'NaN' else " +
                         Summary(Native::FUNCTION_STDDEV_SAMP, value) + " end");
    } else if (type == "MEDIAN" || type.starts_with("PERCENTILE") || type == "MOVING_AVG") {
      return AddWithSetting(options, number, value);
    } else {
      step_.Unsupported("the aggregate " + Quote(type));
    }
    return Status::OK();
  }

  void AddAverage(bool runs, Field field, const std::string& value) {
    const bool whole = field.type == Type::kInteger && adjacent_ && !runs;
    if (field.type == Type::kInteger && !whole) field.type = Type::kNumber;
    field.scale = -1;
    const std::string sum =
        Summary(runs ? Native::FUNCTION_RUNNING_SUM : Native::FUNCTION_SUM, value);
    const std::string count =
        Summary(runs ? Native::FUNCTION_RUNNING_COUNT : Native::FUNCTION_COUNT, value);
    const std::string as = " as " + NativeType(field) + ")";
    const std::string mean = "cast(" + sum + as + " / " + count;
    Output(field, field.type == Type::kBigNumber ? "cast(" + mean + as : mean);
  }

  Status AddWithSetting(const Element& options, const Field& number, const std::string& value) {
    const std::string& type = options.Text("type");
    const std::string text = type == "MEDIAN" ? "50" : step_.Expand(options.Text("valuefield"));
    const std::optional<double> setting = ParseDouble(text);
    if (!setting || std::isnan(*setting) || *setting < 0 || *setting > INT32_MAX) {
      return Status::Invalid("<valuefield> is ", Quote(text), "; ", type, " needs a number");
    }
    if (type == "MOVING_AVG") {
      Output(number, Summary(Native::FUNCTION_MOVING_AVG, value));
      summaries_.back().set_window(static_cast<uint32_t>(*setting));
    } else {
      Output(number, Summary(type.ends_with("RANK") ? Native::FUNCTION_NEAREST_RANK
                                                    : Native::FUNCTION_PERCENTILE,
                             value));
      summaries_.back().set_percent(*setting);
    }
    return Status::OK();
  }

  void SortByKeys() {
    std::vector<Ranking> order;
    order.reserve(keys_.size());
    for (const std::string& key : keys_) order.push_back({key});
    step_.Sort(rows_, order);
  }

  void KeepOnlyKeys() {
    rows_.fields.clear();
    for (const std::string& key : keys_) rows_.fields.push_back({.name = key});
  }

  void Aggregate() {
    const bool drops_empty = keys_.empty() && !row_if_empty_;
    const std::string count = keys_.empty() ? Summary(Native::FUNCTION_COUNT, "") : "";
    const std::string input = rows_.name;
    v1::Aggregate& aggregate = *step_.Add(rows_, "grouped").mutable_aggregate();
    aggregate.add_input(input);
    aggregate.mutable_by()->Assign(keys_.begin(), keys_.end());
    KeepOnlyKeys();
    for (const Native::Summary& summary : summaries_) {
      v1::NamedExpression& column = *aggregate.add_columns();
      column.set_name(summary.name());
      column.set_expr(Call(SqlFunction(summary), {summary.of().empty() ? "*" : summary.of()}));
      rows_.fields.push_back({.name = summary.name()});
    }
    if (drops_empty) step_.Filter(rows_, count + " > 0");
    if (step_.order_shows()) SortByKeys();
  }

  void GroupAdjacent() {
    std::vector<std::string> exprs;
    for (const Native::Summary& summary : summaries_) {
      if (!summary.of().empty()) exprs.push_back(summary.of());
    }
    const std::vector<std::string> columns = AsColumns(step_, rows_, exprs);
    if (!adjacent_) SortByKeys();
    const std::string input = rows_.name;
    Native& runs = *step_.Add(rows_, "grouped").mutable_group_adjacent();
    runs.add_input(input);
    runs.mutable_by()->Assign(keys_.begin(), keys_.end());
    runs.set_all_rows(all_rows_);
    runs.set_row_if_empty(row_if_empty_);
    if (!all_rows_) KeepOnlyKeys();
    auto column = columns.begin();
    for (Native::Summary& summary : summaries_) {
      if (!summary.of().empty()) summary.set_of(*column++);
      rows_.fields.push_back({.name = summary.name()});
      *runs.add_columns() = summary;
    }
  }

  Step& step_;
  Stream rows_;
  const bool adjacent_;
  const bool all_rows_;
  const bool row_if_empty_;

  /// True for a row that no aggregate counts; empty if there is none.
  std::string ignored_;
  std::vector<std::string> keys_;

  /// Until they are added, their `of` is an expression.
  std::vector<Native::Summary> summaries_;
  std::vector<Computed> output_;
};

Status Group(Step& step, bool adjacent) {
  for (const std::string name :
       {"HOP_AGGREGATION_ALL_NULLS_ARE_ZERO", "HOP_AGGREGATION_MIN_NULL_IS_VALUED"}) {
    if (SameName(step.Variable(name), "Y") || SameName(step.Variable(name), "true")) {
      step.Unsupported("the variable " + name, "set it to N with -p");
    }
  }
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Input());
  return Grouping(step, std::move(rows), adjacent).Translate();
}

}  // namespace

Status TranslateGroupBy(Step& step) { return Group(step, /*adjacent=*/true); }
Status TranslateMemoryGroupBy(Step& step) { return Group(step, /*adjacent=*/false); }

}  // namespace tenon::hop
