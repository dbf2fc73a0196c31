#include "runtime/connectors/changes/json_events.h"

#include <arrow/array/array_base.h>
#include <arrow/type.h>

#include <algorithm>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/batch/gather.h"
#include "runtime/connectors/files/text/json_records.h"
#include "runtime/values/types.h"

namespace tenon {
namespace {

using Op = JsonChange::Op;

bool IsWholeRow(Event kind) { return kind == Event::kInsert || kind == Event::kUpdate; }

bool IsUnavailable(const Cell& cell) { return cell.text() == kUnavailableValue; }

}  // namespace

void JsonLines::Add(std::string_view object, Origin origin) {
  const size_t start = text.size();
  text += object;
  for (const char end : {'\n', '\r'}) {
    for (size_t at = text.find(end, start); at != std::string::npos; at = text.find(end, at)) {
      text[at] = ' ';
    }
  }
  text += '\n';
  origins.push_back(origin);
}

Result<JsonSample> JsonSample::Make(const v1::ReadChanges& options, const Context& context) {
  ARROW_ASSIGN_OR_RAISE(std::vector<ColumnRule> declared, DeclaredColumns(options.columns()));
  return JsonSample(std::move(declared), context);
}

Status JsonSample::Add(const JsonChange& change, Origin origin) {
  if (change.op == Op::kDelete && !deleted_.full()) deleted_.Add(change.before, origin);
  if (change.after.empty()) return Status::OK();
  if (change.columns != nullptr) enveloped_ = *change.columns;
  bytes_ += std::ssize(change.after);
  rows_.Add(change.after, origin);
  return rows_.full() ? Count(rows_) : Status::OK();
}

Status JsonSample::Count(JsonLines& lines) {
  const auto records = ReadJsonRecords({BytesOf(lines.text)}, JsonLayout::kLines, tally_.names);
  tally_.guesses.resize(tally_.names.size());
  for (size_t first = 0;; first += records->size()) {
    ARROW_RETURN_NOT_OK(context_.CheckCancelled());
    ARROW_ASSIGN_OR_RAISE(const bool more, records->Next());
    if (!more) break;
    for (const Fault& fault : records->faults()) {
      return lines.origins[first + fault.row].Malformed(fault.error);
    }
    tally_.rows += static_cast<int64_t>(records->size());
    tally_.guesses.resize(records->names().size());
    for (size_t column = 0; column < tally_.guesses.size(); ++column) {
      const std::span<Cell> cells = records->Cells(column);
      std::ranges::replace_if(cells, IsUnavailable, Cell());
      tally_.guesses[column].Add(cells, records->hints());
    }
  }
  tally_.names = records->names();
  lines = {};
  return Status::OK();
}

Result<v1::Discovery> JsonSample::Finish(bool surveyed, bool live) {
  ARROW_RETURN_NOT_OK(Count(bytes_ > 0 ? rows_ : deleted_));
  std::vector<ColumnRule> declared = enveloped_;
  for (const ColumnRule& rule : declared_) {
    const auto same = std::ranges::find(declared, rule.name, &ColumnRule::name);
    if (same == declared.end()) {
      declared.push_back(rule);
    } else if (rule.declared) {
      *same = rule;
    }
  }
  v1::Discovery discovery;
  ARROW_ASSIGN_OR_RAISE(auto rules, ChooseRules(tally_, declared, tally_.rows, discovery));
  for (ColumnRule& rule : rules) {
    if (live && rule.type->id() == arrow::Type::NA) rule.type = arrow::utf8();
    // A sink cannot tell from a stream's types that a double would lose digits.
    if (IsNumeric(*rule.type) ? rule.guess.Infer().exceeds_double
                              : rule.type->Equals(*MixedType())) {
      rule.type = arrow::utf8();
    }
  }
  v1::ScanDetail detail;
  detail.set_surveyed(surveyed || live);
  discovery.set_columns_sampled(!detail.surveyed());
  ARROW_RETURN_NOT_OK(StoreRules(rules, detail, discovery));
  return discovery;
}

JsonEvents::JsonEvents(int index, const ChangeSource::Table& table, ScanPlan plan)
    : index_(index), table_(table), plan_(std::move(plan)), cells_(plan_.rules.size()) {}

Result<std::vector<JsonEvents>> JsonEvents::ForTables(const LogRequest& request) {
  std::vector<JsonEvents> all;
  for (const ChangeSource* source : request.tables) {
    ARROW_ASSIGN_OR_RAISE(ScanPlan plan, ScanPlan::Load(LogSource::Of(source).discovery()));
    all.push_back({static_cast<int>(all.size()), source->table(), std::move(plan)});
  }
  return all;
}

void JsonEvents::Add(const JsonChange& change, Origin origin, int64_t& place) {
  if (change.op == Op::kDelete) {
    Add(Event::kDelete, change.before, origin, place);
  } else if (change.op == Op::kTruncate) {
    Add(Event::kTruncate, "{}", origin, place);
  } else if (change.op == Op::kUpdate) {
    if (!change.before.empty()) Add(Event::kOldKey, change.before, origin, place);
    Add(Event::kUpdate, change.after, origin, place);
  } else if (change.op != Op::kNothing) {
    Add(Event::kInsert, change.after, origin, place);
  }
}

void JsonEvents::Add(Event kind, std::string_view object, Origin origin, int64_t& place) {
  lines_.Add(object, origin);
  events_.kinds.push_back(kind);
  events_.places.push_back(place++);
}

Status JsonEvents::Flush(const ChangeLog::Take& take, Context& context) {
  if (events_.kinds.empty()) return Status::OK();
  ARROW_RETURN_NOT_OK(context.CheckCancelled());
  ARROW_RETURN_NOT_OK(ReadCells(context));
  ARROW_ASSIGN_OR_RAISE(events_.rows, Convert());
  std::ranges::stable_sort(events_.unchanged, {}, &Events::CellRef::row);
  ARROW_RETURN_NOT_OK(DropEmptyOldKeys());
  lines_.text.clear();
  lines_.origins.clear();
  return take(index_, std::exchange(events_, {}));
}

Status JsonEvents::ReadCells(Context& context) {
  for (std::vector<Cell>& cells : cells_) cells.clear();
  // Cells never take more room than their JSON.
  copies_.resize(lines_.text.size() + Cell::kPadding);
  char* out = copies_.data();
  const auto records = ReadJsonRecords({BytesOf(lines_.text)}, JsonLayout::kLines, plan_.names());
  for (size_t first = 0; first < events_.kinds.size(); first += records->size()) {
    const Result<bool> more = records->Next();
    if (!more.ok()) return lines_.origins[first].Malformed(more.status().message());
    for (const Fault& fault : records->faults()) {
      return lines_.origins[first + fault.row].Malformed(fault.error);
    }
    ARROW_RETURN_NOT_OK(CheckNewKeys(*records, first, context));
    for (size_t column = 0; column < cells_.size(); ++column) {
      for (const Cell& cell : records->Cells(column)) {
        cells_[column].push_back({out, cell.size, cell.kind});
        out = std::ranges::copy(cell.text(), out).out;
      }
    }
  }
  return Status::OK();
}

Status JsonEvents::CheckNewKeys(RecordReader& records, size_t first, Context& context) const {
  for (size_t column = plan_.rules.size(); column < records.names().size(); ++column) {
    const std::string key = "the new key " + Quote(records.names()[column]);
    if (!plan_.detail.surveyed()) return NeedsSurvey("the log has " + key);
    const std::span<Cell> cells = records.Cells(column);
    for (size_t i = 0; i < cells.size(); ++i) {
      if (cells[i].null() || !IsWholeRow(events_.kinds[first + i])) continue;
      context.warnings.try_emplace(
          key, lines_.origins[first + i]
                   .Blame(key + " is left out; to read it, add it to 'columns' and start afresh")
                   .message());
      break;
    }
  }
  return Status::OK();
}

Result<Batch> JsonEvents::Convert() {
  Batch batch{std::ssize(events_.kinds)};
  for (int column = 0; column < std::ssize(plan_.rules); ++column) {
    const ColumnRule& rule = plan_.rules[column];
    const bool is_key = std::ranges::count(table_.primary_key, column) > 0;
    const std::span<Cell> cells = cells_[column];
    for (uint32_t row = 0; row < cells.size(); ++row) {
      const Event kind = events_.kinds[row];
      if (IsUnavailable(cells[row])) {
        cells[row] = {};
        if (IsWholeRow(kind)) events_.unchanged.push_back({row, column});
      } else if (is_key && cells[row].null() && kind <= Event::kTombstone) {
        return lines_.origins[row].Blame(
            "the change has no value for " + Quote(rule.name) +
            "; as 'primary_key', name columns that every change carries, or " +
            lines_.origins[row].remedy);
      }
    }
    std::vector<Fault> faults;
    ARROW_ASSIGN_OR_RAISE(batch.columns.emplace_back(), ConvertCells(cells, rule, {}, faults));
    for (const Fault& fault : faults) {
      if (!is_key && !IsWholeRow(events_.kinds[fault.row])) continue;
      return Misfit(fault.row, DescribeMisfit(rule, Quote(cells[fault.row].text())), rule.declared);
    }
  }
  return batch;
}

Status JsonEvents::Misfit(uint32_t row, const std::string& what, bool declared) const {
  if (!declared && !plan_.detail.surveyed()) return NeedsSurvey(what);
  return lines_.origins[row].Blame(what +
                                   "; declare a type that fits in 'columns' and start afresh, or " +
                                   lines_.origins[row].remedy);
}

// A `before` need not have the key, as when it holds only what changed.
Status JsonEvents::DropEmptyOldKeys() {
  std::vector<uint32_t> kept;
  for (uint32_t row = 0; row < events_.kinds.size(); ++row) {
    const auto lacks = [&](int column) { return events_.rows.columns[column]->IsNull(row); };
    if (events_.kinds[row] == Event::kOldKey && std::ranges::any_of(table_.primary_key, lacks)) {
      continue;
    }
    events_.kinds[kept.size()] = events_.kinds[row];
    events_.places[kept.size()] = events_.places[row];
    kept.push_back(row);
  }
  if (kept.size() == events_.kinds.size()) return Status::OK();
  events_.kinds.resize(kept.size());
  events_.places.resize(kept.size());
  for (Events::CellRef& cell : events_.unchanged) {
    cell.row = std::ranges::lower_bound(kept, cell.row) - kept.begin();
  }
  return Take(events_.rows, kept).Value(&events_.rows);
}

}  // namespace tenon
