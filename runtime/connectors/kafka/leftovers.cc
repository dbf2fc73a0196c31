#include "runtime/connectors/kafka/leftovers.h"

#include <arrow/type.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <ranges>
#include <thread>
#include <utility>

#include "runtime/sort/sorter.h"
#include "runtime/values/columns.h"

namespace tenon::kafka {
namespace {

using Ranges = std::vector<TopicReader::Range>;

constexpr std::chrono::milliseconds kWait{50};

/// How the header starts for all streams of a pipeline. The first part is the format's version.
std::string OwnerOf(const Delivery& delivery) { return "1:" + delivery.owner + ":"; }

bool HasMessages(const TopicReader::Range& range) { return range.first < range.end; }

/// As TopicReader::Ranges, but a missing topic has none.
Result<std::optional<Ranges>> RangesOf(TopicReader& topic, Context& context) {
  ARROW_ASSIGN_OR_RAISE(const std::optional<int> count, topic.client().CountPartitions(context));
  if (!count) return std::nullopt;
  if (*count == 0) return Ranges();
  return topic.Ranges(context);
}

}  // namespace

std::string StreamHeaderOf(const Delivery& delivery) {
  return OwnerOf(delivery) + delivery.stream_id;
}

Result<bool> MayHaveMessages(TopicReader& topic, Context& context) {
  ARROW_ASSIGN_OR_RAISE(const std::optional<Ranges> ranges, RangesOf(topic, context));
  return !ranges || std::ranges::any_of(*ranges, HasMessages);
}

Leftovers::Leftovers(const Delivery& whole, Context& context)
    : own_header_(StreamHeaderOf(whole)),
      owner_(OwnerOf(whole)),
      context_(context),
      by_key_(MakeSorter({{0}}, context)) {}

Status Leftovers::Read(TopicReader& topic) {
  std::optional<Ranges> ranges;
  while (true) {
    ARROW_ASSIGN_OR_RAISE(ranges, RangesOf(topic, context_));
    if (ranges) break;
    std::this_thread::sleep_for(kWait);
  }
  const Ranges held = std::move(ranges).value_or(Ranges());
  for (int i = 0; i < std::ssize(held); ++i) {
    if (HasMessages(held[i])) ARROW_RETURN_NOT_OK(topic.Start(i, RD_KAFKA_OFFSET_BEGINNING));
  }
  while (topic.reading()) {
    ARROW_RETURN_NOT_OK(context_.CheckCancelled());
    ARROW_ASSIGN_OR_RAISE(const auto message, topic.Next(kWait.count(), context_));
    if (!message) continue;
    if (message->key) {
      const std::string_view writer = topic.Header(kStreamHeader).value_or("");
      ARROW_RETURN_NOT_OK(Add(*message->key, message->partition,
                              !message->value              ? kGone
                              : writer == own_header_      ? kPresent
                              : writer.starts_with(owner_) ? kEarlier
                                                           : kForeign));
    }
    if (message->at_end || message->offset + 1 >= held[message->partition].end) {
      topic.Stop(message->partition);
    }
  }
  return Status::OK();
}

Status Leftovers::Keep(std::string_view key) { return Add(key, 0, kPresent); }

Status Leftovers::Add(std::string_view key, int partition, Standing standing) {
  bytes_ += std::ssize(keys_.emplace_back(key));
  facts_.push_back(int64_t{partition} * kStandings + standing);
  return bytes_ < kBatchBytes && std::ssize(keys_) < kDefaultBatchRows ? Status::OK() : Flush();
}

Status Leftovers::Flush() {
  if (keys_.empty()) return Status::OK();
  Batch rows{std::ssize(keys_)};
  ARROW_ASSIGN_OR_RAISE(
      rows.columns.emplace_back(),
      MakeTextColumn(arrow::binary(), Validity(rows.rows),
                     [&](int64_t row, std::string& text) { text += keys_[row]; }));
  ARROW_ASSIGN_OR_RAISE(rows.columns.emplace_back(),
                        MakeColumn<int64_t>(arrow::int64(), Validity(rows.rows),
                                            [&](int64_t row) { return facts_[row]; }));
  keys_.clear();
  facts_.clear();
  bytes_ = 0;
  OutputTo none([](const Batch& /*sorted*/) { return Status::UnknownError("a sort ended early"); });
  return by_key_->Push(std::move(rows), none);
}

Result<int64_t> Leftovers::ForEach(const Take& take) {
  ARROW_RETURN_NOT_OK(Flush());
  int64_t foreign = 0;
  std::string key;
  std::map<int, Standing> last;
  const auto has = [&](Standing standing) {
    return std::ranges::count(std::views::values(last), standing) > 0;
  };
  const auto end_key = [&] {
    if (has(kPresent)) return Status::OK();
    if (has(kForeign)) ++foreign;
    for (const auto& [partition, standing] : last) {
      if (standing == kEarlier) ARROW_RETURN_NOT_OK(take(key, partition));
    }
    return Status::OK();
  };
  OutputTo follow([&](const Batch& sorted) {
    const Values<std::string_view> keys(*sorted.columns[0]);
    const Values<int64_t> facts(*sorted.columns[1]);
    for (int64_t row = 0; row < sorted.rows; ++row) {
      if (keys[row] != key) {
        ARROW_RETURN_NOT_OK(end_key());
        key = keys[row];
        last.clear();
      }
      last[static_cast<int>(facts[row] / kStandings)] =
          static_cast<Standing>(facts[row] % kStandings);
    }
    return context_.CheckCancelled();
  });
  ARROW_RETURN_NOT_OK(by_key_->Finish(follow));
  ARROW_RETURN_NOT_OK(end_key());
  return foreign;
}

}  // namespace tenon::kafka
