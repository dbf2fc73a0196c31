#include "runtime/plan/streaming.h"

#include <arrow/type.h>

#include <algorithm>
#include <map>
#include <utility>

#include <climits>
#include "runtime/base/names.h"
#include "runtime/stream/located.h"
#include "runtime/stream/remember.h"
#include "runtime/stream/row_by_row.h"
#include "runtime/stream/stateless.h"
#include "runtime/stream/table.h"
#include "runtime/values/inferred.h"
#include "tenon/v1/tasks.pb.h"

namespace tenon {
namespace {

Status CheckSink(const v1::JobPlan& job, const ChangeSink* sink) {
  if (sink == nullptr) {
    return Status::Invalid("a pipeline with read_changes writes only changes, since it may start ",
                           "many times; move this transform to a pipeline of its own");
  }
  const bool ends = std::ranges::all_of(job.pipeline().transforms(), [](const auto& spec) {
    const std::optional<LogTraits> log = LogOf(spec);
    return !log || log->finite;
  });
  if (!sink->at_end() || ends || job.until_caught_up()) return Status::OK();
  return Status::Invalid("one file is written when the job ends, and this job does not; end the ",
                         "path with / for a folder of parts, or run it with --until-caught-up");
}

/// See Traits::primary_key.
std::vector<int> FollowKey(const Node::Port& input, const Traits& traits) {
  std::vector<std::string> names(input.primary_key.size());
  std::ranges::transform(input.primary_key, names.begin(),
                         [&](int column) { return input.schema->field(column)->name(); });
  std::vector<int> key;
  for (const std::string& name : traits.primary_key.value_or(names)) {
    if (key.emplace_back(FindName(traits.output->field_names(), name)) < 0) return {};
  }
  return key;
}

/// An operator that was bound to its inputs without __op, as the plan sees it: with that last.
class WithOpColumn final : public Operator {
 public:
  WithOpColumn(SchemaPtr output, OperatorPtr op, std::vector<int> widths)
      : Operator({.output = std::move(output), .primary_key = op->traits().primary_key}),
        op_(std::move(op)),
        widths_(std::move(widths)) {}

  std::vector<ColumnSet> Prune(const Demand& demand) override {
    std::vector<ColumnSet> needed =
        op_->Prune({{demand.columns.begin(), demand.columns.end() - 1}});
    for (size_t port = 0; port < needed.size(); ++port) needed[port].resize(widths_[port]);
    return needed;
  }

  void Unfold(Flow& flow) const override { op_->Unfold(flow); }

 private:
  const OperatorPtr op_;
  const std::vector<int> widths_;
};

Result<OperatorPtr> AddOpColumn(Node& node) {
  arrow::FieldVector fields = node.traits().output->fields();
  if (std::ranges::count(fields, kOpColumn, &arrow::Field::name) > 0) {
    return Status::Invalid(
        "its rows would have a column called __op, which changes add; rename it");
  }
  fields.push_back(arrow::field(kOpColumn, arrow::utf8()));
  std::vector<int> widths(node.inputs.size());
  std::ranges::transform(node.inputs, widths.begin(),
                         [](const Node::Port& port) { return port.schema->num_fields(); });
  return std::make_unique<WithOpColumn>(arrow::schema(std::move(fields)), std::move(node.op),
                                        std::move(widths));
}

Result<TableForm> FormOf(const Node& node) {
  const ChangeSource::Table& table = node.traits().change_source->table();
  // What else the sample showed of a key's type may differ from run to run.
  arrow::FieldVector fields = table.columns->fields();
  for (auto& field : fields) field = field->WithType(WithoutInference(field->type()));
  ARROW_ASSIGN_OR_RAISE(BoundKeys keys,
                        BindValues({{"primary", arrow::schema(fields), table.primary_key}},
                                   /*nulls_equal=*/false));
  const ChangeSource* source = node.traits().change_source;
  return TableForm{source, TypesOf(*table.columns, source->needed(), /*changes=*/false),
                   std::move(keys.sides.front())};
}

ChangeStream InputOf(Flow& flow, const Node::Port& port, int number) {
  const RowTypes types = TypesOf(*port.schema, port.needed, port.changes);
  if (!port.changes) return Listed(flow, number, types);
  std::vector<ChangeStream> members;
  members.reserve(port.sources.size());
  for (const OutputRef& source : port.sources) {
    members.push_back(flow.OutputOf(source.node, source.port));
  }
  return members.size() > 1 ? United(flow, std::move(members), port.layouts, types)
                            : members.front().Keep(port.needed);
}

/// How many right ports each node's rows go through on their way to a sink: the least and the most.
std::vector<std::pair<int, int>> DepthsOf(const std::vector<Node>& nodes) {
  std::vector<std::pair<int, int>> depths(nodes.size(), {INT_MAX, 0});
  for (size_t node = nodes.size(); node-- > 0;) {
    auto& [least, most] = depths[node];
    least = std::min(least, most);
    for (size_t port = 0; port < nodes[node].inputs.size(); ++port) {
      const int step = port == 0 ? 0 : 1;
      for (const OutputRef& source : nodes[node].inputs[port].sources) {
        auto& [its_least, its_most] = depths[source.node];
        its_least = std::min(its_least, least + step);
        its_most = std::max(its_most, most + step);
      }
    }
  }
  return depths;
}

void AddLogs(const std::vector<Node>& nodes, std::vector<Flow::LogTable> tables, Flow& flow) {
  const std::vector<std::pair<int, int>> depths = DepthsOf(nodes);
  std::ranges::sort(tables, {}, [&](const Flow::LogTable& table) {
    const int node = flow.steps[table.step].node;
    return std::pair(-depths[node].second, nodes[node].name);
  });
  std::map<std::string, size_t> places;
  for (Flow::LogTable& table : tables) {
    const int node = flow.steps[table.step].node;
    table.form.located = IsLocated(flow, table.step);
    const auto [least, most] = depths[node];
    const auto [place, is_new] =
        places.try_emplace(table.form.source->table().log_id, flow.logs.size());
    if (is_new) {
      flow.logs.push_back(
          {.depth = least, .splits = flow.Connect({.step = table.step}, Route::kInTurn)});
      flow.edges.back().to = table.step;
    }
    Flow::Log& log = flow.logs[place->second];
    log.depth = std::min(log.depth, least);
    const int first = flow.steps[is_new ? table.step : log.tables.front().step].node;
    log.has_right_side = depths[first].second > log.depth;
    log.tables.push_back(std::move(table));
  }
  std::ranges::stable_sort(flow.logs, std::greater<>(), &Flow::Log::depth);
}

}  // namespace

Result<std::shared_ptr<const Flow>> Unfold(const std::vector<Node>& nodes) {
  auto flow = std::make_shared<Flow>();
  std::vector<Flow::LogTable> tables;
  std::vector<bool> united(nodes.size());
  for (int number = 0; number < std::ssize(nodes); ++number) {
    const Node& node = nodes[number];
    if (!node.changes) continue;
    for (const Node::Port& port : node.inputs) {
      united[number] =
          united[number] || port.sources.size() > 1 || united[port.sources.front().node];
    }
    flow->Begin(number);
    std::vector<ChangeStream> inputs;
    for (int port = 0; port < std::ssize(node.inputs); ++port) {
      // A lookup has its other rows as a cache.
      if (port > 0 && node.traits().shape == Shape::kByKey) break;
      inputs.push_back(InputOf(*flow, node.inputs[port], port));
    }
    flow->Begin(number, std::move(inputs));
    if (node.traits().change_source != nullptr) {
      ARROW_ASSIGN_OR_RAISE(TableForm form, FormOf(node));
      tables.push_back(UnfoldTable(*flow, std::move(form)));
    } else if (const ChangeSink* sink = node.traits().change_sink) {
      const Node::Port& input = node.inputs.front();
      Deliver(*flow, *sink, input.schema, input.primary_key, united[number],
              node.demand.rejected_used);
      if (node.demand.rejected_used) {
        AddRefusals(*flow, TypesOf(*node.traits().rejected, node.demand.rejected_columns,
                                   /*changes=*/true));
      }
    } else {
      node.op->Unfold(*flow);
    }
  }
  AddLogs(nodes, std::move(tables), *flow);
  flow->Finish();
  return flow;
}

Status JoinStream(const v1::JobPlan& job, const TypeTraits& type, Node& node) {
  if (const ChangeSource* source = node.traits().change_source) {
    if (!source->table().columns->GetAllFieldIndices(kOpColumn).empty()) {
      return Status::Invalid("the table has a column called __op, which changes add; rename it");
    }
    node.changes = true;
    node.primary_key = source->table().primary_key;
    return Status::OK();
  }
  node.changes = std::ranges::any_of(node.inputs, &Node::Port::changes);
  if (node.traits().writes || !node.traits().output) {
    return CheckSink(job, node.traits().change_sink);
  }
  if (!node.changes) return Status::OK();
  const Node::Port& port = node.inputs.front();
  const Input input{port.schema, port.ordered, port.changes, port.primary_key};
  ARROW_ASSIGN_OR_RAISE(node.op, type.changes == TypeTraits::Changes::kUnfolded
                                     ? AddOpColumn(node)
                                     : RunOnChanges(std::move(node.op), input, node.joins));
  node.primary_key = FollowKey(port, node.traits());
  return Status::OK();
}

}  // namespace tenon
