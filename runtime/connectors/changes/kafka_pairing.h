#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "runtime/connectors/changes/kafka_messages.h"

namespace tenon {

/// Reads partitions so that the two halves of a change of key come one after the other.
///
/// Debezium sends a delete under the old key and a create under the new one, each with a header
/// that says so. The create may leave values out, and is often in another partition. So a half
/// holds up its partition until the other is at the front of its own, or is not to be had.
class PairingReader {
 public:
  using Message = kafka::TopicReader::Message;

  explicit PairingReader(kafka::TopicReader& reader)
      : reader_(reader), decoder_(reader.client().topic_name()) {}

  /// These are as in TopicReader.
  Status Start(int partition, int64_t offset);
  void Stop(int partition);
  bool reading() const { return !partitions_.empty(); }
  bool reading(int partition) const { return partitions_.contains(partition); }
  Result<std::optional<Message>> Next(int wait_ms, Context& context);

  /// Whether the next message belongs with the last. It comes at once.
  bool midway() const { return !ready_.empty(); }

  /// Whether the last message was a half.
  bool gave_half() const { return given_.is_half(); }

 private:
  struct Held {
    /// Its key and value point nowhere until it is given.
    Message message;
    std::string key;
    std::string value;

    /// kDelete or kCreate for a half, and kNothing for a tombstone or an end.
    JsonChange::Op op = JsonChange::Op::kPlain;
    std::string source;
    std::chrono::steady_clock::time_point since;

    bool is_half() const { return op == JsonChange::Op::kDelete || op == JsonChange::Op::kCreate; }
  };

  struct Backlog {
    std::deque<Held> held;
    size_t bytes = 0;
    bool at_end = false;

    /// Where to go on from, if it was stopped for holding too much.
    std::optional<int64_t> paused_at;

    /// The place of the first message after the front that is about a row, or else the size.
    size_t Follower() const;
  };

  void Hold(const Message& message, bool has_header);

  /// Makes ready what can go next, if anything.
  Status Release();
  Status Ready(int partition, size_t count);

  kafka::TopicReader& reader_;
  MessageDecoder decoder_;
  const std::chrono::system_clock::time_point opened_at_ = std::chrono::system_clock::now();
  std::map<int, Backlog> partitions_;
  size_t held_ = 0;
  std::deque<Held> ready_;
  Held given_;
};

}  // namespace tenon
