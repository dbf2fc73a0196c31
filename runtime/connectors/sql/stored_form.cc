#include "runtime/connectors/sql/stored_form.h"

#include <arrow/array/array_base.h>
#include <arrow/type.h>

#include <algorithm>

#include "runtime/base/text.h"
#include "runtime/connectors/sql/candidates.h"
#include "runtime/connectors/sql/postgres_codec.h"
#include "runtime/connectors/sql/sift.h"
#include "runtime/values/calendar.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"
#include "runtime/values/inferred.h"
#include "runtime/values/types.h"

namespace tenon::sql {
namespace {

using Form = SqlColumn::Form;
using Text = std::string_view;

void AppendUuid(Text text, std::string& out) {
  std::string bytes;
  if (!pg::Encode(pg::kUuid, Datum::Text(text), bytes)) {
    out += text;
    return;
  }
  int digits = 0;
  for (const char c : text) {
    if (c == '-' || c == '{' || c == '}') continue;
    if (digits >= 8 && digits <= 20 && digits % 4 == 0) out += '-';
    out += LowerAscii(c);
    ++digits;
  }
}

/// A padded column drops all closing blanks, and any other those that do not fit.
Text WithoutLostBlanks(Text text, const SqlColumn& column) {
  const int64_t kept = column.form == Form::kPadded ? 0 : column.length;
  for (int64_t size = std::ranges::count_if(text, StartsCharacter);
       size > kept && text.ends_with(' '); --size) {
    text.remove_suffix(1);
  }
  return text;
}

/// Gives `changed` in the type of `values`, and those where it has none.
Result<Column> OrElse(const Column& changed, const Column& values) {
  ARROW_ASSIGN_OR_RAISE(Column back, Cast(changed, values->type(), OnBadValue::kNull));
  if (back->null_count() == values->null_count()) return back;
  std::vector<Pick> picks(values->length());
  for (uint32_t row = 0; row < picks.size(); ++row) picks[row] = {back->IsNull(row) ? 1U : 0U, row};
  return PickValues(values->type(), {back, values}, picks);
}

bool Changes(const SqlColumn& column, const TypePtr& given, bool rounds) {
  const Kind from = KindOf(*given);
  const Kind to = KindOf(*column.type);
  if (from == Kind::kText && to == Kind::kText) {
    return column.form == Form::kPadded || column.form == Form::kUuid ||
           (rounds && column.length > 0);
  }
  if (!rounds || column.loose) return false;
  if (to == Kind::kInteger) return from == Kind::kText;
  if (to == Kind::kTimestamp) return from == Kind::kTimestamp;
  if (to == Kind::kFloat) return IsNumber(from) && !IsNumeric(*column.type);
  return to == Kind::kDecimal && from != Kind::kInteger && CanCast(*given, *column.type);
}

}  // namespace

Result<Column> Rounded(const SqlColumn& column, const Column& values) {
  const TypePtr& type = column.type;
  if (column.form == Form::kSinglePrecision) {
    return MapColumn<double, double>(
        *values, type, [](double real) { return Datum::Float(static_cast<float>(real)).real; });
  }
  if (const int64_t tick = column.tick; tick > 1) {
    return MapColumn<int64_t, int64_t>(*values, type, [&](int64_t time) {
      const bool infinite = time < INT64_MIN + tick || time > INT64_MAX - tick;
      return infinite ? time : FloorDivide(time + tick / 2, tick) * tick;
    });
  }
  if (column.form != Form::kUuid && column.form != Form::kPadded && column.length == 0)
    return values;
  const Values<Text> texts(*values);
  return MakeTextColumn(type, Validity(*values), [&](int64_t row, std::string& out) {
    if (column.form == Form::kUuid) return AppendUuid(texts[row], out);
    out += WithoutLostBlanks(texts[row], column);
  });
}

Result<Column> Respelt(Database& database, const Table& table, const SqlColumn& column,
                       const Column& values) {
  if (column.form != Form::kAskServer || values->null_count() == values->length()) return values;
  ARROW_ASSIGN_OR_RAISE(const Column texts, Cast(values, arrow::utf8()));
  const KeySpec spec = {{.form = KeyForm::kBytes}};
  const Batch batch{values->length(), {texts, values}};
  ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(spec, batch));
  std::vector<uint32_t> groups;
  GroupTable().Insert(keys, groups);
  std::vector<Pick> firsts;
  for (uint32_t row = 0; row < groups.size(); ++row) {
    if (groups[row] == firsts.size()) firsts.push_back({0, row});
  }
  ARROW_ASSIGN_OR_RAISE(const Column distinct, PickValues(values->type(), {values}, firsts));

  std::vector<Column> answers;
  std::vector<Pick> of_group(firsts.size());
  const auto ask = [&](int64_t first, int64_t count) -> Status {
    ARROW_ASSIGN_OR_RAISE(const Column given,
                          database.Conform(distinct->Slice(first, count), column));
    ARROW_ASSIGN_OR_RAISE(const Column answer, database.Respell(table, column, given));
    for (uint32_t i = 0; i < count; ++i)
      of_group[first + i] = {static_cast<uint32_t>(answers.size()), i};
    return Cast(answer, column.type).Value(&answers.emplace_back());
  };
  ARROW_RETURN_NOT_OK(
      Sift(database, 0, distinct->length(), ask, [](auto&&...) { return Status::OK(); }));
  if (answers.empty()) return values;
  std::vector<Pick> picks(groups.size());
  for (size_t row = 0; row < groups.size(); ++row) {
    if (groups[row] != GroupTable::kNoGroup) picks[row] = of_group[groups[row]];
  }
  ARROW_ASSIGN_OR_RAISE(const Column stored, PickValues(column.type, answers, picks));
  return OrElse(stored, values);
}

std::vector<size_t> MatchAsStored(const arrow::Schema& input, KeySpec& input_key,
                                  const Table& table, const KeySpec& table_key, bool rounds) {
  std::vector<size_t> for_server;
  for (size_t i = 0; i < input_key.size(); ++i) {
    const SqlColumn& column = table.columns[table_key[i].column];
    const TypePtr& given = input.field(input_key[i].column)->type();
    if (column.form == Form::kAskServer) {
      if (rounds || KindOf(*given) == Kind::kText) for_server.push_back(i);
    } else if (Changes(column, given, rounds)) {
      input_key[i].respell = [column](const Column& values) -> Result<Column> {
        ARROW_ASSIGN_OR_RAISE(const Column cast, Cast(values, column.type, OnBadValue::kNull));
        ARROW_ASSIGN_OR_RAISE(const Column rounded, Rounded(column, cast));
        return OrElse(rounded, values);
      };
    }
  }
  return for_server;
}

}  // namespace tenon::sql
