#include "runtime/transforms/aggregate/deduplicate.h"

#include <arrow/type.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "runtime/base/names.h"
#include "runtime/keys/group_table.h"
#include "runtime/transforms/hold/held_rows.h"
#include "runtime/transforms/steps/divide.h"
#include "tenon/v1/steps.pb.h"

namespace tenon {
namespace {

class KeepFirst final : public Transform {
 public:
  KeepFirst(const KeySpec& key, const Demand& demand, Context& context)
      : key_(key), demand_(demand), memory_(context.memory()) {}

  Status Push(Batch batch, Output& out) override {
    ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(key_, batch));
    const uint32_t known = table_.size();
    table_.Insert(keys, groups_);
    memory_.Resize(table_.bytes());
    std::vector<uint32_t> firsts;
    for (uint32_t row = 0; row < batch.rows; ++row) {
      if (groups_[row] == known + firsts.size()) firsts.push_back(row);
    }
    return Divide(batch, firsts, demand_, out);
  }

 private:
  const KeySpec& key_;
  const Demand& demand_;
  Reservation memory_;
  GroupTable table_;
  std::vector<uint32_t> groups_;
};

/// Holds the rows until the end, which alone tells which ones are last.
class KeepLast final : public Transform {
 public:
  KeepLast(const KeySpec& key, const Demand& demand, Context& context)
      : key_(key), demand_(demand), memory_(context.memory()), held_(context) {}

  Status Push(Batch batch, Output& /*out*/) override {
    ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(key_, batch));
    table_.Insert(keys, groups_);
    last_.resize(table_.size());
    memory_.Resize(table_.bytes() + last_.capacity() * sizeof(int64_t));
    for (int64_t row = 0; row < batch.rows; ++row) last_[groups_[row]] = held_.rows() + row;
    return held_.Add(std::move(batch));
  }

  Status Finish(Output& out) override {
    table_ = {};
    std::ranges::sort(last_);
    auto next = last_.begin();
    int64_t before = 0;
    return held_.Replay([&](const Batch& batch) {
      std::vector<uint32_t> lasts;
      for (; next != last_.end() && *next < before + batch.rows; ++next) {
        lasts.push_back(*next - before);
      }
      before += batch.rows;
      return Divide(batch, lasts, demand_, out);
    });
  }

 private:
  const KeySpec& key_;
  const Demand& demand_;
  Reservation memory_;
  HeldRows held_;
  GroupTable table_;
  std::vector<uint32_t> groups_;
  std::vector<int64_t> last_;  // By group: the position of its last row so far.
};

class Deduplicate final : public Operator {
 public:
  Deduplicate(Traits traits, bool keep_last) : Operator(std::move(traits)), keep_last_(keep_last) {}

  std::vector<ColumnSet> Prune(const Demand& demand) override {
    demand_ = demand;
    ColumnSet needed = WantedOfEither(demand);
    MarkKeys(key(), needed);
    return {needed};
  }

  Result<std::unique_ptr<Transform>> Start(const Step& /*step*/, Context& context) const override {
    if (keep_last_) return std::make_unique<KeepLast>(key(), demand_, context);
    return std::make_unique<KeepFirst>(key(), demand_, context);
  }

 private:
  const KeySpec& key() const { return traits().ports[0].key; }

  const bool keep_last_;
  Demand demand_;
};

}  // namespace

Result<OperatorPtr> BindDeduplicate(const v1::Deduplicate& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(const Input input, binding.AddInput("input", options.input()));
  ARROW_ASSIGN_OR_RAISE(std::vector<int> columns, FindColumns(*input.schema, options.keys()));
  if (columns.empty()) {
    columns.resize(input.schema->num_fields());
    std::iota(columns.begin(), columns.end(), 0);
  }
  ARROW_ASSIGN_OR_RAISE(BoundKeys keys,
                        BindKeys({{"input", input.schema, columns}}, /*nulls_equal=*/true));
  const bool rows_can_differ =
      std::ssize(std::set(columns.begin(), columns.end())) < input.schema->num_fields();
  Traits traits{.shape = Shape::kByKey,
                .output = input.schema,
                .rejected = input.schema,
                .uses_order = rows_can_differ,
                .ports = {{.key = std::move(keys.sides[0]), .can_stream = true}},
                .grows = true};
  Places keyed(input.schema->num_fields(), -1);
  for (const int column : columns) {
    const TypePtr& type = input.schema->field(column)->type();
    if (KeysAreValues(type, type)) keyed[column] = column;
  }
  traits.latitude.passages = {{0, std::move(keyed)}};
  return std::make_unique<Deduplicate>(std::move(traits),
                                       options.keep() == v1::Deduplicate::KEEP_LAST);
}

}  // namespace tenon
