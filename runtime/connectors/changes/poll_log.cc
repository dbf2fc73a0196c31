// A REST endpoint as a log: each poll lists the whole table, and the engine finds what changed.

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <deque>
#include <thread>

#include "runtime/connectors/changes/json_events.h"
#include "runtime/connectors/http/pager.h"

namespace tenon {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// The table's kept rows are all that it needs to go on, so this is only a format's version.
constexpr const char* kPosition = "1";

constexpr uint64_t kUsualPollMs = 5000;
constexpr uint64_t kLongestPollMs = uint64_t{1} << 32;

/// Calls `use` with each record of the page that was fetched last. `place` names them in errors.
template <class Use>
Status ForEachRecord(const Pager& pager, RecordReader& records, std::string& place, Use use) {
  place = pager.place() + ": record ";
  for (int64_t number = 0;;) {
    const Result<bool> more = records.Next();
    if (!more.ValueOr(false)) return pager.Blame(more.status());
    for (size_t row = 0; row < records.size(); ++row) {
      ARROW_RETURN_NOT_OK(Redacted(use(records.TextOf(row), Origin{&place, ++number})));
    }
  }
}

Status SleepUntil(Clock::time_point time, const Context& context) {
  while (Clock::now() < time && !context.cancelled) {
    std::this_thread::sleep_until(std::min(time, Clock::now() + 50ms));
  }
  return context.CheckCancelled();
}

class PollLog final : public ChangeLog {
 public:
  PollLog(const LogRequest& request, std::vector<JsonEvents> events)
      : sources_(request.tables), events_(std::move(events)), due_(sources_.size()) {}

  // A listing cannot be resumed, so it goes in one read, whatever its size.
  Result<LogProgress> Read(const Limits& limits, const Take& take, Context& context) override {
    // Until each table has been listed, they take their turns in order.
    const auto first_due = caught_up() ? std::ranges::min(due_) : due_[listed_];
    ARROW_RETURN_NOT_OK(SleepUntil(std::min(first_due, limits.deadline), context));
    place_ = 0;
    for (size_t table = caught_up() ? 0 : listed_; table <= listed_ && table < due_.size();
         ++table) {
      if (Clock::now() < due_[table]) continue;
      const v1::ReadChanges& options = LogSource::Of(sources_[table]).options();
      ARROW_ASSIGN_OR_RAISE(const bool listed, List(options, events_[table], take, context));
      if (listed && table == listed_) ++listed_;
      const uint64_t pause = options.has_poll_ms() ? options.poll_ms() : kUsualPollMs;
      const uint64_t longest = listed ? kLongestPollMs : kUsualPollMs;
      due_[table] = Clock::now() + std::chrono::milliseconds(std::min(pause, longest));
    }
    return LogProgress{.position = kPosition, .caught_up = caught_up()};
  }

  Status Acknowledge(const std::string& /*position*/, Context& /*context*/) override {
    return Status::OK();
  }

 private:
  bool caught_up() const { return listed_ == sources_.size(); }

  /// Gives false if the server is down. Once it has given a page, the rest are waited for.
  Result<bool> List(const v1::ReadChanges& options, JsonEvents& events, const Take& take,
                    Context& context) {
    ARROW_ASSIGN_OR_RAISE(Pager pager, Pager::Make(Endpoint::Of(options), context));
    std::string place;
    while (!pager.done()) {
      const auto records = pager.Fetch({});
      if (!records.ok()) {
        if (!IsUnreachable(records.status())) return records.status();
        const std::string& message = records.status().message();
        context.warnings.try_emplace(
            "down", message.substr(0, message.rfind(';')) + "; waiting for the server");
        if (pager.pages() == 0) return false;
        continue;
      }
      if (pager.pages() == 1) events.Add(Event::kBeginListing, "{}", {&place, 0}, place_);
      ARROW_RETURN_NOT_OK(
          ForEachRecord(pager, **records, place, [&](std::string_view record, Origin origin) {
            events.Add(Event::kInsert, record, origin, place_);
            return events.full() ? events.Flush(take, context) : Status::OK();
          }));
      if (pager.done()) events.Add(Event::kEndListing, "{}", {&place, 0}, place_);
      ARROW_RETURN_NOT_OK(Redacted(events.Flush(take, context)));
    }
    return true;
  }

  const std::vector<const ChangeSource*> sources_;
  std::vector<JsonEvents> events_;
  std::vector<Clock::time_point> due_;

  /// How many of the tables have had their first listing.
  size_t listed_ = 0;
  int64_t place_ = 0;
};

Result<v1::Discovery> Discover(const v1::ReadChanges& options, bool /*survey*/, Context& context,
                               std::string& log_id) {
  if (options.has_poll_ms() && options.poll_ms() == 0) {
    return Status::Invalid("'poll_ms' is 0; give the time between polls, such as 5000");
  }
  log_id = "poll " + std::to_string(XXH3_64bits(options.url().data(), options.url().size()));
  ARROW_ASSIGN_OR_RAISE(JsonSample sample, JsonSample::Make(options, context));
  ARROW_ASSIGN_OR_RAISE(Pager pager, Pager::Make(Endpoint::Of(options), context));
  std::deque<std::string> places;
  std::vector<std::string> doubts;
  while (!pager.done() && sample.bytes() < kLiveSampleBytes) {
    ARROW_ASSIGN_OR_RAISE(const auto records, pager.Fetch({}));
    int64_t rows = 0;
    ARROW_RETURN_NOT_OK(ForEachRecord(
        pager, *records, places.emplace_back(), [&](std::string_view record, Origin origin) {
          ++rows;
          return sample.Add({.op = JsonChange::Op::kPlain, .after = record}, origin);
        }));
    if (pager.pages() == 1) doubts = pager.Doubts(rows);
  }
  if (!sample.has_columns()) {
    return Status::Invalid("the server gave no records, so the columns are unknown; check 'url' ",
                           "and 'records', or declare them in 'columns'");
  }
  Result<v1::Discovery> discovery = sample.Finish(false, /*live=*/true);
  if (!discovery.ok()) return Redacted(discovery.status());
  discovery->mutable_warnings()->Add(doubts.begin(), doubts.end());
  return discovery;
}

Result<std::unique_ptr<ChangeLog>> Open(const LogRequest& request, Context& /*context*/) {
  if (!request.position.empty() && request.position != kPosition) return UnknownPosition();
  ARROW_ASSIGN_OR_RAISE(std::vector<JsonEvents> events, JsonEvents::ForTables(request));
  return std::make_unique<PollLog>(request, std::move(events));
}

}  // namespace

const LogKind kPollLog = {Discover, Open, nullptr};

}  // namespace tenon
