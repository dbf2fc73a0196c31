#include "runtime/stream/unite.h"

#include <utility>

namespace tenon {
namespace {

using Visit = std::function<Status(const Change& change, int stream)>;

Status ForEachChange(std::vector<BlockSource> sources, const Visit& visit) {
  return ChangeReader(std::move(sources))
      .ForEachRun(kDefaultBatchRows, [&](const ChangeReader::Run& run) {
        for (size_t i = 0; i < run.changes.size(); ++i) {
          ARROW_RETURN_NOT_OK(visit(run.changes[i], run.streams[i]));
        }
        return Status::OK();
      });
}

/// Calls `visit` with each member's changes, as the union has them.
Status ForEachAligned(std::span<HeldBlocks* const> members,
                      std::span<const std::vector<int>> layouts,
                      const std::function<Status(const Change&)>& visit) {
  std::vector<BlockSource> sources;
  for (HeldBlocks* member : members) sources.push_back(member->Source());
  ByteString key;
  ByteString row;
  return ForEachChange(std::move(sources), [&](Change change, int member) {
    key.Clear();
    key.Append(change.key);
    AppendVarint(member, key);
    change.key = key;
    const std::vector<int>& layout = layouts[member];
    row.Clear();
    for (size_t i = 0; i + 1 < layout.size(); ++i) AppendCell(CellAt(change.row, layout[i]), row);
    if (!layout.empty()) change.row = row;
    return visit(change);
  });
}

/// The rows whose last change at some place is a delete.
class Leavers {
 public:
  explicit Leavers(StateStore& state) : state_(state) {}

  bool Has(const Change& change) { return state_.Get(NameOf(change)).has_value(); }

  Status Set(const Change& change, bool leaves) {
    if (leaves != Has(change))
      state_.Put(NameOf(change), leaves ? NullableBytes("") : std::nullopt);
    return state_.Tidy();
  }

 private:
  StateKey NameOf(const Change& change) {
    name_.Clear();
    AppendVarint(change.place, name_);
    name_.Append(change.key);
    return {Space(Space::Scope::kPassing, Space::kMost - 1, Space::kMost - 1), name_};
  }

  StateStore& state_;
  ByteString name_;
};

}  // namespace

Status Unite(std::span<HeldBlocks* const> members, std::span<const std::vector<int>> layouts,
             StateStore& state, Resources& resources, BlockSink sink) {
  Leavers leavers(state);
  ARROW_RETURN_NOT_OK(ForEachAligned(members, layouts, [&](const Change& change) {
    return leavers.Set(change, change.op == Op::kDelete);
  }));

  HeldBlocks leaving(resources);
  HeldBlocks staying(resources);
  ChangeWriter first(leaving.Sink());
  ChangeWriter second(staying.Sink());
  ARROW_RETURN_NOT_OK(ForEachAligned(members, layouts, [&](const Change& change) {
    ARROW_RETURN_NOT_OK((leavers.Has(change) ? first : second).Add(change));
    return state.Tidy();
  }));
  ARROW_RETURN_NOT_OK(first.Flush() & second.Flush());

  ChangeWriter out(std::move(sink));
  ARROW_RETURN_NOT_OK(
      ForEachChange({leaving.Source(), staying.Source()}, [&](const Change& change, int stream) {
        if (stream == 0) ARROW_RETURN_NOT_OK(leavers.Set(change, false));
        return out.Add(change);
      }));
  return out.Flush();
}

}  // namespace tenon
