#include "runtime/task/partition_runner.h"

#include <utility>

#include "runtime/keys/join_table.h"

namespace tenon {
namespace {

constexpr int kSplitBits = 4;
constexpr int kParts = 1 << kSplitBits;

/// What row ids can number in one part, with room to spare.
constexpr int64_t kLargestPart = int64_t{4} << 30;

}  // namespace

PartitionRunner::PartitionRunner(const Operator& op, Step step, Context& context)
    : op_(op),
      step_(std::move(step)),
      context_(context),
      ports_(static_cast<int>(op.traits().ports.size())),
      shift_(kExchangeHashBits),
      memory_(context.memory()),
      held_(ports_) {}

Status PartitionRunner::Push(int port, Batch batch, Output& out) {
  if (file_) return Split(port, std::move(batch));
  if (Holds(port)) return Hold(port, std::move(batch));
  if (!transform_) ARROW_RETURN_NOT_OK(Start());
  return transform_->Push(std::move(batch), out);
}

int64_t PartitionRunner::MemoryFor(int port, int64_t rows, int64_t bytes) const {
  if (!Holds(port)) return 0;
  // A transform that grows makes its own copy of the streamed rows.
  return bytes * (port == step_.streamed_port ? 2 : 1) +
         rows * (JoinTable::kBytesPerRow + op_.traits().extra_index_bytes);
}

Status PartitionRunner::Hold(int port, Batch batch) {
  ARROW_RETURN_NOT_OK(held_[port].Add(std::move(batch)));
  int64_t needed = 0;
  for (int i = 0; i < ports_; ++i) needed += MemoryFor(i, held_[i].rows(), held_[i].bytes());
  return needed <= kLargestPart && memory_.TryResize(needed) ? Status::OK() : BeginSplitting();
}

Status PartitionRunner::Start() {
  started_ = step_;
  started_.caches.resize(ports_);
  started_.rows = held_[step_.streamed_port].rows();
  int64_t bytes = 0;
  for (int port = 0; port < ports_; ++port) {
    bytes += held_[port].bytes();
    if (port == step_.streamed_port) continue;
    ARROW_ASSIGN_OR_RAISE(std::vector<Batch> rows, held_[port].Take());
    ARROW_ASSIGN_OR_RAISE(started_.caches[port], op_.Index(port, std::move(rows), 1, context_));
    bytes += started_.caches[port]->index_bytes();
  }
  memory_.Resize(bytes);
  return op_.Start(started_, context_).Value(&transform_);
}

Status PartitionRunner::BeginSplitting() {
  file_ = std::make_shared<SpillFile>(context_.spill());
  parts_.assign(kParts, {std::vector<SpilledRows>(ports_, SpilledRows(file_))});
  partitioners_.reserve(ports_);
  for (int port = 0; port < ports_; ++port) {
    partitioners_.emplace_back(kParts, ports_, context_.memory(),
                               [this, port](int part, const Batch& piece) {
                                 context_.counters.spilled_bytes += piece.Bytes();
                                 return parts_[part].ports[port].Append(piece);
                               });
  }
  // The rows only change hands, and the partitioners reserve for them.
  memory_.Resize(0);
  for (int port = 0; port < ports_; ++port) {
    ARROW_ASSIGN_OR_RAISE(std::vector<Batch> rows, held_[port].Take());
    for (Batch& batch : rows) ARROW_RETURN_NOT_OK(Split(port, std::move(batch)));
  }
  return Status::OK();
}

Status PartitionRunner::Split(int port, Batch batch) {
  ARROW_ASSIGN_OR_RAISE(Keys keys, Keys::Encode(op_.traits().ports[port].key, batch));
  std::vector<uint16_t> places(batch.rows);
  for (int64_t row = 0; row < batch.rows; ++row) {
    const uint64_t hash = keys[row].Hash();
    places[row] = hash >> shift_ & (kParts - 1);
    parts_[places[row]].bits_in_all &= hash;
    parts_[places[row]].bits_in_any |= hash;
  }
  return partitioners_[port].Add(std::move(batch), std::move(places));
}

Status PartitionRunner::Finish(Output& out) {
  if (file_) {
    for (Partitioner& partitioner : partitioners_) ARROW_RETURN_NOT_OK(partitioner.Flush());
    for (const Part& part : parts_) ARROW_RETURN_NOT_OK(RunPart(part, out));
    return Status::OK();
  }
  if (!transform_) ARROW_RETURN_NOT_OK(Start());
  ARROW_ASSIGN_OR_RAISE(std::vector<Batch> streamed, held_[step_.streamed_port].Take());
  for (Batch& batch : streamed) {
    ARROW_RETURN_NOT_OK(context_.CheckCancelled());
    memory_.Resize(std::max<int64_t>(memory_.bytes() - batch.Footprint(), 0));
    ARROW_RETURN_NOT_OK(transform_->Push(std::move(batch), out));
  }
  return transform_->Finish(out);
}

Status PartitionRunner::RunPart(const Part& part, Output& out) const {
  if (part.bits_in_all > part.bits_in_any) return Status::OK();
  if (part.bits_in_all == part.bits_in_any || shift_ + 2 * kSplitBits > 64) {
    return op_.RunOversized(step_, part.ports, context_, out);
  }
  PartitionRunner runner(op_, step_, context_);
  runner.shift_ = shift_ + kSplitBits;
  for (int i = 1; i <= ports_; ++i) {
    const int port = (step_.streamed_port + i) % ports_;
    const BatchSource pieces = [&rows = part.ports[port],
                                next = size_t{0}]() mutable -> Result<std::optional<Batch>> {
      if (next == rows.batches()) return std::nullopt;
      return rows.ReadPacked(next++);
    };
    while (true) {
      ARROW_RETURN_NOT_OK(context_.CheckCancelled());
      ARROW_ASSIGN_OR_RAISE(std::optional<Batch> batch, Reassemble(pieces));
      if (!batch) break;
      ARROW_RETURN_NOT_OK(runner.Push(port, std::move(*batch), out));
    }
  }
  return runner.Finish(out);
}

}  // namespace tenon
