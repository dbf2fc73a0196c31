#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "tests/fuzz/targets.h"

namespace tenon::fuzz {
namespace {

TEST(Fuzz, KeptInputsBreakNoRuleWholeOrCutShort) {
  int tried = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(TENON_FUZZ_INPUTS)) {
    if (!entry.is_regular_file()) continue;
    std::ifstream file(entry.path(), std::ios::binary);
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    const std::string parser = entry.path().parent_path().filename();
    for (const size_t size : {bytes.size(), bytes.size() * 2 / 3, bytes.size() / 3}) {
      const Status status = Try(parser, bytes.substr(0, size));
      EXPECT_TRUE(status.ok()) << entry.path() << ", " << size << " bytes: " << status;
    }
    ++tried;
  }
  EXPECT_GT(tried, 0);
}

}  // namespace
}  // namespace tenon::fuzz
