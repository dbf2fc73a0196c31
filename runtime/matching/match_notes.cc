#include "runtime/matching/match_notes.h"

#include <arrow/array/array_base.h>
#include <arrow/type.h>

#include <algorithm>
#include <atomic>
#include <cwchar>
#include <deque>
#include <mutex>
#include <ranges>
#include <utility>

#include "runtime/base/access.h"
#include "runtime/base/utf8.h"
#include "runtime/matching/key_counter.h"
#include "runtime/matching/twins.h"
#include "runtime/values/types.h"
#include "tenon/v1/matches.pb.h"

namespace tenon {
namespace {

using matching::KeyCounter;
using matching::Padding;
using matching::Respelt;
using Rows = std::vector<uint32_t>;
using HotKeys = google::protobuf::RepeatedPtrField<v1::MatchReport::HotKey>;

constexpr int kKeysShown = 5;

/// A partition holds a miss's twin only by chance, so each tries this many, however many there are.
constexpr size_t kMissesRespelt = 32;
constexpr size_t kFewestRespelt = 4;

/// Misses may share a key, so more are looked at than are kept.
constexpr size_t kTriesForEachMiss = 4;
constexpr int kBatchesSearched = 16;
constexpr int kMostStrays = 256;

/// The first task samples this many keys of a side. Later ones take ever fewer, so that a job of
/// many short tasks pays little more than one of a few.
constexpr int kKeysSampled = 1024;
constexpr int kFewestCounted = 64;
constexpr int64_t kStreamedRowsSearched = 32768;
constexpr int64_t kKeysForPadding = 32;
constexpr int64_t kLongestChainWalked = 1024;

/// Gives the place of the first kNoRow from `from` on, or else the end.
size_t NextMiss(std::span<const RowId> found, size_t from) {
  // The C library searches many at a time.
  static_assert(sizeof(wchar_t) == sizeof(RowId));
  const auto* all = reinterpret_cast<const wchar_t*>(found.data());
  const wchar_t* miss = std::wmemchr(all + from, kNoRow, found.size() - from);
  return miss == nullptr ? found.size() : miss - all;
}

constexpr SharedKey<std::atomic<bool>> kSampled{Lifetime::kRun};

Batch KeysOnly(const KeySpec& key, const Batch& batch) {
  Batch keys{batch.rows, std::vector<Column>(batch.columns.size())};
  for (const KeyColumn& part : key) keys.columns[part.column] = batch.columns[part.column];
  return keys;
}

/// Gives up to `count` rows from all over a store.
std::vector<RowId> SampleRows(const RowStore& rows, int64_t count) {
  std::vector<RowId> ids(std::clamp<int64_t>(count, 0, rows.rows()));
  const auto size = std::ssize(ids);
  for (int64_t i = 0; i < size; ++i) ids[i] = rows.At(i * rows.rows() / size);
  return ids;
}

/// Requires some `ids`.
Result<Batch> GatherKeys(const KeySpec& key, const RowStore& rows, std::span<const RowId> ids) {
  const std::vector<Column>& columns = rows.batches().front().columns;
  Batch keys{std::ssize(ids), std::vector<Column>(columns.size())};
  for (const KeyColumn& part : key) {
    ARROW_ASSIGN_OR_RAISE(keys.columns[part.column],
                          rows.Gather(part.column, columns[part.column]->type(), ids));
  }
  return keys;
}

Result<std::vector<std::string>> PackRows(const KeySpec& key, const RowStore& rows,
                                          std::span<const RowId> ids) {
  if (ids.empty()) return std::vector<std::string>();
  ARROW_ASSIGN_OR_RAISE(const Batch keys, GatherKeys(key, rows, ids));
  return matching::PackKeys(key, keys);
}

Result<std::vector<Padding>> LearnPadding(const KeySpec& key, const RowStore& rows) {
  ARROW_ASSIGN_OR_RAISE(const auto keys, PackRows(key, rows, SampleRows(rows, kKeysForPadding)));
  std::vector<Padding> paddings(key.size());
  for (const std::string& packed : keys) {
    const std::vector<std::string> values = matching::UnpackKey(packed);
    for (size_t i = 0; i < values.size(); ++i) paddings[i].Learn(values[i]);
  }
  return paddings;
}

/// For a table in which no key is frequent, but some repeat.
Result<KeyCounter::Count> CountRepeated(const MatchSide& side, const JoinTable& table) {
  const Batch row =
      table.rows().batches()[BatchOf(table.repeated())].Slice(RowOf(table.repeated()), 1);
  ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(side.key, row));
  std::vector<RowId> found;
  table.Find(keys, found);
  KeyCounter::Count count{DescribeKey(side.key, side.schema, row, 0)};
  for (RowId id = found[0]; id != kNoRow && !count.estimated; id = table.Next(id)) {
    count.estimated = ++count.rows == kLongestChainWalked;
  }
  return count;
}

void AddHotKeys(const std::vector<KeyCounter::Count>& counts, HotKeys& keys) {
  for (const KeyCounter::Count& count : counts) {
    if (!IsUtf8(count.key)) continue;
    v1::MatchReport::HotKey& key = *keys.Add();
    key.set_key(Access::Redact(count.key));
    key.set_rows(count.rows);
    key.set_estimated(count.estimated);
  }
}

}  // namespace

class MatchNotes::Impl {
 public:
  /// What is noted of one port.
  struct Port {
    KeyCounter counter;
    bool known = false;
    bool has_text = false;
    v1::MatchSample::Side sample;

    /// The misses since the last table was searched, and how many batches were looked through.
    std::vector<uint64_t> missed_hashes;
    int batches_searched = 0;

    size_t misses_wanted() const {
      return (has_text ? kMissesRespelt : kKeysShown) - missed_hashes.size();
    }
  };

  Port& PortOf(const MatchSide& side) {
    while (std::ssize(ports) <= side.port) ports.push_back({NewCounter()});
    Port& port = ports[side.port];
    if (std::exchange(port.known, true)) return port;
    for (const KeyColumn& part : side.key) {
      const arrow::Field& field = *side.schema.field(part.column);
      v1::MatchSample::Column& column = *port.sample.add_columns();
      column.set_name(field.name());
      column.set_as_text(matching::ComparesAsText(part, side.schema));
      column.set_is_text(KindOf(*field.type()) == Kind::kText);
      if (part.ignored) column.set_ignored(*part.ignored);
      port.has_text = port.has_text || column.as_text();
    }
    const std::scoped_lock lock(mutex);
    while (counts.sides_size() <= side.port) counts.add_sides();
    counts.mutable_sides(side.port)->set_name(side.name);
    return port;
  }

  /// Gives true to the first task of the transform on this worker that asks about `port`.
  bool FirstOnWorker(int port) const {
    const std::string name = std::to_string(node) + "." + std::to_string(port);
    return !shared.Get(kSampled, name)->exchange(true);
  }

  /// `alone` says that no other task samples the same side.
  int Share(bool alone) const { return alone ? kKeysSampled : kKeysSampled / (task + 1); }

  KeyCounter NewCounter(bool alone = false) const {
    return KeyCounter(std::max(Share(alone), kFewestCounted));
  }

  int64_t KeysWanted(const Port& port, bool alone = false) const {
    return port.has_text ? Share(alone) - port.sample.keys_size() : 0;
  }

  static void Offer(Result<std::vector<std::string>> keys, Port& port) {
    if (!keys.ok()) return;
    for (std::string& key : *keys) port.sample.add_keys(std::move(key));
  }

  /// Gives true if no earlier miss had the row's key.
  static bool NoteMiss(const MatchSide& side, const Batch& batch, int64_t row, Port& port) {
    const KeySpec& shown = side.shown != nullptr ? *side.shown : side.key;
    const uint64_t hash = matching::HashKey(side.key.empty() ? shown : side.key, batch, row);
    if (std::ranges::count(port.missed_hashes, hash) > 0) return false;
    port.missed_hashes.push_back(hash);
    if (port.sample.unmatched_keys_size() < kKeysShown) {
      const std::string key = DescribeKey(shown, side.schema, batch, row);
      if (IsUtf8(key)) port.sample.add_unmatched_keys(Access::Redact(key));
    }
    return true;
  }

  void AddStray(int port, matching::Stray found, int other_port) {
    v1::MatchSample::Side& sample = ports[port].sample;
    const int most = found.twin.empty() ? kMostStrays : 2 * kMostStrays;
    if (found.key.empty() || sample.strays_size() >= most) return;
    if (const std::string both = found.key + found.twin; Access::Redact(both) != both) return;
    v1::MatchSample::Stray& stray = *sample.add_strays();
    stray.set_key(std::move(found.key));
    stray.set_twin(std::move(found.twin));
    stray.set_other_port(other_port);
  }

  void AddStrays(int port, std::vector<matching::Stray> strays, int other_port) {
    for (matching::Stray& stray : strays) AddStray(port, std::move(stray), other_port);
  }

  Result<Respelt> RespellMisses(std::span<const Padding> paddings, int64_t most) const {
    ARROW_ASSIGN_OR_RAISE(const Batch all, Concatenate(streamed.misses));
    return Respelt::Of({streamed.port, "", *streamed.schema, streamed.key},
                       all.Slice(0, std::min(most, all.rows)), paddings);
  }

  /// Seeks other spellings of the streamed misses in a held side.
  Status SeekHeld(const MatchSide& side, const JoinTable& table, bool spread) {
    if (streamed.misses.empty()) return Status::OK();
    const size_t most = std::max(kMissesRespelt / (spread ? task + 1 : 1), kFewestRespelt);
    ARROW_ASSIGN_OR_RAISE(const auto paddings, LearnPadding(side.key, table.rows()));
    ARROW_ASSIGN_OR_RAISE(const Respelt respelt, RespellMisses(paddings, most));
    ARROW_ASSIGN_OR_RAISE(auto strays, respelt.Seek(table));
    AddStrays(streamed.port, std::move(strays), side.port);
    return Status::OK();
  }

  Status SeekRemote(const MatchSide& side, const Fetch& fetch) {
    const std::vector<Padding> paddings(side.key.size(), Padding::Guess());
    ARROW_ASSIGN_OR_RAISE(const Respelt respelt, RespellMisses(paddings, kMissesRespelt));
    if (respelt.rows().rows == 0) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const JoinTable table, fetch(respelt.rows()));
    ARROW_ASSIGN_OR_RAISE(auto strays, respelt.Seek(table));
    AddStrays(streamed.port, std::move(strays), side.port);
    return Status::OK();
  }

  /// Seeks other spellings of some held rows among the first streamed ones.
  Status SeekStreamed(const MatchSide& side, const RowStore& rows, std::span<const RowId> ids) {
    if (ids.empty() || streamed.first.empty()) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const auto paddings,
                          LearnPadding(streamed.key, RowStore({streamed.first.front()})));
    ARROW_ASSIGN_OR_RAISE(const Batch keys, GatherKeys(side.key, rows, ids));
    ARROW_ASSIGN_OR_RAISE(const Respelt respelt, Respelt::Of(side, keys, paddings));
    if (respelt.rows().rows == 0) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(auto strays, respelt.Seek(streamed.key, streamed.first));
    AddStrays(side.port, std::move(strays), streamed.port);
    return Status::OK();
  }

  /// Streamed rows that come after a search meet other held rows, so the sample starts afresh.
  void Stream(const MatchSide& side) {
    if (streamed.schema != nullptr && !streamed.sought) return;
    streamed = {.port = side.port, .schema = &side.schema, .key = side.key};
    for (Port& port : ports) {
      port.missed_hashes.clear();
      port.batches_searched = 0;
    }
  }

  SharedObjects& shared;
  const uint32_t node;
  const uint32_t task;
  const bool hide_keys;

  std::deque<Port> ports{};

  /// What is kept of the streamed side, if it has text keys, until the held sides are searched.
  struct {
    int port = 0;
    const arrow::Schema* schema = nullptr;
    KeySpec key;
    std::vector<Batch> misses;
    std::vector<Batch> first;
    int64_t first_rows = 0;
    bool sought = false;
  } streamed{};

  /// Rows of the table in hand that nothing found.
  std::vector<RowId> held_misses{};

  mutable std::mutex mutex{};
  v1::MatchSample counts{};
};

MatchNotes::MatchNotes(SharedObjects& shared, uint32_t node, uint32_t task, bool hide_keys)
    : impl_(new Impl{shared, node, task, hide_keys}) {}

MatchNotes::~MatchNotes() = default;

void MatchNotes::Streamed(const MatchSide& side, const Batch& batch, std::span<const RowId> found,
                          int64_t unmatched) {
  Saw(side, batch);
  Checked(side, batch.rows, unmatched);
  if (unmatched > 0) Missed(side, batch, found);
}

void MatchNotes::Saw(const MatchSide& side, const Batch& batch) {
  if (impl_->hide_keys) return;
  Impl::Port& port = impl_->PortOf(side);
  port.counter.Add(side.key, side.schema, batch);
  if (!port.has_text) return;
  impl_->Stream(side);
  if (const int64_t wanted = std::min(impl_->KeysWanted(port), batch.rows); wanted > 0) {
    Impl::Offer(matching::PackKeys(side.key, batch.Slice(0, wanted)), port);
  }
  // The first input's misses matter most, so if it is held they are sought among these rows.
  auto& streamed = impl_->streamed;
  const int64_t room = kStreamedRowsSearched / (impl_->task + 1) - streamed.first_rows;
  if (side.port == 0 || room <= 0 || streamed.first.size() == kKeysSampled) return;
  streamed.first.push_back(KeysOnly(side.key, batch).Slice(0, std::min(room, batch.rows)));
  streamed.first_rows += batch.rows;
}

void MatchNotes::Checked(const MatchSide& side, int64_t rows, int64_t unmatched) {
  impl_->PortOf(side);
  const std::scoped_lock lock(impl_->mutex);
  v1::MatchSample::Side& counts = *impl_->counts.mutable_sides(side.port);
  counts.set_checked_rows(counts.checked_rows() + rows);
  counts.set_unmatched_rows(counts.unmatched_rows() + unmatched);
}

void MatchNotes::Unchecked(const MatchSide& side) {
  impl_->PortOf(side);
  const std::scoped_lock lock(impl_->mutex);
  impl_->counts.mutable_sides(side.port)->set_partial(true);
}

void MatchNotes::Matched(int64_t combinations) {
  const std::scoped_lock lock(impl_->mutex);
  impl_->counts.set_matches(impl_->counts.matches() + combinations);
}

void MatchNotes::Missed(const MatchSide& side, const Batch& batch, std::span<const RowId> found) {
  if (impl_->hide_keys || (side.shown != nullptr ? *side.shown : side.key).empty()) return;
  Impl::Port& port = impl_->PortOf(side);
  if (port.misses_wanted() == 0) return;
  if (batch.rows > kKeysSampled && port.batches_searched++ >= kBatchesSearched) return;
  Rows rows;
  size_t tries = kTriesForEachMiss * kMissesRespelt;
  for (size_t row = NextMiss(found, 0); row < found.size() && port.misses_wanted() > 0 && tries > 0;
       row = NextMiss(found, row + 1), --tries) {
    if (Impl::NoteMiss(side, batch, static_cast<int64_t>(row), port)) rows.push_back(row);
  }
  if (rows.empty() || !port.has_text) return;
  Result<Batch> taken = Take(KeysOnly(side.key, batch), rows);
  if (taken.ok()) impl_->streamed.misses.push_back(*std::move(taken));
}

void MatchNotes::MissedHeld(const MatchSide& side, const RowStore& rows,
                            std::span<const RowId> ids) {
  if (impl_->hide_keys || side.key.empty()) return;
  Impl::Port& port = impl_->PortOf(side);
  std::vector<RowId> kept;
  for (const RowId id : ids.first(std::min(ids.size(), port.misses_wanted()))) {
    const bool is_new = Impl::NoteMiss(side, rows.batches()[BatchOf(id)], RowOf(id), port);
    if (is_new && port.has_text) kept.push_back(id);
  }
  impl_->held_misses.insert(impl_->held_misses.end(), kept.begin(), kept.end());
  for (std::string& key : PackRows(side.key, rows, kept).ValueOr(std::vector<std::string>())) {
    // Only a transform with two inputs checks the one that it holds.
    impl_->AddStray(side.port, {std::move(key)}, 1 - side.port);
  }
}

int64_t MatchNotes::CheckHeld(const MatchSide& side, const RowStore& rows, const Marks& matched) {
  std::vector<RowId> ids;
  for (int64_t at = matched.Find(false, 0); at < rows.rows() && ids.size() < kMissesRespelt;
       at = matched.Find(false, at + 1)) {
    ids.push_back(rows.At(at));
  }
  const int64_t unmatched = rows.rows() - matched.Count();
  Checked(side, rows.rows(), unmatched);
  MissedHeld(side, rows, ids);
  return unmatched;
}

void MatchNotes::Held(const MatchSide& side, const JoinTable& table, bool spread) {
  Impl::Port& port = impl_->PortOf(side);
  if (impl_->hide_keys || side.key.empty()) return;
  const bool repeats = table.repeated() != kNoRow;
  const bool samples = (repeats || port.has_text) && (!spread || impl_->FirstOnWorker(side.port));
  if (samples) {
    const std::vector<RowId> ids = SampleRows(table.rows(), impl_->KeysWanted(port, spread));
    Impl::Offer(PackRows(side.key, table.rows(), ids), port);
  }
  if (samples && repeats) {
    KeyCounter counter = impl_->NewCounter(spread);
    for (const Batch& batch : table.rows().batches()) counter.Add(side.key, side.schema, batch);
    std::vector<KeyCounter::Count> counts = counter.Hottest();
    if (counts.empty()) {
      if (auto count = CountRepeated(side, table); count.ok()) counts.push_back(*std::move(count));
    }
    AddHotKeys(counts,
               spread ? *port.sample.mutable_held_keys() : *port.sample.mutable_streamed_keys());
  }

  if (!port.has_text) return;
  impl_->streamed.sought = true;
  static_cast<void>(impl_->SeekHeld(side, table, spread));
  // Which rows of a shared table are misses is not known, so any will do.
  std::vector<RowId> ids = std::exchange(impl_->held_misses, {});
  if (spread && !impl_->streamed.misses.empty() && !impl_->streamed.first.empty()) {
    ids = SampleRows(table.rows(), kMissesRespelt);
  }
  static_cast<void>(impl_->SeekStreamed(side, table.rows(), ids));
}

void MatchNotes::Remote(const MatchSide& side, const Fetch& fetch) {
  impl_->PortOf(side);
  if (impl_->streamed.misses.empty() || !impl_->FirstOnWorker(side.port)) return;
  static_cast<void>(impl_->SeekRemote(side, fetch));
}

bool MatchNotes::Counts(v1::MatchSample& counts) const {
  const std::scoped_lock lock(impl_->mutex);
  counts = impl_->counts;
  return !counts.sides().empty();
}

void MatchNotes::AddSamples(v1::MatchSample& counts) {
  for (int i = 0; i < counts.sides_size(); ++i) {
    Impl::Port& port = impl_->ports[i];
    AddHotKeys(port.counter.Hottest(), *port.sample.mutable_streamed_keys());
    port.sample.MergeFrom(counts.sides(i));
    *counts.mutable_sides(i) = std::move(port.sample);
  }
}

}  // namespace tenon
