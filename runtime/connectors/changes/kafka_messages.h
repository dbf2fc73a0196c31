#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>

#include "runtime/connectors/changes/json_events.h"
#include "runtime/connectors/kafka/topic_reader.h"

namespace tenon {

/// Turns the messages of a topic into changes. A result lasts until the next call.
class MessageDecoder {
 public:
  using Message = kafka::TopicReader::Message;

  explicit MessageDecoder(std::string topic) : topic_(std::move(topic)) {}

  Origin OriginOf(const Message& message);
  const JsonChange& Value(const Message& message);

  /// Gives a message's key as a JSON object, or nothing. A bare value stands for a primary key of
  /// one column.
  std::string_view Key(const Message& message, const ChangeSource::Table& table);

  /// What MessageHead::deleted is for the message after this one, whose value is `change`.
  static uint64_t DeletedKey(const Message& message, const JsonChange& change);

 private:
  const JsonChange& Decode(std::string_view text);

  const std::string topic_;
  const std::unique_ptr<DebeziumDecoder> decoder_ = DebeziumDecoder::Make();
  std::deque<std::string> places_;
  std::string padded_;
};

/// In a split, this comes before each message's key and value.
struct MessageHead {
  /// Values of `deleted`; any other is the digest of a key.
  static constexpr uint64_t kNoDelete = 0;
  static constexpr uint64_t kUnknownKey = 1;
  static constexpr uint64_t kInSplit = 2;

  int64_t offset = 0;
  int64_t place = 0;

  /// The key of the partition's message before, if that was a delete event, which Debezium follows
  /// with a tombstone.
  uint64_t deleted = kInSplit;
  int32_t partition = 0;

  /// Negative if it has none.
  int32_t key_size = 0;
  int32_t value_size = 0;

  /// Whether compaction may have removed earlier messages of its key that were not read.
  int16_t doubted = 0;
  int16_t half = 0;
};

/// Fills in what the head says of the message itself.
void AppendMessage(const kafka::TopicReader::Message& message, MessageHead head,
                   std::string& split);
kafka::TopicReader::Message TakeMessage(std::string_view& split, MessageHead& head);

Result<std::unique_ptr<SplitParser>> OpenMessageParser(const LogRequest& request, Context& context);

}  // namespace tenon
