#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/connectors/sql/datum.h"

/// PostgreSQL's binary forms, as COPY, results and array parameters carry them.
namespace tenon::sql::pg {

/// The ids of the built-in types, which never change.
enum TypeId : uint32_t {
  kBool = 16,
  kBytea = 17,
  kInt8 = 20,
  kInt2 = 21,
  kInt4 = 23,
  kText = 25,
  kJson = 114,
  kFloat4 = 700,
  kFloat8 = 701,
  kInet = 869,
  kChar = 1042,
  kVarchar = 1043,
  kDate = 1082,
  kTimestamp = 1114,
  kTimestamptz = 1184,
  kNumeric = 1700,
  kUuid = 2950,
  kJsonb = 3802,

  /// tenon's own: a ctid, read as a number.
  kPosition = UINT32_MAX,
  /// And an inet that always shows its mask, as checkpoints from before exact values have it.
  kMaskedInet = UINT32_MAX - 1,
};

/// A type whose binary form tenon knows. Any other travels as text, cast by the server.
struct KnownType {
  TypeId id;
  uint32_t array_id;
  std::string_view name;
};

/// Null if it is not known.
const KnownType* FindType(uint32_t id);

/// Describes a result's column from its type and type modifier.
SqlColumn ColumnOf(std::string name, uint32_t type_id, int modifier);

/// Whether Decode needs the value cast to text.
bool ReadAsText(uint32_t type_id);

/// The datum may point into `bytes` or `room`.
Datum Decode(uint32_t type_id, std::string_view bytes, std::string& room);

/// Appends a value with its length before it. Gives false if the type cannot hold it.
bool Encode(uint32_t type_id, const Datum& datum, std::string& out);

/// Gives the values for a column in the forms that Encode takes.
Result<Datums> CellsFor(const SqlColumn& column, const Column& values);

/// Gives rows in COPY's binary format, whole; or one column as an array, of text if its type is
/// not known.
Result<std::string> EncodeCopy(const SqlColumns& columns, const Batch& rows);
Result<std::string> EncodeArray(const SqlColumn& column, const Column& values);

constexpr size_t kCopyHeaderBytes = 19;

/// Takes a big-endian integer off the front; 0 if there is too little.
template <class T>
T Take(std::string_view& bytes) {
  if (bytes.size() < sizeof(T)) return 0;
  uint64_t value = 0;
  for (size_t i = 0; i < sizeof(T); ++i) value = value << 8 | static_cast<uint8_t>(bytes[i]);
  bytes.remove_prefix(sizeof(T));
  return static_cast<T>(value);
}

}  // namespace tenon::sql::pg
