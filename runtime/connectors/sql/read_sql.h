#pragma once

#include <functional>
#include <memory>
#include <string>

#include "runtime/connectors/sql/connection.h"
#include "runtime/operator/binding.h"

namespace tenon {

namespace v1 {
class ReadSql;
}

Result<v1::Discovery> DiscoverReadSql(const v1::ReadSql& options, bool survey, Context& context);
Result<OperatorPtr> BindReadSql(const v1::ReadSql& options, Binding& binding);
Status SettleReadSql(const v1::ReadSql& options, bool publish, std::span<const std::string> staged,
                     Context& context);

namespace sql {

/// Gives a Reader of the cursor that `open` starts. Its batches are Spread by `columns`.
Result<std::unique_ptr<Reader>> ReadCursor(
    Context& context, const std::string& connection, ColumnSet columns,
    const std::function<Result<std::unique_ptr<Cursor>>(Database&)>& open);

/// Describes a user's query, as OneStatement gave it. Fails unless it gives rows.
Result<Table> DescribeResult(Database& database, const std::string& query, bool markers);

}  // namespace sql
}  // namespace tenon
