#include "runtime/connectors/files/columnar/parquet_extent.h"

#include <arrow/type.h>
#include <arrow/util/decimal.h>
#include <parquet/metadata.h>
#include <parquet/statistics.h>

#include <cstring>

namespace tenon {
namespace {

template <class T>
std::optional<Limit> LittleEndian(const std::string& bytes) {
  T value = 0;
  if (bytes.size() != sizeof value) return std::nullopt;
  std::memcpy(&value, bytes.data(), sizeof value);
  return Limit{value};
}

std::optional<Limit> LimitOf(const std::string& bytes, parquet::Type::type stored,
                             arrow::Type::type read) {
  if (read == arrow::Type::STRING) {
    return stored == parquet::Type::BYTE_ARRAY ? std::optional(Limit{0, bytes}) : std::nullopt;
  }
  if (stored == parquet::Type::INT32) return LittleEndian<int32_t>(bytes);
  if (stored == parquet::Type::INT64) return LittleEndian<int64_t>(bytes);
  // Writers have ordered decimals of varying length wrongly.
  if (stored != parquet::Type::FIXED_LEN_BYTE_ARRAY || read != arrow::Type::DECIMAL128) {
    return std::nullopt;
  }
  const auto value = arrow::Decimal128::FromBigEndian(
      reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int32_t>(bytes.size()));
  if (!value.ok()) return std::nullopt;
  return Limit{Int128{value->high_bits()} * (Int128{1} << 64) + value->low_bits()};
}

}  // namespace

Extent ExtentOf(const parquet::ColumnChunkMetaData& chunk, const TypePtr& type) {
  // The library withholds statistics that their writer is known to have got wrong.
  const auto statistics = Extent::Covers(type) ? chunk.statistics() : nullptr;
  if (!statistics || !statistics->HasMinMax()) return {};
  const Extent extent{LimitOf(statistics->EncodeMin(), chunk.type(), type->id()),
                      LimitOf(statistics->EncodeMax(), chunk.type(), type->id())};
  return extent.low <= extent.high ? extent : Extent();
}

}  // namespace tenon
