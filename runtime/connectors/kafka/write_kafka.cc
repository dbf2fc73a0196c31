#include "runtime/connectors/kafka/write_kafka.h"

#include <arrow/array/array_binary.h>
#include <arrow/type.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/connectors/files/write/cells.h"
#include "runtime/connectors/kafka/client.h"
#include "runtime/connectors/kafka/leftovers.h"
#include "runtime/operator/changes.h"
#include "tenon/v1/changes.pb.h"
#include "tenon/v1/discovery.pb.h"

namespace tenon {
namespace {

using kafka::Client;

constexpr int kWaitMs = 50;
constexpr Spelling kJson{.syntax = Spelling::Syntax::kJson};

/// Where rows go, and how they become messages.
struct MessageForm {
  v1::WriteKafka options;

  /// For each column but __op: its name in JSON, and a colon.
  std::vector<std::string> labels;
  std::vector<int> key;
  bool changes = false;
};

/// Sends rows in order. Its form must outlive it.
class Producer {
 public:
  /// `stream` is the value of kStreamHeader, or empty for none.
  explicit Producer(const MessageForm& form, std::string stream = "")
      : form_(form),
        stream_(std::move(stream)),
        all_(form.labels.size()),
        spellers_(all_.size()),
        cells_(all_.size()) {
    std::iota(all_.begin(), all_.end(), 0);
  }

  /// Tells `leftovers` of each key, unless that is null.
  Status Send(const Batch& batch, Context& context, kafka::Leftovers* leftovers = nullptr) {
    for (const int column : all_) {
      ARROW_ASSIGN_OR_RAISE(cells_[column], spellers_[column].Spell(batch.columns[column], kJson));
    }
    // A message cannot be taken back.
    if (context.job.dry_run) return Status::OK();
    if (!client_) ARROW_RETURN_NOT_OK(Connect(context.job));
    const auto* ops = form_.changes
                          ? static_cast<const arrow::StringArray*>(batch.columns.back().get())
                          : nullptr;
    for (int64_t row = 0; row < batch.rows; ++row) {
      const bool tombstone = ops != nullptr && ops->GetView(row) == "delete";
      if (!form_.key.empty()) Spell(form_.key, row, key_);
      if (!tombstone) Spell(all_, row, value_);
      if (leftovers != nullptr) ARROW_RETURN_NOT_OK(leftovers->Keep(key_));
      ARROW_RETURN_NOT_OK(Enqueue(tombstone, RD_KAFKA_PARTITION_UA, context));
    }
    return client_->Poll(0, context);
  }

  Status SendTombstone(std::string_view key, int partition, Context& context) {
    if (!client_) ARROW_RETURN_NOT_OK(Connect(context.job));
    key_ = key;
    return Enqueue(/*tombstone=*/true, partition, context);
  }

  /// Waits until the brokers have all that was sent.
  Status Flush(Context& context) {
    for (bool done = !client_; !done;) {
      done = rd_kafka_flush(client_->handle(), kWaitMs) == RD_KAFKA_RESP_ERR_NO_ERROR;
      ARROW_RETURN_NOT_OK(client_->Poll(0, context));
    }
    return Status::OK();
  }

 private:
  Status Connect(const JobContext& job) {
    const int64_t queue_kib = std::clamp<int64_t>(job.resources.memory.limit() >> 15, 2048, 32768);
    kafka::Settings defaults = {{"enable.idempotence", "true"},
                                // Puts a key where Java's clients would.
                                {"partitioner", "murmur2_random"},
                                {"queue.buffering.max.messages", std::to_string(2 * queue_kib)},
                                {"queue.buffering.max.kbytes", std::to_string(queue_kib)}};
    // A streaming job then says what it waits for, and tries again.
    if (form_.changes) defaults.emplace_back("message.timeout.ms", "30000");
    return Client::Open(job, form_.options.connection(), form_.options.topic(), RD_KAFKA_PRODUCER,
                        std::move(defaults))
        .Value(&client_);
  }

  void Spell(const std::vector<int>& columns, int64_t row, std::string& object) const {
    object = "{";
    for (const int column : columns) {
      const CellFormatter::View& cells = cells_[column];
      if (object.size() > 1) object += ',';
      object.append(form_.labels[column])
          .append(cells.text + cells.offsets[row], cells.text + cells.offsets[row + 1]);
    }
    object += '}';
  }

  rd_kafka_resp_err_t Produce(bool tombstone, int partition) {
    std::array<rd_kafka_vu_t, 6> fields = {{
        {RD_KAFKA_VTYPE_RKT, {.rkt = client_->topic()}},
        {RD_KAFKA_VTYPE_PARTITION, {.i32 = partition}},
        {RD_KAFKA_VTYPE_MSGFLAGS, {.i = RD_KAFKA_MSG_F_COPY}},
        {RD_KAFKA_VTYPE_KEY, {.mem = {key_.empty() ? nullptr : key_.data(), key_.size()}}},
        {RD_KAFKA_VTYPE_VALUE,
         {.mem = {tombstone ? nullptr : value_.data(), tombstone ? 0 : value_.size()}}},
        {RD_KAFKA_VTYPE_HEADER,
         {.header = {kafka::kStreamHeader, stream_.data(), std::ssize(stream_)}}},
    }};
    const kafka::Owned<rd_kafka_error_t> error(
        rd_kafka_produceva(client_->handle(), fields.data(),
                           fields.size() - (stream_.empty() ? 1 : 0)),
        rd_kafka_error_destroy);
    return error ? rd_kafka_error_code(error.get()) : RD_KAFKA_RESP_ERR_NO_ERROR;
  }

  Status Enqueue(bool tombstone, int partition, Context& context) {
    for (bool drained = false;;) {
      const rd_kafka_resp_err_t code = Produce(tombstone, partition);
      if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return Status::OK();
      const bool full = code == RD_KAFKA_RESP_ERR__QUEUE_FULL;
      if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE || (full && drained)) {
        return client_->Error("a message of " + FormatBytes(std::ssize(value_)) +
                              (key_.empty() ? "" : " with the key " + Quote(key_)) +
                              " is too large; in the URL, raise " +
                              (full ? "queue.buffering.max.kbytes" : "message.max.bytes"));
      }
      ARROW_RETURN_NOT_OK(client_->Poll(full ? kWaitMs : 0, context));
      if (!full) {
        return client_->Error(std::string("a message was not written: ") + rd_kafka_err2str(code) +
                              "; check that the topic is there, and may be written");
      }
      drained = rd_kafka_outq_len(client_->handle()) == 0;
    }
  }

  const MessageForm& form_;
  const std::string stream_;
  std::vector<int> all_;
  std::vector<CellFormatter> spellers_;
  std::vector<CellFormatter::View> cells_;
  std::string key_;
  std::string value_;
  std::unique_ptr<Client> client_;
};

class RowSender final : public Transform {
 public:
  RowSender(const MessageForm& form, Context& context) : producer_(form), context_(context) {}

  Status Push(Batch batch, Output& /*out*/) override { return producer_.Send(batch, context_); }
  Status Finish(Output& /*out*/) override { return producer_.Flush(context_); }

 private:
  Producer producer_;
  Context& context_;
};

/// One task sends all rows, so that those of a key arrive in order.
class TopicOfRows final : public Operator {
 public:
  explicit TopicOfRows(MessageForm form)
      : Operator({.shape = Shape::kOneTask, .uses_order = true, .waits = true, .writes = true}),
        form_(std::move(form)) {}

  std::vector<ColumnSet> Prune(const Demand& /*demand*/) override {
    return {ColumnSet(form_.labels.size(), true)};
  }

  Result<std::unique_ptr<Transform>> Start(const Step& /*step*/, Context& context) const override {
    return std::make_unique<RowSender>(form_, context);
  }

 private:
  const MessageForm form_;
};

class TopicOfChanges final : public ChangeSink {
 public:
  TopicOfChanges(MessageForm form, const Input& input, KeySpec key)
      : ChangeSink(input, std::move(key)), form_(std::move(form)) {}

  bool repeats_keys() const override { return true; }

  // Only its messages can tell whether an earlier stream has written to a topic.
  Result<bool> Begin(const Delivery& /*nothing*/, bool anew, Context& context) const override {
    if (context.job.dry_run) return false;
    if (anew) return true;
    ARROW_ASSIGN_OR_RAISE(const auto topic, OpenTopic(context));
    return kafka::MayHaveMessages(*topic, context);
  }

  Status Commit(const Delivery& delivery, Context& context) const override {
    static constexpr SharedKey<Producer> kProducers{Lifetime::kRun};
    const std::string stream = kafka::StreamHeaderOf(delivery);
    const auto producer = context.job.shared.Get(kProducers, stream + delivery.sink, [&] {
      return std::make_shared<Producer>(form_, stream);
    });
    ARROW_RETURN_NOT_OK(delivery.whole ? Replace(delivery, *producer, context)
                                       : delivery.read([&](const Batch& changes) {
                                           return producer->Send(changes, context);
                                         }));
    return producer->Flush(context);
  }

 private:
  Result<std::unique_ptr<kafka::TopicReader>> OpenTopic(const Context& context) const {
    return kafka::TopicReader::Open(context.job, form_.options.connection(), form_.options.topic());
  }

  // The topic is read first. If a later stream has written to it, this one's changes are gone by
  // then, and so it fails before it deletes anything.
  Status Replace(const Delivery& whole, Producer& producer, Context& context) const {
    kafka::Leftovers leftovers(whole, context);
    ARROW_ASSIGN_OR_RAISE(const auto topic, OpenTopic(context));
    ARROW_RETURN_NOT_OK(Prefix("a stream that starts afresh reads its topic for outdated keys",
                               leftovers.Read(*topic)));
    ARROW_RETURN_NOT_OK(whole.read(
        [&](const Batch& changes) { return producer.Send(changes, context, &leftovers); }));
    ARROW_ASSIGN_OR_RAISE(const int64_t foreign,
                          leftovers.ForEach([&](std::string_view key, int partition) {
                            return producer.SendTombstone(key, partition, context);
                          }));
    if (foreign == 0) return Status::OK();
    context.warnings.emplace(
        "other keys", "topic " + Quote(form_.options.topic()) + " has " + std::to_string(foreign) +
                          (foreign == 1 ? " key" : " keys") +
                          " that the result lacks and that no stream of this " +
                          "checkpoint is known to have written; such keys stay, so for a topic "
                          "with only the result, name a new one and run with --resnapshot");
    return Status::OK();
  }

  const MessageForm form_;
};

}  // namespace

Result<v1::Discovery> DiscoverWriteKafka(const v1::WriteKafka& options, bool /*survey*/,
                                         Context& context) {
  ARROW_ASSIGN_OR_RAISE(const auto client, Client::Open(context.job, options.connection(),
                                                        options.topic(), RD_KAFKA_CONSUMER, {}));
  ARROW_ASSIGN_OR_RAISE(const int partitions, client->AwaitPartitions(context));
  v1::Discovery discovery;
  if (partitions == 0) {
    discovery.add_warnings("there is no topic " + Quote(options.topic()) +
                           " yet; create it, unless the brokers do so on first use");
  }
  return discovery;
}

Result<OperatorPtr> BindWriteKafka(const v1::WriteKafka& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(const Input input, binding.AddInput("input", options.input()));
  MessageForm form{.options = options, .changes = input.changes};
  arrow::FieldVector fields = input.schema->fields();
  if (input.changes) fields.pop_back();
  for (const auto& field : fields) {
    kJson.AppendText(field->name(), form.labels.emplace_back());
    form.labels.back() += ':';
  }
  ARROW_RETURN_NOT_OK(
      Prefix("'keys'", FindColumns(arrow::Schema(fields), options.keys()).Value(&form.key)));
  for (const int column : form.key) {
    if (std::ranges::count(form.key, column) == 1) continue;
    return Status::Invalid("'keys' has ", Quote(fields[column]->name()), " twice; remove one");
  }
  if (!input.changes) return std::make_unique<TopicOfRows>(std::move(form));
  if (form.key.empty()) form.key = input.primary_key;
  ARROW_ASSIGN_OR_RAISE(BoundKeys bound,
                        BindValues({{"input", input.schema, form.key}}, /*nulls_equal=*/true));
  if (!form.key.empty()) {
    return std::make_unique<TopicOfChanges>(std::move(form), input, std::move(bound.sides.front()));
  }
  return Status::Invalid("a delete is written as its key, and these changes have lost their ",
                         "primary key; name columns that tell rows apart in 'keys'");
}

Status SettleWriteKafka(const v1::WriteKafka& /*options*/, bool /*publish*/,
                        std::span<const std::string> /*staged*/, Context& /*context*/) {
  return Status::OK();
}

}  // namespace tenon
