#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "runtime/hop/connections.h"
#include "runtime/hop/draft.h"
#include "runtime/hop/graph.h"
#include "runtime/hop/import.h"

namespace tenon::hop {

/// What all the transforms of one import share.
struct Shared {
  const Scope& scope;
  Handover* handover;
  const Graph& graph;
  Findings& findings;
  Draft draft;
  std::map<std::string, Database> databases;

  /// For a mapping: what its native transforms' names start with, how deep it lies, and its rows.
  std::string prefix;
  int depth = 0;
  std::optional<Stream> input;
  std::optional<Stream> output;
};

/// What a translator gave.
struct Outputs {
  std::optional<Stream> main;
  std::vector<std::pair<std::string, Stream>> targets;
  std::optional<Rejects> rejects;
};

/// One translation of a transform: of one copy, or of all if they run as one.
class Instance final : public Step {
 public:
  Instance(Shared& shared, const Node& node, int copy);

  const Node& node() const { return node_; }
  Outputs& outputs() { return outputs_; }

  /// What Input gave, if it was called.
  const std::optional<Stream>& taken() const { return input_; }

  /// Whether an earlier problem hides the fields of one of its sources.
  bool blind() const;

  const std::string& name() const override { return node_.name; }
  const Element& xml() const override { return *node_.xml; }
  std::vector<const Element*> others() const override;
  std::string Expand(std::string_view text) const override;
  std::string Path(std::string_view text) const override;
  const Access& access() const override { return shared_.scope.settings.access; }
  std::string Variable(const std::string& name) const override;
  std::map<std::string, std::string> AllVariables() const override;
  bool surveys() const override { return shared_.scope.settings.surveys; }
  Handover* handover() override { return shared_.handover; }
  int copy() const override { return copy_; }
  int copies() const override { return node_.instances; }
  bool order_shows() const override { return node_.order_shows; }

  std::vector<std::string> sources() const override;
  Result<Stream> Info(std::string_view option, std::string_view source) override;
  Result<Stream> From(std::string_view source) override;
  Result<Stream> Input() override;
  bool has_input() const override { return claimed_.size() < node_.in.size(); }
  Result<Stream> Union(std::vector<Stream> streams) override;
  Status Await(Stream& rows, const std::vector<std::string>& transforms) override;
  Result<Lines> Rehearse(const Stream& rows) override;

  Result<std::optional<Stream>> Inline(const std::string& path, const Arguments& arguments,
                                       std::optional<Stream> input) override;
  const std::optional<Stream>& mapping_input() const override { return shared_.input; }
  std::optional<Stream>& mapping_output() override { return shared_.output; }

  v1::Transform& Add(Stream& rows, std::string_view purpose) override;

  Result<std::string> Connection() override;
  void RunFirst(const std::string& transform) override { shared_.draft.RunFirst(transform); }
  std::string Table(const std::string& connection, std::string_view schema,
                    std::string_view table) const override;
  Habits HabitsOf(const std::string& connection) const override;
  std::string TableInSql(const std::string& connection, const std::string& table) const override;
  std::string ColumnInSql(const std::string& connection, std::string_view column) const override;
  Result<arrow::FieldVector> Columns(const std::string& connection, const std::string& table,
                                     const std::vector<std::string>& columns) override;
  Result<Lines> Query(const std::string& connection, const std::string& sql) override;
  Status Describe(Stream& rows) override;

  void Output(Stream rows) override { outputs_.main = std::move(rows); }
  void OutputTo(std::string_view target, Stream rows) override;
  bool has_error_hop() const override { return node_.error_link != nullptr; }
  void Reject(Rejects rejects) override { outputs_.rejects = std::move(rejects); }

  void Unsupported(std::string_view option, std::string_view instead) override;
  void Warn(std::string_view warning) override { shared_.findings.Warn(node_, warning); }

 private:
  /// What the names of its native transforms start with.
  std::string Label() const;
  Status AlignByName(std::vector<Stream>& streams, Fields layout);
  const Link* LinkFrom(std::string_view source) const;
  const Database& DatabaseOf(const std::string& connection) const;
  Result<arrow::FieldVector> Ask(const std::string& output) const;

  Shared& shared_;
  const Node& node_;
  const int copy_;
  Variables variables_;
  std::set<const Link*> claimed_;
  std::optional<Stream> input_;

  /// The fields of the native outputs that it has taken.
  std::map<std::string, Fields> known_;
  bool lacks_connection_ = false;
  Outputs outputs_;
};

/// Translates a mapping's file into the caller's draft, and gives its output. `label` starts the
/// names of its native transforms.
Result<std::optional<Stream>> ImportMapping(Shared& caller, const std::string& label,
                                            const std::string& path, const Arguments& arguments,
                                            std::optional<Stream> input);

}  // namespace tenon::hop
