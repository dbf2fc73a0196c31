// The commands and their flags.

#include <algorithm>
#include <exception>
#include <functional>
#include <string>

#include "cli/client/named_source.h"
#include "cli/command_line.h"
#include "cli/commands/commands.h"
#include "cli/commands/completion.h"
#include "cli/commands/schema.h"
#include "cli/process/bundle.h"
#include "cli/process/console.h"

namespace tenon {
namespace {

constexpr int kMostWorkers = 256;
constexpr int kMostBatchRows = 1 << 24;
constexpr int kMostShownRows = 10'000;

constexpr const char* kSourceHelp =
    "A file, glob or folder, - for CSV on standard input, or a database's URL#TABLE";

constexpr const char* kWorkflowHelp = "; or a .hwf or .kjb workflow";

constexpr const char* kPurpose =
    "Joins and lookups over files and databases, on one machine or many.";

constexpr const char* kExamples = R"(Examples:
  tenon head sales.csv
  tenon join sales.csv customers.csv --keys customer_id --type left
  tenon run pipeline.yaml -p day=2026-01-31
  tenon run --help

Exit status: 0 done, 1 the run failed, 2 bad usage or an invalid pipeline,
3 the coordinator is out of reach, 130 interrupted.)";

class Program final : public CommandLine {
 public:
  Program() : CommandLine(TENON_VERSION, kPurpose, kExamples) {
    AddRunCommands();
    AddOneLiners();
    AddLookCommands();
    AddServers();
    AddClients();
    AddEditorCommands();
  }

 private:
  std::function<Exit()> With(Exit (*command)(const Options&)) {
    return [this, command] { return command(options_); };
  }

  void AddSecurity() {
    Switch("--insecure", options_.insecure,
           "Do without TLS or a token, on a network whose users are trusted")
        .FromEnvironment();
    Options::Security& files = options_.security;
    Value("--tls-cert", "FILE", &files.tls_cert, "The certificate to serve TLS with")
        .FromEnvironment();
    Value("--tls-key", "FILE", &files.tls_key, "Its private key").FromEnvironment();
    Value("--tls-ca", "FILE", &files.tls_ca,
          "Connect with TLS, trusting these authorities (default: --tls-cert)")
        .FromEnvironment();
    Value("--token-file", "FILE", &files.token_file, "Holds the cluster's token").FromEnvironment();
  }

  void AddProcess() {
    Options::Process& process = options_.process;
    Value("--threads", "N", &process.threads,
          "Tasks at a time in each process (default: the cores that it may use)")
        .FromEnvironment();
    Value("--memory", "SIZE", &process.memory,
          "Memory for each process, such as 512MiB (default: 80% of what it may use)")
        .FromEnvironment();
    Value("--spill-dir", "DIR", &process.spill_dir,
          "Where rows go that do not fit in memory (default: TMPDIR, or /tmp)")
        .FromEnvironment();
    Value("--spill-quota", "SIZE", &process.spill_quota, "The most that each process keeps there")
        .FromEnvironment();
    Value("--secrets-dir", "DIR", &process.secrets_dir,
          "A folder with a file for each ${secret:NAME}")
        .FromEnvironment();
    List("--allow-path", "PATH", process.allow_paths,
         "Keep pipelines to these folders, files and s3:// prefixes")
        .FromEnvironment();
    List("--allow-host", "HOST[:PORT]", process.allow_hosts,
         "Keep pipelines to these hosts, such as db:5432 or *.example.com")
        .FromEnvironment();
    AddSecurity();
  }

  /// `others` says what else the command takes.
  void AddPipeline(const std::string& others = "") {
    Options::Pipeline& pipeline = options_.pipeline;
    Argument("PIPELINE", pipeline.file,
             "A .yaml, .json, Hop .hpl or Kettle .ktr file, or - for standard input" + others);
    List("-p,--param", "NAME=VALUE", pipeline.params, "Set a parameter");
    List("--connection", "NAME=URL", pipeline.connections, "Add or replace a connection");
    Value("--project", "DIR", &pipeline.project,
          "A Hop file's project (default: the nearest one around the file)");
    List("--environment", "FILE", pipeline.environments,
         "Set a Hop file's variables from an environment's JSON, or from a .properties file");
    Switch("--until-caught-up", pipeline.until_caught_up,
           "End a streaming job at its logs' present ends");
  }

  void AddResnapshot() {
    Switch("--resnapshot", options_.pipeline.resnapshot,
           "Rebuild a stream from new snapshots, and bring its tables into line");
  }

  void AddTaps() {
    List("--capture", "TRANSFORM=FILE", options_.pipeline.captures,
         "Also write a transform's rows to a file");
    AddInjections();
  }

  void AddInjections() {
    List("--inject", "TRANSFORM=FILE", options_.pipeline.injections,
         "Replace a transform with a file's rows");
  }

  void AddUploads() {
    List("--upload", "PATH", options_.pipeline.uploads,
         "Send a file or folder, for the pipeline to read at the same path");
  }

  /// No variable stands for it, or a command that is local today would go to a cluster unasked.
  void AddThrough() {
    Value("--coordinator", "HOST:PORT", &options_.through,
          "Do it on this cluster, with its workers' files and limits");
  }

  void AddTuning() {
    Options::Tuning& tuning = options_.tuning;
    Choice("--strategy", tuning.strategy, {"auto", "broadcast", "partitioned"},
           "How joins should scale, where they have the choice");
    Value("--batch-rows", "N", &tuning.batch_rows, "The most rows in a batch")
        .Between(1, kMostBatchRows);
    Value("--split-bytes", "SIZE", &tuning.split_bytes, "The input that one task reads");
    Switch("--as-drawn", tuning.as_drawn, "Run the pipeline as drawn, and drop no row early");
    Switch("--hide-keys", tuning.hide_keys, "Report match rates only, with no samples of keys")
        .FromEnvironment();
  }

  /// For commands that plan for, or run on, this machine.
  void AddLocal(const std::string& workers_help) {
    Value("--workers", "N", &options_.workers, workers_help).Between(1, kMostWorkers);
    AddProcess();
    AddTuning();
  }

  void AddOutcome() {
    Value("--report", "FILE", &options_.report, "Write the job's status there as JSON");
    Switch("-q,--quiet", options_.quiet, "Show only warnings and errors");
    Switch("--profile", options_.profile, "Show each transform's time, and what was read");
  }

  void AddRunning() {
    AddOutcome();
    AddLocal("Run on this many worker processes");
  }

  void AddInspecting(const std::string& others = "") {
    AddPipeline(others);
    AddResnapshot();
    AddTaps();
    Choice("--format", options_.format, {"text", "json", "dot"}, "How to print the plan");
    AddLocal("Plan for this many workers");
    AddThrough();
    AddUploads();
  }

  void AddRunCommands() {
    Command("run", With(RunCommand), "Run a pipeline on this machine",
            {"pipeline.yaml -p day=2026-01-31", "pipeline.yaml --memory 512MiB --report run.json",
             "pipeline.yaml --inject sales=sample.csv --capture enriched=-",
             "main.hwf --environment production.json"});
    AddPipeline(kWorkflowHelp);
    AddResnapshot();
    AddTaps();
    Switch("--dry-run", options_.dry_run,
           "Do all the work, say what it would write, and commit nothing");
    AddRunning();

    Command("run-request", With(RunRequestCommand), "", {});
    Argument("DIR", options_.pipeline.file,
             "Has a SubmitRequest as 'request', and gets 'result-N'");
    AddRunning();

    Command("check", With(CheckCommand),
            "Check a pipeline against its real inputs, writing nothing",
            {"pipeline.yaml -p day=2026-01-31", "hop-project/"});
    AddInspecting(kWorkflowHelp + std::string(", or a folder of Hop's or Kettle's files"));

    Command("explain", With(ExplainCommand), "Print a pipeline's columns, stages and exchanges",
            {"pipeline.yaml", "pipeline.yaml --format dot | dot -Tsvg > plan.svg"});
    AddInspecting();

    Command("convert", With(ConvertCommand), "Print a Hop pipeline as YAML",
            {"orders.hpl --project . > orders.yaml"});
    AddPipeline();
    AddTaps();
    AddProcess();

    Command("verify", With(VerifyCommand), "Compare a stream's tables with its batch result",
            {"pipeline.yaml", "pipeline.yaml --repair"});
    AddPipeline();
    Switch("--repair", options_.repair, "Mend the tables if they differ");
    Value("--report", "FILE", &options_.report, "Write the job's status there as JSON");
    AddLocal("Run on this many worker processes");
    AddThrough();

    Command("reset", With(ResetCommand),
            "Drop a pipeline's checkpoint and slots, or its watermarks", {"pipeline.yaml"});
    AddPipeline();
    AddProcess();
    AddThrough();
  }

  void AddFiles(const std::string& first, const std::string& second) {
    Options::OneLiner& line = options_.one_liner;
    Argument(first, line.first, kSourceHelp);
    Argument(second, line.second, kSourceHelp);
    List("-k,--keys", "A,B", line.keys, "The key columns").CommaSeparated();
    List("--ignore", "A,B", line.ignore,
         "Differences between keys that do not count: case, blanks, accents, leading_zeros")
        .CommaSeparated();
    Value("-o,--output", "FILE", &line.output, "Where rows go (default: CSV on standard output)");
    List("--type-of", "COLUMN=TYPE", line.types,
         "Declare a column's type in both files; a date's may end in :FORMAT");
    Switch("--excel-safe", line.excel_safe, "Keep a spreadsheet from running text as a formula");
  }

  void AddOneLiners() {
    Options::OneLiner& line = options_.one_liner;
    Command("join", With(JoinCommand), "Join two files or tables",
            {"sales.csv customers.csv --keys customer_id --right-keys id --type left",
             "'sales/*.parquet' rates.csv --keys currency,day -o priced.parquet"});
    AddFiles("LEFT", "RIGHT");
    List("--right-keys", "A,B", line.right_keys, "The right file's key columns (default: --keys)")
        .CommaSeparated();
    Choice("--type", line.type, {"inner", "left", "right", "full", "semi", "anti"},
           "Which rows to give (default: inner)");
    Value("--where", "SQL", &line.where, "A condition for a match, beside --keys or alone");
    Choice("--expect", line.expect, {"many_to_many", "many_to_one", "one_to_many", "one_to_one"},
           "Fail if a key repeats on a 'one' side");
    Value("--indicator", "NAME", &line.indicator, "Add a column that says both, left or right");
    Switch("--nulls-equal", line.nulls_equal, "Let NULL match NULL");
    AddRunning();

    Command("diff", With(DiffCommand), "Flag rows as new, identical, changed or deleted",
            {"yesterday.csv today.csv --keys id --changes what",
             "'sqlite:shop.sqlite#prices' prices.csv --keys sku --only-changes --exit-code"});
    AddFiles("OLD", "NEW");
    List("--compare", "A,B", line.compare, "The columns to compare (default: all others)")
        .CommaSeparated();
    Value("--flag", "NAME", &line.flag, "The flag column's name (default: flag)");
    Value("--changes", "NAME", &line.changes, "Add a column that lists the changed columns");
    Switch("--old-columns", line.old_columns, "Add old_NAME for each compared column");
    Switch("--only-changes", line.only_changes, "Leave out the identical rows");
    Switch("--exit-code", line.exit_code,
           "Exit with 1 if any row differs, and with 2 on any error");
    AddRunning();
  }

  void AddLook() {
    Value("-n,--rows", "N", &options_.look.rows, "How many rows to show (default: 20)")
        .Between(0, kMostShownRows);
    Switch("--wide", options_.look.wide, "Show long values whole");
    AddProcess();
  }

  void AddLookCommands() {
    Command("head", With(HeadCommand), "Show the columns, types and first rows of a file or table",
            {"sales.csv -n 5", "'postgresql://etl@db.example.com/dw#dim_customer'"});
    Argument("FILE", options_.one_liner.first, kSourceHelp);
    Value("--format", "FORMAT", &options_.format, "The file's format, if its name does not tell");
    Value("--sheet", "SHEET", &options_.look.sheet, "A workbook's sheet, by name or number");
    List("--type-of", "COLUMN=TYPE", options_.one_liner.types,
         "Declare a column's type; a date's may end in :FORMAT");
    AddLook();

    Command("preview", With(PreviewCommand), "Show a transform's first rows, and change nothing",
            {"pipeline.yaml", "pipeline.yaml enriched -n 5", "pipeline.yaml sales.rejected"});
    AddPipeline();
    OptionalArgument("TRANSFORM", options_.look.transform,
                     "Whose rows to show (default: the last)");
    AddInjections();
    AddLook();
  }

  void AddCoordinatorAddress() {
    Value("--coordinator", "HOST:PORT", &options_.coordinator,
          "The coordinator, or several with commas between (default: " + options_.coordinator + ")")
        .FromEnvironment();
  }

  void AddListening(const std::string& listen, const std::string& http) {
    Options::Server& server = options_.server;
    Value("--listen", "HOST:PORT", &server.listen, "For gRPC (default: " + listen + ")")
        .FromEnvironment();
    Value("--http", "HOST:PORT", &server.http,
          "For the status page, metrics and probes (default: " + http + ")")
        .FromEnvironment();
    Value("--log-level", "info|warning|off", &server.log_level, "What to log").FromEnvironment();
    Value("--log-format", "text|json", &server.log_format, "How to write each line")
        .FromEnvironment();
  }

  void AddServers() {
    Options::Server& server = options_.server;
    Command("coordinator", With(CoordinatorCommand), "Take jobs and deal their tasks to workers",
            {"--state-dir state"});
    AddListening("127.0.0.1:7070", "127.0.0.1:7080");
    Value("--state-dir", "DIR", &server.state_dir, "Where jobs are kept over restarts")
        .FromEnvironment();
    Value("--files-dir", "DIR", &server.files_dir,
          "Where uploads and results are kept (default: --state-dir, or TMPDIR)")
        .FromEnvironment();
    Value("--upload-limit", "SIZE", &server.upload_limit,
          "The most that one job may upload (default: 4GiB)")
        .FromEnvironment();
    Value("--state-url", "URL", &server.state_url,
          "Keep jobs in this PostgreSQL database, and stand by while another coordinator leads")
        .FromEnvironment();
    Value("--checkpoint-dir", "DIR", &server.checkpoint_dir,
          "Where workers keep the checkpoints of streams that name none")
        .FromEnvironment();
    Value("--lease-ms", "MS", &server.lease_ms,
          "Give up on a worker that is silent this long (default: 10000)")
        .FromEnvironment();
    Value("--heartbeat-ms", "MS", &server.heartbeat_ms, "How often workers report (default: 250)")
        .FromEnvironment();
    AddSecurity();
    Value("--old-token-file", "FILE", &server.old_token_file,
          "Holds the token before a change, to read the jobs that it encrypted")
        .FromEnvironment();

    Command("worker", With(WorkerCommand), "Join a cluster and run its tasks; SIGTERM drains it",
            {"--coordinator 127.0.0.1:7070 --threads 4 --memory 2GiB"});
    AddCoordinatorAddress();
    AddListening("a free loopback port", "none");
    Value("--advertise", "HOST:PORT", &server.advertise,
          "Where other workers reach this one (default: --listen)")
        .FromEnvironment();
    Value("--parent", "PID", &server.parent, "End when this process does").Hidden();
    AddProcess();

    Command("move-state", With(MoveStateCommand), "Move a stopped cluster's jobs to another store",
            {"state postgresql://tenon@db/tenon"});
    Argument("FROM", server.move_from, "A coordinator's --state-dir or --state-url");
    Argument("TO", server.move_to, "Another, which has no jobs");
  }

  void AddClient() {
    AddCoordinatorAddress();
    AddSecurity();
  }

  void AddFollowing() {
    AddOutcome();
    Value("--reconnect-ms", "MS", &options_.reconnect_ms,
          "How long to try for a coordinator that was lost (default: " +
              std::to_string(options_.reconnect_ms) + ")")
        .FromEnvironment();
    AddClient();
  }

  void AddAsking() {
    Switch("--json", options_.json, "Print JSON");
    AddClient();
  }

  void AddClients() {
    constexpr const char* kJobHelp = "The job's id";
    Command(
        "submit", With(SubmitCommand), "Run a pipeline on a cluster; Ctrl-C cancels it",
        {"pipeline.yaml -p day=2026-01-31", "pipeline.yaml --upload sales.csv --capture enriched=-",
         "pipeline.yaml --detach --job-key sales-2026-01-31"});
    AddPipeline(kWorkflowHelp);
    AddUploads();
    AddTaps();
    AddResnapshot();
    Value("--replace", "JOB", &options_.replace,
          "Take over from this streaming job, and cancel it");
    Switch("--detach", options_.detach, "Print the job's id, and do not wait");
    Value("--job-key", "KEY", &options_.job_key,
          "A repeat with this key attaches to the job, unless it failed or was cancelled");
    AddFollowing();
    AddTuning();

    Command("jobs", With(JobsCommand), "List a cluster's jobs", {"--limit 10"});
    Value("--limit", "N", &options_.limit, "List only this many of the newest");
    AddAsking();

    Command("status", With(StatusCommand), "Show a job's status", {"JOB --json"});
    Argument("JOB", options_.job_id, kJobHelp);
    AddAsking();

    Command("wait", With(WaitCommand), "Follow a job to its end", {"JOB --report run.json"});
    Argument("JOB", options_.job_id, kJobHelp);
    AddFollowing();

    Command("cancel", With(CancelCommand), "Cancel a job that has not begun to commit", {"JOB"});
    Argument("JOB", options_.job_id, kJobHelp);
    AddAsking();

    Command("workers", With(WorkersCommand), "List a cluster's workers", {"--json"});
    AddAsking();
  }

  void AddEditorCommands() {
    Command("schema", PrintSchema, "Print the pipeline format as a JSON Schema, for editors",
            {"> pipeline.schema.json"});

    Command("completion", [this] { return PrintCompletion(shell_, Usages()); },
            "Print a script that completes tenon's commands", {"fish | source"});
    Argument("SHELL", shell_, "bash, zsh or fish");
  }

  Options options_;
  std::string shell_;
};

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) try {
  tenon::PrepareProcess();
  tenon::FindBundledFiles();
  const std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  tenon::ConcealPasswords(words);
  return static_cast<int>(tenon::Program().Run(words));
} catch (const std::exception& error) {
  return static_cast<int>(tenon::Fail(tenon::Status::UnknownError(error.what())));
}
