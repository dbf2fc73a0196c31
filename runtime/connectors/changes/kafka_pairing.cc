#include "runtime/connectors/changes/kafka_pairing.h"

#include <algorithm>
#include <utility>

namespace tenon {
namespace {

using Clock = std::chrono::steady_clock;
using Op = JsonChange::Op;

/// What all partitions may hold, once each has these few messages.
constexpr size_t kMostBytes = 16 << 20;
constexpr size_t kFewMessages = 8;

}  // namespace

size_t PairingReader::Backlog::Follower() const {
  const auto is_row = [](const Held& each) { return each.op != Op::kNothing; };
  return std::find_if(held.begin() + 1, held.end(), is_row) - held.begin();
}

Status PairingReader::Start(int partition, int64_t offset) {
  partitions_.try_emplace(partition);
  return reader_.Start(partition, offset);
}

void PairingReader::Stop(int partition) {
  reader_.Stop(partition);
  if (const auto backlog = partitions_.extract(partition)) held_ -= backlog.mapped().held.size();
  std::erase_if(ready_, [&](const Held& each) { return each.message.partition == partition; });
}

Result<std::optional<PairingReader::Message>> PairingReader::Next(int wait_ms, Context& context) {
  given_.op = Op::kPlain;
  for (;; wait_ms = 0) {
    if (ready_.empty() && held_ > 0) ARROW_RETURN_NOT_OK(Release());
    if (!ready_.empty()) break;
    ARROW_ASSIGN_OR_RAISE(const std::optional<Message> message, reader_.Next(wait_ms, context));
    if (!message) return message;
    Backlog& backlog = partitions_[message->partition];
    backlog.at_end = message->at_end;
    const bool has_header = !message->at_end && (reader_.Header("__debezium.newkey") ||
                                                 reader_.Header("__debezium.oldkey"));
    if (!has_header && backlog.held.empty()) return message;
    Hold(*message, has_header);
  }
  given_ = std::move(ready_.front());
  ready_.pop_front();
  if (given_.message.key) given_.message.key = given_.key;
  if (given_.message.value) given_.message.value = given_.value;
  return given_.message;
}

void PairingReader::Hold(const Message& message, bool has_header) {
  Backlog& backlog = partitions_[message.partition];
  Held& held = backlog.held.emplace_back(message, std::string(message.key.value_or("")),
                                         std::string(message.value.value_or("")));
  held.since = Clock::now();
  if (!message.value) {
    held.op = Op::kNothing;
  } else if (has_header) {
    const JsonChange& change = decoder_.Value(message);
    held.op = change.op;
    held.source = change.source;
  }
  ++held_;
  backlog.bytes += sizeof held + held.key.size() + held.value.size();
  if (backlog.held.size() <= kFewMessages || backlog.bytes < kMostBytes / partitions_.size())
    return;
  backlog.paused_at = message.offset + (message.at_end ? 0 : 1);
  reader_.Stop(message.partition);
}

Status PairingReader::Release() {
  const Held* oldest = nullptr;
  bool all_wait = true;
  for (const auto& [partition, backlog] : partitions_) {
    if (backlog.held.empty()) {
      all_wait = all_wait && backlog.at_end;
      continue;
    }
    const Held& front = backlog.held.front();
    if (!front.is_half()) return Ready(partition, 1);
    if (!oldest || front.message.written_at < oldest->message.written_at) oldest = &front;
    if (front.op == Op::kCreate) continue;
    const auto completes = [&](const Held& other) {
      return other.op == Op::kCreate && other.source == front.source;
    };
    const size_t follower = backlog.Follower();
    if (follower == backlog.held.size()) {
      all_wait = all_wait && (backlog.at_end || backlog.paused_at);
    } else if (completes(backlog.held[follower])) {
      return Ready(partition, follower + 1);
    }
    for (const auto& [other, others] : partitions_) {
      if (others.held.empty() || !completes(others.held.front())) continue;
      ARROW_RETURN_NOT_OK(Ready(partition, 1));
      return Ready(other, 1);
    }
  }
  // The oldest half's other cannot be behind a younger one: it was removed, or is still to come.
  if (!all_wait || oldest == nullptr) return Status::OK();
  const std::chrono::system_clock::time_point written_at(std::chrono::milliseconds(
      std::clamp<int64_t>(oldest->message.written_at, 0, int64_t{1} << 43)));
  const bool lost =
      written_at + kafka::kPatience < opened_at_ || oldest->since + kafka::kPatience < Clock::now();
  return lost ? Ready(oldest->message.partition, 1) : Status::OK();
}

Status PairingReader::Ready(int partition, size_t count) {
  Backlog& backlog = partitions_[partition];
  for (held_ -= count; count > 0; --count) {
    const Held& held = ready_.emplace_back(std::move(backlog.held.front()));
    backlog.held.pop_front();
    backlog.bytes -= sizeof held + held.key.size() + held.value.size();
  }
  if (!backlog.paused_at || backlog.held.size() > kFewMessages) return Status::OK();
  backlog.at_end = false;
  const int64_t offset = *backlog.paused_at;
  backlog.paused_at.reset();
  return reader_.Start(partition, offset);
}

}  // namespace tenon
