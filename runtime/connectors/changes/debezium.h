#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "runtime/connectors/files/text/convert.h"

namespace tenon {

/// What Debezium writes for a value that the database left out as unchanged.
constexpr std::string_view kUnavailableValue = "__debezium_unavailable_value";

/// One JSON message of a log.
struct JsonChange {
  enum class Op {
    /// A tombstone, or a message that is about no row.
    kNothing,
    /// No change event, but a row by itself, in `after`.
    kPlain,
    kSnapshot,
    kCreate,
    kUpdate,
    kDelete,
    kTruncate,
  };

  Op op = Op::kNothing;

  /// Whether the message, or its envelope's payload, is null.
  bool tombstone = false;

  /// source.table and source.schema.
  std::string_view table;
  std::string_view schema;

  /// JSON objects, or empty. Values of logical types are in tenon's text forms.
  std::string_view before;
  std::string_view after;

  /// The columns that its envelope declares; null if it has none.
  const std::vector<ColumnRule>* columns = nullptr;

  /// `name` is TABLE or SCHEMA.TABLE.
  bool IsOf(std::string_view name) const {
    if (op == Op::kNothing) return false;
    const size_t dot = schema.size();
    return name == table || (name.size() > dot && name.starts_with(schema) && name[dot] == '.' &&
                             name.substr(dot + 1) == table);
  }
};

/// Reads Debezium's change events and plain rows, with or without Kafka Connect's schema envelope.
class DebeziumDecoder {
 public:
  static std::unique_ptr<DebeziumDecoder> Make();
  virtual ~DebeziumDecoder() = default;

  /// `text` is padded like a Cell. The result lasts as long as it does, until the next call.
  virtual Result<JsonChange> Decode(std::string_view text) = 0;
};

}  // namespace tenon
