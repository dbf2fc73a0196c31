// A REST endpoint as a log: each poll lists the whole table, and the engine finds what changed.

#include <arrow/type.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <set>
#include <sstream>
#include <thread>
#include <utility>

#include "runtime/connectors/changes/json_sample.h"
#include "runtime/connectors/http/pager.h"

namespace tenon {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kPositionVersion = 2;

/// A poll reads the pages this often at most.
constexpr int kMostPasses = 3;

/// A position names no more of the rejected records than this.
constexpr size_t kMostSavedRejects = 1000;

constexpr uint64_t kUsualPollMs = 5000;
constexpr uint64_t kLongestPollMs = uint64_t{1} << 32;

/// How often a poll that is under way is looked at.
constexpr auto kLookInterval = 5ms;

constexpr const char* kRemedy = "mend the endpoint, check 'records', or read the .rejected output";

uint64_t DigestOf(std::string_view text, uint64_t seed = 0) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

/// What a poll needs to know of the one before. The engine has the rows.
struct LastPoll {
  bool had_records = false;

  /// The sum of the keys' digests in its last pass over the pages; 0 if unknown.
  uint64_t keys = 0;

  /// The digests of the records that it rejected.
  std::set<uint64_t> rejected;
};

/// Gives one for each table.
Result<std::vector<LastPoll>> ParsePosition(const std::string& position, size_t tables) {
  std::vector<LastPoll> polls(tables, {.had_records = !position.empty()});
  if (position.empty() || position == "1") return polls;
  std::istringstream text(position);
  int version = 0;
  text >> version;
  for (LastPoll& poll : polls) {
    size_t count = 0;
    text >> poll.had_records >> poll.keys >> count;
    for (uint64_t digest = 0; count-- > 0 && text >> digest;) poll.rejected.insert(digest);
  }
  if (!text || version != kPositionVersion) return UnknownPosition();
  return polls;
}

std::string PositionOf(const std::vector<LastPoll>& polls) {
  std::ostringstream text;
  text << kPositionVersion;
  for (const LastPoll& poll : polls) {
    size_t count = std::min(poll.rejected.size(), kMostSavedRejects);
    text << ' ' << poll.had_records << ' ' << poll.keys << ' ' << count;
    for (auto digest = poll.rejected.begin(); count-- > 0; ++digest) text << ' ' << *digest;
  }
  return text.str();
}

struct Page {
  Origin OriginOf(size_t record) const {
    return {&place, static_cast<int64_t>(record) + 1, kRemedy, records[record]};
  }

  std::string place;
  std::vector<std::string> records;
  int64_t bytes = 0;

  /// As in LastPoll.
  uint64_t keys = 0;
};

Result<Page> FetchPage(Pager& pager, const std::vector<std::string>& key) {
  ARROW_ASSIGN_OR_RAISE(const auto records, pager.Fetch(key));
  Page page{.place = pager.place() + ": record "};
  while (true) {
    const Result<bool> more = records->Next();
    ARROW_RETURN_NOT_OK(pager.Blame(more.status()));
    if (!*more) return page;
    for (size_t row = 0; row < records->size(); ++row) {
      page.bytes += sizeof(std::string) + page.records.emplace_back(records->TextOf(row)).size();
      uint64_t digest = 0;
      for (size_t part = 0; part < key.size(); ++part) {
        digest = DigestOf(records->Cells(part)[row].text(), digest);
      }
      page.keys += digest;
    }
  }
}

/// Fetches one listing on a thread of its own, so that a slow server does not hold up other logs.
/// A server that is down is waited for.
///
/// A row that shifts to a page that has been read is missed. So the listing has all that any pass
/// over the pages gives, and they are read until a pass has the same keys as the one before.
class Poll {
 public:
  Poll(const LogSource& source, uint64_t last_keys, JobContext& job)
      : context_{.job = job, .cancelled = stopped_},
        most_bytes_(job.resources.memory.limit() / 16),
        keys_(last_keys),
        thread_([this, endpoint = Endpoint::Of(source.options()), key = KeyOf(source)] {
          const Status outcome = FetchAll(endpoint, key);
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

  /// As in LastPoll, once Next has given nothing.
  uint64_t keys() const { return keys_; }

 private:
  static std::vector<std::string> KeyOf(const LogSource& source) {
    std::vector<std::string> names;
    for (const int column : source.table().primary_key) {
      names.push_back(source.table().columns->field(column)->name());
    }
    return names;
  }

  template <class Change>
  void Update(Change change) {
    const std::scoped_lock lock(mutex_);
    change();
    changed_.notify_all();
  }

  void Warn(Context& context) const {
    if (!trouble_.empty()) context.warnings.try_emplace("down", trouble_);
  }

  Status FetchAll(const Endpoint& endpoint, const std::vector<std::string>& key) {
    for (int pass = 0; pass < kMostPasses; ++pass) {
      const uint64_t last_keys = std::exchange(keys_, 0);
      ARROW_ASSIGN_OR_RAISE(Pager pager, Pager::Make(endpoint, context_));
      ARROW_RETURN_NOT_OK(FetchPages(pager, key));
      if (pager.pages() == 1 || keys_ == last_keys) break;
    }
    return Status::OK();
  }

  Status FetchPages(Pager& pager, const std::vector<std::string>& key) {
    while (!pager.done()) {
      Result<Page> page = FetchPage(pager, key);
      std::unique_lock lock(mutex_);
      if (page.ok()) {
        keys_ += page->keys;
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
  uint64_t keys_;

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
  PollLog(const LogRequest& request, std::vector<JsonEvents> events, std::vector<LastPoll> last)
      : sources_(request.tables),
        last_(std::move(last)),
        events_(std::move(events)),
        due_(sources_.size()),
        polls_(sources_.size()) {}

  Result<LogProgress> Read(const Limits& limits, const Takers& take, Context& context) override {
    const bool first = !caught_up();
    place_ = 0;
    while (true) {
      ARROW_RETURN_NOT_OK(context.CheckCancelled());
      Clock::time_point wake = std::min(limits.deadline, Clock::now() + 50ms);
      // Until each table has been listed, they take their turns in order.
      for (size_t table = caught_up() ? 0 : listed_; table <= listed_ && table < due_.size();
           ++table) {
        ARROW_RETURN_NOT_OK(Advance(table, take.events, context));
        wake = std::min(wake, polls_[table] ? Clock::now() + kLookInterval : due_[table]);
      }
      if (place_ > 0 || Clock::now() >= limits.deadline) break;
      std::this_thread::sleep_until(wake);
    }
    return LogProgress{.position = PositionOf(last_),
                       .places = place_,
                       .snapshot = first,
                       .caught_up = caught_up()};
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
    if (!poll && Clock::now() >= due_[table]) {
      poll = std::make_unique<Poll>(LogSource::Of(sources_[table]), last_[table].keys, context.job);
    }
    if (!poll || !poll->Ready(context)) return Status::OK();
    ARROW_RETURN_NOT_OK(Redacted(List(table, take, context)));
    poll = nullptr;
    if (table == listed_) ++listed_;
    const uint64_t pause = options.has_poll_ms() ? options.poll_ms() : kUsualPollMs;
    due_[table] = Clock::now() + std::chrono::milliseconds(std::min(pause, kLongestPollMs));
    return Status::OK();
  }

  /// A listing cannot be resumed, so it goes in one read, whatever its size.
  Status List(size_t table, const Take& take, Context& context) {
    LastPoll now;
    const Take give = [&](int index, Events events) {
      // Each poll lists a bad record again.
      std::erase_if(events.unread, [&](const Events::Unread& unread) {
        const uint64_t digest = DigestOf(unread.text);
        return !now.rejected.insert(digest).second || last_[table].rejected.contains(digest);
      });
      for (Events::Unread& unread : events.unread) {
        for (std::string* text : {&unread.position, &unread.text, &unread.error}) {
          *text = Access::Redact(std::move(*text));
        }
      }
      events.locate = [plain = std::move(events.locate)](uint32_t row) {
        return Access::Redact(plain(row));
      };
      return take(index, std::move(events));
    };
    JsonEvents& events = events_[table];
    const std::string listing = "the end of the listing, after record ";
    Origin end{&listing, 0, kRemedy, "{}"};
    events.Add(Event::kBeginListing, "{}", end, place_++);
    while (true) {
      ARROW_ASSIGN_OR_RAISE(const std::optional<Page> page, polls_[table]->Next(context));
      if (!page) break;
      for (size_t i = 0; i < page->records.size(); ++i) {
        now.had_records = true;
        ++end.number;
        events.Add(Event::kInsert, page->records[i], page->OriginOf(i), place_++);
        if (events.full()) ARROW_RETURN_NOT_OK(events.Flush(give, context));
      }
      ARROW_RETURN_NOT_OK(events.Flush(give, context));
    }
    if (!now.had_records && last_[table].had_records &&
        !LogSource::Of(sources_[table]).options().allow_empty()) {
      return Status::IOError("the server lists no records, though it had some, so every row would ",
                             "be deleted; check the server and the access that 'headers' give, ",
                             "or set 'allow_empty: true' if that is right");
    }
    events.Add(Event::kEndListing, "{}", end, place_++);
    ARROW_RETURN_NOT_OK(events.Flush(give, context));
    now.keys = polls_[table]->keys();
    last_[table] = std::move(now);
    return Status::OK();
  }

  const std::vector<const ChangeSource*> sources_;
  std::vector<LastPoll> last_;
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
    ARROW_ASSIGN_OR_RAISE(page, FetchPage(pager, {}));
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
  ARROW_ASSIGN_OR_RAISE(auto last, ParsePosition(request.position, request.tables.size()));
  ARROW_ASSIGN_OR_RAISE(std::vector<JsonEvents> events, JsonEvents::ForTables(request));
  return std::make_unique<PollLog>(request, std::move(events), std::move(last));
}

}  // namespace

const LogKind kPollLog = {.discover = Discover, .open = Open, .lists = true};

}  // namespace tenon
