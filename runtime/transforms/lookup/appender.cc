#include "runtime/transforms/lookup/appender.h"

#include <arrow/type.h>

#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"
#include "runtime/values/inferred.h"
#include "runtime/values/types.h"

namespace tenon {
namespace {

/// Gives the type of a column that a default may fill too. Text takes any.
TypePtr WithDefault(const TypePtr& type, const std::string& text) {
  if (type->id() == arrow::Type::NA) return arrow::utf8();
  const auto column = InferenceOf(type);
  const Reading reading = column ? column->reading : Reading::kText;
  const TypePtr& model = reading == Reading::kNumber      ? NumericType()
                         : reading == Reading::kTimeOfDay ? TimeType()
                                                          : type;
  return ParseValue(text, model).ok() ? type : WithoutInference(PlainType(type));
}

}  // namespace

Result<Appender> Appender::Bind(SchemaPtr input, KeySpec input_key, const arrow::Schema& lookup,
                                const std::vector<int>& lookup_keys,
                                const std::vector<v1::LookupField>& fields, v1::OnMiss on_miss) {
  Appender appender;
  arrow::FieldVector output = input->fields();
  for (int column = 0; fields.empty() && column < lookup.num_fields(); ++column) {
    if (std::ranges::count(lookup_keys, column) > 0) continue;
    appender.fields_.push_back({column, lookup.field(column)->type()});
    AppendField(output, lookup.field(column)->name(), lookup.field(column)->type());
  }
  for (const v1::LookupField& given : fields) {
    Field& field = appender.fields_.emplace_back();
    ARROW_RETURN_NOT_OK(Prefix("'fields'", FindColumn(lookup, given.name()).Value(&field.column)));
    field.type = lookup.field(field.column)->type();
    if (given.has_default_()) {
      field.type = WithDefault(field.type, given.default_());
      ARROW_RETURN_NOT_OK(Prefix("the 'default' of " + Quote(given.name()),
                                 ParseValue(given.default_(), field.type).Value(&field.fallback)));
    }
    AppendField(output, given.as().empty() ? lookup.field(field.column)->name() : given.as(),
                field.type);
  }
  appender.input_ = std::move(input);
  appender.output_ = arrow::schema(std::move(output));
  appender.matched_key_ = input_key;
  appender.input_key_ = std::move(input_key);
  appender.on_miss_ = on_miss;
  return appender;
}

Latitude Appender::latitude() const {
  if (on_miss_ == v1::ON_MISS_FAIL) return {};
  Places carried = SamePlaces(input_->num_fields());
  Places found(carried.size(), -1);
  carried.resize(output_->num_fields(), -1);
  for (const Field& field : fields_) found.push_back(field.fallback ? -1 : field.column);
  Latitude latitude{{{0, std::move(carried)}}, Latitude::Passage{1, std::move(found)}, {{0, 1}}};
  if (on_miss_ == v1::ON_MISS_DROP) latitude.pairings.push_back({1, 0});
  return latitude;
}

void Appender::Prune(const Demand& demand, ColumnSet& input, ColumnSet& lookup) {
  demand_ = demand;
  const size_t own = input_->num_fields();
  for (size_t column = 0; column < own; ++column) {
    if (demand.columns[column] || (demand.rejected_used && demand.rejected_columns[column])) {
      input[column] = true;
    }
  }
  MarkKeys(input_key_, input);
  for (size_t i = 0; i < fields_.size(); ++i) {
    fields_[i].wanted = demand.columns[own + i];
    if (fields_[i].wanted) lookup[fields_[i].column] = true;
  }
  demand_.columns.resize(own);
}

Status Appender::Emit(const Batch& batch, const RowStore& rows, std::span<const RowId> found,
                      Context& context, Output& out) const {
  const int64_t misses = std::ranges::count(found, kNoRow);
  context.counters.unmatched_rows += misses;
  context.matches.Streamed({0, "input", *input_, matched_key_, &input_key_}, batch, found, misses);
  const bool keeps_misses = !demand_.rejected_used && drops() != Drops::kAlways;
  if (misses == 0 || keeps_misses) {
    return EmitRows(batch.Keep(demand_.columns), rows, found, misses > 0, out);
  }
  std::vector<uint32_t> hit;
  std::vector<uint32_t> missed;
  std::vector<RowId> partners;
  for (uint32_t row = 0; row < found.size(); ++row) {
    (found[row] == kNoRow ? missed : hit).push_back(row);
    if (found[row] != kNoRow) partners.push_back(found[row]);
  }
  if (demand_.rejected_used) {
    ARROW_ASSIGN_OR_RAISE(Batch rejected, Take(batch.Keep(demand_.rejected_columns), missed));
    ARROW_RETURN_NOT_OK(out.Emit(kRejectedPort, std::move(rejected)));
  } else if (on_miss_ == v1::ON_MISS_FAIL) {
    const std::string key = DescribeKey(input_key_, *input_, batch, missed.front());
    return Status::Invalid("no lookup row matches ", key.empty() ? "a row" : key,
                           "; add one, set 'on_miss' to keep or drop, or read the misses from "
                           "this transform's .rejected output");
  }
  ARROW_ASSIGN_OR_RAISE(const Batch kept, Take(batch.Keep(demand_.columns), hit));
  return EmitRows(kept, rows, partners, /*has_misses=*/false, out);
}

Status Appender::EmitRows(const Batch& batch, const RowStore& rows, std::span<const RowId> found,
                          bool has_misses, Output& out) const {
  for (int64_t first = 0; first < batch.rows;) {
    const auto ids = found.subspan(first, rows.Fitting(found.subspan(first)));
    Batch piece = batch.Slice(first, std::ssize(ids));
    first += piece.rows;
    std::vector<Column> appended(fields_.size());
    for (size_t i = 0; i < fields_.size(); ++i) {
      const Field& field = fields_[i];
      if (!field.wanted) continue;
      ARROW_ASSIGN_OR_RAISE(appended[i], rows.Gather(field.column, field.type, ids));
      if (!field.fallback) continue;
      ARROW_ASSIGN_OR_RAISE(appended[i], Cast(appended[i], field.type));
      if (!has_misses) continue;
      std::vector<Pick> picks(ids.size());
      for (uint32_t row = 0; row < ids.size(); ++row) {
        picks[row] = ids[row] == kNoRow ? Pick{1, 0} : Pick{0, row};
      }
      ARROW_ASSIGN_OR_RAISE(appended[i],
                            PickValues(field.type, {appended[i], field.fallback}, picks));
    }
    piece.columns.insert(piece.columns.begin() + input_->num_fields(), appended.begin(),
                         appended.end());
    ARROW_RETURN_NOT_OK(out.Emit(std::move(piece)));
  }
  return Status::OK();
}

}  // namespace tenon
