#include "runtime/connectors/kafka/topic_reader.h"

#include <algorithm>
#include <utility>

namespace tenon::kafka {
namespace {

std::optional<std::string_view> Bytes(const void* data, size_t size) {
  if (data == nullptr) return std::nullopt;
  return std::string_view(static_cast<const char*>(data), size);
}

}  // namespace

Result<std::unique_ptr<TopicReader>> TopicReader::Open(const JobContext& job,
                                                       const std::string& connection,
                                                       const std::string& topic) {
  const int64_t ahead_kib = std::clamp<int64_t>(job.resources.memory.limit() >> 15, 1024, 32768);
  ARROW_ASSIGN_OR_RAISE(auto client,
                        Client::Open(job, connection, topic, RD_KAFKA_CONSUMER,
                                     {{"auto.offset.reset", "error"},
                                      {"enable.auto.commit", "false"},
                                      {"enable.auto.offset.store", "false"},
                                      {"enable.partition.eof", "true"},
                                      {"check.crcs", "true"},
                                      {"fetch.wait.max.ms", "100"},
                                      {"fetch.queue.backoff.ms", "10"},
                                      {"queued.min.messages", std::to_string(2 * ahead_kib)},
                                      {"queued.max.messages.kbytes", std::to_string(ahead_kib)}}));
  return std::make_unique<TopicReader>(std::move(client));
}

TopicReader::TopicReader(std::unique_ptr<Client> client)
    : client_(std::move(client)),
      queue_(rd_kafka_queue_new(client_->handle()), rd_kafka_queue_destroy) {}

TopicReader::~TopicReader() {
  while (reading()) Stop(*started_.begin());
}

Result<std::optional<std::vector<TopicReader::Range>>> TopicReader::Ranges(Context& context) {
  ARROW_ASSIGN_OR_RAISE(const std::optional<int> count, client_->CountPartitions(context));
  if (!count) return std::nullopt;
  if (*count == 0) {
    const Status missing = client_->Error("there is no such topic; create it, or check 'topic'");
    return Status::Invalid(missing.message());
  }
  std::vector<Range> ranges(*count);
  for (int partition = 0; partition < *count; ++partition) {
    const rd_kafka_resp_err_t code = rd_kafka_query_watermark_offsets(
        client_->handle(), client_->topic_name().c_str(), partition, &ranges[partition].first,
        &ranges[partition].end, kAskMs);
    const bool answered = code == RD_KAFKA_RESP_ERR_NO_ERROR;
    if (!answered) {
      client_->NoteTrouble("partition " + std::to_string(partition) + ": " +
                           rd_kafka_err2str(code));
    }
    ARROW_RETURN_NOT_OK(client_->Poll(0, context));
    if (!answered) return std::nullopt;
  }
  return ranges;
}

int64_t TopicReader::KnownEnd(int partition) const {
  Range range{-1, -1};
  rd_kafka_get_watermark_offsets(client_->handle(), client_->topic_name().c_str(), partition,
                                 &range.first, &range.end);
  return range.end;
}

Status TopicReader::Start(int partition, int64_t offset) {
  if (rd_kafka_consume_start_queue(client_->topic(), partition, offset, queue_.get()) != 0) {
    return client_->Error("cannot read partition " + std::to_string(partition) + ": " +
                          rd_kafka_err2str(rd_kafka_last_error()));
  }
  started_.insert(partition);
  return Status::OK();
}

void TopicReader::Stop(int partition) {
  if (started_.erase(partition) > 0) rd_kafka_consume_stop(client_->topic(), partition);
}

Result<std::optional<TopicReader::Message>> TopicReader::Next(int wait_ms, Context& context) {
  message_.reset(rd_kafka_consume_queue(queue_.get(), wait_ms));
  if (!message_) {
    ARROW_RETURN_NOT_OK(client_->Poll(0, context));
    return std::nullopt;
  }
  const rd_kafka_message_t& got = *message_;
  switch (got.err) {
    case RD_KAFKA_RESP_ERR_NO_ERROR:
      if (!started_.contains(got.partition)) return std::nullopt;
      return Message{.partition = got.partition,
                     .offset = got.offset,
                     .key = Bytes(got.key, got.key_len),
                     .value = Bytes(got.payload, got.len),
                     .written_at = rd_kafka_message_timestamp(&got, nullptr)};
    case RD_KAFKA_RESP_ERR__PARTITION_EOF:
      if (!started_.contains(got.partition)) return std::nullopt;
      return Message{.partition = got.partition, .offset = got.offset, .at_end = true};
    case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
    case RD_KAFKA_RESP_ERR__LOG_TRUNCATION:
    case RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE:
      return Lost(got.partition, got.offset);
    // A broker that has just started may not know its topics yet.
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
    case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
    case RD_KAFKA_RESP_ERR__TRANSPORT:
    case RD_KAFKA_RESP_ERR__TIMED_OUT:
      client_->NoteTrouble(rd_kafka_message_errstr(&got));
      return std::nullopt;
    default:
      // To go on might pass over messages, such as those that fail their checksum.
      return client_->Error("cannot read partition " + std::to_string(got.partition) + ": " +
                            rd_kafka_message_errstr(&got) +
                            "; check the user's access to the topic, and the brokers' logs");
  }
}

std::optional<std::string_view> TopicReader::Header(const char* name) const {
  rd_kafka_headers_t* headers = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  if (rd_kafka_message_headers(message_.get(), &headers) != RD_KAFKA_RESP_ERR_NO_ERROR ||
      rd_kafka_header_get_last(headers, name, &value, &size) != RD_KAFKA_RESP_ERR_NO_ERROR) {
    return std::nullopt;
  }
  return Bytes(value, size).value_or("");
}

Status TopicReader::Lost(int partition, int64_t offset) const {
  return client_->Error(
      "partition " + std::to_string(partition) + " no longer has offset " + std::to_string(offset) +
      ", which is the next to read: retention removed it, or the topic was cut back or made " +
      "anew; lengthen the topic's retention, and run with --resnapshot");
}

}  // namespace tenon::kafka
