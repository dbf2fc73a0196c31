#include "runtime/connectors/files/write/staging.h"

#include <arrow/buffer.h>
#include <arrow/type.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>

#include "runtime/connectors/files/s3/part_size.h"
#include "runtime/connectors/files/write/relay.h"
#include "tenon/v1/files.pb.h"
#include "tests/support/batches.h"

namespace {
std::vector<std::filesystem::path> flushed;
}

/// Stands in for the C library's.
extern "C" int fsync(
    int descriptor) {  // NOLINT(readability-inconsistent-declaration-parameter-name)
  flushed.push_back(std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor)));
  return 0;
}

namespace tenon::test {
namespace {

namespace fs = std::filesystem;
using Files = std::map<std::string, std::string>;

class Staging : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(root_.data()), nullptr);
    sandbox_.job.id = "job";
  }
  void TearDown() override { fs::remove_all(root_); }

  /// Gives what the attempt noted for the commit.
  std::string Stage(const std::string& path, uint32_t task, const std::string& text) {
    Context& context = sandbox_.context;
    context.task = task;
    context.attempt = std::to_string(++attempts_);
    const auto file = *StagedFile::Create(root_ + path, ".csv", context);
    EXPECT_TRUE(file->Append(text).ok() && file->Stage(!text.empty(), context).ok());
    return context.staged.back();
  }

  Target At(const std::string& path) { return *Target::Find(root_ + path, sandbox_.job); }

  Files Contents() const {
    Files files;
    for (const auto& entry : fs::recursive_directory_iterator(root_)) {
      std::string& text = files[entry.path().string().substr(root_.size())];
      if (entry.is_regular_file()) std::getline(std::ifstream(entry.path()), text, '\0');
    }
    return files;
  }

  std::string root_ = (fs::temp_directory_path() / "tenon-staging-XXXXXX").string();
  Sandbox sandbox_;
  int attempts_ = 0;
};

TEST_F(Staging, OnlyTheWinningAttemptIsPublishedHoweverOften) {
  Stage("/new/out.csv", 0, "lost");
  const std::vector won = {Stage("/new/out.csv", 0, "won")};
  const Files published = {{"/new", ""}, {"/new/out.csv", "won"}};
  for (int repeat = 0; repeat < 2; ++repeat) {
    ASSERT_OK(At("/new/out.csv").Publish(won, ".csv"));
    EXPECT_EQ(Contents(), published);
  }
  Stage("/new/out.csv", 0, "late");
  ASSERT_OK(At("/new/out.csv").Discard({}));
  EXPECT_EQ(Contents(), published);
}

TEST_F(Staging, ADiscardLeavesNothingAndSparesOtherJobsAndLaterRuns) {
  sandbox_.job.id = "other";
  Stage("/a/b/", 0, "theirs");
  sandbox_.job.id = "job";
  sandbox_.job.run = 10;
  Stage("/a/b/", 0, "of a later run");
  const Files before = Contents();
  sandbox_.job.run = 8;
  Stage("/a/b/", 0, "of an earlier run");
  sandbox_.job.run = 9;
  Stage("/a/b/", 0, "one");
  Stage("/a/b/", 1, "two");
  ASSERT_OK(At("/a/b/").Discard({}));
  EXPECT_EQ(Contents(), before);
}

TEST_F(Staging, AFolderCommitThatIsCutShortCanBeFinished) {
  const std::vector staged = {Stage("/out/", 10, "second"), Stage("/out/", 0, ""),
                              Stage("/out/", 9, "first")};
  fs::create_directories(root_ + "/out/part-00001.csv/in the way");
  for (const char* name : {"_SUCCESS", "part-00002.parquet", "part-00002.bak", "part-1.csv"}) {
    std::ofstream(root_ + "/out/" + name) << "old";
  }
  EXPECT_FALSE(At("/out/").Publish(staged, ".csv").ok());
  EXPECT_FALSE(Contents().contains("/out/_SUCCESS"));

  fs::remove_all(root_ + "/out/part-00001.csv");
  ASSERT_OK(At("/out/").Publish(staged, ".csv"));
  EXPECT_EQ(Contents(), (Files{{"/out", ""},
                               {"/out/_SUCCESS", ""},
                               {"/out/part-00000.csv", "first"},
                               {"/out/part-00001.csv", "second"},
                               {"/out/part-00002.bak", "old"},
                               {"/out/part-1.csv", "old"}}));
}

TEST_F(Staging, AnOldOutputOfTheSameSizeIsNotTakenForTheNew) {
  std::ofstream(root_ + "/out.csv") << "old";
  fs::last_write_time(root_ + "/out.csv", fs::file_time_type::clock::now() - std::chrono::hours(1));
  const std::vector staged = {Stage("/out.csv", 0, "new")};
  ASSERT_OK(At("/out.csv").Discard({}));
  EXPECT_THAT(At("/out.csv").Publish(staged, ".csv").message(), testing::HasSubstr("are not at"));
}

TEST_F(Staging, AFileIsFlushedBeforeItIsPublishedAndItsNewFoldersAfter) {
  flushed.clear();
  const std::vector staged = {Stage("/a/b/out.csv", 0, "new")};
  ASSERT_EQ(flushed.size(), 1U);
  EXPECT_THAT(staged[0], testing::EndsWith(std::exchange(flushed, {})[0].filename()));
  ASSERT_OK(At("/a/b/out.csv").Publish(staged, ".csv"));
  const fs::path root = fs::canonical(root_);
  EXPECT_THAT(flushed, testing::ElementsAre(root / "a/b", root / "a", root));
}

TEST_F(Staging, AWriterThatHasLostItsClaimChangesNothing) {
  const FileSystem files(sandbox_.job.access);
  const std::unique_ptr<FolderClaim> frozen = *files.Claim(root_ + "/out");
  ASSERT_OK(At("/out/").Publish(std::vector{Stage("/out/", 0, "later")}, ".csv"));
  const Files published = Contents();
  EXPECT_TRUE(frozen->Lost());
  EXPECT_FALSE(frozen->Remove(root_ + "/out/part-00000.csv").ok());
  EXPECT_FALSE(frozen->Touch(root_ + "/out/part-00000.csv").ok());
  EXPECT_FALSE(frozen->Write("late").ok());
  EXPECT_EQ(Contents(), published);

  const std::unique_ptr<FolderClaim> next = *files.Claim(root_ + "/out");
  ASSERT_OK(frozen->Release());
  EXPECT_FALSE(next->Lost());
}

TEST_F(Staging, WhatTheFirstReleaseStagedIsPublished) {
  std::ofstream(root_ + "/.tenon-old") << "rows";
  ASSERT_OK(At("/out.csv").Publish(std::vector{"1 0 1 4 5 " + root_ + "/.tenon-old"}, ".csv"));
  EXPECT_EQ(Contents(), (Files{{"/out.csv", "rows"}}));
}

TEST(Upload, ItsPartsHoldTheLargestObject) {
  int64_t bytes = 0;
  for (int part = 0; part < 10'000; ++part) bytes += s3::PartBytes(part);
  EXPECT_GE(bytes, int64_t{5} << 40);
  EXPECT_LE(s3::PartBytes(9'999), int64_t{5} << 30);
}

TEST_F(Staging, ARelayKeepsTaskOrderHoweverTasksInterleaveAndSpill) {
  constexpr uint32_t kTasks = 6;
  Sandbox small({.memory_bytes = 1 << 20, .spill_dir = root_});
  Context& context = small.context;
  const arrow::Schema columns({arrow::field("line", arrow::utf8())});
  v1::WriteFile options;
  options.set_path(root_ + "/out");
  options.set_format("text");
  const OutputFormat lines = *ChooseOutputFormat(options);
  const auto plan = std::make_shared<FileBuilder::Plan>(lines, *MakeEncoding(lines, columns));
  for (int seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    Relay relay{FileBuilder(plan)};
    std::map<uint32_t, Relay::Backlog> running;
    for (uint32_t task = 0; task < kTasks; ++task) running.emplace(task, context);
    std::vector<std::string> texts(kTasks);
    while (!running.empty()) {
      const auto task = std::next(running.begin(), random() % running.size());
      context.task = task->first;
      if (random() % 5 == 0) {
        ASSERT_OK(relay.EndTask(std::move(running.extract(task).mapped()), context));
        continue;
      }
      const std::string text(random() % 9000, static_cast<char>('a' + random() % 26));
      texts[task->first] += text;
      ASSERT_OK(relay.Add(*PieceAsRow(arrow::Buffer::FromString(text), ""), task->second, context));
    }
    context.staged.clear();
    ASSERT_OK(relay.Finish(context));
    ASSERT_OK(Target::Find(root_ + "/out", small.job)->Publish(context.staged, ""));
    std::string want;
    for (const std::string& text : texts) want += text;
    EXPECT_TRUE(Contents() == (Files{{"/out", want}})) << "seed " << seed;
    EXPECT_EQ(context.memory().used(), 0);
  }
  EXPECT_GT(context.counters.spilled_bytes, 0);
}

}  // namespace
}  // namespace tenon::test
