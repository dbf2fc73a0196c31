#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/connectors/kafka/client.h"

namespace tenon::kafka {

/// Reads partitions from given offsets. It joins no group, and commits nothing to the brokers.
class TopicReader {
 public:
  static Result<std::unique_ptr<TopicReader>> Open(const JobContext& job,
                                                   const std::string& connection,
                                                   const std::string& topic);

  explicit TopicReader(std::unique_ptr<Client> client);
  TopicReader(const TopicReader&) = delete;
  TopicReader& operator=(const TopicReader&) = delete;
  ~TopicReader();

  Client& client() const { return *client_; }

  /// The offsets that a partition holds, without `end`.
  struct Range {
    int64_t first = 0;
    int64_t end = 0;
  };

  /// By partition; nothing if a broker does not answer now. A missing topic is an error.
  Result<std::optional<std::vector<Range>>> Ranges(Context& context);

  /// Where the partition ended when it was last fetched; negative if it has not been.
  int64_t KnownEnd(int partition) const;

  Status Start(int partition, int64_t offset);

  /// Next gives no more of it.
  void Stop(int partition);
  bool reading() const { return !started_.empty(); }

  struct Message {
    int partition = 0;
    int64_t offset = 0;

    /// If so, this is no message: all before `offset` have been given, and there is no more yet.
    bool at_end = false;

    std::optional<std::string_view> key;
    std::optional<std::string_view> value;

    /// In Unix milliseconds; not positive if unknown.
    int64_t written_at = 0;
  };

  /// Waits up to that long. The message lasts until the next call.
  Result<std::optional<Message>> Next(int wait_ms, Context& context);

  /// Of the message that Next gave last.
  std::optional<std::string_view> Header(const char* name) const;

  /// The error for an offset that the partition does not hold.
  Status Lost(int partition, int64_t offset) const;

 private:
  std::unique_ptr<Client> client_;
  Owned<rd_kafka_queue_t> queue_;
  Owned<rd_kafka_message_t> message_{nullptr, rd_kafka_message_destroy};
  std::set<int> started_;
};

}  // namespace tenon::kafka
