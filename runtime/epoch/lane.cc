// The part of an epoch that every worker does: running its keys' changes through the transforms.

#include <arrow/type.h>

#include <deque>
#include <utility>

#include "runtime/epoch/epoch.h"
#include "runtime/epoch/topology.h"
#include "runtime/stream/checkpoint_folder.h"
#include "runtime/stream/unite.h"

namespace tenon {
namespace {

using Vertex = Topology::Vertex;

/// What a worker keeps from one epoch to the next.
struct LaneState {
  std::unique_ptr<StateStore> store;
  LaneId id;
  uint64_t next_epoch = 0;
};

constexpr SharedKey<LaneState> kLaneState{Lifetime::kEpochs};

class Lane {
 public:
  Lane(EpochHost& host, JobContext& job, v1::LaneResult& result)
      : host_(host),
        plan_(*host.plan()),
        read_(host.task().read()),
        id_{host.task().lane(), host.task().lanes()},
        job_(job),
        topology_(plan_),
        folder_(host.job().pipeline(), job),
        state_(job.shared.Get(kLaneState)),
        result_(result),
        outputs_(topology_.vertices.size()) {}

  Status Run() {
    loaded_ = !state_->store || state_->id != id_ || state_->next_epoch != read_.epoch();
    state_->next_epoch = 0;
    if (loaded_) ARROW_RETURN_NOT_OK(Load());
    StateStore& store = *state_->store;
    SegmentWriter journal = Writer("state");
    if (!read_.whole()) ARROW_RETURN_NOT_OK(store.SetJournal(journal.Journal()));
    Status outcome;
    for (int vertex = 0; outcome.ok() && vertex < std::ssize(outputs_); ++vertex) {
      outcome = host_.Blame(topology_.vertices[vertex].node, Visit(vertex));
    }
    ARROW_RETURN_NOT_OK(outcome & store.SetJournal(nullptr));
    if (read_.whole()) ARROW_RETURN_NOT_OK(store.SaveWhole(journal.Journal()));
    ARROW_RETURN_NOT_OK(journal.Close());
    for (auto& [node, file] : sink_files_) {
      ARROW_RETURN_NOT_OK(host_.Blame(
          node, file.Finish().Value(&(*result_.mutable_output())[plan_.nodes[node].name])));
    }
    ARROW_ASSIGN_OR_RAISE(*result_.mutable_state(), journal.Finish());
    state_->next_epoch = read_.epoch() + 1;
    if (read_.last()) state_->store = nullptr;
    return Status::OK();
  }

 private:
  SegmentWriter Writer(const std::string& role) const {
    return {folder_, read_.generation(), read_.epoch(), role + "-" + std::to_string(id_.lane)};
  }

  Status Load() {
    state_->store = nullptr;
    state_->store = std::make_unique<StateStore>(job_.resources, id_);
    state_->id = id_;
    ARROW_ASSIGN_OR_RAISE(const std::optional<v1::Manifest> manifest, folder_.ReadManifest());
    if (!manifest || manifest->epoch() + 1 != read_.epoch()) {
      return Status::IOError("a worker does not find this job's checkpoint in ",
                             QuotePath(folder_.path()), "; set the checkpoint's 'path' to s3:// ",
                             "or a volume that all workers share, and run one job with it");
    }
    const Context& context = host_.ContextOf(topology_.vertices.front().node);
    for (const v1::Segment& segment : manifest->lanes().segments()) {
      ARROW_RETURN_NOT_OK(ForEachBlock(folder_.Read(segment), [&](const Block& block) {
        return context.CheckCancelled() & state_->store->Load(View(block));
      }));
    }
    return Status::OK();
  }

  HeldBlocks& Hold() { return held_.emplace_back(job_.resources); }

  Status Visit(int place) {
    const Vertex& vertex = topology_.vertices[place];
    const Node& node = plan_.nodes[vertex.node];
    if (node.traits().change_source != nullptr) {
      outputs_[place][kMainPort] = &Hold();
      return ForEachBlock(host_.Fetch(place, vertex.depth == 0 ? id_.lane : 0),
                          outputs_[place][kMainPort]->Sink());
    }
    if (node.traits().change_sink == nullptr) return Apply(place, vertex, node);
    ARROW_ASSIGN_OR_RAISE(const BlockSource changes, InputOf(vertex, 0));
    SegmentWriter& file =
        sink_files_.emplace_back(vertex.node, Writer("output-" + std::to_string(vertex.owner)))
            .second;
    ARROW_RETURN_NOT_OK(
        ForEachBlock(changes, [&](const Block& block) { return file.Add(View(block)); }));
    return file.Close();
  }

  Status Apply(int place, const Vertex& vertex, const Node& node) {
    const bool counted = vertex.counted && (vertex.depth == 0 || id_.lane == 0);
    Context& own = host_.ContextOf(vertex.node);
    Context uncounted{.job = job_, .cancelled = own.cancelled, .attempt = own.attempt};
    const Traits& traits = node.traits();
    const size_t ports = std::max(node.inputs.size(), traits.ports.size());
    EpochContext epoch{
        .context = counted ? own : uncounted,
        .state = *state_->store,
        .loaded = loaded_,
        .owner = vertex.owner,
        .row_scope = vertex.depth == 0 ? Space::Scope::kGrouped : Space::Scope::kShared,
        .changes = std::vector<BlockSource>(ports),
        .caches = std::vector<std::shared_ptr<const Cache>>(ports),
        .tables = std::vector<BatchSource>(ports)};
    for (int port = 0; std::cmp_less(port, ports); ++port) {
      if (port < std::ssize(node.inputs) && node.inputs[port].changes) {
        ARROW_ASSIGN_OR_RAISE(epoch.changes[port], InputOf(vertex, port));
      } else if (traits.shape == Shape::kByKey) {
        ARROW_ASSIGN_OR_RAISE(epoch.caches[port], host_.CacheOf(vertex.node, port));
      } else if (loaded_) {
        epoch.tables[port] = host_.RowsOf(vertex.node, port);
      }
    }
    outputs_[place] = {&Hold(), &Hold()};
    std::array<ChangeWriter, 2> writers = {ChangeWriter(outputs_[place][0]->Sink()),
                                           ChangeWriter(outputs_[place][1]->Sink())};
    epoch.outputs = {&writers[kMainPort], &writers[kRejectedPort]};
    ARROW_RETURN_NOT_OK(traits.change_operator->Apply(epoch));
    for (const int port : {kMainPort, kRejectedPort}) {
      ARROW_RETURN_NOT_OK(writers[port].Flush());
      if (counted) host_.Count(vertex.node, port, writers[port].count());
    }
    own.counters.spilled_bytes += epoch.state.TakeSpilledBytes();
    return Status::OK();
  }

  Result<BlockSource> InputOf(const Vertex& vertex, size_t port) {
    const Node::Port& input = plan_.nodes[vertex.node].inputs[port];
    std::vector<HeldBlocks*> members;
    members.reserve(input.sources.size());
    for (const OutputRef& from : input.sources) {
      members.push_back(outputs_[topology_.Feeder(vertex, port, from.node)][from.port]);
    }
    if (members.size() == 1) return members.front()->Source();
    HeldBlocks& all = Hold();
    ARROW_RETURN_NOT_OK(Unite(members, input.layouts, *state_->store, job_.resources, all.Sink()));
    return all.Source();
  }

  EpochHost& host_;
  const Plan& plan_;
  const v1::EpochRead& read_;
  const LaneId id_;
  JobContext& job_;
  const Topology topology_;
  const CheckpointFolder folder_;
  const std::shared_ptr<LaneState> state_;
  v1::LaneResult& result_;
  bool loaded_ = false;

  /// By vertex and port.
  std::vector<std::array<HeldBlocks*, 2>> outputs_;
  std::deque<HeldBlocks> held_;

  /// By node. They are finished together, since one wait for the disk then serves all.
  std::deque<std::pair<int, SegmentWriter>> sink_files_;
};

}  // namespace

Status ApplyEpoch(EpochHost& host, v1::LaneResult& applied) {
  const int node = Topology(*host.plan()).vertices.front().node;
  return Lane(host, host.ContextOf(node).job, applied).Run();
}

}  // namespace tenon
