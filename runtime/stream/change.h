#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/batch/batch.h"
#include "runtime/stream/state/blocks.h"
#include "runtime/stream/state/cells.h"

namespace tenon {

enum class Op : uint8_t { kInsert, kUpdate, kDelete };

/// One change, as it passes from transform to transform. It owns nothing.
struct Change {
  Op op = Op::kInsert;

  /// Its place in its epoch. What a change leads to has its place.
  uint64_t place = 0;

  /// Names the row, whatever becomes of its columns: its key group, then its source's primary key.
  std::string_view key;

  /// A cell for each column. A delete has the row that goes.
  std::string_view row;
};

/// Gathers changes into blocks, which checkpoints hold too.
class ChangeWriter {
 public:
  explicit ChangeWriter(BlockSink sink) : blocks_(std::move(sink)) {}

  Status Add(const Change& change) {
    ByteString& block = blocks_.bytes();
    char* out = block.Room(3 * kMostVarintBytes + change.key.size() + change.row.size());
    out = PutVarint(change.place << 2 | static_cast<uint64_t>(change.op), out);
    block.EndAt(PutCell(change.row, PutCell(change.key, out)));
    ++count_;
    return blocks_.Check();
  }

  Status Flush() { return blocks_.Flush(); }
  int64_t count() const { return count_; }

 private:
  BlockWriter blocks_;
  int64_t count_ = 0;
};

/// Reads several streams of changes as one, by place. In a tie, the earlier stream goes first.
class ChangeReader {
 public:
  explicit ChangeReader(std::vector<BlockSource> sources);

  /// Consecutive changes, each with the number of its stream.
  struct Run {
    std::vector<Change> changes;
    std::vector<int> streams;
    std::vector<Block> blocks;
  };

  /// Calls `use` with runs of up to `most` changes and about kBatchBytes, none empty.
  Status ForEachRun(size_t most, const std::function<Status(const Run&)>& use);

 private:
  struct Stream {
    BlockSource source;
    Block block;
    std::string_view rest;
    Change head;
  };

  static Status Advance(Stream& stream, Run& run);

  std::vector<Stream> streams_;
};

/// Gives changes as columns of `types`, and then __op.
Result<Batch> DecodeChanges(std::span<const TypePtr> types, std::span<const Change> changes);

}  // namespace tenon
