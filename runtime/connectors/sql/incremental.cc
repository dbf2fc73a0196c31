#include "runtime/connectors/sql/incremental.h"

#include <arrow/array/array_base.h>
#include <arrow/type.h>
#include <re2/re2.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <optional>

#include "runtime/base/names.h"
#include "runtime/batch/gather.h"
#include "runtime/values/calendar.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "runtime/values/parse.h"
#include "runtime/values/types.h"
#include "tenon/v1/watermarks.pb.h"

namespace tenon::sql {
namespace {

constexpr int kPlaces = 6;
constexpr uint32_t kFormat = 1;

/// A row's value in the units of Watermark's floor. One that has none, or an infinite one, is never
/// past.
using Level = std::optional<Int128>;

Result<Int128> ParseOverlap(const std::string& text, Kind kind) {
  if (text.empty()) return 0;
  static const RE2 pattern(
      R"((\d+(?:\.\d+)?) *(?:(s)(?:ec(?:ond)?s?)?|(m)(?:in(?:ute)?s?)?|(h)(?:ours?)?|(d)(?:ays?)?)?)");
  constexpr int64_t kSeconds[] = {1, 60, 3600, kSecondsPerDay};
  std::string number;
  std::string units[4];
  const bool matches =
      RE2::FullMatch(text, pattern, &number, &units[0], &units[1], &units[2], &units[3]);
  const auto* unit = std::ranges::find_if_not(units, &std::string::empty);
  const std::optional<Int128> amount = ParseDecimal(number, 4 * kPlaces, kPlaces);
  if (!matches || !amount || (IsNumber(kind) && unit != std::end(units))) {
    return Status::Invalid("'overlap' is ", Quote(text), "; give ",
                           IsNumber(kind) ? "a number" : "a time such as 30s, 10m, 2h or 1d");
  }
  if (unit != std::end(units)) return *amount * kSeconds[unit - units];
  return *amount * (kind == Kind::kDate ? kSecondsPerDay : 1);
}

template <class T>
std::vector<Level> LevelsIn(const arrow::Array& column, int64_t unit) {
  const Values<T> values(column);
  std::vector<Level> levels(column.length());
  for (int64_t row = 0; row < column.length(); ++row) {
    const T value = values[row];
    const bool infinite =
        value == std::numeric_limits<T>::max() || value == std::numeric_limits<T>::min();
    if (column.IsValid(row) && !infinite) levels[row] = Int128{value} * unit;
  }
  return levels;
}

Result<std::vector<Level>> LevelsOf(const Column& column) {
  const Kind kind = KindOf(*column->type());
  if (kind == Kind::kNull) return std::vector<Level>(column->length());
  if (kind == Kind::kDate) return LevelsIn<int32_t>(*column, kMicrosPerDay);
  if (IsNumber(kind)) {
    ARROW_ASSIGN_OR_RAISE(
        const Column numbers,
        Cast(column, arrow::decimal128(kMaxDecimalDigits, kPlaces), OnBadValue::kNull));
    const Values<Int128> values(*numbers);
    std::vector<Level> levels(column->length());
    for (int64_t row = 0; row < column->length(); ++row) {
      if (numbers->IsValid(row)) levels[row] = values[row];
    }
    return levels;
  }
  ARROW_ASSIGN_OR_RAISE(
      const Column times,
      kind == Kind::kText ? Cast(column, arrow::timestamp(arrow::TimeUnit::MICRO, "UTC")) : column);
  return LevelsIn<int64_t>(*times, 1);
}

/// Hashes the text of the listed columns, which stays the same if a column's type is widened.
Result<std::vector<uint64_t>> HashesOf(const Batch& rows, const std::vector<int>& columns) {
  std::vector<uint64_t> hashes(rows.rows);
  for (const int column : columns) {
    ARROW_ASSIGN_OR_RAISE(const Column formatted, FormatColumn(rows.columns[column]));
    const Values<std::string_view> texts(*formatted);
    for (int64_t row = 0; row < rows.rows; ++row) {
      const bool null = formatted->IsNull(row);
      const std::string_view text = null ? "" : texts[row];
      hashes[row] = XXH3_64bits_withSeed(text.data(), text.size(), hashes[row] + (null ? 1 : 0));
    }
  }
  return hashes;
}

}  // namespace

/// Passes on the rows that the last watermark lacks, and makes the next.
class Increment::NewRows final : public Reader, private Output {
 public:
  NewRows(const Increment& increment, Context& context)
      : increment_(increment), context_(context), memory_(context.memory()) {}

  Status Start(const Open& open) {
    ARROW_ASSIGN_OR_RAISE(const std::string bytes, increment_.store_.Load(context_));
    if (!bytes.empty()) ARROW_RETURN_NOT_OK(Resume(bytes));
    for (int i = 0; i < increment_.schema_->num_fields(); ++i) all_columns_.push_back(i);
    next_floor_ = floor_;
    return open([&](const Database& database) {
             return floor_ ? increment_.Bound(database, *floor_) : "";
           })
        .Value(&rows_);
  }

  Result<bool> Read(Output& out) override {
    out_ = &out;
    ARROW_ASSIGN_OR_RAISE(const bool more, rows_->Read(*this));
    if (more) return true;
    rows_ = nullptr;
    ARROW_RETURN_NOT_OK(Save());
    return false;
  }

 private:
  Status Resume(const std::string& bytes) {
    if (!last_.ParseFromString(bytes) || last_.version() != kFormat) {
      return Status::IOError(
          "its watermark is damaged, or from a later release; upgrade tenon, or start afresh with "
          "'tenon reset'");
    }
    const auto refuse = [](const std::string& why) {
      return Status::Invalid(
          why, "; undo that, give the pipeline another 'name', or start afresh with 'tenon reset'");
    };
    if (last_.source() != increment_.source_) {
      return refuse("its watermark is of " + Quote(last_.source()) + ", and it now reads by " +
                    Quote(increment_.source_));
    }
    for (const std::string& name : last_.columns()) {
      const int column = last_columns_.emplace_back(increment_.schema_->GetFieldIndex(name));
      if (column < 0 && !last_.seen().empty())
        return refuse("column " + Quote(name) +
                      " is gone, and its watermark tells rows apart by it");
    }
    floor_ = ParseDecimal(last_.floor(), kMaxDecimalDigits, 0);
    met_.resize(last_.seen_size());
    return Status::OK();
  }

  /// Whether the last watermark has a row with this hash that no row has met yet.
  bool Meet(uint64_t hash) {
    const auto [first, end] = std::ranges::equal_range(last_.seen(), hash);
    if (first == end) return false;
    uint32_t& met = met_[first - last_.seen().begin()];
    return met++ < end - first;
  }

  Status Emit(int /*port*/, Batch batch) override {
    Result<std::vector<Level>> found = LevelsOf(batch.columns[increment_.column_]);
    ARROW_RETURN_NOT_OK(Prefix("'incremental'", found.status()));
    const std::vector<Level>& levels = *found;
    if (const Level top = std::ranges::max(levels))
      next_floor_ = std::max(next_floor_, Level(*top - increment_.overlap_));
    ARROW_RETURN_NOT_OK(Remember(batch, levels));
    if (!floor_ && last_.seen().empty()) return out_->Emit(std::move(batch));
    std::vector<uint64_t> hashes(batch.rows);
    if (!last_.seen().empty()) {
      ARROW_ASSIGN_OR_RAISE(hashes, HashesOf(batch, last_columns_));
    }
    std::vector<uint32_t> fresh;
    for (uint32_t row = 0; row < batch.rows; ++row) {
      if ((!levels[row] || levels[row] >= floor_) && !Meet(hashes[row])) fresh.push_back(row);
    }
    ARROW_ASSIGN_OR_RAISE(batch, Take(batch, fresh));
    return out_->Emit(std::move(batch));
  }

  Status Remember(const Batch& batch, const std::vector<Level>& levels) {
    std::vector<uint32_t> rows;
    for (uint32_t row = 0; row < batch.rows; ++row) {
      if (!levels[row] || levels[row] >= next_floor_) rows.push_back(row);
    }
    ARROW_ASSIGN_OR_RAISE(const Batch recent, Take(batch, rows));
    ARROW_ASSIGN_OR_RAISE(const auto hashes, HashesOf(recent, all_columns_));
    for (size_t i = 0; i < rows.size(); ++i) seen_.emplace_back(levels[rows[i]], hashes[i]);
    if (seen_.size() > 2 * seen_after_pruning_) Prune();
    memory_.Resize(static_cast<int64_t>(seen_.capacity() * sizeof(seen_.front())));
    return Status::OK();
  }

  void Prune() {
    std::erase_if(seen_, [&](const auto& row) { return row.first && row.first < next_floor_; });
    seen_after_pruning_ = seen_.size();
  }

  Status Save() {
    Prune();
    v1::Watermark next;
    next.set_version(kFormat);
    next.set_source(increment_.source_);
    char room[kMaxFormatted];
    if (next_floor_) next.set_floor(std::string(room, FormatDecimal(*next_floor_, 0, room)));
    for (const std::string& name : increment_.schema_->field_names()) next.add_columns(name);
    for (const auto& [level, hash] : seen_) next.add_seen(hash);
    std::ranges::sort(*next.mutable_seen());
    return increment_.store_.Save(next.SerializeAsString(), context_);
  }

  const Increment& increment_;
  Context& context_;
  Reservation memory_;
  std::unique_ptr<Reader> rows_;
  Output* out_ = nullptr;

  v1::Watermark last_;
  Level floor_;
  std::vector<int> last_columns_;
  std::vector<uint32_t> met_;

  Level next_floor_;
  std::vector<int> all_columns_;
  std::vector<std::pair<Level, uint64_t>> seen_;
  size_t seen_after_pruning_ = 0;
};

Result<Increment> Increment::Bind(const v1::ReadSql& options, const Table& table,
                                  const Binding& binding) {
  if (binding.streaming()) {
    return Status::Invalid(
        "a pipeline with read_changes reads its other sources whole each time it starts; drop "
        "'incremental'");
  }
  Increment increment;
  ARROW_ASSIGN_OR_RAISE(increment.store_, WatermarkStore::Of(binding.pipeline(), binding.name()));
  increment.schema_ = table.schema();
  ARROW_RETURN_NOT_OK(
      Prefix("'incremental'",
             FindColumn(*increment.schema_, options.incremental()).Value(&increment.column_)));
  const SqlColumn& column = increment.described_ = table.columns[increment.column_];
  increment.source_ = (options.table().empty() ? "" : options.table() + ".") + column.name;
  const Kind kind = KindOf(*column.type);
  if (!IsNumber(kind) && !IsTime(kind) && kind != Kind::kText && kind != Kind::kNull) {
    return Status::Invalid("the incremental column ", Quote(column.name), " is ",
                           TypeName(*column.type), "; choose a number, a date or a timestamp");
  }
  ARROW_ASSIGN_OR_RAISE(increment.overlap_, ParseOverlap(options.overlap(), kind));
  return increment;
}

// The bound is a little low, so that no rounding in the database can lose a row.
std::string Increment::Bound(const Database& database, Int128 floor) const {
  const Kind kind = KindOf(*described_.type);
  const Int128 whole = floor / kMicrosPerSecond - 1;
  char room[kMaxFormatted];
  std::string bound;
  if (IsNumber(kind)) {
    bound.assign(room, FormatDecimal(whole, 0, room));
  } else if (IsTime(kind) && whole > 0 && whole < kSecondsPerDay * 365 * 8000) {
    const std::string_view time(room, FormatTimestamp(static_cast<int64_t>(whole), 1, false, room));
    const bool by_day = kind == Kind::kDate || database.dialect() == Dialect::kSqlite;
    bound = "'" + std::string(by_day ? time.substr(0, time.find(' ')) : time) + "'";
  }
  // SQLite orders a text, whatever it holds, as a text.
  if (bound.empty() || !described_.searchable ||
      described_.native.find("text") != std::string::npos)
    return "";
  return database.Name(described_.name) + " >= " + bound + " OR " + database.IsNull(described_);
}

Result<std::unique_ptr<Reader>> Increment::Read(const Open& open, Context& context) const {
  auto rows = std::make_unique<NewRows>(*this, context);
  ARROW_RETURN_NOT_OK(rows->Start(open));
  return rows;
}

}  // namespace tenon::sql
