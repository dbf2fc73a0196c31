#pragma once

#include <memory>
#include <optional>

#include "runtime/exchange/partitioner.h"
#include "runtime/exchange/store.h"
#include "runtime/plan/plan.h"
#include "tenon/v1/tasks.pb.h"

namespace tenon {

/// Puts one output of one task into buckets of the exchange store.
class StoreWriter {
 public:
  /// `spec` must outlive it.
  StoreWriter(const v1::Store& spec, const Plan& plan, ExchangeStore& store, Resources& resources);

  Status Push(Batch batch);

  /// Makes the rows readable, and gives their size.
  Result<v1::StoredSize> Finish(const v1::TaskId& task);

 private:
  Result<std::vector<uint16_t>> ChooseBuckets(Batch& batch) const;
  Status Append(int bucket, Batch piece);

  const v1::Store& spec_;
  const KeySpec* key_ = nullptr;
  ExchangeStore& store_;
  const std::shared_ptr<StoredOutput> output_;
  Partitioner partitioner_;
  v1::StoredSize size_;
  int64_t bytes_ = 0;
};

}  // namespace tenon
