#include "runtime/connectors/changes/json_events.h"

#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/type.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "runtime/base/copy_text.h"
#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/batch/gather.h"
#include "runtime/connectors/files/text/json_records.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "runtime/values/types.h"

namespace tenon {
namespace {

using Op = JsonChange::Op;

constexpr const char* kWiden = "declare a type that fits in 'columns' and run with --resnapshot";
constexpr const char* kRekey = "as 'primary_key', name columns that every change carries";

bool IsWholeRow(Event kind) { return kind == Event::kInsert || kind == Event::kUpdate; }

/// Gives the field of a `source` that has its place in the database's log, or nothing.
std::string_view PlaceIn(std::string_view source) {
  for (const std::string_view name : {R"("lsn")", R"("pos")", R"("scn")", R"("change_lsn")"}) {
    const size_t start = source.find(name);
    if (start == std::string_view::npos) continue;
    const std::string_view field = source.substr(start, source.find_first_of(",}", start) - start);
    if (std::ranges::any_of(field, IsAsciiDigit)) return field;
  }
  return {};
}

/// See Events::marks. Other fields of `source` may differ when a connector has restarted.
uint64_t MarkOf(const JsonChange& change, const Origin& origin) {
  if (origin.doubted) return 0;
  const std::string_view place = PlaceIn(change.source);
  uint64_t digest = 0;
  for (const std::string_view part :
       {place.empty() ? change.source : place, change.before, change.after}) {
    digest = XXH3_64bits_withSeed(part.data(), part.size(), digest);
  }
  return digest << 2 | (place.empty() ? 2 : 3);
}

/// Mends the faults that are far or infinite times.
template <class T>
Result<Column> WithFarTimes(const Column& column, std::span<const Cell> cells,
                            std::vector<Fault>& faults) {
  std::map<int64_t, T> far;
  std::erase_if(faults, [&](const Fault& fault) {
    const auto time = ParseFarTime(cells[fault.row].text(), std::is_same_v<T, int32_t>);
    return time && far.emplace(fault.row, *time).second;
  });
  Validity validity(column->length());
  for (int64_t row = 0; row < column->length(); ++row) {
    if (column->IsNull(row) && !far.contains(row)) validity.SetNull(row);
  }
  return MakeColumn<T>(column->type(), std::move(validity), [&](int64_t row) {
    return far.contains(row) ? far[row] : column->data()->GetValues<T>(1)[row];
  });
}

/// Adds a fault for each decimal that has more places than its column.
void FindRounded(std::span<const Cell> cells, const ColumnRule& rule, std::vector<Fault>& faults) {
  const size_t scale = DigitsOf(*rule.type).scale;
  for (uint32_t row = 0; row < cells.size(); ++row) {
    const std::string_view text = cells[row].text();
    const size_t point = text.find('.');
    if (point == std::string_view::npos || text.find_last_not_of('0') <= point + scale) continue;
    if (text.find_first_of("eE") == std::string_view::npos) faults.push_back({row});
  }
}

}  // namespace

Status Origin::Blame(const std::string& what, const std::string& advice) const {
  return Status::IOError(Position(), ": ", what, "; ", advice, advice.empty() ? "" : ", or ",
                         remedy);
}

void JsonLines::Add(std::string_view object, const Origin& origin) {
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

std::string_view FlawOf(const JsonChange& change, const TableName& table) {
  if (change.op == Op::kUnreadable) return change.error;
  return change.table.empty() && !table.empty() ? "not a Debezium event, with op and source.table"
                                                : "";
}

JsonEvents::JsonEvents(int index, const LogSource& source, ScanPlan plan)
    : index_(index),
      source_(source),
      plan_(std::move(plan)),
      name_(source.options().table(), plan_.detail),
      is_key_(plan_.rules.size()),
      typed_by_user_(plan_.rules.size()),
      cells_(plan_.rules.size()) {
  for (const int column : source.table().primary_key) is_key_[column] = true;
  const std::vector<std::string> names = plan_.names();
  for (const auto& given : source.options().columns()) {
    const int column = FindName(names, given.name());
    if (column >= 0 && !given.type().empty()) typed_by_user_[column] = true;
  }
}

Result<std::vector<JsonEvents>> JsonEvents::ForTables(const LogRequest& request) {
  std::vector<JsonEvents> all;
  for (const ChangeSource* source : request.tables) {
    ARROW_ASSIGN_OR_RAISE(ScanPlan plan, ScanPlan::Load(LogSource::Of(source).discovery()));
    all.push_back({static_cast<int>(all.size()), LogSource::Of(source), std::move(plan)});
  }
  return all;
}

Status JsonEvents::Offer(const JsonChange& change, const Origin& origin, int64_t place,
                         const ChangeLog::Take& take, Context& context) {
  ARROW_ASSIGN_OR_RAISE(const bool taken, name_.Takes(change));
  if (!taken) return Status::OK();
  const bool rekeys = change.op == Op::kCreate && !events_.kinds.empty() &&
                      events_.kinds.back() == Event::kDelete && change.source == deleted_source_;
  if (!rekeys && full()) ARROW_RETURN_NOT_OK(Flush(take, context));
  if (const std::string_view flaw = FlawOf(change, name_); !flaw.empty()) {
    Refuse(std::string(flaw), origin, place);
    if (change.table.empty() && !name_.empty()) return Status::OK();
    for (size_t row = 0; row < Stencil::kRows; ++row) {
      const std::string_view object = row == 0 ? change.before : change.after;
      if (!object.empty()) AddIfKeyed(object, origin, place + static_cast<int64_t>(row));
    }
  } else if (change.op == Op::kDelete) {
    AddRow(Event::kDelete, change, 0, origin, place);
    events_.marks.back() = MarkOf(change, origin);
    deleted_source_ = change.source;
  } else if (change.op == Op::kTruncate) {
    Add(Event::kTruncate, "{}", origin, place);
  } else if (change.op == Op::kUpdate) {
    if (!change.before.empty()) {
      AddRow(Event::kOldKey, change, 0, origin, place++);
      events_.marks.back() = MarkOf(change, origin);
    }
    AddRow(Event::kUpdate, change, 1, origin, place);
  } else {
    if (rekeys) rekeyed_.push_back(origins_.size());
    AddRow(Event::kInsert, change, 1, origin, place);
    // A place in PostgreSQL's log is one change's; a `source` without it may be that of several.
    if ((rekeys || origin.half) && change.source.find(R"("lsn")") != std::string_view::npos) {
      events_.marks.back() = MarkOf(change, origin);
      if (rekeys) Rekey(rekeyed_.back());
    }
  }
  return Status::OK();
}

void JsonEvents::Add(Event kind, std::string_view object, const Origin& origin, int64_t place) {
  lines_.Add(object, origin);
  unparsed_.push_back(origins_.size());
  AddEvent(kind, origin, place);
}

void JsonEvents::AddIfKeyed(std::string_view object, const Origin& origin, int64_t place) {
  optional_.push_back(origins_.size());
  Add(Event::kTombstone, object, origin, place);
}

void JsonEvents::Refuse(std::string error, const Origin& origin, int64_t place,
                        const char* advice) {
  flaws_.push_back({static_cast<uint32_t>(origins_.size()), std::move(error), advice});
  AddEvent(Event::kTombstone, origin, place);
}

void JsonEvents::AddEvent(Event kind, const Origin& origin, int64_t place) {
  for (std::vector<Cell>& cells : cells_) cells.emplace_back();
  origins_.push_back(origin);
  events_.kinds.push_back(kind);
  events_.places.push_back(place);
  events_.marks.push_back(0);
  if (source_.rejects()) text_ends_.push_back(texts_.append(origin.text).size());
}

void JsonEvents::AddRow(Event kind, const JsonChange& change, size_t row, const Origin& origin,
                        int64_t place) {
  for (const BadValue& bad : change.bad_values[row]) {
    const size_t column =
        std::ranges::find(plan_.rules, bad.column, &ColumnRule::name) - plan_.rules.begin();
    if (column == plan_.rules.size() || !source_.needed()[column]) continue;
    if (is_key_[column] || IsWholeRow(kind)) {
      flaws_.push_back({static_cast<uint32_t>(origins_.size()), bad.error});
    }
  }
  const std::string_view object = row == 0 ? change.before : change.after;
  const bool fits = change.stencil != nullptr && kept_bytes_ + object.size() <= 2 * kMostBytes;
  const std::span<const int> columns = fits ? ColumnsOf(change, row) : std::span<const int>();
  if (columns.empty()) return Add(kind, object, origin, place);
  AddEvent(kind, origin, place);
  for (const Cell* cell = change.stencil->CellsOf(row); const int column : columns) {
    if (!cell->null()) {
      cells_[column].back() = {&kept_[kept_bytes_], cell->size, cell->kind};
      CopyText(&kept_[kept_bytes_], cell->data, cell->size);
      kept_bytes_ += cell->size;
    }
    ++cell;
  }
}

const std::vector<int>& JsonEvents::ColumnsOf(const JsonChange& change, size_t row) {
  constexpr size_t kMostKnown = 256;
  if (columns_of_.size() > kMostKnown) columns_of_.clear();
  const auto [known, is_new] = columns_of_.try_emplace(change.shape * Stencil::kRows + row);
  std::vector<int>& columns = known->second;
  if (!is_new) return columns;
  std::map<std::string_view, int> unused;
  for (const ColumnRule& rule : plan_.rules) unused.emplace(rule.name, unused.size());
  for (const std::string& name : change.stencil->NamesOf(row)) {
    const auto column = unused.extract(name);
    if (!column) return columns = {};
    columns.push_back(column.mapped());
  }
  return columns;
}

Status JsonEvents::Flush(const ChangeLog::Take& take, Context& context) {
  if (events_.kinds.empty()) return Status::OK();
  ARROW_RETURN_NOT_OK(context.CheckCancelled());
  ARROW_RETURN_NOT_OK(ReadCells(context));
  FindUnchanged();
  events_.rows = {std::ssize(events_.kinds)};
  for (int column = 0; column < std::ssize(plan_.rules); ++column) {
    ARROW_ASSIGN_OR_RAISE(events_.rows.columns.emplace_back(), Convert(column));
  }
  ARROW_RETURN_NOT_OK(Settle());
  lines_.text.clear();
  lines_.origins.clear();
  texts_.clear();
  text_ends_.clear();
  flaws_.clear();
  for (std::vector<uint32_t>* rows : {&unparsed_, &rekeyed_, &optional_}) rows->clear();
  kept_bytes_ = 0;
  for (std::vector<Cell>& cells : cells_) cells.clear();
  events_.locate = [this](uint32_t row) { return EscapeInvalidUtf8(origins_[row].Position()); };
  Status taken = take(index_, std::exchange(events_, {}));
  origins_.clear();
  return taken;
}

Status JsonEvents::FlushAll(std::vector<JsonEvents>& tables, const ChangeLog::Take& take,
                            Context& context) {
  for (JsonEvents& events : tables) ARROW_RETURN_NOT_OK(events.Flush(take, context));
  return Status::OK();
}

Status JsonEvents::ReadCells(Context& context) {
  if (unparsed_.empty()) return Status::OK();
  // Cells never take more room than their JSON.
  copies_.resize(lines_.text.size() + Cell::kPadding);
  char* out = copies_.data();
  const auto records = ReadJsonRecords({BytesOf(lines_.text)}, JsonLayout::kLines, plan_.names());
  for (size_t first = 0; first < unparsed_.size(); first += records->size()) {
    const Result<bool> more = records->Next();
    if (!more.ok()) return lines_.origins[first].Blame(more.status().message());
    for (const Fault& fault : records->faults()) {
      flaws_.push_back({unparsed_[first + fault.row], fault.error});
    }
    ARROW_RETURN_NOT_OK(CheckNewKeys(*records, first, context));
    for (size_t column = 0; column < cells_.size(); ++column) {
      for (size_t line = first; const Cell& cell : records->Cells(column)) {
        cells_[column][unparsed_[line++]] = {out, cell.size, cell.kind};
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
      if (cells[i].null() || !IsWholeRow(events_.kinds[unparsed_[first + i]])) continue;
      context.warnings.try_emplace(
          key, lines_.origins[first + i].Position() + ": " + key +
                   " is left out; to read it, add it to 'columns' and run with --resnapshot");
      break;
    }
  }
  return Status::OK();
}

void JsonEvents::FindUnchanged() {
  for (int column = 0; column < std::ssize(cells_); ++column) {
    if (!source_.needed()[column]) continue;
    const std::span<Cell> cells = cells_[column];
    for (uint32_t row = 0; row < cells.size(); ++row) {
      if (!IsUnavailable(cells[row])) continue;
      cells[row] = {};
      if (IsWholeRow(events_.kinds[row])) events_.unchanged.push_back({row, column});
    }
  }
  std::ranges::stable_sort(events_.unchanged, {}, &Events::CellRef::row);
  for (const Events::CellRef& cell : events_.unchanged) {
    if (!origins_[cell.row].doubted) continue;
    flaws_.push_back({cell.row,
                      "it leaves " + Quote(plan_.rules[cell.column].name) +
                          " out as unchanged, and compaction may have removed its latest value",
                      "have the producer send whole rows and a new snapshot"});
  }
  for (const uint32_t row : rekeyed_) {
    if (std::ranges::binary_search(events_.unchanged, row, {}, &Events::CellRef::row)) Rekey(row);
  }
}

void JsonEvents::Rekey(uint32_t create) {
  events_.kinds[create - 1] = Event::kOldKey;
  events_.kinds[create] = Event::kUpdate;
}

Result<Column> JsonEvents::Convert(int column) {
  const ColumnRule& rule = plan_.rules[column];
  const std::span<const Cell> cells = cells_[column];
  if (!source_.needed()[column]) return Nulls(rule.type, std::ssize(cells));
  std::vector<Fault> faults;
  ARROW_ASSIGN_OR_RAISE(Column values, ConvertCells(cells, rule, {}, faults));
  const arrow::Type::type type = rule.type->id();
  if (type == arrow::Type::DECIMAL128 && !typed_by_user_[column]) FindRounded(cells, rule, faults);
  if (!faults.empty() && (rule.declared || plan_.detail.surveyed())) {
    if (type == arrow::Type::DATE32) {
      ARROW_ASSIGN_OR_RAISE(values, WithFarTimes<int32_t>(values, cells, faults));
    } else if (type == arrow::Type::TIMESTAMP) {
      ARROW_ASSIGN_OR_RAISE(values, WithFarTimes<int64_t>(values, cells, faults));
    }
  }
  for (const Fault& fault : faults) {
    if (!is_key_[column] && !IsWholeRow(events_.kinds[fault.row])) continue;
    std::string what = DescribeMisfit(rule, Quote(cells[fault.row].text()));
    if (!typed_by_user_[column] && !plan_.detail.surveyed()) return NeedsSurvey(what);
    flaws_.push_back({fault.row, std::move(what), kWiden, is_key_[column]});
  }
  return values;
}

int JsonEvents::MissingKey(uint32_t row, bool after_old_key) const {
  const auto unchanged =
      std::ranges::equal_range(events_.unchanged, row, {}, &Events::CellRef::row);
  for (const int column : source_.table().primary_key) {
    if (events_.rows.columns[column]->IsValid(row)) continue;
    if (!after_old_key || std::ranges::count(unchanged, column, &Events::CellRef::column) == 0) {
      return column;
    }
  }
  return -1;
}

Status JsonEvents::Settle() {
  const auto has_nulls = [&](int column) { return events_.rows.columns[column]->null_count() > 0; };
  if (flaws_.empty() && std::ranges::none_of(source_.table().primary_key, has_nulls)) {
    return Status::OK();
  }
  KeepFirstFaults(flaws_);
  std::vector<uint32_t> kept;
  auto next = flaws_.begin();
  for (uint32_t row = 0; row < events_.kinds.size(); ++row) {
    Event& kind = events_.kinds[row];
    const bool after_old_key = !kept.empty() && events_.kinds[kept.back()] == Event::kOldKey;
    std::optional<Flaw> flaw;
    if (next != flaws_.end() && next->row == row) flaw = *next++;
    const int missing = kind > Event::kOldKey ? -1 : MissingKey(row, after_old_key && !flaw);
    const bool keyed = missing < 0 && !(flaw && flaw->of_key);
    if (keyed && !flaw) {
      kept.push_back(row);
      continue;
    }
    // A `before` need not have the key, as when it holds only what changed; and a row whose old key
    // does not fit was rejected.
    if (std::ranges::binary_search(optional_, row) ||
        (kind == Event::kOldKey && (!flaw || (flaw->of_key && source_.rejects())))) {
      continue;
    }
    if (!flaw) {
      flaw = Flaw{row, "the change has no value for " + Quote(plan_.rules[missing].name), kRekey};
    }
    ARROW_RETURN_NOT_OK(Reject(*flaw, keyed));
    if (after_old_key) events_.kinds[kept.back()] = Event::kTombstone;
    kind = Event::kTombstone;
    if (keyed) kept.push_back(row);
  }
  return Keep(kept);
}

Status JsonEvents::Reject(const Flaw& flaw, bool keyed) {
  const Origin& origin = origins_[flaw.row];
  if (source_.rejects()) {
    const size_t start = flaw.row == 0 ? 0 : text_ends_[flaw.row - 1];
    const std::string_view text(texts_.data() + start, text_ends_[flaw.row] - start);
    const std::string position = EscapeInvalidUtf8(origin.Position());
    // An update may have a flaw in each of its rows.
    if (!events_.unread.empty() && events_.unread.back().position == position) return Status::OK();
    events_.unread.push_back({events_.places[flaw.row], position, EscapeInvalidUtf8(text),
                              EscapeInvalidUtf8(flaw.error)});
    return Status::OK();
  }
  std::string key;
  for (const int column : source_.table().primary_key) {
    key.append(key.empty() ? "" : ", ").append(plan_.rules[column].name).append(" = ");
    key += DescribeValue(*events_.rows.columns[column], flaw.row);
  }
  return origin.Blame(flaw.error + (keyed ? " (the row's key is " + key + ")" : ""), flaw.advice);
}

Status JsonEvents::Keep(const std::vector<uint32_t>& rows) {
  std::erase_if(events_.unchanged, [&](const Events::CellRef& cell) {
    return !IsWholeRow(events_.kinds[cell.row]) || !std::ranges::binary_search(rows, cell.row);
  });
  for (Events::CellRef& cell : events_.unchanged) {
    cell.row = std::ranges::lower_bound(rows, cell.row) - rows.begin();
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    events_.kinds[i] = events_.kinds[rows[i]];
    events_.places[i] = events_.places[rows[i]];
    events_.marks[i] = events_.marks[rows[i]];
    origins_[i] = origins_[rows[i]];
  }
  events_.kinds.resize(rows.size());
  events_.places.resize(rows.size());
  events_.marks.resize(rows.size());
  return Take(events_.rows, rows).Value(&events_.rows);
}

}  // namespace tenon
