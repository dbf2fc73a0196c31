#include "runtime/connectors/sql/stream_types.h"

#include <arrow/type.h>

#include "runtime/connectors/sql/postgres_codec.h"
#include "runtime/values/types.h"

namespace tenon::sql {

Status TypeForStream(bool before_exact_values, std::string& detail) {
  ARROW_ASSIGN_OR_RAISE(Table table, Table::Decode(detail));
  if (table.dialect != Dialect::kPostgres) return Status::OK();
  for (SqlColumn& column : table.columns) {
    if (before_exact_values && column.type_id == pg::kInet) column.type_id = pg::kMaskedInet;
    if (before_exact_values && IsNumeric(*column.type)) {
      column.searchable = column.places >= 0;
      column.type =
          column.searchable ? arrow::decimal128(kMaxDecimalDigits, column.places) : arrow::utf8();
    }
    column.places = -1;
  }
  return table.Encode().Value(&detail);
}

}  // namespace tenon::sql
