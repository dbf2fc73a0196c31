#include "runtime/plan/planner.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>

#include "runtime/plan/coroutine.h"
#include "runtime/plan/fragment.h"

namespace tenon {
namespace {

/// A lone task's output is stored as this many consecutive pieces, for many tasks to read.
constexpr uint32_t kPiecesOfOneTask = 1024;

/// A longer chain is cut, since each step calls the next on the stack.
constexpr int kMaxFusedSteps = 64;

v1::Step StepOf(int node, v1::Step::Phase phase) {
  v1::Step step;
  step.set_node(node);
  step.set_phase(phase);
  return step;
}

v1::Store StoreOf(int node, v1::Store::By by, uint32_t buckets = 1) {
  v1::Store store;
  store.set_node(node);
  store.set_by(by);
  store.set_buckets(buckets);
  return store;
}

void KeepOnly(const ColumnSet& kept, v1::Store& store) {
  for (size_t i = 0; i < kept.size(); ++i) {
    if (!kept[i]) store.add_dropped_columns(i);
  }
}

std::string Describe(const v1::Store& store) {
  const std::string buckets = std::to_string(store.buckets());
  switch (store.by()) {
    case v1::Store::BY_KEY:
      return "exchange in " + buckets + " buckets by key";
    case v1::Store::BY_ROUTE:
      return "exchange in " + buckets + " ranges";
    case v1::Store::BY_ORDINAL:
      return "exchange by row number";
    default:
      return "store";
  }
}

Size SumExcept(std::span<const Size> sizes, int skipped) {
  Size sum;
  for (int i = 0; i < std::ssize(sizes); ++i) {
    if (i != skipped) sum += sizes[i];
  }
  return sum;
}

}  // namespace

class Planner::Impl {
 public:
  Impl(std::shared_ptr<const Plan> plan, const v1::JobPlan& job)
      : plan_(std::move(plan)), tuning_(job.tuning()), nodes_(plan_->nodes.size()) {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const Node& node = plan_->nodes[i];
      if (const auto own = job.discoveries().find(node.name); own != job.discoveries().end()) {
        nodes_[i].scan = Fragment::Scan(static_cast<int>(i), node, own->second);
        nodes_[i].scan.pinned = node.turn.sees_writes;
      }
      for (const int earlier : node.after) {
        if (!nodes_[earlier].end) nodes_[earlier].end = std::make_shared<Stored>();
      }
      for (const Node::Port& port : node.inputs) {
        for (const OutputRef& source : port.sources) ++OutputOf(source).readers;
      }
    }
    for (const KeyTest& test : plan_->key_tests) nodes_[test.join].key_port = test.port;
  }

  std::vector<Stage> Advance(const ClusterShape& cluster) {
    cluster_ = cluster;
    for (bool moved = true; moved;) moved = Sweep();
    return std::exchange(fresh_, {});
  }

  /// A scan comes before the join whose keys it waits for, and so may need another sweep. Gives
  /// whether it got anywhere.
  bool Sweep() {
    bool moved = false;
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      moved |= StoreKeys(node);
      NodeState& state = nodes_[node];
      if (state.planned) continue;
      if (!state.coroutine && InputsReady(node)) state.coroutine.emplace(Begin(node));
      if (!state.coroutine || !state.coroutine->Advance()) continue;
      state.coroutine.reset();
      state.planned = true;
      state.keys = nullptr;
      state.key_port = -1;
      ++planned_;
      moved = true;
    }
    return moved;
  }

  void Measure(uint32_t stage, const std::vector<v1::StoredSize>& sizes) {
    NoteEnd(stage);
    for (const StoredPtr& stored : OutputsOf(stage)) {
      stored->sizes.assign(stored->store.buckets(), {});
      for (const v1::StoredSize& size : sizes) {
        if (size.port() != stored->store.port()) continue;
        for (int i = 0; i < std::min<int>(size.rows_size(), stored->store.buckets()); ++i) {
          stored->sizes[i] +=
              {static_cast<int64_t>(size.rows(i)), static_cast<int64_t>(size.bytes(i))};
        }
      }
    }
  }

  void Assume(uint32_t stage) {
    NoteEnd(stage);
    for (const StoredPtr& stored : OutputsOf(stage)) {
      const int64_t buckets = stored->store.buckets();
      const Size& all = stored->estimate;
      stored->sizes.assign(buckets, {all.rows / buckets, all.bytes / buckets});
    }
  }

  std::vector<StoredPtr> OutputsOf(uint32_t stage) const {
    std::vector<StoredPtr> outputs;
    for (auto [output, end] = outputs_.equal_range(stage); output != end; ++output) {
      if (StoredPtr stored = output->second.lock()) outputs.push_back(std::move(stored));
    }
    return outputs;
  }

  double planned_share() const {
    return static_cast<double>(planned_) / static_cast<double>(nodes_.size());
  }
  bool complete() const { return planned_ == nodes_.size(); }
  const Stage* epoch() const { return epoch_.tasks.empty() ? nullptr : &epoch_; }
  const std::string& strategy(int node) const { return nodes_[node].strategy; }

 private:
  /// A node's output: a fragment that its one reader goes on with, or else stored rows.
  struct NodeOutput {
    int readers = 0;
    Fragment fragment;
    StoredPtr stored;
  };

  struct NodeState {
    Fragment scan;
    std::optional<PlanCoroutine> coroutine;
    bool planned = false;
    std::string strategy;
    std::array<NodeOutput, 2> outputs;

    /// The port that gives keys to scans, or -1; and its rows, which are stored ahead of the
    /// others.
    int key_port = -1;
    StoredPtr keys;

    /// If other nodes wait for it: an output with no rows, measured when it has ended.
    StoredPtr end;
  };

  void NoteEnd(uint32_t stage) {
    if (const auto end = ends_.find(stage); end != ends_.end()) end->second->sizes.resize(1);
  }

  std::vector<StoredPtr> Awaited(int node) const {
    std::vector<StoredPtr> ends;
    for (const int earlier : NodeAt(node).after) ends.push_back(nodes_[earlier].end);
    return ends;
  }

  const Node& NodeAt(int node) const { return plan_->nodes[node]; }
  const Traits& TraitsOf(int node) const { return NodeAt(node).traits(); }
  std::string Title(int node) const { return NodeAt(node).type + " " + NodeAt(node).name; }
  NodeOutput& OutputOf(OutputRef ref) { return nodes_[ref.node].outputs[ref.port]; }
  Sizing sizing() const { return {cluster_, tuning_}; }

  bool IsReady(const Node::Port& port) {
    return std::ranges::all_of(port.sources, [&](const OutputRef& source) {
      const StoredPtr& stored = OutputOf(source).stored;
      return nodes_[source.node].planned && (!stored || stored->measured());
    });
  }

  bool HasKeys(int join) const { return nodes_[join].keys && nodes_[join].keys->measured(); }

  bool StoreKeys(int join) {
    NodeState& state = nodes_[join];
    if (state.key_port < 0 || state.keys || !IsReady(NodeAt(join).inputs[state.key_port]) ||
        !std::ranges::all_of(Awaited(join), &Stored::measured)) {
      return false;
    }
    state.keys = StoreInput(TakeInput(join, state.key_port), join, state.key_port);
    return true;
  }

  /// Has a node's rows pass its early tests, and the key tests that are worth their cost.
  void Sift(int node, Fragment& fragment) {
    v1::Step step = StepOf(node, v1::Step::PHASE_SIEVE);
    std::string what = NodeAt(node).early_tests.empty() ? "" : "by conditions";
    for (const int number : NodeAt(node).key_tests) {
      const KeyTest& test = plan_->key_tests[number];
      const StoredPtr& keys = nodes_[test.join].keys;
      // A join that ships its other side finds the same rows as quickly.
      const bool needless = test.adjacent && !TraitsOf(node).sifts &&
                            sizing().ShouldShip(keys->Total(), fragment.estimate, 0);
      if (needless || !sizing().ShouldTestKeys(keys->Total(), fragment.estimate)) continue;
      fragment.ShipKeys(keys, std::ssize(nodes_) + number, step);
      what += step.caches_size() > 1 ? ", "
              : what.empty()         ? "by the keys of stage "
                                     : " and by the keys of stage ";
      what += std::to_string(keys->stage);
    }
    if (!what.empty()) fragment.Then(step, "sift " + what);
  }

  bool InputsReady(int node) {
    for (const Node::Port& port : NodeAt(node).inputs) {
      if (!IsReady(port)) return false;
    }
    if (nodes_[node].key_port >= 0 && !HasKeys(node)) return false;
    for (const int test : NodeAt(node).key_tests) {
      if (!HasKeys(plan_->key_tests[test].join)) return false;
    }
    // A pinned node has its input stored meanwhile.
    const bool waits_later = TraitsOf(node).pinned && !NodeAt(node).inputs.empty();
    return waits_later || std::ranges::all_of(Awaited(node), &Stored::measured);
  }

  Fragment TakeOutput(OutputRef ref) {
    NodeOutput& output = OutputOf(ref);
    if (!output.stored) return std::exchange(output.fragment, {});
    Fragment fragment = Fragment::Read(output.stored, sizing());
    if (output.stored->store.by() == v1::Store::BY_ORDINAL) {
      v1::Step restore = StepOf(ref.node, v1::Step::PHASE_RESTORE);
      restore.set_streamed_port(ref.port);
      fragment.Then(restore, "restore order");
    }
    if (--output.readers == 0) output.stored = nullptr;
    return fragment;
  }

  Fragment TakeInput(int node, size_t port) {
    const Node::Port& input = NodeAt(node).inputs[port];
    Fragment all;
    for (size_t i = 0; i < input.sources.size(); ++i) {
      Fragment fragment = TakeOutput(input.sources[i]);
      if (!input.layouts[i].empty()) {
        v1::Step align = StepOf(node, v1::Step::PHASE_ALIGN);
        align.set_streamed_port(port);
        align.set_source(i);
        fragment.Then(align, "line up");
      }
      all.Add(std::move(fragment));
    }
    if (TraitsOf(node).has_partial) {
      all.Then(StepOf(node, v1::Step::PHASE_PARTIAL), "start " + Title(node));
    }
    return all;
  }

  /// Makes a stage of a fragment, and gives what it will store.
  std::vector<StoredPtr> End(Fragment fragment, const std::vector<v1::Store>& stores) {
    Stage& stage = fresh_.emplace_back(Stage{.id = stages_++,
                                             .tasks = std::move(fragment.tasks),
                                             .caches = std::move(fragment.caches),
                                             .cache_bytes = fragment.cache_bytes,
                                             .repeatable = fragment.repeatable,
                                             .pinned = fragment.pinned,
                                             .description = std::move(fragment.description)});
    std::set<uint32_t> reads;
    for (const StoredPtr& read : fragment.reads) reads.insert(read->stage);
    stage.reads.assign(reads.begin(), reads.end());
    if (!stores.empty()) stage.description += " -> " + Describe(stores.front());
    std::vector<StoredPtr> outputs;
    for (const v1::Store& store : stores) {
      for (v1::Chain& chain : stage.tasks) *chain.add_stores() = store;
      outputs.push_back(std::make_shared<Stored>(
          Stored{stage.id, static_cast<uint32_t>(stage.tasks.size()), store, fragment.estimate}));
      outputs_.emplace(stage.id, outputs.back());
    }
    return outputs;
  }

  /// Stores the rows of a node's input port: as they come, or in buckets by its key.
  StoredPtr StoreInput(Fragment fragment, int node, size_t port, int key_buckets = 0) {
    if (fragment.untouched && key_buckets == 0) return fragment.untouched;
    v1::Store store = key_buckets == 0 ? StoreOf(node, v1::Store::BY_NOTHING)
                                       : StoreOf(node, v1::Store::BY_KEY, key_buckets);
    store.set_node_port(port);
    if (port < NodeAt(node).inputs.size() && !TraitsOf(node).has_partial) {
      KeepOnly(NodeAt(node).inputs[port].needed, store);
    }
    return End(std::move(fragment), {store}).front();
  }

  /// Hands a node's rows to its readers. If `ordinal_tasks` stamped them, they need sorting back.
  void Publish(int node, Fragment fragment, uint32_t ordinal_tasks = 0) {
    std::array<NodeOutput, 2>& outputs = nodes_[node].outputs;
    const StoredPtr& end = nodes_[node].end;
    Sift(node, fragment);
    fragment.pinned = TraitsOf(node).pinned || NodeAt(node).turn.sees_writes;
    // What waits for it may change what it reads.
    if (end && TraitsOf(node).waits) fragment.repeatable = false;
    const bool runs_once = !fragment.repeatable || fragment.pinned;
    const bool is_long = std::ranges::any_of(fragment.tasks, [](const v1::Chain& chain) {
      return chain.steps_size() >= kMaxFusedSteps;
    });
    if (outputs[kMainPort].readers == 1 && outputs[kRejectedPort].readers == 0 && !runs_once &&
        !is_long && !end && ordinal_tasks == 0) {
      outputs[kMainPort].fragment = std::move(fragment);
      return;
    }
    std::vector<v1::Store> stores;
    for (int port : {kMainPort, kRejectedPort}) {
      if (outputs[port].readers == 0) continue;
      const bool in_pieces = runs_once && fragment.tasks.size() == 1;
      v1::Store& store = stores.emplace_back(
          ordinal_tasks > 0
              ? StoreOf(node, v1::Store::BY_ORDINAL,
                        std::min<uint32_t>(ordinal_tasks, sizing().MostBuckets()))
              : StoreOf(node, v1::Store::BY_NOTHING, in_pieces ? kPiecesOfOneTask : 1));
      store.set_port(port);
      store.set_ordinal_tasks(ordinal_tasks);
      const Demand& demand = NodeAt(node).demand;
      KeepOnly(port == kMainPort ? demand.columns : demand.rejected_columns, store);
    }
    if (end) ends_[stages_] = end;
    for (StoredPtr& stored : End(std::move(fragment), stores)) {
      outputs[stored->store.port()].stored = stored;
    }
  }

  PlanCoroutine Begin(int node) {
    if (NodeAt(node).changes) return PlanInEpochs(node);
    switch (TraitsOf(node).shape) {
      case Shape::kByKey:
        return PlanByKey(node);
      case Shape::kByRange:
        return PlanByRange(node);
      default:
        return PlanInLine(node);
    }
  }

  /// Stores the inputs that are not changes, for as long as the run lasts.
  PlanCoroutine PlanInEpochs(int node) {
    const Traits& traits = TraitsOf(node);
    const std::vector<Node::Port>& inputs = NodeAt(node).inputs;
    std::vector<StoredPtr> stored;
    std::vector<uint32_t> ports;
    for (uint32_t port = 0; port < std::max(inputs.size(), traits.ports.size()); ++port) {
      if (port < inputs.size() && inputs[port].changes) continue;
      Fragment fragment =
          port < inputs.size() ? TakeInput(node, port) : std::move(nodes_[node].scan);
      stored.push_back(StoreInput(std::move(fragment), node, port));
      ports.push_back(port);
    }
    co_yield stored;
    epoch_.tasks.resize(1);
    epoch_.description += (epoch_.description.empty() ? "in each epoch: " : ", ") + Title(node);
    v1::Step step = StepOf(node, v1::Step::PHASE_WHOLE);
    for (size_t i = 0; i < stored.size(); ++i) {
      epoch_.reads.push_back(stored[i]->stage);
      if (traits.shape == Shape::kByKey) {
        read_in_epochs_.Ship(stored[i], static_cast<int>(ports[i]), step);
        nodes_[node].strategy = "broadcast";
        continue;
      }
      read_in_epochs_.reads.push_back(stored[i]);
      v1::Chain::Input& input = *epoch_.tasks.front().add_inputs();
      input.set_node(node);
      input.set_port(ports[i]);
      *input.mutable_rows() = stored[i]->Read();
    }
    *epoch_.tasks.front().add_steps() = std::move(step);
  }

  PlanCoroutine PlanInLine(int node) {
    const Traits& traits = TraitsOf(node);
    if (traits.shape == Shape::kSource) {
      Publish(node, std::move(nodes_[node].scan));
      co_return;
    }
    Fragment fragment = TakeInput(node, 0);
    if (traits.pinned || (traits.shape == Shape::kOneTask && fragment.tasks.size() > 1)) {
      const std::vector<StoredPtr> stored(1, StoreInput(std::move(fragment), node, 0));
      co_yield stored;
      co_yield Awaited(node);
      fragment = Fragment::ReadInOneTask(stored.front());
    }
    fragment.Then(StepOf(node, v1::Step::PHASE_WHOLE), Title(node));
    Publish(node, std::move(fragment));
  }

  PlanCoroutine PlanByRange(int node) {
    Fragment fragment = TakeInput(node, 0);
    if (fragment.tasks.size() > 1) {
      fragment.Then(StepOf(node, v1::Step::PHASE_SAMPLE), "sample");
      std::vector<v1::Store> stores(2, StoreOf(node, v1::Store::BY_NOTHING));
      stores.back().set_port(1);
      std::vector<StoredPtr> stored = End(std::move(fragment), stores);
      co_yield stored;
      const Size size = stored.front()->Total();
      if (size.held() <= sizing().TaskBytes(size.held())) {
        fragment = Fragment::ReadInOneTask(stored.front());
      } else {
        v1::Step route = StepOf(node, v1::Step::PHASE_ROUTE);
        route.set_ranges(sizing().Buckets(size));
        fragment = Fragment::Read(stored.front(), sizing());
        fragment.Ship(stored.back(), 0, route);
        fragment.Then(route, "find ranges");
        stores.assign(1, StoreOf(node, v1::Store::BY_ROUTE, route.ranges()));
        stored = End(std::move(fragment), stores);
        co_yield stored;
        fragment = Fragment::Read(stored.front(), sizing());
      }
    }
    fragment.Then(StepOf(node, v1::Step::PHASE_WHOLE), Title(node));
    Publish(node, std::move(fragment));
  }

  /// Runs the held sides first, then ships them or partitions every side, by their measured size.
  PlanCoroutine PlanByKey(int node) {
    const Traits& traits = TraitsOf(node);
    const int ports = static_cast<int>(traits.ports.size());
    std::vector<Fragment> fragments;
    std::vector<Size> sizes;
    std::vector<bool> can_stream;
    for (int port = 0; port < ports; ++port) {
      const bool named = port < std::ssize(NodeAt(node).inputs);
      if (port == nodes_[node].key_port) {
        fragments.push_back(Fragment::Read(nodes_[node].keys, sizing()));
      } else {
        fragments.push_back(named ? TakeInput(node, port) : std::move(nodes_[node].scan));
      }
      sizes.push_back(fragments.back().estimate);
      can_stream.push_back(traits.ports[port].can_stream);
    }
    auto count_buckets = [&] {
      const int streamed = traits.grows ? -1 : Sizing::StreamedPort(sizes, can_stream);
      return sizing().Buckets(SumExcept(sizes, streamed));
    };

    std::vector<StoredPtr> stored(ports);
    int buckets = 0;
    if (const int streamed = Sizing::SpreadPort(sizes, traits.ports); streamed >= 0) {
      const Spread spread = traits.ports[streamed].spread;
      const bool marks = spread != Spread::kFreely && fragments[streamed].tasks.size() > 1;
      auto should_ship = [&] {
        return sizing().ShouldShip(SumExcept(sizes, streamed), sizes[streamed],
                                   fragments[streamed].cache_bytes);
      };
      if (!should_ship()) buckets = count_buckets();
      std::vector<StoredPtr> held;
      for (int port = 0; port < ports; ++port) {
        if (port == streamed) continue;
        if (marks && buckets == 0 && !NodeAt(node).inputs[port].ordered) {
          // Marks name rows by their places, which another attempt need not give alike.
          fragments[port].repeatable = false;
          fragments[port].untouched = nullptr;
        }
        stored[port] =
            held.emplace_back(StoreInput(std::move(fragments[port]), node, port, buckets));
      }
      co_yield held;
      for (int port = 0; port < ports; ++port) {
        if (stored[port]) sizes[port] = stored[port]->Total();
      }
      if (should_ship()) {
        Fragment fragment = std::move(fragments[streamed]);
        v1::Step step = StepOf(node, v1::Step::PHASE_WHOLE);
        step.set_streamed_port(streamed);
        step.set_spread(spread == Spread::kFreely || marks);
        if (marks) {
          const std::vector<StoredPtr> marked = Mark(std::move(fragment), step, stored);
          co_yield marked;
          fragment = AfterMarks(marked.front(), marked.back(), spread, sizing());
        }
        Broadcast(fragment, step, stored, Title(node));
        if (marks) fragment.tasks.back().mutable_steps(0)->set_phase(v1::Step::PHASE_LAST);
        for (const StoredPtr& side : held) {
          const Size all = side->Total();
          fragment.estimate.bytes +=
              fragment.estimate.rows * (all.bytes / std::max<int64_t>(all.rows, 1));
        }
        nodes_[node].strategy = "broadcast";
        Publish(node, std::move(fragment));
        co_return;
      }
    }

    const bool already_by_key = buckets > 0;
    if (!already_by_key) buckets = count_buckets();
    const bool stamps = traits.keeps_order && NodeAt(node).ordered && NodeAt(node).order_wanted;
    if (stamps) fragments[0].Then(StepOf(node, v1::Step::PHASE_STAMP), "number rows");
    for (int port = 0; port < ports; ++port) {
      if (stored[port] && already_by_key) continue;
      Fragment fragment =
          stored[port] ? Fragment::Read(stored[port], sizing()) : std::move(fragments[port]);
      stored[port] = StoreInput(std::move(fragment), node, port, buckets);
    }
    if (ports > 1) nodes_[node].strategy = "partitioned";
    co_yield stored;
    v1::Step step = StepOf(node, v1::Step::PHASE_PARTITION);
    step.set_carries_ordinal(stamps);
    Fragment fragment = MeetByKey(stored, traits, step, sizing());
    fragment.description += " -> " + Title(node) + " (partitioned)";
    Publish(node, std::move(fragment), stamps ? stored[0]->tasks : 0);
  }

  /// Has a fragment go through a step, with every other port's rows as shipped caches.
  static void Broadcast(Fragment& fragment, v1::Step step, const std::vector<StoredPtr>& stored,
                        const std::string& what) {
    std::string stages;
    for (int port = 0; port < std::ssize(stored); ++port) {
      if (std::cmp_equal(port, step.streamed_port())) continue;
      fragment.Ship(stored[port], port, step);
      stages += (stages.empty() ? "" : " and ") + std::to_string(stored[port]->stage);
    }
    fragment.Then(step, what + " (broadcast of stage " + stages + ")");
  }

  /// Ends a fragment with the step's Phase::kMark. Gives its rows and its marks.
  std::vector<StoredPtr> Mark(Fragment fragment, v1::Step step,
                              const std::vector<StoredPtr>& stored) {
    const int node = static_cast<int>(step.node());
    step.set_phase(v1::Step::PHASE_MARK);
    Broadcast(fragment, step, stored, "mark the matches of " + Title(node));
    std::vector<v1::Store> stores(2, StoreOf(node, v1::Store::BY_NOTHING));
    stores.back().set_port(kMarksPort);
    return End(std::move(fragment), stores);
  }

  const std::shared_ptr<const Plan> plan_;
  const v1::Tuning tuning_;
  ClusterShape cluster_;
  std::vector<NodeState> nodes_;
  size_t planned_ = 0;
  uint32_t stages_ = 0;
  std::vector<Stage> fresh_;
  Stage epoch_;
  Fragment read_in_epochs_;
  std::multimap<uint32_t, std::weak_ptr<Stored>> outputs_;
  std::map<uint32_t, StoredPtr> ends_;
};

Planner::Planner(std::shared_ptr<const Plan> plan, const v1::JobPlan& job)
    : impl_(std::make_unique<Impl>(std::move(plan), job)) {}

Planner::~Planner() = default;

std::vector<Stage> Planner::Advance(const ClusterShape& cluster) { return impl_->Advance(cluster); }

void Planner::Measure(uint32_t stage, const std::vector<v1::StoredSize>& sizes) {
  impl_->Measure(stage, sizes);
}

bool Planner::complete() const { return impl_->complete(); }

bool Planner::WillRead(uint32_t stage) const { return !impl_->OutputsOf(stage).empty(); }

const std::string& Planner::strategy(int node) const { return impl_->strategy(node); }

const Stage* Planner::epoch() const { return impl_->epoch(); }

double Planner::planned_share() const { return impl_->planned_share(); }

std::vector<Stage> Planner::Forecast(const ClusterShape& cluster) {
  std::vector<Stage> stages;
  while (!complete()) {
    for (Stage& stage : Advance(cluster)) {
      impl_->Assume(stage.id);
      stages.push_back(std::move(stage));
    }
  }
  if (epoch() == nullptr) return stages;
  stages.push_back(*epoch());
  stages.back().id = stages.size() - 1;
  return stages;
}

}  // namespace tenon
