#pragma once

#include <memory>
#include <vector>

#include "runtime/keys/join_table.h"
#include "runtime/transform/operator.h"

namespace tenon {

/// A held input whose rows of one key are found first to last.
struct IndexedRows final : Cache {
  explicit IndexedRows(JoinTable built) : table(std::move(built)) {}

  static Result<std::shared_ptr<const Cache>> Build(std::vector<Batch> rows, const KeySpec& key,
                                                    int threads) {
    ARROW_ASSIGN_OR_RAISE(
        JoinTable table,
        JoinTable::Build(std::move(rows), key, JoinTable::Order::kFirstToLast, threads));
    return std::make_shared<IndexedRows>(std::move(table));
  }

  /// The table of a held port, which lives as long as any copy of `step`.
  static const JoinTable& Of(const Step& step, size_t port) {
    return static_cast<const IndexedRows&>(*step.caches[port]).table;
  }

  int64_t index_bytes() const override { return table.index_bytes(); }

  JoinTable table;
};

}  // namespace tenon
