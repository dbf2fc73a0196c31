#include "cli/process/limits.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

namespace tenon {
namespace {

namespace fs = std::filesystem;

TEST(Limits, ReadsSizes) {
  const std::map<std::string, int64_t> sizes = {
      {"16", 16},          {"16B", 16},         {"512MiB", 512 << 20},  {"512Mi", 512 << 20},
      {"512m", 512 << 20}, {"2GB", 2000000000}, {"1.5 GiB", 3LL << 29}, {"1TiB", 1LL << 40},
  };
  for (const auto& [text, bytes] : sizes)
    EXPECT_EQ(ParseSize("-s", text).ValueOr(-1), bytes) << text;
  for (const char* text : {"", "0", "-1MiB", "MiB", "1,5GB", "2XB", "nan", "inf", "9999999TiB"}) {
    EXPECT_TRUE(ParseSize("-s", text).status().IsInvalid()) << text;
  }
}

CgroupLimits ReadFrom(const std::map<std::string, std::string>& files) {
  std::string root = fs::temp_directory_path() / "tenon-cgroup-XXXXXX";
  EXPECT_NE(mkdtemp(root.data()), nullptr);
  for (const auto& [name, text] : files) {
    const fs::path path = fs::path(root) / name;
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text << "\n";
  }
  const CgroupLimits limits = ReadCgroupLimits(root + "/self", root);
  fs::remove_all(root);
  return limits;
}

TEST(Limits, TheTightestGroupAboveCountsInVersion2) {
  const CgroupLimits limits = ReadFrom({{"self", "0::/pods/a"},
                                        {"pods/memory.max", "1000"},
                                        {"pods/cpu.max", "max 100000"},
                                        {"pods/a/memory.max", "max"},
                                        {"pods/a/cpu.max", "150000 100000"}});
  EXPECT_EQ(limits.memory_bytes, 1000);
  EXPECT_EQ(limits.cpus, 1.5);
}

TEST(Limits, AContainerFindsItsGroupAtTheRootInVersion1) {
  const CgroupLimits limits =
      ReadFrom({{"self", "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/"},
                {"memory/memory.limit_in_bytes", "2000"},
                {"cpu,cpuacct/cpu.cfs_quota_us", "50000"},
                {"cpu,cpuacct/cpu.cfs_period_us", "100000"}});
  EXPECT_EQ(limits.memory_bytes, 2000);
  EXPECT_EQ(limits.cpus, 0.5);
}

TEST(Limits, AGroupMayHaveNone) {
  const CgroupLimits limits = ReadFrom(
      {{"self", "1:cpu:/"}, {"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}});
  EXPECT_EQ(limits.memory_bytes, std::nullopt);
  EXPECT_EQ(limits.cpus, std::nullopt);
}

}  // namespace
}  // namespace tenon
