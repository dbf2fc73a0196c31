#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/connectors/kafka/topic_reader.h"
#include "runtime/operator/changes.h"

namespace tenon::kafka {

/// Each message of a stream has this header, which says whose it is.
constexpr const char* kStreamHeader = "tenon.stream";
std::string StreamHeaderOf(const Delivery& delivery);

/// Whether a topic has messages, or the brokers do not tell now.
Result<bool> MayHaveMessages(TopicReader& topic, Context& context);

/// Finds the keys that a pipeline's earlier streams have left in a topic, and that its present one
/// has not written. There may be more than memory holds. Call the methods in their order.
class Leftovers {
 public:
  /// `context` must outlive it.
  Leftovers(const Delivery& whole, Context& context);

  /// Reads all that the topic holds. Brokers that are down are waited for.
  Status Read(TopicReader& topic);

  /// Notes a key that the present stream writes.
  Status Keep(std::string_view key);

  /// Hands each over. Gives how many other keys stay, whose last message is another writer's.
  using Take = std::function<Status(std::string_view key, int partition)>;
  Result<int64_t> ForEach(const Take& take);

 private:
  /// What a message leaves of its key in its partition.
  enum Standing { kGone, kEarlier, kForeign, kPresent, kStandings };

  Status Add(std::string_view key, int partition, Standing standing);
  Status Flush();

  const std::string own_header_;
  const std::string owner_;
  Context& context_;
  const std::unique_ptr<Transform> by_key_;

  /// What the sorter is yet to get. A fact is a partition and a Standing.
  std::vector<std::string> keys_;
  std::vector<int64_t> facts_;
  int64_t bytes_ = 0;
};

}  // namespace tenon::kafka
