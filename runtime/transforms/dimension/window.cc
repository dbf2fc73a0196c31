#include "runtime/transforms/dimension/window.h"

#include <arrow/type.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/transforms/dimension/hash.h"
#include "runtime/values/calendar.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"
#include "runtime/values/types.h"

namespace tenon::dimension {
namespace {

using Options = v1::DimensionLookup;

/// What the work takes for each input row and each stored one, beyond copies of their values.
constexpr int64_t kBytesPerRow = 5 * sizeof(Version);
constexpr int64_t kCopiesOfValues = 4;

bool Missed(const Version& version) { return version.row == kNoRow && version.changes == 0; }

/// The changes to a version that write a column.
uint8_t WrittenBy(const Part& part) {
  switch (part.role) {
    case Role::kTo:
    case Role::kCurrent:
      return Version::kNew | Version::kClosed;
    case Role::kFrom:
    case Role::kInferred:
      return Version::kNew | Version::kSettled;
    case Role::kAttribute:
      return Version::kNew | Version::kOverwritten |
             (part.on_change == Options::ON_CHANGE_PUNCH_THROUGH ? Version::kPunched : 0);
    case Role::kUpdated:
      return Version::kEveryChange;
    case Role::kChanged:
      return Version::kEveryChange & ~Version::kNew;
    default:
      return Version::kNew;
  }
}

Column EmptyAsNull(const Column& column) {
  if (column->type_id() != arrow::Type::STRING) return column;
  const Values<std::string_view> texts(*column);
  // The new validity must line up with a slice's offset.
  Validity validity(column->offset() + column->length());
  for (int64_t row = 0; row < column->length(); ++row) {
    if (column->IsNull(row) || texts[row].empty()) validity.SetNull(column->offset() + row);
  }
  const arrow::BufferVector& buffers = column->data()->buffers;
  return std::move(validity)
      .Finish(column->type(), {buffers[1], buffers[2]})
      ->Slice(column->offset());
}

Time StartOfYear(int year) {
  const std::chrono::sys_days day = std::chrono::year(year) / 1 / 1;
  return day.time_since_epoch().count() * kMicrosPerDay;
}

}  // namespace

Window::Window(LockedTable& table, const Batch& input, const ColumnSet& wanted, Context& context)
    : table_(table),
      layout_(table.layout()),
      input_(input),
      wanted_(wanted),
      context_(context),
      memory_(context.memory()) {}

Result<bool> Window::Run() {
  const int64_t bytes = kCopiesOfValues * input_.Bytes() + kBytesPerRow * input_.rows;
  if (!memory_.TryResize(bytes) && input_.rows > 1) return false;
  ARROW_RETURN_NOT_OK(Shape());
  ARROW_ASSIGN_OR_RAISE(const sql::DistinctKeys keys,
                        sql::DistinctKeys::Of(layout_.query.input_key, given_));
  ARROW_ASSIGN_OR_RAISE(const bool fits, Fetch(keys));
  if (!fits) return false;
  context_.counters.cache_misses += keys.rows.rows;
  context_.counters.cache_hits += input_.rows - keys.rows.rows;

  std::vector<Digest> given(input_.rows);
  std::vector<Digest> stored(stored_.rows());
  ARROW_RETURN_NOT_OK(Digests(given, stored));
  History history(Rules(), keys.rows.rows, context_.counters);
  ARROW_RETURN_NOT_OK(Load(keys, stored, history));
  ARROW_RETURN_NOT_OK(Apply(keys, given, history));
  ARROW_RETURN_NOT_OK(MakeKeys(history.parents()));
  ARROW_RETURN_NOT_OK(Write(history.Changed()));
  return true;
}

Status Window::Shape() {
  given_ = {input_.rows, std::vector<Column>(wanted_.size())};
  Batch keys{.rows = input_.rows};
  for (const Part& part : layout_.parts) {
    Column values;
    if (part.input >= 0) values = input_.columns[part.input];
    if (part.role == Role::kKey) keys.columns.push_back(values);
    if (part.role == Role::kHash) {
      ARROW_ASSIGN_OR_RAISE(values, CombinationHash(keys));
    }
    if (!values) continue;
    if (layout_.dimension.options.empty_is_null()) values = EmptyAsNull(values);
    ARROW_ASSIGN_OR_RAISE(given_.columns[part.column], table_.AsStored(part.column, values));
  }
  return Status::OK();
}

Result<bool> Window::Fetch(const sql::DistinctKeys& keys) {
  const int64_t base = memory_.bytes();
  Coalescer rows;
  bool fits = true;
  // The connection is of no use until its result has been read to the end.
  ARROW_RETURN_NOT_OK(table_.Fetch(keys, wanted_, [&](Batch more) {
    if (!fits) return Status::OK();
    ARROW_RETURN_NOT_OK(rows.Add(std::move(more)));
    const int64_t bytes = base + 2 * rows.bytes() + kBytesPerRow / 2 * rows.rows();
    if (keys.rows.rows == 1) memory_.Resize(bytes);
    fits = keys.rows.rows == 1 || memory_.TryResize(bytes);
    return Status::OK();
  }));
  ARROW_ASSIGN_OR_RAISE(std::vector<Batch> batches, rows.Take());
  stored_ = RowStore(std::move(batches));
  return fits;
}

Status Window::Digests(std::vector<Digest>& given, std::vector<Digest>& stored) const {
  for (const auto& [on_change, number] :
       {std::pair(Options::ON_CHANGE_NEW_VERSION, &Digest::versioned),
        std::pair(Options::ON_CHANGE_UPDATE, &Digest::updated),
        std::pair(Options::ON_CHANGE_PUNCH_THROUGH, &Digest::punched)}) {
    KeySide side{"lookup", layout_.table().schema()};
    for (const Part& part : layout_.parts) {
      if (part.on_change == on_change) side.columns.push_back(part.column);
    }
    if (side.columns.empty()) continue;
    ARROW_ASSIGN_OR_RAISE(const BoundKeys bound, BindKeys({side}, /*nulls_equal=*/true));
    GroupTable seen;
    std::vector<uint32_t> numbers;
    const auto digest = [&](Batch batch, Digest* out) -> Status {
      for (int column : side.columns) {
        if (!layout_.dimension.options.empty_is_null()) break;
        batch.columns[column] = EmptyAsNull(batch.columns[column]);
      }
      ARROW_ASSIGN_OR_RAISE(const Keys values, Keys::Encode(bound.sides.front(), batch));
      seen.Insert(values, numbers);
      for (int64_t row = 0; row < batch.rows; ++row) out[row].*number = numbers[row];
      return Status::OK();
    };
    ARROW_RETURN_NOT_OK(digest(given_, given.data()));
    Digest* next = stored.data();
    for (const Batch& batch : stored_.batches()) {
      ARROW_RETURN_NOT_OK(digest(batch, next));
      next += batch.rows;
    }
  }
  return Status::OK();
}

History::Rules Window::Rules() const {
  const Options& options = layout_.dimension.options;
  History::Rules rules{.now = StartOf(context_.job),
                       .flags_current = !options.current().empty(),
                       .infers = layout_.dimension.infers()};
  if (layout_.dimension.closes()) rules.reopens = table_.Floor(rules.now);
  if (!layout_.dimension.versioned() || options.starts() == Options::STARTS_OPEN) {
    rules.first_start = kNoStart;
  } else if (options.starts() <= Options::STARTS_MIN_YEAR) {
    rules.first_start = StartOfYear(options.min_year());
  }
  if (layout_.dimension.versioned()) {
    rules.last_end = table_.Floor(StartOfYear(options.max_year() + 1) - kMicrosPerSecond / 1000);
  }
  return rules;
}

Status Window::Load(const sql::DistinctKeys& keys, std::span<const Digest> digests,
                    History& history) const {
  const int version_column = layout_.ColumnOf(Role::kVersion);
  std::vector<uint32_t> owners;
  std::vector<int64_t> numbers;
  std::vector<uint32_t> found;
  std::vector<bool> placeholders;
  for (const Batch& batch : stored_.batches()) {
    ARROW_ASSIGN_OR_RAISE(const std::vector<bool> flags, layout_.Placeholders(batch));
    placeholders.insert(placeholders.end(), flags.begin(), flags.end());
    ARROW_ASSIGN_OR_RAISE(const Keys encoded, Keys::Encode(layout_.query.table_key, batch));
    keys.numbers.Find(encoded, found);
    owners.insert(owners.end(), found.begin(), found.end());
    ARROW_ASSIGN_OR_RAISE(const Column versions,
                          version_column < 0 ? Nulls(arrow::int64(), batch.rows)
                                             : Cast(batch.columns[version_column], arrow::int64()));
    for (int64_t row = 0; row < batch.rows; ++row)
      numbers.push_back(versions->IsNull(row) ? 0 : Values<int64_t>(*versions)[row]);
  }
  ARROW_ASSIGN_OR_RAISE(const std::vector<Period> periods, PeriodsOf(layout_, stored_, true));
  const int surrogate = layout_.ColumnOf(Role::kSurrogate);
  const int key = layout_.query.table_key.front().column;
  ARROW_ASSIGN_OR_RAISE(const Column unknown,
                        ParseValue(layout_.unknown_key, table_.TypeOf(surrogate)));
  for (const Period& period : periods) {
    // With nulls_equal a NULL key finds the unknown row, which is no version of it.
    const std::vector<Column>& stored = stored_.batches()[BatchOf(period.row)].columns;
    const int64_t row = RowOf(period.row);
    if (layout_.dimension.versioned() && stored[key]->IsNull(row) &&
        stored[surrogate]->RangeEquals(row, row + 1, 0, *unknown)) {
      continue;
    }
    const int64_t at = stored_.Position(period.row);
    history.Load({period, owners[at], numbers[at], digests[at], placeholders[at]});
  }
  return Status::OK();
}

Status Window::Apply(const sql::DistinctKeys& keys, std::span<const Digest> digests,
                     History& history) {
  const Options& options = layout_.dimension.options;
  const bool starts_at_date = options.starts() < Options::STARTS_JOB_START;
  ARROW_ASSIGN_OR_RAISE(const auto dates, DatesOf(layout_, input_, layout_.date, context_.job));
  ARROW_ASSIGN_OR_RAISE(
      const auto starts,
      DatesOf(layout_, input_, starts_at_date ? layout_.date : layout_.start, context_.job));
  ARROW_ASSIGN_OR_RAISE(const Keys encoded, Keys::Encode(layout_.query.input_key, given_));
  std::vector<uint32_t> owners;
  keys.numbers.Find(encoded, owners);
  outcomes_.resize(input_.rows);
  for (int32_t row = 0; row < input_.rows; ++row) {
    if (owners[row] == GroupTable::kNoGroup) continue;
    const std::optional<Version> version =
        history.Apply({row, owners[row], digests[row], dates[row], table_.Floor(starts[row])});
    if (!version) {
      return Status::Invalid(
          "no version of ", DescribeKey(layout_.input_key, *layout_.input, input_, row),
          " can hold ", DescribeTime(starts[row]), ", since versions run from ", options.min_year(),
          " to ", options.max_year(), "; mend the date, or set 'min_year' and 'max_year'");
    }
    outcomes_[row] = *version;
  }
  return Status::OK();
}

Status Window::MakeKeys(const std::vector<uint32_t>& parents) {
  const Part& surrogate = layout_.parts.front();
  if (parents.empty()) return Nulls(table_.TypeOf(surrogate.column), 0).Value(&new_keys_);
  if (surrogate.input < 0) return table_.DrawKeys(std::ssize(parents)).Value(&new_keys_);
  const Column& given = given_.columns[surrogate.column];
  for (uint32_t row : parents) {
    if (given->IsValid(row)) continue;
    return Status::Invalid(
        "the new key ", Quote(layout_.input->field(surrogate.input)->name()), " is NULL for ",
        DescribeKey(layout_.input_key, *layout_.input, input_, row), "; give each row one");
  }
  ARROW_ASSIGN_OR_RAISE(const Batch taken, Take({given_.rows, {given}}, parents));
  new_keys_ = taken.columns.front();
  return Status::OK();
}

Status Window::Write(std::vector<Version> changed) {
  // Old versions go first, so that a constraint never sees two that overlap or are current.
  const auto group = [](const Version& version) {
    return version.row == kNoRow ? Version::kEveryChange : version.changes;
  };
  std::ranges::stable_sort(changed, {}, group);
  const bool keys_repeat = layout_.parts.front().input >= 0;
  for (std::span<const Version> rest = changed; !rest.empty();) {
    const uint8_t changes = group(rest.front());
    const auto end = std::ranges::upper_bound(rest, changes, {}, group);
    const auto alike = rest.first(std::min<size_t>(end - rest.begin(), kMaxBatchRows));
    rest = rest.subspan(alike.size());
    Batch rows{std::ssize(alike), std::vector<Column>(wanted_.size())};
    for (const Part& part : layout_.parts) {
      const bool finds =
          part.role == Role::kSurrogate || (part.role == Role::kVersion && keys_repeat);
      if (!finds && (WrittenBy(part) & changes) == 0) continue;
      ARROW_ASSIGN_OR_RAISE(rows.columns[part.column], ValuesOf(part, alike));
    }
    ARROW_RETURN_NOT_OK((changes & Version::kNew) != 0 ? table_.Insert(rows)
                                                       : table_.Update(std::move(rows)));
  }
  return Status::OK();
}

Result<Column> Window::Written(const Part& part, std::span<const Version> versions) const {
  const TypePtr& type = table_.TypeOf(part.column);
  const auto rows = std::ssize(versions);
  const auto pick = [&](const Column& from, auto row_of) {
    std::vector<Pick> picks(rows);
    for (int64_t i = 0; i < rows; ++i) {
      if ((versions[i].changes & WrittenBy(part)) != 0)
        picks[i] = {0, static_cast<uint32_t>(versions[i].*row_of)};
    }
    return PickValues(type, {from}, picks);
  };
  const auto times = [&](Time Version::* time) {
    std::vector<Time> all(rows, StartOf(context_.job));
    for (int64_t i = 0; i < rows && time != nullptr; ++i) all[i] = versions[i].*time;
    return TimeColumn(all, type);
  };
  switch (part.role) {
    case Role::kSurrogate:
      return pick(new_keys_, &Version::birth);
    case Role::kFrom:
      return times(&Version::from);
    case Role::kTo:
      return times(&Version::to);
    case Role::kInserted:
      return times(nullptr);
    case Role::kUpdated:
    case Role::kChanged:
      return times(&Version::stamp);
    case Role::kVersion:
    case Role::kCurrent:
    case Role::kInferred:
      break;
    default:
      return pick(given_.columns[part.column], part.on_change == Options::ON_CHANGE_PUNCH_THROUGH
                                                   ? &Version::punched_by
                                                   : &Version::filled_by);
  }
  if (part.role != Role::kVersion) {
    std::vector<bool> flags(rows);
    for (int64_t i = 0; i < rows; ++i)
      flags[i] = part.role == Role::kCurrent ? versions[i].current : versions[i].placeholder;
    return FlagColumn(flags, type);
  }
  ARROW_ASSIGN_OR_RAISE(const Column numbers,
                        MakeColumn<int64_t>(arrow::int64(), Validity(rows),
                                            [&](int64_t i) { return versions[i].number; }));
  return Cast(numbers, type);
}

Result<Column> Window::ValuesOf(const Part& part, std::span<const Version> versions) const {
  const TypePtr& type = table_.TypeOf(part.column);
  std::vector<RowId> kept;
  std::vector<Pick> picks(versions.size());
  for (uint32_t i = 0; i < versions.size(); ++i) {
    if ((versions[i].changes & WrittenBy(part)) != 0) {
      picks[i] = {0, i};
    } else if (versions[i].row != kNoRow) {
      picks[i] = {1, static_cast<uint32_t>(kept.size())};
      kept.push_back(versions[i].row);
    }
  }
  std::vector<Column> sources(1);
  ARROW_ASSIGN_OR_RAISE(sources[0], Written(part, versions));
  if (!kept.empty()) {
    ARROW_ASSIGN_OR_RAISE(sources.emplace_back(), stored_.Gather(part.column, type, kept));
  }
  return PickValues(type, sources, picks);
}

Batch Window::GivenKeys() const {
  ColumnSet keys(wanted_.size());
  MarkKeys(layout_.query.table_key, keys);
  return given_.Keep(keys);
}

Result<Batch> Window::Outcome() {
  Batch rows{input_.rows, std::vector<Column>(wanted_.size())};
  ColumnSet left_to_database = wanted_;
  for (const Part& part : layout_.parts) {
    left_to_database[part.column] = false;
    if (!wanted_[part.column] && part.role != Role::kSurrogate) continue;
    ARROW_ASSIGN_OR_RAISE(rows.columns[part.column], ValuesOf(part, outcomes_));
  }
  if (std::ranges::count(left_to_database, true) == 0) return rows;
  ARROW_ASSIGN_OR_RAISE(
      const Batch others,
      table_.FetchBySurrogate(rows.columns[layout_.parts.front().column], left_to_database));
  for (size_t column = 0; column < wanted_.size(); ++column) {
    if (left_to_database[column]) rows.columns[column] = others.columns[column];
  }
  return rows;
}

std::vector<RowId> Window::Found() const {
  std::vector<RowId> found(outcomes_.size());
  for (size_t row = 0; row < found.size(); ++row)
    found[row] = Missed(outcomes_[row]) ? kNoRow : MakeRowId(0, row);
  return found;
}

}  // namespace tenon::dimension
