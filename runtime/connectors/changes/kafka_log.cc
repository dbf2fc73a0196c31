// A Kafka topic of JSON messages as a log. Each partition keeps its own order.

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <thread>

#include "runtime/base/names.h"
#include "runtime/connectors/changes/json_sample.h"
#include "runtime/connectors/changes/kafka_pairing.h"
#include "runtime/connectors/changes/kafka_position.h"

namespace tenon {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using kafka::TopicReader;
using Message = TopicReader::Message;
using Op = JsonChange::Op;

constexpr auto kLongestWait = 50ms;
constexpr size_t kSplitBytes = 256 << 10;

/// How often it looks at the topic's id, and for partitions that were added.
constexpr auto kRecount = 5s;

/// A job that was at a partition's end this lately is taken to be ahead of compaction.
constexpr int64_t kGraceMs = 60'000;

int64_t NowMs() {
  return std::chrono::duration_cast<std::chrono::milliseconds>(
             std::chrono::system_clock::now().time_since_epoch())
      .count();
}

uint64_t DigestOf(const Message& message, int64_t written_at) {
  uint64_t digest = written_at;
  for (const std::string_view part : {message.key.value_or(""), message.value.value_or("")}) {
    digest = XXH3_64bits_withSeed(part.data(), part.size(), digest);
  }
  return digest;
}

int64_t SizeOf(const Message& message) {
  if (message.at_end) return 0;
  return 1 + std::ssize(message.key.value_or("")) + std::ssize(message.value.value_or(""));
}

class KafkaLog final : public ChangeLog {
 public:
  KafkaLog(const LogRequest& request, std::unique_ptr<TopicReader> reader, TopicPosition position)
      : topic_(std::move(reader)),
        reader_(*topic_),
        decoder_(topic_->client().topic_name()),
        position_(std::move(position)),
        in_snapshot_(request.position.empty() && request.has_right_side) {}

  Result<LogProgress> Read(const Limits& limits, const Takers& take, Context& context) override {
    const bool was_caught_up = caught_up_;
    ARROW_ASSIGN_OR_RAISE(until_, TopicPosition::Parse(limits.until));
    ARROW_RETURN_NOT_OK(partitions_.empty() ? Start(context) : Recount(context));
    if (partitions_.empty()) {
      std::this_thread::sleep_for(kLongestWait);
      return LogProgress{.position = position_.Text()};
    }
    const bool snapshot = in_snapshot_;
    ARROW_RETURN_NOT_OK(StartPartitions());
    place_ = 0;
    int64_t bytes = 0;
    const auto goes_on = [&] {
      if (snapshot) return in_snapshot_;
      return reader_.midway() ||
             (bytes < limits.bytes && caught_up_ == was_caught_up && reader_.reading());
    };
    while (goes_on()) {
      ARROW_RETURN_NOT_OK(context.CheckCancelled());
      const auto left =
          snapshot ? kLongestWait
                   : std::chrono::ceil<std::chrono::milliseconds>(limits.deadline - Clock::now());
      const auto wait = static_cast<int>(std::clamp(left, 0ms, kLongestWait).count());
      ARROW_ASSIGN_OR_RAISE(const std::optional<Message> message, reader_.Next(wait, context));
      if (!message && wait == 0) break;
      if (!message) continue;
      bytes += SizeOf(*message);
      ARROW_RETURN_NOT_OK(Handle(*message));
      if (split_.size() >= kSplitBytes && !reader_.midway()) ARROW_RETURN_NOT_OK(EndSplit(take));
    }
    ARROW_RETURN_NOT_OK(EndSplit(take));
    ARROW_RETURN_NOT_OK(topic_->client().Poll(0, context));
    LogProgress progress{.position = position_.Text(),
                         .places = place_,
                         .snapshot = snapshot,
                         .caught_up = caught_up_,
                         .full = snapshot || bytes >= limits.bytes};
    MeasureLag(progress);
    return progress;
  }

  Status Acknowledge(const std::string& /*position*/, Context& /*context*/) override {
    return Status::OK();
  }

  Result<Bearing> BearingTo(const std::string& position) const override {
    ARROW_ASSIGN_OR_RAISE(const TopicPosition other, TopicPosition::Parse(position));
    ARROW_RETURN_NOT_OK(CheckId(other.id));
    Bearing bearing = Bearing::kAt;
    for (size_t i = 0; i < std::max(position_.partitions.size(), other.partitions.size()); ++i) {
      if (NextIn(position_, i) > NextIn(other, i)) return Bearing::kPast;
      if (NextIn(position_, i) < NextIn(other, i)) bearing = Bearing::kBefore;
    }
    return bearing;
  }

 private:
  /// What only this run knows of a partition.
  struct Partition {
    /// What it held when the log was opened.
    TopicReader::Range held;

    /// Whether the last message of an earlier run is being read again, to compare it.
    bool checking = false;

    /// Whether this run began the stream or has been at its end; and whether it is there now.
    bool was_abreast = false;
    bool at_end = false;

    /// Where the split has its last message, and when that was written.
    std::optional<size_t> in_split;
    int64_t written_at = 0;
  };

  static int64_t NextIn(const TopicPosition& position, size_t partition) {
    return partition < position.partitions.size() ? position.partitions[partition].next : 0;
  }

  int64_t BoundOf(size_t partition) const {
    return until_.partitions.empty() ? kNoEnd : NextIn(until_, partition);
  }

  Status MadeAnew(const std::string& sign) const {
    return topic_->client().Error(
        "it is not the topic that the checkpoint has read, but was made "
        "anew or cut back (" +
        sign + "); to read it as it is now, run with --resnapshot");
  }

  Status CheckId(const std::string& id) const {
    const bool differs = !id.empty() && !position_.id.empty() && id != position_.id;
    return differs ? MadeAnew("it has another id") : Status::OK();
  }

  Status LearnId() {
    const std::string id = topic_->client().TopicId();
    ARROW_RETURN_NOT_OK(CheckId(id));
    if (!id.empty()) position_.id = id;
    return Status::OK();
  }

  /// Does nothing if a broker does not answer now.
  Status Start(Context& context) {
    ARROW_ASSIGN_OR_RAISE(const auto ranges, topic_->Ranges(context));
    if (!ranges) return Status::OK();
    ARROW_RETURN_NOT_OK(LearnId());
    if (ranges->size() < position_.partitions.size()) return MadeAnew("it has fewer partitions");
    // On a later run, a new partition is read from offset 0, so that any loss shows.
    const bool fresh = position_.partitions.empty();
    position_.partitions.resize(ranges->size());
    for (int i = 0; i < std::ssize(*ranges); ++i) {
      TopicPosition::Partition& saved = position_.partitions[i];
      const TopicReader::Range held = (*ranges)[i];
      if (fresh) saved = {.next = held.first, .history = held.end};
      if (saved.next < held.first || saved.next > held.end) return topic_->Lost(i, saved.next);
      if (saved.history == TopicPosition::kUnknown) saved.history = held.end;
      const bool unknown = saved.abreast_at == TopicPosition::kUnknown;
      if (unknown) saved.abreast_at = NowMs();
      partitions_.push_back(
          {.held = held, .checking = saved.last >= held.first, .was_abreast = unknown});
    }
    counted_at_ = Clock::now();
    return Status::OK();
  }

  /// The snapshot events at the partitions' starts are read first, in a pass of their own.
  Status StartPartitions() {
    for (int i = 0; i < std::ssize(partitions_); ++i) {
      const TopicPosition::Partition& saved = position_.partitions[i];
      if (reader_.reading(i) || saved.next >= BoundOf(i)) continue;
      if (in_snapshot_ && saved.next >= partitions_[i].held.end) continue;
      ARROW_RETURN_NOT_OK(reader_.Start(i, partitions_[i].checking ? saved.last : saved.next));
    }
    NoteCaughtUp();
    return EndPassIfDone();
  }

  Status EndPassIfDone() {
    if (reader_.reading() || !std::exchange(in_snapshot_, false)) return Status::OK();
    return StartPartitions();
  }

  bool HasReadAll(size_t i) const {
    return position_.partitions[i].next >= partitions_[i].held.end && !partitions_[i].checking;
  }

  void NoteCaughtUp() {
    if (caught_up_ || in_snapshot_) return;
    caught_up_ = true;
    for (size_t i = 0; i < partitions_.size(); ++i) caught_up_ = caught_up_ && HasReadAll(i);
  }

  Status Recount(Context& context) {
    if (Clock::now() < counted_at_ + kRecount) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const auto count, topic_->client().CountPartitions(context));
    counted_at_ = Clock::now();
    const int partitions = count.value_or(0);
    if (partitions == 0) return Status::OK();
    ARROW_RETURN_NOT_OK(LearnId());
    compaction_.reset();
    for (size_t i = 0; i < partitions_.size(); ++i) {
      if (partitions_[i].at_end) position_.partitions[i].abreast_at = NowMs();
    }
    while (std::ssize(partitions_) < partitions) {
      partitions_.push_back({.was_abreast = true});
      position_.partitions.push_back({.abreast_at = NowMs()});
    }
    return Status::OK();
  }

  Status Handle(const Message& message) {
    const int i = message.partition;
    Partition& partition = partitions_[i];
    TopicPosition::Partition& saved = position_.partitions[i];
    if (std::exchange(partition.checking, false) && !message.at_end &&
        message.offset == saved.last && DigestOf(message, message.written_at) != saved.digest) {
      return MadeAnew("partition " + std::to_string(i) + " has another message at offset " +
                      std::to_string(saved.last));
    }
    if (message.offset > saved.next) {
      ARROW_RETURN_NOT_OK(CheckGap(message));
      saved.next = std::min(message.offset, BoundOf(i));
    }
    partition.at_end = message.at_end;
    bool ends = saved.next >= BoundOf(i);
    if (message.at_end) {
      partition.was_abreast = true;
      saved.abreast_at = NowMs();
      ends = ends || in_snapshot_;
    } else if (in_snapshot_ && !IsOfSnapshot(message)) {
      ends = true;
    } else if (!ends && message.offset == saved.next) {
      Keep(message);
      ends = ++saved.next >= BoundOf(i);
    }
    if (HasReadAll(i)) NoteCaughtUp();
    if (!ends && !(in_snapshot_ && HasReadAll(i))) return Status::OK();
    reader_.Stop(i);
    return EndPassIfDone();
  }

  /// The offsets before this message have none. Transactions leave such gaps, and so does
  /// compaction: it removes a key's earlier messages, and after a time its tombstone too.
  Status CheckGap(const Message& message) {
    const Partition& partition = partitions_[message.partition];
    TopicPosition::Partition& saved = position_.partitions[message.partition];
    const bool single = message.offset == saved.next + 1;
    if (single && position_.transactional) return Status::OK();
    const int64_t away_ms = NowMs() - saved.abreast_at;
    const bool lately = partition.was_abreast && away_ms < kGraceMs;
    // Compaction spares a partition's latest messages.
    const bool was_last = message.at_end || message.offset == partition.held.end;
    if (!(lately && partition.at_end)) {
      if (!compaction_) compaction_ = topic_->client().AskCompaction();
      if (compaction_->compacts && !lately && away_ms > compaction_->tombstones_ms) {
        return Compacted(message, *compaction_);
      }
      if (compaction_->compacts && saved.next >= saved.history && !(single && was_last)) {
        saved.doubted = std::max(topic_->KnownEnd(message.partition), partition.held.end);
      }
    }
    position_.transactional = position_.transactional || (single && was_last);
    return Status::OK();
  }

  Status Compacted(const Message& message, const kafka::Client::Compaction& compaction) const {
    return topic_->client().Error(
        "partition " + std::to_string(message.partition) + " has no messages from offset " +
        std::to_string(position_.partitions[message.partition].next) + " to " +
        std::to_string(message.offset - 1) + ", and the job is further behind than " +
        (compaction.known ? "the topic's" : "the usual") + " delete.retention.ms of " +
        std::to_string(compaction.tombstones_ms) + ", so compaction may have removed deletes; " +
        (compaction.known ? "raise that" : "let the user describe the topic's configs") +
        ", and run with --resnapshot");
  }

  /// A message that cannot be read is left for its split.
  bool IsOfSnapshot(const Message& message) {
    const Op op = decoder_.Value(message).op;
    return op == Op::kSnapshot || op == Op::kUnreadable;
  }

  void Keep(const Message& message) {
    Partition& partition = partitions_[message.partition];
    const TopicPosition::Partition& saved = position_.partitions[message.partition];
    const MessageHead head{.place = std::exchange(place_, place_ + JsonEvents::kPlacesPerChange),
                           .deleted = partition.in_split ? MessageHead::kInSplit : saved.deleted,
                           .doubted = static_cast<int16_t>(message.offset < saved.doubted),
                           .half = static_cast<int16_t>(reader_.gave_half())};
    partition.in_split = split_.size();
    partition.written_at = message.written_at;
    AppendMessage(message, head, split_);
    mean_bytes_ += (static_cast<double>(SizeOf(message)) - mean_bytes_) / ++messages_;
  }

  Status EndSplit(const Takers& take) {
    for (size_t i = 0; i < partitions_.size(); ++i) {
      const std::optional<size_t> start = std::exchange(partitions_[i].in_split, std::nullopt);
      if (!start) continue;
      std::string_view rest = std::string_view(split_).substr(*start);
      MessageHead head;
      const Message last = TakeMessage(rest, head);
      const int64_t written_at = partitions_[i].written_at;
      TopicPosition::Partition& saved = position_.partitions[i];
      saved.deleted = MessageDecoder::DeletedKey(last, decoder_.Value(last));
      saved.last = last.offset;
      saved.digest = DigestOf(last, written_at);
      if (written_at <= NowMs()) saved.abreast_at = std::max(saved.abreast_at, written_at);
    }
    return split_.empty() ? Status::OK() : take.split(std::exchange(split_, {}));
  }

  /// Unread messages are taken to be of the usual size, and as old as the last that was read.
  void MeasureLag(LogProgress& progress) const {
    for (int i = 0; i < std::ssize(partitions_); ++i) {
      const Partition& partition = partitions_[i];
      const int64_t unread =
          std::max(topic_->KnownEnd(i), partition.held.end) - position_.partitions[i].next;
      if (unread <= 0) continue;
      progress.lag_bytes += static_cast<int64_t>(static_cast<double>(unread) * mean_bytes_);
      if (partition.at_end || partition.written_at <= 0) continue;
      progress.lag =
          std::max(progress.lag, std::chrono::milliseconds(NowMs() - partition.written_at));
    }
  }

  const std::unique_ptr<TopicReader> topic_;
  PairingReader reader_;
  MessageDecoder decoder_;
  TopicPosition position_;
  TopicPosition until_;

  /// Empty until a broker has answered.
  std::vector<Partition> partitions_;
  std::optional<kafka::Client::Compaction> compaction_;
  Clock::time_point counted_at_;
  bool caught_up_ = false;

  bool in_snapshot_;
  std::string split_;
  int64_t place_ = 0;
  double messages_ = 0;
  double mean_bytes_ = 0;
};

/// Starts to read each partition that holds anything, and gives the ranges.
Result<std::vector<TopicReader::Range>> StartSample(TopicReader& reader, Context& context) {
  for (const auto deadline = Clock::now() + kafka::kPatience; Clock::now() < deadline;) {
    ARROW_ASSIGN_OR_RAISE(auto ranges, reader.Ranges(context));
    for (int i = 0; ranges && i < std::ssize(*ranges); ++i) {
      if ((*ranges)[i].first >= (*ranges)[i].end) continue;
      ARROW_RETURN_NOT_OK(reader.Start(i, (*ranges)[i].first));
    }
    if (ranges) return *std::move(ranges);
    std::this_thread::sleep_for(kLongestWait);
  }
  return reader.client().NoAnswer();
}

Result<v1::Discovery> Discover(const v1::ReadChanges& options, bool /*survey*/, Context& context,
                               std::string& log_id) {
  log_id = "kafka " + options.topic() + " " + options.connection();
  ARROW_ASSIGN_OR_RAISE(JsonSample sample, JsonSample::Make(options, context));
  ARROW_ASSIGN_OR_RAISE(const auto reader,
                        TopicReader::Open(context.job, options.connection(), options.topic()));
  ARROW_ASSIGN_OR_RAISE(const auto ranges, StartSample(*reader, context));
  MessageDecoder decoder(options.topic());
  for (auto heard_at = Clock::now(); reader->reading() && sample.bytes() < kLiveSampleBytes;) {
    ARROW_RETURN_NOT_OK(context.CheckCancelled());
    ARROW_ASSIGN_OR_RAISE(const auto message, reader->Next(kLongestWait.count(), context));
    if (!message && Clock::now() > heard_at + kafka::kPatience) {
      return reader->client().NoAnswer();
    }
    if (!message) continue;
    heard_at = Clock::now();
    if (!message->at_end) {
      ARROW_RETURN_NOT_OK(sample.Add(decoder.Value(*message), decoder.OriginOf(*message)));
    }
    if (message->at_end || message->offset + 1 >= ranges[message->partition].end) {
      reader->Stop(message->partition);
    }
  }
  if (sample.has_columns()) return sample.Finish(false, /*live=*/true);
  ARROW_RETURN_NOT_OK(sample.first_fault());
  return Status::Invalid("topic ", Quote(options.topic()), " has no row",
                         options.table().empty() ? "" : " of table " + Quote(options.table()),
                         " yet, so its columns are unknown; declare them in 'columns'");
}

Result<std::unique_ptr<ChangeLog>> Open(const LogRequest& request, Context& context) {
  const v1::ReadChanges& options = LogSource::Of(request.tables.front()).options();
  ARROW_ASSIGN_OR_RAISE(auto reader,
                        TopicReader::Open(context.job, options.connection(), options.topic()));
  ARROW_ASSIGN_OR_RAISE(TopicPosition position, TopicPosition::Parse(request.position));
  return std::make_unique<KafkaLog>(request, std::move(reader), std::move(position));
}

}  // namespace

const LogKind kKafkaLog = {Discover, Open, OpenMessageParser, nullptr};

}  // namespace tenon
