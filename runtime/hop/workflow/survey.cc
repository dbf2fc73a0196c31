#include "runtime/hop/workflow/survey.h"

#include <deque>
#include <set>

#include "runtime/hop/import.h"
#include "runtime/hop/workflow/actions.h"
#include "runtime/hop/workflow/chart.h"

namespace tenon::hop {
namespace {

class Surveyor {
 public:
  void Visit(Scope& scope, bool after_failure) {
    if (!visited_.emplace(scope.settings.file, after_failure).second) return;
    if (!scope.is_workflow()) {
      for (Blocker& blocker : SurveyPipeline(scope)) Add(std::move(blocker), after_failure);
      return;
    }
    const Result<Chart> chart = Chart::Read(scope);
    if (!chart.ok()) return AddUnreadable(chart.status(), after_failure);
    // Those that need no failure to be reached come first.
    std::deque<std::pair<int, bool>> due = {{chart->start, after_failure}};
    for (std::set<int> seen; !due.empty();) {
      const auto [place, failed] = due.front();
      due.pop_front();
      if (!seen.insert(place).second) continue;
      const Action& action = chart->actions[place];
      const Status status = Check(scope, action, failed);
      if (!status.ok()) {
        Add(Blocker::Of(action.type, status.message(),
                        LabelOf(scope, action) + ": " + status.message()),
            failed);
      }
      for (const auto& [to, when] : action.ways | std::views::reverse) {
        if (when == Action::Way::When::kOnFailure || failed) {
          due.emplace_back(to, true);
        } else {
          due.emplace_front(to, false);
        }
      }
    }
  }

  void AddUnreadable(const Status& problem, bool after_failure) {
    Add(Blocker{"a file that is damaged", problem.message(), /*certain=*/true}, after_failure);
  }

  std::vector<Blocker> blockers;

 private:
  void Add(std::optional<Blocker> blocker, bool after_failure) {
    if (!blocker || std::ranges::count(blockers, blocker->message, &Blocker::message) > 0) return;
    blocker->after_failure = after_failure;
    blockers.push_back(*std::move(blocker));
  }

  Status Check(Scope& scope, const Action& action, bool after_failure) {
    ARROW_RETURN_NOT_OK(CheckSupported(action));
    const Element& xml = *action.xml;
    if (action.type == "SET_VARIABLES") {
      // Its file may be made during the run.
      std::ignore = SetVariables(scope, xml, [&](const auto& name, const auto& value, int) {
        scope.variables.Set(name, value);
      });
    }
    if (xml.Has("connection")) return DatabaseOf(scope, xml).status();
    if (!action.calls() || scope.Path(xml.Text("filename")).find("${") != std::string::npos) {
      return Status::OK();
    }
    ARROW_ASSIGN_OR_RAISE(const auto called, OpenCalled(scope, action, nullptr));
    Visit(*called, after_failure);
    return Status::OK();
  }

  std::set<std::pair<std::string, bool>> visited_;
};

}  // namespace

std::vector<Blocker> Survey(std::string_view xml, Settings settings) {
  settings.surveys = true;
  Surveyor surveyor;
  const Result<std::unique_ptr<Scope>> scope = Scope::Open(xml, settings);
  if (scope.ok()) surveyor.Visit(**scope, false);
  if (!scope.ok()) surveyor.AddUnreadable(scope.status(), false);
  return std::move(surveyor.blockers);
}

}  // namespace tenon::hop
