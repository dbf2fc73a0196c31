#include "cli/commands/survey.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <tuple>

#include "cli/client/hop_file.h"
#include "cli/client/request.h"
#include "cli/commands/workflow.h"
#include "cli/process/console.h"
#include "runtime/base/names.h"
#include "runtime/base/utf8.h"
#include "runtime/connectors/files/filesystem.h"
#include "runtime/connectors/files/text/records.h"
#include "runtime/hop/workflow/survey.h"
#include "runtime/pipeline/load.h"
#include "runtime/values/json.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

struct SurveyedFile {
  std::string path;
  std::vector<hop::Blocker> blockers;

  bool runs() const { return std::ranges::all_of(blockers, &hop::Blocker::after_failure); }
};

/// One thing that blocks files.
struct Obstacle {
  std::string label;

  /// How many files it blocks; and how many of those nothing else does.
  int blocks = 0;
  int frees = 0;
  std::string example;
};

Result<std::set<std::string>> FilesIn(const fs::path& folder) {
  std::set<std::string> paths;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (std::error_code dangling;
               entry->is_regular_file(dangling) && (IsHopFile(name, "") || IsWorkflowFile(name))) {
      paths.insert(entry->path().lexically_normal());
    }
  }
  const std::string name = QuotePath(folder.string());
  if (error) return Status::Invalid("cannot list ", name, ": ", error.message());
  if (!paths.empty()) return paths;
  return Status::Invalid(name, " has no .hpl, .hwf, .ktr or .kjb file; give a Hop or Kettle ",
                         "project's folder, or a pipeline's file");
}

Result<std::vector<SurveyedFile>> SurveyAll(Options::Pipeline options, bool folder) {
  std::set<std::string> paths = {options.file};
  if (folder) {
    ARROW_ASSIGN_OR_RAISE(paths, FilesIn(options.file));
  }
  std::vector<SurveyedFile> files;
  for (const std::string& path : paths) {
    options.file = path;
    SurveyedFile& file = files.emplace_back(SurveyedFile{EscapeInvalidUtf8(path)});
    const Result<std::string> text = ReadPipelineFile(path);
    if (!text.ok() && !folder) return text.status();
    ARROW_ASSIGN_OR_RAISE(hop::Settings settings, HopSettingsFrom(options));
    CompleteSettings(settings, Limits());
    file.blockers =
        text.ok()
            ? hop::Survey(*text, std::move(settings))
            : std::vector<hop::Blocker>{{"a file that cannot be read", text.status().message()}};
  }
  return files;
}

std::vector<Obstacle> Rank(const std::vector<SurveyedFile>& files) {
  std::map<std::string, Obstacle> by_label;
  for (const SurveyedFile& file : files) {
    std::set<std::string> labels;
    for (const hop::Blocker& blocker : file.blockers) {
      if (!blocker.after_failure) labels.insert(blocker.label);
    }
    for (const std::string& label : labels) {
      Obstacle& obstacle =
          by_label.try_emplace(label, Obstacle{label, 0, 0, file.path}).first->second;
      ++obstacle.blocks;
      if (labels.size() == 1) ++obstacle.frees;
    }
  }
  std::vector<Obstacle> ranked;
  ranked.reserve(by_label.size());
  for (auto& [label, obstacle] : by_label) ranked.push_back(std::move(obstacle));
  std::ranges::stable_sort(ranked, std::greater(),
                           [](const Obstacle& each) { return std::pair(each.frees, each.blocks); });
  return ranked;
}

/// Gives how many of the workflows, or of the pipelines, run; and how many there are.
std::pair<int, int> Tally(const std::vector<SurveyedFile>& files, bool workflows) {
  std::pair<int, int> tally;
  for (const SurveyedFile& file : files) {
    if (IsWorkflowFile(file.path) != workflows) continue;
    if (file.runs()) ++tally.first;
    ++tally.second;
  }
  return tally;
}

std::string AsText(const std::vector<SurveyedFile>& files) {
  const auto [pipelines, all_pipelines] = Tally(files, false);
  const auto [workflows, all_workflows] = Tally(files, true);
  std::string text = Count(pipelines, "") + " of " + Count(all_pipelines, "pipeline") + " and " +
                     Count(workflows, "") + " of " + Count(all_workflows, "workflow") +
                     " run as they are.\n";
  std::vector<std::vector<std::string>> table = {{"FREES", "BLOCKS", "WHAT", "AS IN"}};
  for (const auto& [label, blocks, frees, example] : Rank(files)) {
    table.push_back({Count(frees, ""), Count(blocks, ""), label, example});
  }
  if (table.size() > 1) text += "\n" + FormatTable(table);
  for (const SurveyedFile& file : files) {
    if (!file.runs() || file.blockers.empty()) continue;
    text += "\nAfter a failure, " + file.path + " would stop at " + file.blockers.front().label;
  }
  return Printable(text.ends_with('\n') ? text : text + "\n");
}

std::string AsJson(const std::vector<SurveyedFile>& files) {
  const auto text = [](const std::string& value) {
    std::string quoted;
    AppendJsonString(EscapeInvalidUtf8(Access::Redact(value)), quoted);
    return quoted;
  };
  const auto add = [](std::string& list, const std::string& item) {
    list.append(list.empty() ? "" : ", ").append(item);
  };
  const auto tally = [&](bool workflows) {
    const auto [run, all] = Tally(files, workflows);
    return R"({"total": )" + std::to_string(all) + R"(, "runnable": )" + std::to_string(run) + "}";
  };
  std::string obstacles;
  for (const auto& [label, blocks, frees, example] : Rank(files)) {
    add(obstacles, R"({"what": )" + text(label) + R"(, "frees": )" + std::to_string(frees) +
                       R"(, "blocks": )" + std::to_string(blocks) + "}");
  }
  std::string listed;
  for (const SurveyedFile& file : files) {
    std::string problems;
    for (const hop::Blocker& blocker : file.blockers) add(problems, text(blocker.message));
    add(listed, R"({"path": )" + text(file.path) + R"(, "runs": )" +
                    (file.runs() ? "true" : "false") + R"(, "problems": [)" + problems + "]}");
  }
  return R"({"pipelines": )" + tally(false) + R"(, "workflows": )" + tally(true) +
         R"(, "blockers": [)" + obstacles + R"(], "files": [)" + listed + "]}\n";
}

}  // namespace

Exit SurveyCommand(const Options& options) {
  const Options::Pipeline& pipeline = options.pipeline;
  if (options.format == "dot" || !options.through.empty() || !pipeline.uploads.empty() ||
      !pipeline.captures.empty() || !pipeline.injections.empty() || pipeline.resnapshot) {
    return Fail(Status::Invalid("--format dot, --coordinator, --upload, --capture, --inject and ",
                                "--resnapshot are for one pipeline; leave them out"));
  }
  std::error_code error;
  const bool folder = fs::is_directory(pipeline.file, error);
  const Result<std::vector<SurveyedFile>> files = SurveyAll(pipeline, folder);
  if (!files.ok()) return Fail(files.status());
  const bool runs = std::ranges::all_of(*files, &SurveyedFile::runs);
  Exit exit = Exit::kDone;
  if (folder || options.format == "json") {
    exit = Print(options.format == "json" ? AsJson(*files) : AsText(*files));
  } else {
    for (const hop::Blocker& blocker : files->front().blockers) {
      Say((blocker.after_failure ? "warning: after a failure, the run would stop at " : "error: ") +
          blocker.message);
    }
    if (runs) Say(pipeline.file + " can run; its databases and inputs were not looked at");
  }
  return runs ? exit : Exit::kInvalid;
}

}  // namespace tenon
