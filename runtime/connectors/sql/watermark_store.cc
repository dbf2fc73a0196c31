#include "runtime/connectors/sql/watermark_store.h"

#include <arrow/io/interfaces.h>
#include <arrow/util/base64.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <optional>
#include <thread>

#include "runtime/base/names.h"
#include "runtime/connectors/files/durable.h"
#include "runtime/connectors/files/filesystem.h"
#include "runtime/connectors/sql/connection.h"
#include "runtime/connectors/sql/transaction.h"

namespace tenon::sql {
namespace {

constexpr const char* kTable = "tenon_watermarks";
constexpr const char* kColumns =
    "(token VARCHAR(64) NOT NULL, part INT NOT NULL, data TEXT NOT NULL, PRIMARY KEY (token, "
    "part))";
constexpr std::string_view kFolder = ".tenon-watermarks/";

/// Fits MySQL's TEXT.
constexpr size_t kPartBytes = 60'000;
constexpr std::chrono::milliseconds kLockPause{50};

/// The table of watermarks in one of the job's transactions.
struct Shelf {
  std::shared_ptr<Transaction> transaction;
  Database* database;
  std::string connection;
  std::string table;
};

/// Gives the watermark as it is stored: empty if there is none.
Result<std::string> ReadParts(Database& database, const std::string& table,
                              const std::string& token) {
  ARROW_ASSIGN_OR_RAISE(
      const auto parts,
      database.AskList("SELECT data FROM " + table + " WHERE token = ? ORDER BY part", {token}));
  return ListOf(parts.size(), [&](size_t i) { return parts[i]; }, "");
}

/// Reads a watermark with no lock, and creates no table for it.
Result<std::string> Peek(const WrittenTable& home, const std::string& token, Context& context) {
  ARROW_ASSIGN_OR_RAISE(const TableName name,
                        TableName::Parse(home.table.empty() ? kAnyTable : home.table));
  ARROW_ASSIGN_OR_RAISE(const Lease database, Lease::Take(context, home.connection));
  ARROW_ASSIGN_OR_RAISE(const Table written, database->Describe(name));
  ARROW_ASSIGN_OR_RAISE(const Table table, database->Describe({written.name.schema, kTable}));
  if (!table.exists) return "";
  ARROW_ASSIGN_OR_RAISE(const auto text, ReadParts(*database, database->Name(table.name), token));
  return arrow::util::base64_decode(text);
}

Result<std::vector<Shelf>> ShelvesOf(const std::vector<WrittenTable>& homes, Context& context) {
  std::vector<Shelf> shelves;
  for (const WrittenTable& home : homes) {
    ARROW_ASSIGN_OR_RAISE(
        const Transaction::Joined joined,
        Transaction::Find(context, home.connection, home.table.empty() ? kAnyTable : home.table));
    if (std::ranges::count(shelves, joined.transaction, &Shelf::transaction) > 0) continue;
    ARROW_ASSIGN_OR_RAISE(Database* const database, joined.transaction->Use(context));
    const Watching watching(*database, context);
    Table table;
    ARROW_RETURN_NOT_OK(
        Prefix(std::string("'incremental' needs the table ") + kTable + " " + kColumns,
               joined.transaction->Provide(context, {joined.table.schema, kTable}, kColumns)
                   .Value(&table)));
    shelves.push_back({joined.transaction, database, home.connection, database->Name(table.name)});
  }
  return shelves;
}

Status Erase(const Shelf& shelf, const std::string& token) {
  return shelf.database->Ask("DELETE FROM " + shelf.table + " WHERE token = ?", 0, {token})
      .status();
}

/// Holds a file's lock for as long as it lasts.
class FileLock {
 public:
  FileLock() = default;
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  Status Take(const std::string& path, const Context& context) {
    ARROW_ASSIGN_OR_RAISE(const auto made, FileSystem(context.job.access).Create(path));
    ARROW_RETURN_NOT_OK(made->Close());
    ARROW_ASSIGN_OR_RAISE(const std::string resolved, context.job.access.Path(path));
    descriptor_ = open(resolved.c_str(), O_RDWR | O_CLOEXEC);
    while (flock(descriptor_, LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK)
        return Status::IOError("cannot lock ", QuotePath(resolved), ": ", std::strerror(errno));
      ARROW_RETURN_NOT_OK(context.CheckCancelled());
      std::this_thread::sleep_for(kLockPause);
    }
    return Status::OK();
  }

 private:
  int descriptor_ = -1;
};

Result<std::string> LoadFile(const std::string& path, Context& context) {
  static constexpr SharedKey<FileLock> kLocks{Lifetime::kRun};
  if (!context.job.dry_run) {
    ARROW_RETURN_NOT_OK(context.job.shared.Get(kLocks, path)->Take(path + ".lock", context));
  }
  const FileSystem files(context.job.access);
  ARROW_ASSIGN_OR_RAISE(const FileInfo info, files.Stat(path));
  if (info.kind == FileInfo::Kind::kMissing) return "";
  ARROW_ASSIGN_OR_RAISE(const auto file, files.Open(path));
  ARROW_ASSIGN_OR_RAISE(const auto bytes, file->ReadAt(0, info.size));
  return bytes->ToString();
}

std::string DraftOf(const std::string& path, const JobContext& job) { return path + "." + job.id; }

}  // namespace

Result<WatermarkStore> WatermarkStore::Of(const v1::Pipeline& pipeline,
                                          const std::string& transform) {
  if (pipeline.name().empty()) {
    return Status::Invalid(
        "'incremental' remembers its place under the pipeline's name; add 'name'");
  }
  WatermarkStore store;
  const std::string name = pipeline.name() + '\0' + transform;
  store.token_ = "1-" + std::to_string(XXH3_64bits(name.data(), name.size()));
  const v1::Origin& origin = pipeline.origin();
  store.previews_ = origin.has_preview();
  for (const auto& each : store.previews_ ? origin.preview().left_out() : pipeline.transforms()) {
    if (auto written = TableWrittenBy(each)) store.homes_.push_back(*std::move(written));
  }
  return store;
}

Result<std::string> WatermarkStore::Load(Context& context) const {
  if (homes_.empty()) return LoadFile(std::string(kFolder) + token_, context);
  // In MySQL, a table that was made for the watermark would outlast a dry run.
  for (const WrittenTable& home : homes_) {
    if (!context.job.dry_run) break;
    ARROW_ASSIGN_OR_RAISE(const Target target, FindTarget(context.job, home.connection));
    if (previews_ || target.dialect == Dialect::kMysql) return Peek(home, token_, context);
  }
  ARROW_ASSIGN_OR_RAISE(const std::vector<Shelf> shelves, ShelvesOf(homes_, context));
  std::optional<std::string> first;
  for (const Shelf& shelf : shelves) {
    const Watching watching(*shelf.database, context);
    ARROW_RETURN_NOT_OK(shelf.database->Lock({.name = {shelf.table, token_}}));
    ARROW_ASSIGN_OR_RAISE(const std::string text, ReadParts(*shelf.database, shelf.table, token_));
    if (!first) first = text;
    if (first == text) continue;
    return Status::Invalid(
        "connections ", Quote(shelves.front().connection), " and ", Quote(shelf.connection),
        " have been loaded up to different rows; bring their tables level, and start ",
        "afresh with 'tenon reset'");
  }
  return arrow::util::base64_decode(first.value_or(""));
}

Status WatermarkStore::Save(const std::string& bytes, Context& context) const {
  if (context.job.dry_run) return Status::OK();
  if (homes_.empty()) {
    const std::string& path = context.staged.emplace_back(std::string(kFolder) + token_);
    ARROW_ASSIGN_OR_RAISE(const auto file,
                          FileSystem(context.job.access).Create(DraftOf(path, context.job)));
    ARROW_RETURN_NOT_OK(file->Append(bytes));
    ARROW_RETURN_NOT_OK(file->Close());
    return MakeDurable(context.job.access, DraftOf(path, context.job));
  }
  const std::string text = arrow::util::base64_encode(bytes);
  ARROW_ASSIGN_OR_RAISE(const std::vector<Shelf> shelves, ShelvesOf(homes_, context));
  for (const Shelf& shelf : shelves) {
    const Watching watching(*shelf.database, context);
    ARROW_RETURN_NOT_OK(shelf.transaction->WillChange(context));
    ARROW_RETURN_NOT_OK(Erase(shelf, token_));
    for (size_t part = 0; part * kPartBytes < text.size(); ++part) {
      ARROW_RETURN_NOT_OK(shelf.database->Ask(
          "INSERT INTO " + shelf.table + " VALUES (?, ?, ?)", 0,
          {token_, std::to_string(part), text.substr(part * kPartBytes, kPartBytes)}));
    }
  }
  return Status::OK();
}

Status WatermarkStore::Settle(bool publish, std::span<const std::string> staged, Context& context) {
  const FileSystem files(context.job.access);
  for (const std::string& path : staged) {
    const std::string draft = DraftOf(path, context.job);
    ARROW_ASSIGN_OR_RAISE(const FileInfo info, files.Stat(draft));
    if (info.kind == FileInfo::Kind::kMissing) continue;
    ARROW_RETURN_NOT_OK(publish ? files.Rename(draft, path) : files.Remove(draft));
    ARROW_RETURN_NOT_OK(MakeDurable(context.job.access, kFolder));
  }
  return Status::OK();
}

Status WatermarkStore::Reset(Context& context, bool& dropped) const {
  if (homes_.empty()) {
    const FileSystem files(context.job.access);
    const std::string path = std::string(kFolder) + token_;
    ARROW_ASSIGN_OR_RAISE(const FileInfo info, files.Stat(path));
    ARROW_RETURN_NOT_OK(files.Remove(path));
    dropped = info.kind != FileInfo::Kind::kMissing;
  }
  for (const WrittenTable& home : homes_) {
    ARROW_ASSIGN_OR_RAISE(
        const Table written,
        DescribeTable(context, home.connection, home.table.empty() ? kAnyTable : home.table, {""},
                      /*doubted=*/false, /*may_be_absent=*/true));
    ARROW_ASSIGN_OR_RAISE(const auto database, Connect(context.job, home.connection, true));
    ARROW_ASSIGN_OR_RAISE(const Table table, database->Describe({written.name.schema, kTable}));
    if (!table.exists) continue;
    const Shelf shelf{.database = database.get(), .table = database->Name(table.name)};
    ARROW_ASSIGN_OR_RAISE(const std::string text, ReadParts(*database, shelf.table, token_));
    ARROW_RETURN_NOT_OK(Erase(shelf, token_));
    dropped = dropped || !text.empty();
  }
  return Status::OK();
}

Status ResetWatermarks(const v1::Pipeline& pipeline, Context& context,
                       std::vector<std::string>& dropped) {
  bool any = false;
  for (const v1::Transform& transform : pipeline.transforms()) {
    if (transform.read_sql().incremental().empty()) continue;
    ARROW_ASSIGN_OR_RAISE(const WatermarkStore store,
                          WatermarkStore::Of(pipeline, transform.name()));
    bool had_one = false;
    const Status reset = store.Reset(context, had_one);
    if (had_one) dropped.push_back("the watermark of " + Quote(transform.name()));
    ARROW_RETURN_NOT_OK(reset);
    any = true;
  }
  if (any) return Status::OK();
  return Status::Invalid(
      "the pipeline has no read_changes or incremental read_sql, and so nothing to reset");
}

}  // namespace tenon::sql
