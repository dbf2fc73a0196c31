#include "runtime/stream/change.h"

#include <arrow/type.h>

#include <array>
#include <utility>

#include "runtime/stream/row_codec.h"
#include "runtime/values/columns.h"

namespace tenon {

ChangeReader::ChangeReader(std::vector<BlockSource> sources) {
  streams_.reserve(sources.size());
  for (BlockSource& source : sources) streams_.push_back({std::move(source)});
}

Status ChangeReader::Advance(Stream& stream, Run& run) {
  if (stream.rest.empty()) {
    run.blocks.push_back(stream.block);
    ARROW_ASSIGN_OR_RAISE(stream.block, stream.source());
    if (!stream.block) return Status::OK();
    stream.rest = View(stream.block);
  }
  const uint64_t mark = TakeVarint(stream.rest);
  stream.head.op = static_cast<Op>(mark & 3);
  stream.head.place = mark >> 2;
  stream.head.key = TakeBytes(stream.rest);
  stream.head.row = TakeBytes(stream.rest);
  return Status::OK();
}

Status ChangeReader::ForEachRun(size_t most, const std::function<Status(const Run&)>& use) {
  Run run;
  for (Stream& stream : streams_) ARROW_RETURN_NOT_OK(Advance(stream, run));
  for (int64_t bytes = 0;;) {
    Stream* first = nullptr;
    for (Stream& stream : streams_) {
      if (stream.block && (!first || stream.head.place < first->head.place)) first = &stream;
    }
    if (!first || run.changes.size() == most || bytes >= kBatchBytes / 2) {
      if (!run.changes.empty()) ARROW_RETURN_NOT_OK(use(run));
      if (!first) return Status::OK();
      run.changes.clear();
      run.streams.clear();
      run.blocks.clear();
      bytes = 0;
    }
    bytes += std::ssize(run.changes.emplace_back(first->head).row);
    run.streams.push_back(static_cast<int>(first - streams_.data()));
    ARROW_RETURN_NOT_OK(Advance(*first, run));
  }
}

Result<Batch> DecodeChanges(std::span<const TypePtr> types, std::span<const Change> changes) {
  static constexpr std::array<std::string_view, 3> kNames = {"insert", "update", "delete"};
  std::vector<std::string_view> rows;
  rows.reserve(changes.size());
  for (const Change& change : changes) rows.push_back(change.row);
  ARROW_ASSIGN_OR_RAISE(Batch batch, DecodeRows(types, rows));
  ARROW_ASSIGN_OR_RAISE(
      batch.columns.emplace_back(),
      MakeTextColumn(arrow::utf8(), Validity(batch.rows), [&](int64_t row, std::string& text) {
        text.append(kNames[static_cast<int>(changes[row].op)]);
      }));
  return batch;
}

}  // namespace tenon
