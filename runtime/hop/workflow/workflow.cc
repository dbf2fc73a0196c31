#include "runtime/hop/workflow/workflow.h"

#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/hop/import.h"
#include "runtime/hop/workflow/actions.h"
#include "runtime/hop/workflow/chart.h"
#include "runtime/values/parse.h"

namespace tenon::hop {
namespace {

using RowsPtr = std::shared_ptr<const ResultRows>;

/// What passes from each action to the next.
struct Outcome {
  RowsPtr rows = std::make_shared<ResultRows>();

  /// The action that failed, or whose condition did not hold; empty after a success.
  std::string failure;

  /// Whether that was an error.
  bool erred = false;
};

Status AddRows(ResultRows& all, const Fields& fields, Lines lines) {
  if (all.lines.empty()) all.fields = fields;
  if (!lines.empty() && !std::ranges::equal(all.fields, fields, {}, NativeType, NativeType)) {
    return Status::Invalid("its result rows differ in layout; give them the same fields");
  }
  std::ranges::move(lines, std::back_inserter(all.lines));
  return Status::OK();
}

/// One run of one workflow's file.
class Walk {
 public:
  Walk(Scope& scope, Walk* caller, const WorkflowHost& host)
      : scope_(scope), caller_(caller), host_(host) {}

  /// An error ends all workflows; a failure is in the outcome.
  Result<Outcome> Run(RowsPtr rows) {
    ARROW_ASSIGN_OR_RAISE(chart_, Chart::Read(scope_));
    return From(chart_.start, {std::move(rows)}, 0);
  }

  /// An error that no hop dealt with, and that a later branch's success has hidden.
  const std::string& hidden_failure() const { return hidden_failure_; }

 private:
  Walk& Top() { return caller_ != nullptr ? caller_->Top() : *this; }

  /// Goes depth first, as Hop does. The last branch gives the outcome.
  Result<Outcome> From(int place, Outcome outcome, int depth) {
    constexpr int kDeepest = 1000;
    using enum Action::Way::When;
    if (depth > kDeepest) {
      return Status::Invalid(scope_.settings.file, ": a loop has gone round ", kDeepest,
                             " times with other hops waiting; make its hop the action's last");
    }
    while (true) {
      const Action& action = chart_.actions[place];
      ARROW_RETURN_NOT_OK(Perform(action, outcome));
      std::vector<int> next;
      for (const auto& [to, when] : action.ways) {
        if (when == kAlways || (when == kOnSuccess) == outcome.failure.empty()) next.push_back(to);
      }
      if (next.empty() || aborted_) return outcome;
      if (next.size() > 1 && action.xml->Flag("parallel")) return Together(next, outcome, depth);
      for (const int to : std::span(next).first(next.size() - 1)) {
        ARROW_ASSIGN_OR_RAISE(Outcome branch, From(to, outcome, depth + 1));
        if (aborted_) return branch;
        if (branch.erred) Top().hidden_failure_ = branch.failure;
      }
      place = next.back();
    }
  }

  /// Branches that Hop runs side by side run in turn, and fail together.
  Result<Outcome> Together(const std::vector<int>& next, const Outcome& before, int depth) {
    Outcome all{.rows = before.rows};
    for (const int to : next) {
      ARROW_ASSIGN_OR_RAISE(const Outcome branch, From(to, before, depth + 1));
      if (branch.erred) all = branch;
      if (aborted_) break;
    }
    return all;
  }

  Status Perform(const Action& action, Outcome& outcome) {
    const std::string label = LabelOf(scope_, action);
    // A run cannot go on past what it would leave undone.
    ARROW_RETURN_NOT_OK(Prefix(label, CheckSupported(action)));
    if (action.type != "START") host_.note(label);
    if (action.type == "DUMMY") return Status::OK();
    outcome = {.rows = outcome.rows};
    Status status = Act(action, outcome);
    if (status.IsCancelled()) return status;
    if (status.ok()) return Status::OK();
    if (!status.message().empty()) host_.say("error: " + label + ": " + status.message());
    outcome.erred = true;
    if (outcome.failure.empty()) outcome.failure = label;
    return Status::OK();
  }

  Status Act(const Action& action, Outcome& outcome) {
    const Element& xml = *action.xml;
    const std::string& type = action.type;
    if (action.calls()) return CallEach(action, outcome);
    if (type == "SQL") return RunSql(scope_, xml, host_.limits);
    if (type == "TRUNCATE_TABLES") return TruncateTables(scope_, xml, *outcome.rows, host_.limits);
    if (type == "EVAL_TABLE_CONTENT") return Evaluate(action, outcome);
    if (type == "SET_VARIABLES")
      return SetVariables(scope_, xml, std::bind_front(&Walk::Set, this));
    if (type == "WRITE_TO_LOG" && IsShown(xml.Text("loglevel"))) {
      const std::string subject = xml.Text("logsubject");
      host_.say(scope_.variables.Expand(subject + (subject.empty() ? "" : ": ") +
                                        xml.Text("logmessage")));
    }
    aborted_ = type == "ABORT";
    if (!aborted_) return Status::OK();
    const std::string message = scope_.variables.Expand(xml.Text("message"));
    return Status::Invalid(message.empty() ? "the workflow is aborted" : message);
  }

  void Set(const std::string& name, const std::string& value, int levels) {
    scope_.variables.Set(name, value);
    if (levels > 1 && caller_ != nullptr) caller_->Set(name, value, levels - 1);
  }

  Status CallEach(const Action& action, Outcome& outcome) {
    const Element& xml = *action.xml;
    if (xml.Flag("set_logfile")) {
      host_.say("warning: " + LabelOf(scope_, action) +
                ": its log goes here, and not to <logfile>");
    }
    if (!xml.Flag("exec_per_row")) {
      if (xml.Flag("clear_rows")) outcome.rows = std::make_shared<ResultRows>();
      return Call(action, nullptr, outcome);
    }
    const RowsPtr all = outcome.rows;
    for (const Line& line : all->lines) {
      std::map<std::string, std::string> texts;
      for (size_t i = 0; i < all->fields.size(); ++i) {
        texts[LowerAscii(all->fields[i].name)] = line[all->fields.size() + i].value_or("");
      }
      outcome.rows = std::make_shared<ResultRows>(ResultRows{all->fields, {line}});
      ARROW_RETURN_NOT_OK(Call(action, &texts, outcome));
    }
    return Status::OK();
  }

  Status Call(const Action& action, const std::map<std::string, std::string>* row,
              Outcome& outcome) {
    ARROW_ASSIGN_OR_RAISE(const auto called, OpenCalled(scope_, action, row));
    if (!called->is_workflow()) return RunPipeline(*called, outcome.rows);
    const Result<Outcome> inner = Walk(*called, this, host_).Run(outcome.rows);
    if (!inner.ok()) return Status::Cancelled(inner.status().message());
    outcome = *inner;
    return outcome.failure.empty() ? Status::OK() : Status::Invalid("");
  }

  /// Replaces the rows if the pipeline has a Copy Rows to Result.
  Status RunPipeline(const Scope& pipeline, RowsPtr& rows) {
    Handover handover{.previous = rows.get()};
    ARROW_ASSIGN_OR_RAISE(Imported imported, Import(pipeline, &handover));
    for (const std::string& warning : imported.warnings) host_.say("warning: " + warning);
    std::vector<std::string> outputs;
    for (const auto* streams : {&handover.rows, &handover.variables}) {
      for (const Stream& stream : *streams) outputs.push_back(stream.name);
    }
    ARROW_ASSIGN_OR_RAISE(std::vector<Lines> results,
                          host_.run(std::move(imported.pipeline), outputs));
    ResultRows given;
    for (size_t i = 0; i < handover.rows.size(); ++i) {
      Fields& fields = handover.rows[i].fields;
      fields.resize(fields.size() / 2);
      ARROW_RETURN_NOT_OK(AddRows(given, fields, std::move(results[i])));
    }
    if (!handover.rows.empty()) rows = std::make_shared<ResultRows>(std::move(given));
    for (const Lines& assignments : std::span(results).subspan(handover.rows.size())) {
      for (const Line& line : assignments) {
        Set(line[0].value_or(""), line[1].value_or(""),
            static_cast<int>(ParseInteger(line[2].value_or("")).value_or(1)));
      }
    }
    return Status::OK();
  }

  Status Evaluate(const Action& action, Outcome& outcome) {
    const Element& xml = *action.xml;
    const bool custom = xml.Flag("is_custom_sql");
    const bool adds = custom && xml.Flag("add_rows_result");
    ARROW_ASSIGN_OR_RAISE(Element pipeline, EvaluationOf(scope_, xml, adds));
    RowsPtr found = outcome.rows;
    ARROW_RETURN_NOT_OK(RunPipeline(*scope_.Holding(std::move(pipeline)), found));
    ResultRows rows = custom && xml.Flag("clear_result_rows") ? ResultRows() : *outcome.rows;
    if (adds) ARROW_RETURN_NOT_OK(AddRows(rows, found->fields, found->lines));
    outcome.rows = std::make_shared<ResultRows>(std::move(rows));
    const int64_t count = adds || found->lines.empty()
                              ? std::ssize(found->lines)
                              : ParseInteger(found->lines[0][0].value_or("")).value_or(0);
    if (!Satisfies(scope_, xml, count)) {
      outcome.failure = LabelOf(scope_, action) + ", which counted " + std::to_string(count);
    }
    return Status::OK();
  }

  Scope& scope_;
  Walk* const caller_;
  const WorkflowHost& host_;
  Chart chart_;
  bool aborted_ = false;
  std::string hidden_failure_;
};

}  // namespace

Status RunWorkflow(Scope& scope, const WorkflowHost& host) {
  Walk walk(scope, nullptr, host);
  ARROW_ASSIGN_OR_RAISE(const Outcome outcome, walk.Run(std::make_shared<ResultRows>()));
  const std::string& failure = outcome.failure.empty() ? walk.hidden_failure() : outcome.failure;
  return failure.empty() ? Status::OK() : Status::IOError("the workflow failed at ", failure);
}

}  // namespace tenon::hop
