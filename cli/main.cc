// The command line. CLI11 is slow to compile, so it is in this file alone.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <exception>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "cli/commands/commands.h"
#include "cli/commands/completion.h"
#include "cli/commands/schema.h"
#include "cli/process/bundle.h"
#include "cli/process/console.h"
#include "runtime/base/names.h"
#include "runtime/base/utf8.h"

namespace tenon {
namespace {

using Texts = std::vector<std::string>;
using Runner = std::function<Exit(const Options&)>;

constexpr int kMostWorkers = 256;
constexpr int kMostBatchRows = 1 << 24;

constexpr const char* kExamples = R"(Examples:
  tenon join sales.csv customers.csv --keys customer_id --type left
  tenon run pipeline.yaml -p day=2026-01-31
  tenon run --help

Exit status: 0 done, 1 the run failed, 2 bad usage or an invalid pipeline,
3 the coordinator is out of reach, 130 interrupted.)";

/// Declares the commands and their flags, and runs the one that is chosen.
class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "tenon " TENON_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer(kExamples);
    app_.get_formatter()->enable_footer_formatting(false);
    AddRunCommands();
    AddOneLiners();
    AddServers();
    AddClients();
    AddEditorCommands();
  }

  Exit Run(int argc, char** argv) {
    for (int i = 1; i < argc; ++i) {
      if (!IsUtf8(argv[i])) return Fail(Status::Invalid("argument ", i, " is not UTF-8 text"));
    }
    if (argc == 2 && std::string_view(argv[1]) == "help") return Print(app_.help());
    if (argc > 1 && argv[1][0] != '-' && app_.get_subcommand_no_throw(argv[1]) == nullptr) {
      Texts names;
      for (const auto& command : commands_) names.push_back(command.first);
      return Fail(Status::Invalid("no command ", Quote(argv[1]), "; ", Suggest(argv[1], names)));
    }
    try {
      app_.parse(argc, argv);
    } catch (const CLI::CallForVersion& version) {
      return Print(std::string(version.what()) + "\n");
    } catch (const CLI::Success&) {
      return Print(app_.help());
    } catch (const CLI::ParseError& error) {
      return Fail(Status::Invalid(Complaint(error)));
    }
    if (app_.get_subcommands().empty()) {
      Say(app_.help());
      return Exit::kInvalid;
    }
    const std::string name = app_.get_subcommands().front()->get_name();
    return commands_.at(name)(options_);
  }

 private:
  /// An unknown flag comes first, since it is often why another seems to be missing.
  std::string Complaint(const CLI::ParseError& error) {
    const CLI::App& command =
        app_.get_subcommands().empty() ? app_ : *app_.get_subcommands().front();
    for (const std::string& extra : command.remaining()) {
      if (!extra.starts_with("--") || extra == "--") continue;
      Texts flags;
      for (const CLI::Option* option : command.get_options()) {
        if (option->get_group().empty()) continue;
        for (const std::string& flag : option->get_lnames()) flags.push_back("--" + flag);
      }
      const std::string flag = extra.substr(0, extra.find('='));
      return "unknown flag " + Quote(flag) + "; " + Suggest(flag, flags);
    }
    return std::string(error.what()) + "; see 'tenon " +
           (&command == &app_ ? "" : command.get_name() + " ") + "--help'";
  }

  void Command(const std::string& name, Runner run, const std::string& purpose,
               const Texts& examples) {
    commands_[name] = std::move(run);
    command_ = app_.add_subcommand(name, purpose);
    command_->group("Commands");
    std::string footer = "Examples:";
    for (const std::string& example : examples) {
      footer.append("\n  tenon ").append(name).append(" ").append(example);
    }
    command_->footer(footer);
  }

  /// A flag with a value, which is called `kind` in the help. The last one given counts.
  template <class T>
  CLI::Option* Value(const std::string& name, const std::string& kind, T& value,
                     const std::string& help) {
    return command_->add_option(name, value, help)->type_name(kind)->take_last();
  }

  /// A flag that may be repeated, with one value each time.
  CLI::Option* List(const std::string& name, const std::string& kind, Texts& values,
                    const std::string& help) {
    return command_->add_option(name, values, help)->type_name(kind)->allow_extra_args(false);
  }

  void Choice(const std::string& name, std::string& value, const Texts& choices,
              const std::string& help) {
    Value(name, CLI::detail::join(choices, "|"), value, help)->check([=](const std::string& text) {
      if (std::ranges::count(choices, text) != 0) return std::string();
      return "it cannot be " + Quote(text) + "; " + Suggest(text, choices);
    });
  }

  void Argument(const std::string& name, std::string& value, const std::string& help) {
    command_->add_option(name, value, help)->type_name("")->required();
  }

  /// Lets TENON_<FLAG> stand for a flag. Such a flag has no validator, since CLI11 would then pass
  /// over a bad variable in silence.
  static CLI::Option* Deployment(CLI::Option* option) {
    std::string variable = "TENON_" + option->get_single_name();
    for (char& c : variable) c = c == '-' ? '_' : static_cast<char>(std::toupper(c));
    return option->envname(variable);
  }

  void AddSecurity() {
    Deployment(command_->add_flag("--insecure", options_.insecure,
                                  "Do without TLS or a token off loopback, on a trusted network"));
    Options::Security& files = options_.security;
    Deployment(Value("--tls-cert", "FILE", files.tls_cert, "The certificate to serve TLS with"));
    Deployment(Value("--tls-key", "FILE", files.tls_key, "Its private key"));
    Deployment(Value("--tls-ca", "FILE", files.tls_ca,
                     "Connect with TLS, trusting these authorities (default: --tls-cert)"));
    Deployment(Value("--token-file", "FILE", files.token_file, "Holds the cluster's token"));
  }

  void AddProcess() {
    Options::Process& process = options_.process;
    Deployment(Value("--threads", "N", process.threads,
                     "Tasks at a time in each process (default: the cores that it may use)"));
    Deployment(Value("--memory", "SIZE", process.memory,
                     "Memory for each process, such as 512MiB (default: 80% of what it may use)"));
    Deployment(Value("--spill-dir", "DIR", process.spill_dir,
                     "Where rows go that do not fit in memory (default: TMPDIR, or /tmp)"));
    Deployment(Value("--spill-quota", "SIZE", process.spill_quota,
                     "The most that each process keeps there"));
    Deployment(Value("--secrets-dir", "DIR", process.secrets_dir,
                     "A folder with a file for each ${secret:NAME}"));
    Deployment(List("--allow-path", "PATH", process.allow_paths,
                    "Keep pipelines to these folders, files and s3:// prefixes"));
    Deployment(List("--allow-host", "HOST[:PORT]", process.allow_hosts,
                    "Keep pipelines to these hosts, such as db:5432 or *.example.com"));
    AddSecurity();
  }

  void AddPipeline() {
    Options::Pipeline& pipeline = options_.pipeline;
    Argument("PIPELINE", pipeline.file, "A .yaml, .json or Hop .hpl file, or - for standard input");
    List("-p,--param", "NAME=VALUE", pipeline.params, "Set a parameter");
    List("--connection", "NAME=URL", pipeline.connections, "Add or replace a connection");
    Value("--project", "DIR", pipeline.project,
          "An .hpl file's Hop project (default: the nearest one around the file)");
    command_->add_flag("--until-caught-up", pipeline.until_caught_up,
                       "End a streaming job at its logs' present ends");
  }

  void AddTaps() {
    List("--capture", "TRANSFORM=FILE", options_.pipeline.captures,
         "Also write a transform's rows to a file");
    List("--inject", "TRANSFORM=FILE", options_.pipeline.injections,
         "Replace a transform with a file's rows");
  }

  void AddTuning() {
    Options::Tuning& tuning = options_.tuning;
    Choice("--strategy", tuning.strategy, {"auto", "broadcast", "partitioned"},
           "How joins should scale, where they have the choice");
    Value("--batch-rows", "N", tuning.batch_rows, "The most rows in a batch")
        ->check(CLI::Range(1, kMostBatchRows).description(""));
    Value("--split-bytes", "SIZE", tuning.split_bytes, "The input that one task reads");
    Deployment(command_->add_flag("--hide-keys", tuning.hide_keys,
                                  "Report match rates only, with no samples of keys"));
  }

  /// For commands that plan for, or run on, this machine.
  void AddLocal(const std::string& workers_help) {
    Value("--workers", "N", options_.workers, workers_help)
        ->check(CLI::Range(1, kMostWorkers).description(""));
    AddProcess();
    AddTuning();
  }

  void AddOutcome() {
    Value("--report", "FILE", options_.report, "Write the job's status there as JSON");
    command_->add_flag("-q,--quiet", options_.quiet, "Show only warnings and errors");
  }

  void AddRunning() {
    AddOutcome();
    AddLocal("Run on this many worker processes");
  }

  void AddInspecting() {
    AddPipeline();
    AddTaps();
    Choice("--format", options_.format, {"text", "json", "dot"}, "How to print the plan");
    AddLocal("Plan for this many workers");
  }

  void AddRunCommands() {
    Command("run", RunCommand, "Run a pipeline on this machine",
            {"pipeline.yaml -p day=2026-01-31", "pipeline.yaml --memory 512MiB --report run.json",
             "pipeline.yaml --inject sales=sample.csv --capture enriched=-"});
    AddPipeline();
    AddTaps();
    AddRunning();

    Command("check", CheckCommand, "Check a pipeline against its real inputs, writing nothing",
            {"pipeline.yaml -p day=2026-01-31"});
    AddInspecting();

    Command("explain", ExplainCommand, "Print a pipeline's columns, stages and exchanges",
            {"pipeline.yaml", "pipeline.yaml --format dot | dot -Tsvg > plan.svg"});
    AddInspecting();

    Command("convert", ConvertCommand, "Print a Hop pipeline as YAML",
            {"orders.hpl --project . > orders.yaml"});
    AddPipeline();
    AddTaps();
    AddProcess();

    Command("reset", ResetCommand, "Drop a streaming pipeline's checkpoint and replication slots",
            {"pipeline.yaml"});
    AddPipeline();
    AddProcess();
  }

  void AddFiles(const std::string& first, const std::string& second) {
    Options::OneLiner& line = options_.one_liner;
    constexpr const char* kHelp = "A file, glob or folder, or - for CSV on standard input";
    Argument(first, line.first, kHelp);
    Argument(second, line.second, kHelp);
    List("-k,--keys", "A,B", line.keys, "The key columns")->delimiter(',')->required();
    Value("-o,--output", "FILE", line.output, "Where rows go (default: CSV on standard output)");
  }

  void AddOneLiners() {
    Options::OneLiner& line = options_.one_liner;
    Command("join", JoinCommand, "Join two files",
            {"sales.csv customers.csv --keys customer_id --right-keys id --type left",
             "'sales/*.parquet' rates.csv --keys currency,day -o priced.parquet"});
    AddFiles("LEFT", "RIGHT");
    List("--right-keys", "A,B", line.right_keys, "The right file's key columns (default: --keys)")
        ->delimiter(',');
    Choice("--type", line.type, {"inner", "left", "right", "full", "semi", "anti"},
           "Which rows to give (default: inner)");
    Value("--where", "SQL", line.where, "A further condition for a match");
    Choice("--expect", line.expect, {"many_to_many", "many_to_one", "one_to_many", "one_to_one"},
           "Fail if a key repeats on a 'one' side");
    Value("--indicator", "NAME", line.indicator, "Add a column that says both, left or right");
    command_->add_flag("--nulls-equal", line.nulls_equal, "Let NULL match NULL");
    AddRunning();

    Command("diff", DiffCommand, "Flag rows as new, identical, changed or deleted",
            {"yesterday.csv today.csv --keys id --changes what"});
    AddFiles("OLD", "NEW");
    List("--compare", "A,B", line.compare, "The columns to compare (default: all others)")
        ->delimiter(',');
    Value("--flag", "NAME", line.flag, "The flag column's name (default: flag)");
    Value("--changes", "NAME", line.changes, "Add a column that lists the changed columns");
    command_->add_flag("--old-columns", line.old_columns, "Add old_NAME for each compared column");
    AddRunning();
  }

  void AddCoordinatorAddress() {
    Deployment(Value("--coordinator", "HOST:PORT", options_.coordinator,
                     "The coordinator (default: " + options_.coordinator + ")"));
  }

  void AddListening(const std::string& listen, const std::string& http) {
    Options::Server& server = options_.server;
    // CLI11 would read an empty value as none for an optional, and here it turns HTTP off.
    auto address = [&](const char* name, std::optional<std::string>& value,
                       const std::string& help) {
      auto set = [&value](const std::string& text) { value = text; };
      Deployment(command_->add_option_function<std::string>(name, set, help))
          ->type_name("HOST:PORT")
          ->take_last();
    };
    address("--listen", server.listen, "For gRPC (default: " + listen + ")");
    address("--http", server.http,
            "For the status page, metrics and probes (default: " + http + ")");
    Deployment(Value("--log-level", "info|warning|off", server.log_level, "What to log"));
    Deployment(Value("--log-format", "text|json", server.log_format, "How to write each line"));
  }

  void AddServers() {
    Options::Server& server = options_.server;
    Command("coordinator", CoordinatorCommand, "Take jobs and deal their tasks to workers",
            {"--state-dir state"});
    AddListening("127.0.0.1:7070", "127.0.0.1:7080");
    Deployment(Value("--state-dir", "DIR", server.state_dir, "Where jobs are kept over restarts"));
    Deployment(Value("--lease-ms", "MS", server.lease_ms,
                     "Give up on a worker that is silent this long (default: 10000)"));
    Deployment(Value("--heartbeat-ms", "MS", server.heartbeat_ms,
                     "How often workers report (default: 250)"));
    AddSecurity();

    Command("worker", WorkerCommand, "Join a cluster and run its tasks; SIGTERM drains it",
            {"--coordinator 127.0.0.1:7070 --threads 4 --memory 2GiB"});
    AddCoordinatorAddress();
    AddListening("a free loopback port", "none");
    Deployment(Value("--advertise", "HOST:PORT", server.advertise,
                     "Where other workers reach this one (default: --listen)"));
    Value("--parent", "PID", server.parent, "End when this process does")->group("");
    AddProcess();
  }

  void AddClient() {
    AddCoordinatorAddress();
    AddSecurity();
  }

  void AddFollowing() {
    AddOutcome();
    Deployment(Value("--reconnect-ms", "MS", options_.reconnect_ms,
                     "How long to try for a coordinator that was lost (default: " +
                         std::to_string(options_.reconnect_ms) + ")"));
    AddClient();
  }

  void AddAsking() {
    command_->add_flag("--json", options_.json, "Print JSON");
    AddClient();
  }

  void AddClients() {
    constexpr const char* kJobHelp = "The job's id";
    Command(
        "submit", SubmitCommand, "Run a pipeline on a cluster; Ctrl-C cancels it",
        {"pipeline.yaml -p day=2026-01-31", "pipeline.yaml --detach --job-key sales-2026-01-31"});
    AddPipeline();
    command_->add_flag("--detach", options_.detach, "Print the job's id, and do not wait");
    Value("--job-key", "KEY", options_.job_key,
          "A repeat with this key attaches to the job, unless it failed or was cancelled");
    AddFollowing();
    AddTuning();

    Command("jobs", JobsCommand, "List a cluster's jobs", {"--limit 10"});
    Value("--limit", "N", options_.limit, "List only this many of the newest");
    AddAsking();

    Command("status", StatusCommand, "Show a job's status", {"JOB --json"});
    Argument("JOB", options_.job_id, kJobHelp);
    AddAsking();

    Command("wait", WaitCommand, "Follow a job to its end", {"JOB --report run.json"});
    Argument("JOB", options_.job_id, kJobHelp);
    AddFollowing();

    Command("cancel", CancelCommand, "Cancel a job that has not begun to commit", {"JOB"});
    Argument("JOB", options_.job_id, kJobHelp);
    AddAsking();

    Command("workers", WorkersCommand, "List a cluster's workers", {"--json"});
    AddAsking();
  }

  void AddEditorCommands() {
    Command("schema", [](const Options&) { return PrintSchema(); },
            "Print the pipeline format as a JSON Schema, for editors", {"> pipeline.schema.json"});

    Command("completion", [this](const Options&) { return PrintCompletion(shell_, Usages()); },
            "Print a script that completes tenon's commands", {"fish | source"});
    Argument("SHELL", shell_, "bash, zsh or fish");
  }

  std::vector<CommandUsage> Usages() const {
    std::vector<CommandUsage> usages;
    for (const auto& entry : commands_) {
      const CLI::App& command = *app_.get_subcommand(entry.first);
      CommandUsage& usage = usages.emplace_back(entry.first, command.get_description());
      for (const CLI::Option* option : command.get_options()) {
        const std::string& name = option->get_single_name();
        if (option->get_positional()) {
          usage.arguments = name == "SHELL" ? "bash|zsh|fish" : name == "JOB" ? name : "FILE";
        } else if (!option->get_group().empty()) {
          Texts names;
          for (const std::string& letter : option->get_snames()) names.push_back("-" + letter);
          names.push_back("--" + name);
          const bool valued = option->get_items_expected_max() > 0;
          usage.flags.push_back(
              {std::move(names), valued ? option->get_type_name() : "", option->get_description()});
        }
      }
    }
    return usages;
  }

  Options options_;
  CLI::App app_{"Joins and lookups over files and databases, on one machine or many.", "tenon"};
  std::map<std::string, Runner> commands_;
  std::string shell_;

  /// The command that flags are being added to.
  CLI::App* command_ = nullptr;
};

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) try {
  tenon::PrepareProcess();
  tenon::FindBundledFiles();
  return static_cast<int>(tenon::CommandLine().Run(argc, argv));
} catch (const std::exception& error) {
  return static_cast<int>(tenon::Fail(tenon::Status::UnknownError(error.what())));
}
