#include "runtime/stream/stateless.h"

#include <arrow/type.h>

#include <algorithm>
#include <utility>

#include "runtime/batch/gather.h"
#include "runtime/stream/change.h"
#include "runtime/stream/located.h"
#include "runtime/stream/net.h"
#include "runtime/stream/remember.h"
#include "runtime/stream/unique.h"
#include "runtime/values/cast.h"

namespace tenon {
namespace {

using BatchMap = std::function<Result<Batch>(Batch)>;

class Mapping final : public Transform {
 public:
  Mapping(const BatchMap& map, const Step& /*step*/, Context& /*context*/) : map_(map) {}

  Status Push(Batch batch, Output& out) override {
    if (map_) ARROW_RETURN_NOT_OK(map_(std::move(batch)).Value(&batch));
    return out.Emit(std::move(batch));
  }

 private:
  const BatchMap& map_;
};

Result<Batch> AsMember(size_t member, const std::vector<int>& layout, const RowTypes& types,
                       const Batch& changes) {
  Batch aligned{changes.rows, std::vector<Column>(types.size())};
  for (size_t i = 0; i < types.size(); ++i) {
    if (!types[i]) continue;
    ARROW_ASSIGN_OR_RAISE(aligned.columns[i],
                          Cast(changes.columns[layout.empty() ? i : layout[i]], types[i]));
  }
  const std::string prefix = MemberPrefix(member);
  const ChangeView view(changes);
  const auto append = [&](int64_t row, std::string& id) {
    id.append(prefix).append(view.ids[row]);
  };
  ARROW_ASSIGN_OR_RAISE(aligned.columns.emplace_back(),
                        MakeTextColumn(arrow::binary(), Validity(changes.rows), append));
  aligned.columns.push_back(changes.columns.back());
  return aligned;
}

}  // namespace

ChangeStream Mapped(Flow& flow, const ChangeStream& changes, BatchMap map) {
  return flow.Then(changes, Route::kFused, {.start = Starting<Mapping>(std::move(map))});
}

ChangeStream WithoutDeletes(Flow& flow, const ChangeStream& changes) {
  ChangeStream kept = Mapped(flow, changes, [](const Batch& batch) -> Result<Batch> {
    const ChangeView view(batch);
    std::vector<uint32_t> rows;
    for (uint32_t row = 0; row < batch.rows; ++row) {
      if (!Retracts(view.sequences[row])) rows.push_back(row);
    }
    return std::ssize(rows) == batch.rows ? batch : Take(batch, rows);
  });
  kept.exact = false;
  return kept;
}

std::string MemberPrefix(size_t member) {
  std::array<char, 1 + kMostVarintBytes> bytes = {Key::kSpeltBytes};
  return {bytes.data(), PutVarint(member, &bytes[1])};
}

ChangeStream United(Flow& flow, std::vector<ChangeStream> members,
                    std::span<const std::vector<int>> layouts, const RowTypes& types) {
  const bool exact = std::ranges::all_of(members, &ChangeStream::exact);
  std::vector<int> edges;
  for (size_t i = 0; i < members.size(); ++i) {
    if (members[i].exact && !exact) members[i] = Paired(flow, members[i]);
    ChangeStream aligned =
        Mapped(flow, members[i], std::bind_front(AsMember, i, layouts[i], types));
    aligned.types = types;
    edges.push_back(flow.Connect(std::move(aligned), Route::kStay));
  }
  return {.step = flow.Add({.inlets = {std::move(edges)}, .start = Starting<Mapping>(BatchMap())}),
          .types = types,
          .exact = exact};
}

void Deliver(Flow& flow, const ChangeSink& sink, const SchemaPtr& schema,
             const std::vector<int>& primary_key, bool united, bool rejects) {
  ChangeStream changes = flow.input(0);
  if (const KeySpec& key = sink.key(); !key.empty()) {
    // A row whose key can change must leave its old one.
    const auto is_steady = [&](const KeyColumn& part) {
      return std::ranges::count(primary_key, part.column) > 0;
    };
    if (!std::ranges::all_of(key, is_steady))
      changes = Exact(flow, changes, "sent", {.strays = true});
    const auto is_in_key = [&](int column) {
      return std::ranges::count(key, column, &KeyColumn::column) > 0;
    };
    const bool unique =
        !united && !primary_key.empty() && std::ranges::all_of(primary_key, is_in_key);
    if (!unique && !sink.repeats_keys()) {
      changes = Unique(flow, changes, key, schema, "give 'keys' that tell them apart");
    }
    changes = Mapped(flow, changes, [&key](Batch batch) -> Result<Batch> {
      ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(key, batch));
      ARROW_ASSIGN_OR_RAISE(batch.columns.end()[-2], keys.Spelt());
      return batch;
    });
  }
  if (rejects) changes = Located(flow, changes, static_cast<int>(changes.types.size()));
  changes = Mapped(flow, Paired(flow, changes, Route::kInOrder), [](Batch batch) -> Result<Batch> {
    ARROW_ASSIGN_OR_RAISE(batch.columns.end()[-2], OpColumn(batch));
    batch.columns.pop_back();
    return batch;
  });
  if (sink.commits() == ChangeSink::Commits::kFileEachEpoch) {
    changes =
        flow.Then(changes, Route::kFused, {.start = std::bind_front(&Operator::Start, &sink)});
  }
  flow.sinks.push_back(changes.step);
}

void AddRefusals(Flow& flow, RowTypes types) {
  const ChangeStream refused{.step = flow.Add({}), .types = std::move(types), .exact = false};
  flow.refusals.push_back(refused.step);
  flow.Give(Paired(flow, refused, Route::kById, kTableStage), kRejectedPort);
}

Result<Batch> RefusedChanges(const ChangeSink& sink, Batch refused, int64_t first_number) {
  ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(sink.key(), refused));
  ARROW_ASSIGN_OR_RAISE(refused.columns.back(), keys.Spelt());
  const auto sequence = [&](int64_t row) { return Sequence(first_number + row, Op::kInsert); };
  ARROW_ASSIGN_OR_RAISE(refused.columns.emplace_back(),
                        MakeColumn<int64_t>(arrow::int64(), Validity(refused.rows), sequence));
  return refused;
}

}  // namespace tenon
