#include "runtime/transforms/steps/row_maker.h"

#include <arrow/type.h>

#include <set>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/batch/gather.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"

namespace tenon {
namespace {

Traits WithOutputs(Traits traits, const arrow::Schema& input, const arrow::FieldVector& made) {
  arrow::FieldVector fields = input.fields();
  const std::vector<std::string> names = input.field_names();
  for (const auto& field : made) {
    const int place = FindName(names, field->name());
    (place < 0 ? fields.emplace_back() : fields[place]) = field;
  }
  traits.output = arrow::schema(std::move(fields));
  arrow::FieldVector rejected = input.fields();
  AppendField(rejected, "error", arrow::utf8());
  traits.rejected = arrow::schema(std::move(rejected));
  return traits;
}

}  // namespace

RowMaking::RowMaking(Traits traits, const SchemaPtr& input, arrow::FieldVector made,
                     std::vector<int> read)
    : Operator(WithOutputs(std::move(traits), *input, made)),
      input_(input),
      made_(std::move(made)),
      read_(std::move(read)) {
  for (const auto& field : made_) {
    places_.push_back(this->traits().output->GetFieldIndex(field->name()));
  }
}

Status RowMaking::CheckNames(const arrow::FieldVector& made) {
  if (made.empty()) return Status::Invalid("it gives nothing; list its 'columns'");
  std::set<std::string> names;
  for (const auto& field : made) {
    if (field->name().empty()) return Status::Invalid("a column has no name; add 'name'");
    if (names.insert(LowerAscii(TrimBlanks(field->name()))).second) continue;
    return Status::Invalid("two columns are called ", Quote(field->name()), "; rename one");
  }
  return Status::OK();
}

std::vector<ColumnSet> RowMaking::Prune(const Demand& demand) {
  demand_ = demand;
  ColumnSet needed = demand.columns;
  for (const int place : places_) needed[place] = false;
  needed.resize(input_->num_fields());
  for (const int column : read_) needed[column] = true;
  for (size_t i = 0; demand.rejected_used && i < needed.size(); ++i) {
    if (demand.rejected_columns[i]) needed[i] = true;
  }
  return {needed};
}

Status RowMaker::Push(Batch batch, Output& out) {
  out_ = &out;
  batch_ = std::move(batch);
  emitted_ = 0;
  ARROW_RETURN_NOT_OK(Open(batch_));
  for (row_ = 0; row_ < batch_.rows; ++row_) {
    if (const Status made = Make(row_); !made.ok()) ARROW_RETURN_NOT_OK(Reject(row_, made));
    if (waiting_bytes_ > kBatchBytes) ARROW_RETURN_NOT_OK(Flush());
  }
  ARROW_RETURN_NOT_OK(Flush());
  return EmitRejected();
}

Status RowMaker::Finish(Output& out) {
  out_ = &out;
  batch_ = {.rows = 1};
  for (const auto& field : step_.input().fields()) {
    ARROW_ASSIGN_OR_RAISE(batch_.columns.emplace_back(), Nulls(field->type(), 1));
  }
  row_ = 0;
  emitted_ = 1;
  ARROW_RETURN_NOT_OK(End());
  return Flush();
}

Status RowMaker::Add(MadeCells cells) {
  for (const auto& cell : cells) waiting_bytes_ += sizeof cell + (cell ? cell->size() : 0);
  waiting_.push_back(std::move(cells));
  owners_.push_back(row_);
  // Push flushes between rows, so that a row which fails has seldom been emitted in part.
  return waiting_bytes_ > 4 * kBatchBytes ? Flush() : Status::OK();
}

Status RowMaker::Reject(uint32_t row, const Status& error) {
  if (!error.IsInvalid() || !step_.demand_.rejected_used || row < emitted_) return error;
  errors_.emplace(row, error.message());
  return Status::OK();
}

Result<Column> RowMaker::Typed(size_t column) {
  const arrow::Field& field = *step_.made()[column];
  Validity validity(std::ssize(waiting_));
  for (int64_t i = 0; i < validity.rows(); ++i) {
    if (!waiting_[i][column]) validity.SetNull(i);
  }
  const auto append = [&](int64_t i, std::string& out) { out += *waiting_[i][column]; };
  ARROW_ASSIGN_OR_RAISE(const Column texts,
                        MakeTextColumn(arrow::utf8(), std::move(validity), append));
  ARROW_ASSIGN_OR_RAISE(Column values, Cast(texts, field.type(), OnBadValue::kNull));
  for (int64_t i = 0; values->null_count() > texts->null_count() && i < texts->length(); ++i) {
    if (values->IsValid(i) || texts->IsNull(i)) continue;
    const Status cast = Cast(texts->Slice(i, 1), field.type()).status();
    if (cast.ok()) continue;
    ARROW_RETURN_NOT_OK(Reject(owners_[i], Prefix("column " + Quote(field.name()), cast)));
  }
  return values;
}

Status RowMaker::Flush() {
  if (waiting_.empty()) return Status::OK();
  Batch made{.rows = std::ssize(waiting_)};
  for (size_t column = 0; column < step_.made().size(); ++column) {
    ARROW_ASSIGN_OR_RAISE(made.columns.emplace_back(), Typed(column));
  }
  std::vector<Pick> kept;
  std::vector<RowId> owners;
  for (uint32_t i = 0; i < owners_.size(); ++i) {
    if (errors_.contains(owners_[i])) continue;
    kept.push_back({0, i});
    owners.push_back(MakeRowId(0, owners_[i]));
  }
  emitted_ = owners_.back() + 1;
  waiting_.clear();
  owners_.clear();
  waiting_bytes_ = 0;

  const ColumnSet& wanted = step_.demand_.columns;
  Batch carried = batch_;
  carried.columns.resize(wanted.size());
  for (const int place : step_.places_) carried.columns[place] = nullptr;
  const RowStore store({carried.Keep(wanted)});
  for (size_t first = 0, count = 0; first < owners.size(); first += count) {
    const auto rest = std::span(owners).subspan(first);
    count = store.Fitting(rest.first(std::min<size_t>(rest.size(), kDefaultBatchRows)));
    ARROW_ASSIGN_OR_RAISE(Batch piece, store.Gather(rest.first(count)));
    const std::vector<Pick> picks(kept.begin() + first, kept.begin() + first + count);
    for (size_t i = 0; i < made.columns.size(); ++i) {
      if (!wanted[step_.places_[i]]) continue;
      ARROW_ASSIGN_OR_RAISE(piece.columns[step_.places_[i]],
                            PickValues(made.columns[i]->type(), {made.columns[i]}, picks));
    }
    ARROW_RETURN_NOT_OK(out_->Emit(std::move(piece)));
  }
  return Status::OK();
}

Status RowMaker::EmitRejected() {
  if (errors_.empty()) return Status::OK();
  const std::map<uint32_t, std::string> errors = std::exchange(errors_, {});
  std::vector<uint32_t> rows;
  rows.reserve(errors.size());
  for (const auto& [row, cause] : errors) rows.push_back(row);
  ARROW_ASSIGN_OR_RAISE(Batch rejected, Take(batch_, rows));
  const auto append = [&](int64_t i, std::string& text) { text += errors.at(rows[i]); };
  ARROW_ASSIGN_OR_RAISE(rejected.columns.emplace_back(),
                        MakeTextColumn(arrow::utf8(), Validity(rejected.rows), append));
  return out_->Emit(kRejectedPort, rejected.Keep(step_.demand_.rejected_columns));
}

}  // namespace tenon
