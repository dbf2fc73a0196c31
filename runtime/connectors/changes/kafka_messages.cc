#include "runtime/connectors/changes/kafka_messages.h"

#include <arrow/type.h>
#include <arrow/type_traits.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/connectors/files/text/json_records.h"
#include "runtime/values/json.h"

namespace tenon {
namespace {

using Message = kafka::TopicReader::Message;
using Op = JsonChange::Op;

/// A message cannot be changed, so only another pipeline gets past it.
constexpr const char* kRemedy = "read the .rejected output and run with --resnapshot";

/// Gives the JSON text at a pointer, or nothing.
std::string PartOf(std::string_view document, std::string_view pointer) {
  return JsonAt(document, pointer).ValueOr(std::nullopt).value_or("");
}

/// Gives the name that a key has for its table's topic, or nothing. Debezium's router adds a field
/// for it to the keys of a topic that tables share.
std::string RoutedFrom(std::string_view key) {
  const std::string field = "/__dbz__physicalTableIdentifier";
  return JsonString(PartOf(key, field) + PartOf(key, "/payload" + field)).value_or("");
}

std::string SchemaNameOf(std::string_view key) {
  const std::string name = JsonString(PartOf(key, "/schema/name")).value_or("");
  return name.ends_with(".Key") ? name.substr(0, name.rfind('.')) : "";
}

class MessageParser final : public SplitParser {
 public:
  MessageParser(const LogRequest& request, std::vector<JsonEvents> events, Context& context)
      : sources_(request.tables),
        events_(std::move(events)),
        decoder_(LogSource::Of(sources_.front()).options().topic()),
        context_(context) {}

  Status Parse(std::string_view split, const ChangeLog::Take& take) override {
    for (MessageHead head; !split.empty();) {
      const Message message = TakeMessage(split, head);
      const JsonChange& change = decoder_.Value(message);
      const uint64_t deleted =
          std::exchange(deleted_[message.partition], MessageDecoder::DeletedKey(message, change));
      if (head.deleted == MessageHead::kInSplit) head.deleted = deleted;
      Origin origin = decoder_.OriginOf(message);
      origin.doubted = head.doubted != 0;
      origin.half = head.half != 0;
      const bool tombstone = change.tombstone;
      for (size_t table = 0; table < events_.size(); ++table) {
        JsonEvents& events = events_[table];
        ARROW_RETURN_NOT_OK(tombstone ? Bury(message, head, table, take)
                                      : events.Offer(change, origin, head.place, take, context_));
      }
    }
    return Status::OK();
  }

  Status Finish(const ChangeLog::Take& take) override {
    return JsonEvents::FlushAll(events_, take, context_);
  }

 private:
  Status Bury(const Message& tombstone, const MessageHead& head, size_t table,
              const ChangeLog::Take& take) {
    const uint64_t own = MessageDecoder::DeletedKey(tombstone, {.op = Op::kDelete});
    if (head.deleted == own) return Status::OK();
    JsonEvents& events = events_[table];
    Origin origin = decoder_.OriginOf(tombstone);
    origin.text = tombstone.key.value_or("");
    if (!events.name().empty()) {
      const std::string routed = RoutedFrom(origin.text);
      if (!events.name().IsOfTopic(routed.empty() ? SchemaNameOf(origin.text) : routed)) {
        // Unless compaction took it, the delete event has been read.
        if (!routed.empty() || head.doubted == 0) return Status::OK();
        events.Refuse("compaction has left a tombstone that does not tell its table", origin,
                      head.place, "run with --resnapshot");
        return events.Flush(take, context_);
      }
    }
    const std::string_view key = decoder_.Key(tombstone, sources_[table]->table());
    if (head.deleted == MessageHead::kUnknownKey) {
      if (!key.empty()) events.AddIfKeyed(key, origin, head.place);
    } else if (key.empty()) {
      events.Refuse("the tombstone's key does not tell which row goes", origin, head.place,
                    "as 'primary_key', name what the messages' keys hold");
    } else {
      events.Add(Event::kTombstone, key, origin, head.place);
    }
    return events.full() ? events.Flush(take, context_) : Status::OK();
  }

  const std::vector<const ChangeSource*> sources_;
  std::vector<JsonEvents> events_;
  MessageDecoder decoder_;
  Context& context_;

  /// By partition, as in MessageHead.
  std::map<int, uint64_t> deleted_;
};

}  // namespace

Origin MessageDecoder::OriginOf(const Message& message) {
  while (std::ssize(places_) <= message.partition) {
    places_.push_back("topic " + Quote(topic_) + ", partition " + std::to_string(places_.size()) +
                      ", offset ");
  }
  return {&places_[message.partition], message.offset, kRemedy, message.value.value_or("")};
}

const JsonChange& MessageDecoder::Value(const Message& message) {
  static const JsonChange empty{.op = Op::kUnreadable, .error = "the value is empty"};
  static const JsonChange binary{
      .op = Op::kUnreadable, .error = "the value is not JSON, but in a schema registry's format"};
  const std::string_view value = message.value.value_or("null");
  return TrimBlanks(value).empty() ? empty : value.starts_with('\0') ? binary : Decode(value);
}

std::string_view MessageDecoder::Key(const Message& message, const ChangeSource::Table& table) {
  if (!message.key) return {};
  std::string bare(*message.key);
  std::string schema;
  if (TrimBlanks(bare).starts_with('{')) {
    if (const JsonChange& key = Decode(bare); key.op == Op::kPlain) return key.after;
    schema = PartOf(bare, "/schema");
    bare = PartOf(bare, "/payload");
    if (bare.empty() || bare == "null" || bare.starts_with('{')) return {};
  }
  if (table.primary_key.size() != 1) return {};
  const arrow::Field& column = *table.columns->field(table.primary_key.front());
  std::string name;
  AppendJsonString(column.name(), name);
  std::string row = "{" + name + ":";
  const std::string text = JsonString(bare).value_or(bare);
  const bool is_number = arrow::is_numeric(column.type()->id()) && !text.empty() &&
                         text.find_first_not_of("0123456789+-.eE") == std::string::npos;
  if (!schema.starts_with('{') || schema.find('"') == std::string::npos) {
    is_number ? void(row += text) : AppendJsonString(text, row);
    return padded_ = row + '}';
  }
  const JsonChange& key = Decode(R"({"schema":{"fields":[{"field":)" + name + "," +
                                 schema.substr(1) + R"(]},"payload":)" + row + bare + "}}");
  return key.op == Op::kPlain ? key.after : std::string_view();
}

uint64_t MessageDecoder::DeletedKey(const Message& message, const JsonChange& change) {
  if (change.op != Op::kDelete) return MessageHead::kNoDelete;
  if (!message.key) return MessageHead::kUnknownKey;
  return XXH3_64bits(message.key->data(), message.key->size()) | 4;
}

const JsonChange& MessageDecoder::Decode(std::string_view text) {
  padded_.assign(text).append(Cell::kPadding, '\0');
  return decoder_->Decode({padded_.data(), text.size()});
}

void AppendMessage(const Message& message, MessageHead head, std::string& split) {
  const auto size = [](const std::optional<std::string_view>& part) {
    return part ? static_cast<int32_t>(part->size()) : -1;
  };
  head.offset = message.offset;
  head.partition = message.partition;
  head.key_size = size(message.key);
  head.value_size = size(message.value);
  AppendPlain(head, split);
  split.append(message.key.value_or("")).append(message.value.value_or(""));
}

Message TakeMessage(std::string_view& split, MessageHead& head) {
  head = TakePlain<MessageHead>(split);
  const auto take = [&](int32_t size) -> std::optional<std::string_view> {
    if (size < 0) return std::nullopt;
    return std::exchange(split, split.substr(size)).substr(0, size);
  };
  Message message{.partition = head.partition, .offset = head.offset, .key = take(head.key_size)};
  message.value = take(head.value_size);
  return message;
}

Result<std::unique_ptr<SplitParser>> OpenMessageParser(const LogRequest& request,
                                                       Context& context) {
  ARROW_ASSIGN_OR_RAISE(std::vector<JsonEvents> events, JsonEvents::ForTables(request));
  return std::make_unique<MessageParser>(request, std::move(events), context);
}

}  // namespace tenon
