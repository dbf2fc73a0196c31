#include "runtime/stream/checkpoint.h"

#include <algorithm>
#include <utility>

namespace tenon {
namespace {

/// This many segments that have been merged equally often become one, unless they are large.
constexpr int kMergedAtOnce = 32;
constexpr uint64_t kMostMergedBytes = 16 << 20;
constexpr uint32_t kNeverMerged = UINT32_MAX;

/// The state is written whole once its writes are this many times its last whole size.
constexpr uint64_t kGrowth = 4;
constexpr uint64_t kLeastWholeBytes = 64 << 20;

void Append(const v1::Segment& segment, v1::Segments& list) {
  if (segment.bytes() > 0) *list.add_segments() = segment;
}

uint64_t BytesOf(const v1::Segments& list) {
  uint64_t bytes = 0;
  for (const v1::Segment& segment : list.segments()) bytes += segment.bytes();
  return bytes;
}

}  // namespace

Checkpoint::Checkpoint(CheckpointFolder folder, uint64_t generation, v1::Manifest manifest)
    : folder_(std::move(folder)), generation_(generation), manifest_(std::move(manifest)) {}

uint64_t Checkpoint::StateBytes() const {
  return BytesOf(manifest_.tables()) + BytesOf(manifest_.lanes());
}

bool Checkpoint::WantsWhole() const {
  return StateBytes() > kGrowth * std::max(manifest_.whole_bytes(), kLeastWholeBytes);
}

void Checkpoint::SetPosition(const std::string& log, const std::string& position) {
  std::string& saved = (*manifest_.mutable_positions())[log];
  changed_ = changed_ || saved != position;
  saved = position;
}

Status Checkpoint::AddEpoch(const v1::EpochTask& commit, const v1::Segment& tables, bool only_added,
                            const std::function<bool(const std::string&)>& is_kept) {
  changed_ = true;
  manifest_.set_epoch(commit.read().epoch());
  if (commit.read().whole()) {
    Retire(*manifest_.mutable_tables());
    Retire(*manifest_.mutable_lanes());
  }
  const uint64_t bytes_before = StateBytes();
  Append(tables, *manifest_.mutable_tables());
  for (const v1::LaneResult& lane : commit.applied()) {
    Append(lane.state(), *manifest_.mutable_lanes());
    for (const auto& [sink, changes] : lane.output()) {
      Append(changes,
             (is_kept(sink) ? *manifest_.mutable_kept() : *manifest_.mutable_pending())[sink]);
    }
  }
  if (commit.read().whole()) {
    manifest_.set_whole_bytes(StateBytes());
  } else if (only_added) {
    manifest_.set_whole_bytes(manifest_.whole_bytes() + StateBytes() - bytes_before);
  }
  ARROW_RETURN_NOT_OK(MergeSmall(*manifest_.mutable_tables(), Content::kWrites));
  ARROW_RETURN_NOT_OK(MergeSmall(*manifest_.mutable_lanes(), Content::kWrites));
  for (auto& [sink, list] : *manifest_.mutable_kept()) {
    ARROW_RETURN_NOT_OK(MergeSmall(list, Content::kChanges));
  }
  return Status::OK();
}

// The segments of one epoch are added together, so they are merged together or not at all.
Status Checkpoint::MergeSmall(v1::Segments& list, Content content) {
  auto& all = *list.mutable_segments();
  while (!all.empty() && all.rbegin()->merges() != kNeverMerged) {
    const uint32_t merges = all.rbegin()->merges();
    const auto first = std::find_if(all.rbegin(), all.rend(), [&](const v1::Segment& segment) {
                         return segment.merges() != merges;
                       }).base();
    v1::Segments small;
    small.mutable_segments()->Add(first, all.end());
    if (BytesOf(small) > kMostMergedBytes) {
      std::for_each(first, all.end(), [](v1::Segment& each) { each.set_merges(kNeverMerged); });
      break;
    }
    if (small.segments_size() < kMergedAtOnce) break;

    SegmentWriter file(folder_, generation_, all.rbegin()->epoch(),
                       "merged-" + std::to_string(++merges_));
    const BlockSink to_file = [&](const Block& block) { return file.Add(View(block)); };
    if (content == Content::kChanges) {
      ChangeWriter changes(to_file);
      ARROW_RETURN_NOT_OK(ReadChanges(small, [&](const ChangeReader::Run& run) {
        for (const Change& change : run.changes) ARROW_RETURN_NOT_OK(changes.Add(change));
        return Status::OK();
      }));
      ARROW_RETURN_NOT_OK(changes.Flush());
    } else {
      BlockWriter writes(to_file);
      for (const v1::Segment& segment : small.segments()) {
        ARROW_RETURN_NOT_OK(ForEachBlock(folder_.Read(segment), [&](const Block& block) {
          writes.bytes().Append(View(block));
          return writes.Check();
        }));
      }
      ARROW_RETURN_NOT_OK(writes.Flush());
    }
    ARROW_ASSIGN_OR_RAISE(v1::Segment merged, file.Finish());
    merged.set_merges(merges + 1);
    all.erase(first, all.end());
    all.Add(std::move(merged));
    Retire(small);
  }
  return Status::OK();
}

void Checkpoint::Retire(v1::Segments& list) {
  retired_.insert(retired_.end(), list.segments().begin(), list.segments().end());
  list.Clear();
}

void Checkpoint::Delivered() {
  changed_ = changed_ || !manifest_.pending().empty();
  for (auto& [sink, list] : *manifest_.mutable_pending()) Retire(list);
  manifest_.clear_pending();
}

Status Checkpoint::Save() {
  ARROW_RETURN_NOT_OK(folder_.Publish(manifest_));
  changed_ = false;
  for (const v1::Segment& segment : std::exchange(retired_, {})) {
    ARROW_RETURN_NOT_OK(folder_.Remove(segment));
  }
  return Status::OK();
}

Status Checkpoint::Sweep() const {
  std::set<std::string> kept;
  auto keep = [&](const v1::Segments& list) {
    for (const v1::Segment& segment : list.segments()) kept.insert(segment.name());
  };
  keep(manifest_.tables());
  keep(manifest_.lanes());
  for (const auto& [sink, list] : manifest_.pending()) keep(list);
  for (const auto& [sink, list] : manifest_.kept()) keep(list);
  // The manifest on the disk lists these until the next Save.
  for (const v1::Segment& segment : retired_) kept.insert(segment.name());
  return folder_.Sweep(kept);
}

Status Checkpoint::ReadChanges(const v1::Segments& list,
                               const std::function<Status(const ChangeReader::Run&)>& use) const {
  for (auto next = list.segments().begin(); next != list.segments().end();) {
    std::vector<BlockSource> lanes;
    for (const uint64_t epoch = next->epoch();
         next != list.segments().end() && next->epoch() == epoch; ++next) {
      lanes.push_back(folder_.Read(*next));
    }
    ARROW_RETURN_NOT_OK(ChangeReader(std::move(lanes)).ForEachRun(kDefaultBatchRows, use));
  }
  return Status::OK();
}

}  // namespace tenon
