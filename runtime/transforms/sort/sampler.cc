#include "runtime/transforms/sort/sampler.h"

#include <arrow/array/array_primitive.h>
#include <arrow/buffer.h>

#include <map>
#include <utility>

#include "runtime/batch/gather.h"
#include "runtime/keys/keys.h"

namespace tenon {
namespace {

constexpr int kSamplePort = 1;

class Sampler final : public Transform {
 public:
  Sampler(KeySpec key, KeysOf keys_of) : key_(std::move(key)), keys_of_(std::move(keys_of)) {}

  Status Push(Batch rows, Output& out) override {
    ARROW_ASSIGN_OR_RAISE(const Batch batch, keys_of_(rows));
    ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(key_, batch));
    std::vector<uint32_t> taken;
    for (int64_t row = 0; row < batch.rows; ++row) {
      const uint64_t hash = keys[row].Hash();
      if (hash > highest_ || !rows_.try_emplace(hash, sample_.rows + taken.size()).second) continue;
      taken.push_back(row);
      if (rows_.size() > kSampleRows) {
        rows_.erase(std::prev(rows_.end()));
        highest_ = rows_.rbegin()->first;
      }
    }
    if (!taken.empty()) ARROW_RETURN_NOT_OK(Add(batch, taken));
    return out.Emit(std::move(rows));
  }

  Status Finish(Output& out) override { return out.Emit(kSamplePort, std::move(sample_)); }

 private:
  static constexpr size_t kSampleRows = 256;

  /// Adds the taken rows to the sample, and drops those that they displaced.
  Status Add(const Batch& batch, std::span<const uint32_t> taken) {
    ARROW_ASSIGN_OR_RAISE(Batch all, Take(batch, taken));
    if (sample_.rows > 0) {
      ARROW_ASSIGN_OR_RAISE(all, Concatenate({sample_, all}));
    }
    std::vector<uint32_t> kept;
    kept.reserve(rows_.size());
    for (auto& [hash, row] : rows_) kept.push_back(std::exchange(row, kept.size()));
    return Take(all, kept).Value(&sample_);
  }

  const KeySpec key_;
  const KeysOf keys_of_;
  std::map<uint64_t, uint32_t> rows_;  // By hash: the place in `sample_`.
  uint64_t highest_ = UINT64_MAX;
  Batch sample_;
};

}  // namespace

std::unique_ptr<Transform> MakeSampler(KeySpec key, KeysOf keys_of) {
  return std::make_unique<Sampler>(std::move(key), std::move(keys_of));
}

Status EmitRouted(Batch batch, std::vector<int32_t> ranges, Output& out) {
  batch.columns.push_back(std::make_shared<arrow::Int32Array>(
      batch.rows, arrow::Buffer::FromVector(std::move(ranges))));
  return out.Emit(std::move(batch));
}

}  // namespace tenon
