#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/operator/changes.h"
#include "runtime/state/keyed_state.h"
#include "runtime/state/row_codec.h"

namespace tenon {

/// The changes that one output of a step gives.
struct ChangeStream {
  /// With only the columns in `needed`.
  ChangeStream Keep(const ColumnSet& needed) const;

  int step = -1;
  int port = kMainPort;
  RowTypes types;

  /// Whether an update comes as a delete of the old row and an insert, both with one number and id.
  /// Otherwise it has only the new row, and a delete may differ from the row that it deletes.
  bool exact = true;

  /// Whether each change is in the lane that owns its id.
  bool by_id = false;
};

/// The types of a schema's columns, with null for those that are not needed, and without any __op.
RowTypes TypesOf(const arrow::Schema& schema, const ColumnSet& needed, bool changes);

/// Which lane each change of an edge goes to. All but kFused pass through an exchange.
enum class Route {
  kFused,
  kStay,
  kById,
  kByKey,
  kToAll,

  /// Each lane gets a range of the epoch's numbers.
  kInOrder,

  /// For the splits of a log.
  kInTurn,
};

struct FlowEdge {
  ChangeStream from;
  Route route = Route::kFused;
  KeySpec key;

  /// Whether it is a right side: one that is shipped if small, and whose snapshot comes first.
  bool right = false;

  /// The step that it wakes: the last one that lists it.
  int to = -1;
  ColumnSet kept;
};

/// A transform that runs in every lane.
struct FlowStep {
  using Start = std::function<Result<std::unique_ptr<Transform>>(const Step&, Context&)>;

  bool ships() const;

  /// The edges of each input port. Several are merged, and then none may be fused.
  std::vector<std::vector<int>> inlets;

  /// Null for a step that the engine feeds with a source's rows.
  Start start;

  /// If it has state: what that is to its node, which names it in checkpoints, and its ways.
  std::string role;
  std::vector<Way> ways;

  /// The step whose state it reads, if not its own.
  int borrows = -1;

  /// Whether a table's events enter here.
  bool entry = false;

  /// The earliest until the flow is finished.
  int stage = kParseStage;

  /// The rest is filled in.
  int node = -1;
  int depth = 0;
  std::vector<int> outlets;

  /// By port: which output of its node that is, or -1.
  std::array<int, 2> gives = {-1, -1};

  /// Whether each change that it gives must have the number of its own cause.
  bool timely = false;

  /// If it ships: the steps that parse what its right sides are made of.
  std::vector<int> feeders;
};

/// A source's table, as its changes need it.
struct TableForm {
  const ChangeSource* source = nullptr;
  RowTypes types;
  KeySpec key;

  /// Whether any step wants the positions of its events.
  bool located = false;
};

/// What a streaming job's transforms come to: steps, in stages that are cut at exchanges.
class Flow {
 public:
  /// Where events enter, and where rows enter that are not changes.
  struct LogTable {
    int step = 0;
    TableForm form;
  };
  struct Listed {
    int step = 0;
    int port = 0;
  };

  struct Log {
    /// In the order of LogRequest::tables.
    std::vector<LogTable> tables;

    /// How many right ports its rows go through, at the least. It is read only once all deeper logs
    /// have caught up.
    int depth = 0;
    bool has_right_side = false;

    /// The edge of its splits.
    int splits = 0;
  };

  /// Starts on the steps of a node, which has these inputs.
  void Begin(int node, std::vector<ChangeStream> inputs = {});
  int node() const { return node_; }
  const ChangeStream& input(size_t port) const { return inputs_[port]; }

  int Connect(ChangeStream from, Route route, KeySpec key = {}, bool right = false);
  int Add(FlowStep step);

  /// Adds a step that takes one stream, and gives one like it.
  ChangeStream Then(const ChangeStream& input, Route route, FlowStep step);

  /// Ends the node's output.
  void Give(const ChangeStream& output, int port = kMainPort);
  const ChangeStream& OutputOf(int node, int port) const { return outputs_[node][port]; }

  /// Flags a step and all that leads to it.
  std::vector<bool> Ancestry(int step) const;

  /// Sets FlowStep::timely for all that leads to a stream.
  void RequireTimely(const ChangeStream& stream);

  /// Settles the stages, once all steps are there.
  void Finish();

  /// Each after those that feed it.
  std::vector<FlowStep> steps;
  std::vector<FlowEdge> edges;

  /// The deepest first.
  std::vector<Log> logs;
  std::vector<Listed> listed;

  /// The steps whose output is a sink's. They are in the last stage.
  std::vector<int> sinks;

  /// The steps whose output is what a sink has refused.
  std::vector<int> refusals;
  int stages = 0;

 private:
  int node_ = -1;
  std::vector<ChangeStream> inputs_;
  std::vector<std::array<ChangeStream, 2>> outputs_;
};

/// Gives a FlowStep::Start for a transform that is made of a rule, its step and its context.
template <class T, class Rule>
FlowStep::Start Starting(Rule rule) {
  return [rule = std::move(rule)](const Step& step,
                                  Context& context) -> Result<std::unique_ptr<Transform>> {
    return std::make_unique<T>(rule, step, context);
  };
}

}  // namespace tenon
