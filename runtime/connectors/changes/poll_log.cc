// A REST endpoint as a log: each poll lists the whole table, and the engine finds what changed.

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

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

/// How often a poll that is under way is looked at.
constexpr auto kLookInterval = 5ms;

constexpr const char* kRemedy = "mend the endpoint, or check 'records'";

struct Page {
  Origin OriginOf(size_t record) const {
    return {&place, static_cast<int64_t>(record) + 1, kRemedy};
  }

  std::string place;
  std::vector<std::string> records;
  int64_t bytes = 0;
};

Result<Page> FetchPage(Pager& pager) {
  ARROW_ASSIGN_OR_RAISE(const auto records, pager.Fetch({}));
  Page page{.place = pager.place() + ": record "};
  while (true) {
    const Result<bool> more = records->Next();
    ARROW_RETURN_NOT_OK(pager.Blame(more.status()));
    if (!*more) return page;
    for (size_t row = 0; row < records->size(); ++row) {
      page.bytes += sizeof(std::string) + page.records.emplace_back(records->TextOf(row)).size();
    }
  }
}

/// Fetches one listing on a thread of its own, so that a slow server does not hold up other logs.
/// A server that is down is waited for.
class Poll {
 public:
  Poll(const v1::ReadChanges& options, JobContext& job)
      : context_{.job = job, .cancelled = stopped_},
        most_bytes_(job.resources.memory.limit() / 16),
        thread_([this, endpoint = Endpoint::Of(options)] {
          const Status outcome = FetchAll(endpoint);
          Update([&] { outcome_ = outcome; });
        }) {}

  ~Poll() {
    Update([&] { stopped_ = true; });
  }

  /// Whether it has ended, or holds as much as it may.
  bool Ready(Context& context) {
    const std::scoped_lock lock(mutex_);
    Warn(context);
    return outcome_.has_value() || bytes_ >= most_bytes_;
  }

  /// Waits for the next page. Gives nothing after the last.
  Result<std::optional<Page>> Next(Context& context) {
    std::unique_lock lock(mutex_);
    while (pages_.empty() && !outcome_) {
      ARROW_RETURN_NOT_OK(context.CheckCancelled());
      changed_.wait_for(lock, 50ms);
      Warn(context);
    }
    ARROW_RETURN_NOT_OK(outcome_.value_or(Status::OK()));
    if (pages_.empty()) return std::nullopt;
    Page page = std::move(pages_.front());
    pages_.pop_front();
    bytes_ -= page.bytes;
    changed_.notify_all();
    return page;
  }

 private:
  template <class Change>
  void Update(Change change) {
    const std::scoped_lock lock(mutex_);
    change();
    changed_.notify_all();
  }

  void Warn(Context& context) const {
    if (!trouble_.empty()) context.warnings.try_emplace("down", trouble_);
  }

  Status FetchAll(const Endpoint& endpoint) {
    ARROW_ASSIGN_OR_RAISE(Pager pager, Pager::Make(endpoint, context_));
    while (!pager.done()) {
      Result<Page> page = FetchPage(pager);
      std::unique_lock lock(mutex_);
      if (page.ok()) {
        bytes_ += pages_.emplace_back(*std::move(page)).bytes;
      } else if (IsUnreachable(page.status())) {
        const std::string& message = page.status().message();
        trouble_ = message.substr(0, message.rfind(';')) + "; waiting for the server";
      } else {
        return page.status();
      }
      changed_.notify_all();
      changed_.wait(lock, [&] { return stopped_ || pages_.empty() || bytes_ < most_bytes_; });
      ARROW_RETURN_NOT_OK(context_.CheckCancelled());
    }
    return Status::OK();
  }

  std::atomic<bool> stopped_ = false;
  const Context context_;
  const int64_t most_bytes_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Page> pages_;
  int64_t bytes_ = 0;
  std::string trouble_;
  std::optional<Status> outcome_;

  std::jthread thread_;
};

class PollLog final : public ChangeLog {
 public:
  PollLog(const LogRequest& request, std::vector<JsonEvents> events)
      : sources_(request.tables),
        events_(std::move(events)),
        due_(sources_.size()),
        polls_(sources_.size()) {}

  Result<LogProgress> Read(const Limits& limits, const Take& take, Context& context) override {
    place_ = 0;
    while (true) {
      ARROW_RETURN_NOT_OK(context.CheckCancelled());
      Clock::time_point wake = std::min(limits.deadline, Clock::now() + 50ms);
      // Until each table has been listed, they take their turns in order.
      for (size_t table = caught_up() ? 0 : listed_; table <= listed_ && table < due_.size();
           ++table) {
        ARROW_RETURN_NOT_OK(Advance(table, take, context));
        wake = std::min(wake, polls_[table] ? Clock::now() + kLookInterval : due_[table]);
      }
      if (place_ > 0 || Clock::now() >= limits.deadline) break;
      std::this_thread::sleep_until(wake);
    }
    return LogProgress{.position = kPosition, .caught_up = caught_up()};
  }

  Status Acknowledge(const std::string& /*position*/, Context& /*context*/) override {
    return Status::OK();
  }

 private:
  bool caught_up() const { return listed_ == sources_.size(); }

  /// Starts a table's poll if it is due, and takes it if it is ready.
  Status Advance(size_t table, const Take& take, Context& context) {
    const v1::ReadChanges& options = LogSource::Of(sources_[table]).options();
    std::unique_ptr<Poll>& poll = polls_[table];
    if (!poll && Clock::now() >= due_[table]) poll = std::make_unique<Poll>(options, context.job);
    if (!poll || !poll->Ready(context)) return Status::OK();
    ARROW_RETURN_NOT_OK(Redacted(List(*poll, events_[table], take, context)));
    poll = nullptr;
    if (table == listed_) ++listed_;
    const uint64_t pause = options.has_poll_ms() ? options.poll_ms() : kUsualPollMs;
    due_[table] = Clock::now() + std::chrono::milliseconds(std::min(pause, kLongestPollMs));
    return Status::OK();
  }

  /// A listing cannot be resumed, so it goes in one read, whatever its size.
  Status List(Poll& poll, JsonEvents& events, const Take& take, Context& context) {
    const Page none;
    events.Add(Event::kBeginListing, "{}", none.OriginOf(0), place_);
    while (true) {
      ARROW_ASSIGN_OR_RAISE(const std::optional<Page> page, poll.Next(context));
      if (!page) break;
      for (size_t i = 0; i < page->records.size(); ++i) {
        events.Add(Event::kInsert, page->records[i], page->OriginOf(i), place_);
        if (events.full()) ARROW_RETURN_NOT_OK(events.Flush(take, context));
      }
      ARROW_RETURN_NOT_OK(events.Flush(take, context));
    }
    events.Add(Event::kEndListing, "{}", none.OriginOf(0), place_);
    return events.Flush(take, context);
  }

  const std::vector<const ChangeSource*> sources_;
  std::vector<JsonEvents> events_;
  std::vector<Clock::time_point> due_;
  std::vector<std::unique_ptr<Poll>> polls_;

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
  std::deque<Page> pages;
  std::vector<std::string> doubts;
  while (!pager.done() && sample.bytes() < kLiveSampleBytes) {
    Page& page = pages.emplace_back();
    ARROW_ASSIGN_OR_RAISE(page, FetchPage(pager));
    for (size_t i = 0; i < page.records.size(); ++i) {
      const JsonChange row{.op = JsonChange::Op::kPlain, .after = page.records[i]};
      ARROW_RETURN_NOT_OK(Redacted(sample.Add(row, page.OriginOf(i))));
    }
    if (pager.pages() == 1) doubts = pager.Doubts(std::ssize(page.records));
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
