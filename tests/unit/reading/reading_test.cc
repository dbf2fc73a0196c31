#include <arrow/array/array_base.h>
#include <arrow/type.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "runtime/connectors/files/read_file.h"
#include "runtime/connectors/files/text/convert.h"
#include "runtime/connectors/files/text/inference.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "runtime/values/types.h"
#include "tenon/v1/discovery.pb.h"
#include "tenon/v1/files.pb.h"
#include "tests/support/batches.h"
#include "tests/support/reading.h"

namespace tenon {
namespace {

using test::Row;
using test::Table;

/// Reads one file as a job would.
class Reading : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path_); }

  void Write(const std::string& text) { std::ofstream(path_, std::ios::binary) << text; }

  /// Samples only the first row, so that every later split must guess where it starts.
  Result<Table> Read(int64_t split_bytes) {
    options_.clear_path();
    options_.add_path(path_);
    sandbox_.job.split_bytes = split_bytes;
    ARROW_ASSIGN_OR_RAISE(v1::Discovery discovery, SampleFiles(options_, 1, sandbox_.context));
    Result<Table> table = Scan(discovery);
    if (!IsNeedsSurvey(table.status())) return table;
    ++surveys_;
    ARROW_ASSIGN_OR_RAISE(discovery, DiscoverReadFile(options_, true, sandbox_.context));
    return Scan(discovery);
  }

  Result<Table> Scan(const v1::Discovery& discovery) {
    return test::ScanFiles(options_, discovery, sandbox_.context);
  }

  void UsePlainCsv() {
    options_.set_format("csv");
    options_.set_delimiter(",");
    options_.set_skip_rows(0);
  }

  const std::string path_ = testing::TempDir() + "tenon-reading-" + std::to_string(getpid());
  test::Sandbox sandbox_{{.threads = 2}};
  v1::ReadFile options_;
  int surveys_ = 0;
};

/// The reference: a character at a time, for text of three columns under a header.
class NaiveParser {
 public:
  explicit NaiveParser(std::string_view text) : text_(text) {}

  Table Parse() {
    Table table;
    for (bool header = true; at_ < text_.size(); header = false) {
      const size_t start = at_;
      const int line = line_;
      Row row;
      sound_ = true;
      do {
        row.push_back(Cell());
      } while (Take(","));
      const std::string own(text_.substr(start, at_ - start));
      TakeLineEnd();
      const bool blank = own.find_first_not_of(", ") == std::string::npos && row.size() != 3;
      if (header || blank) continue;
      if (sound_ && row.size() == 3) {
        table.rows.push_back(row);
      } else {
        table.rejected.push_back({std::to_string(line), own});
      }
    }
    return table;
  }

 private:
  bool Take(std::string_view what) {
    const bool found = text_.substr(at_).starts_with(what);
    if (found) at_ += what.size();
    return found;
  }

  bool TakeLineEnd() {
    const bool found = Take("\r\n") || Take("\n") || Take("\r");
    if (found) ++line_;
    return found;
  }

  std::optional<std::string> Cell() {
    std::optional<std::string> cell;
    if (Take("\"")) cell = Quoted();
    const size_t end = std::min(text_.find_first_of(",\r\n", at_), text_.size());
    if (end == at_) return cell;
    sound_ &= !cell.has_value();
    const size_t start = std::exchange(at_, end);
    return std::string(text_.substr(start, end - start));
  }

  std::string Quoted() {
    std::string value;
    while (at_ < text_.size()) {
      const size_t start = at_;
      if (Take("\"\"")) {
        value += '"';
      } else if (Take("\"")) {
        return value;
      } else {
        if (!TakeLineEnd()) ++at_;
        value += text_.substr(start, at_ - start);
      }
    }
    sound_ = false;
    return value;
  }

  std::string_view text_;
  size_t at_ = 0;
  int line_ = 1;
  bool sound_ = true;
};

std::string RandomCsv(std::mt19937& random, bool damaged) {
  auto pick = [&](const std::vector<std::string>& choices) {
    return choices[random() % choices.size()];
  };
  const std::string line_end = pick({"\n", "\r\n", "\r"});
  std::string text = "a,b,c" + line_end + "x,y,z";
  for (size_t rows = random() % 12; rows > 0; --rows) {
    text += line_end;
    for (int cell = 0; cell < 3; ++cell) {
      if (cell > 0) text += ',';
      if (random() % 2 == 0) {
        text += pick({"", "p", "é", "5\" disk", "size 5\"", "a longer cell than sixteen bytes"});
        continue;
      }
      text += '"';
      for (size_t parts = random() % 6; parts > 0; --parts) {
        text += pick({"q", ",", "\"\"", "\n", "\r\n", "\r", "\nu,v,w\n"});
      }
      text += '"';
    }
    if (damaged && random() % 4 == 0) text += pick({",extra", "\"", ",\"", "junk", line_end});
  }
  return text + pick({"", line_end});
}

TEST_F(Reading, AnySplitsAgreeWithANaiveParser) {
  UsePlainCsv();
  int reads = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const std::string text = RandomCsv(random, seed % 3 == 0);
    const Table want = NaiveParser(text).Parse();
    Write(text);
    for (const int64_t split_bytes : {1, 7, 16, 61, 1000}) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", splits of " << split_bytes);
      const Result<Table> got = Read(split_bytes);
      ASSERT_OK(got);
      ASSERT_EQ(got->rows, want.rows) << text;
      ASSERT_EQ(got->rejected, want.rejected) << text;
      ++reads;
    }
  }
  EXPECT_GT(surveys_, reads / 10) << "wrong guesses went untested";
  EXPECT_LT(surveys_, reads * 9 / 10) << "right guesses went untested";
}

TEST_F(Reading, OrdinaryQuotedLineEndsNeedNoSurvey) {
  UsePlainCsv();
  std::string text = "a,b,c\r\n";
  for (int i = 0; i < 40; ++i)
    text += "x,\"1 High St,\r\nthe \"\"old\"\" mill\r\nLeeds\",\"z\"\r\n";
  Write(text);
  const Result<Table> got = Read(1);
  ASSERT_OK(got);
  EXPECT_EQ(got->rows, NaiveParser(text).Parse().rows);
  EXPECT_EQ(surveys_, 0);
}

TEST_F(Reading, ACellFullOfRowsIsOneCell) {
  UsePlainCsv();
  std::string text = "a,b,c\nx,y,z\nx,y,\"";
  for (int i = 0; i < 300'000; ++i) text += "u,v,w\n";
  text += "\"\nragged\nx,y,z\n";
  Write(text);
  const Result<Table> got = Read(100'000);
  ASSERT_OK(got);
  EXPECT_TRUE(got->rows == NaiveParser(text).Parse().rows);
  EXPECT_EQ(got->rejected, (std::vector<Row>{{"300004", "ragged"}}));
}

TEST_F(Reading, JsonLinesAgreeAtAnySplit) {
  options_.set_format("jsonl");
  Write("{\"a\":1}\r\n\n{\"a\":2.5}\n{\"a\":\n{\"b\":[1, {\"c\": \"\\n\"}],\"a\":null}\r{\"a\":4}");
  for (int64_t split_bytes = 1; split_bytes < 80; ++split_bytes) {
    const Result<Table> got = Read(split_bytes);
    ASSERT_OK(got);
    EXPECT_EQ(got->rows,
              (std::vector<Row>{{"1", {}}, {"2.5", {}}, {{}, R"([1,{"c":"\n"}])"}, {"4", {}}}));
    EXPECT_EQ(got->rejected, (std::vector<Row>{{"4", "{\"a\":"}}));
  }
}

TEST_F(Reading, AFileThatChangesAfterDiscoveryIsAnError) {
  UsePlainCsv();
  options_.add_path(path_);
  Write("a,b\n1,2\n");
  const Result<v1::Discovery> discovery = DiscoverReadFile(options_, false, sandbox_.context);
  ASSERT_OK(discovery);
  Write("a,b\n1,2\n3,4\n");
  EXPECT_NE(Scan(*discovery).status().message().find("has changed"), std::string::npos);
}

/// Infers a type from the values and converts them: "type: value value ...".
std::string Infer(std::vector<std::string> values) {
  std::vector<Cell> cells;
  for (std::string& value : values) {
    const auto size = static_cast<uint32_t>(value.size());
    value.append(Cell::kPadding, '7');
    cells.push_back({value.data(), size, Cell::Kind::kUntyped});
  }
  TypeGuess guess;
  guess.Add(cells, {});
  const ColumnRule rule = ColumnRule::Inferred("c", guess);
  std::vector<Fault> faults;
  const Column text = *FormatColumn(*ConvertCells(cells, rule, {}, faults));
  EXPECT_TRUE(faults.empty());
  std::string result = TypeName(*rule.type) + ":";
  for (int64_t i = 0; i < text->length(); ++i) {
    result.append(" ").append(Values<std::string_view>(*text)[i]);
  }
  return result;
}

TEST(Inference, FindsTheNarrowestType) {
  const std::pair<std::vector<std::string>, std::string> cases[] = {
      {{"0", "-7", "123456789", "-9223372036854775808"},
       "int64: 0 -7 123456789 -9223372036854775808"},
      {{"1", "2.50", "-.5", "1e-05", "NaN"}, "numeric: 1 2.50 -0.5 1e-05 NaN"},
      {{"0.30000000000000004", "-0.0"}, "numeric: 0.30000000000000004 -0.0"},
      {{"9007199254740993", "0.1234567890123456789"},
       "numeric: 9007199254740993 0.1234567890123456789"},
      {{"true", "FALSE"}, "boolean: true false"},
      {{"2024-02-29", "2024/3/1"}, "date: 2024-02-29 2024-03-01"},
      {{"31 Jan 2024", "1-FEB-2024", "March 1, 2024"}, "date: 2024-01-31 2024-02-01 2024-03-01"},
      {{"01.02.2024", "31.01.2024"}, "date: 2024-02-01 2024-01-31"},
      {{"1/2/2024 8:30", "1/31/2024"}, "timestamp: 2024-01-02 08:30:00 2024-01-31 00:00:00"},
      {{"2024-01-31T08:30:00+01:00"}, "timestamptz: 2024-01-31 07:30:00Z"},
  };
  for (const auto& [values, want] : cases) EXPECT_EQ(Infer(values), want);
}

TEST(Inference, LeavesAsTextWhatATypeWouldChange) {
  for (const char* value : {"007",
                            "-01",
                            "+15550100",
                            "00.5",
                            "5.",
                            ".",
                            "-",
                            "12E3",
                            "0x1F",
                            " 1",
                            "1,234",
                            "1.2.3",
                            "9223372036854775808",
                            "70000000000000000000",
                            "0.12345678901234567890123456789012",
                            "14-03-7712",
                            "1.0e999",
                            "1.0e-999",
                            "inf",
                            "t",
                            "2023-02-29",
                            "01/02/2024",
                            "2024.1.31",
                            "31 Jan 24",
                            "1234-5-6",
                            "2024-01-31-08",
                            "2024-01-31 08:30:00.123456789"}) {
    EXPECT_EQ(Infer({value}), std::string("string: ") + value);
  }
  EXPECT_EQ(Infer({"2024-01-31 08:30Z", "2024-01-31"}), "string: 2024-01-31 08:30Z 2024-01-31");
  EXPECT_EQ(Infer({"31/01/2024", "01/31/2024"}), "string: 31/01/2024 01/31/2024");
}

TEST(Inference, ShortFractionsRoundAsTheLibraryDoes) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  for (int i = 0; i < 200'000; ++i) {
    std::string text =
        std::to_string(random() % 10'000'000 >> random() % 24) + "." +
        std::to_string(random() % 100'000'000 + 100'000'000).substr(1 + random() % 8);
    const double want = std::strtod(text.c_str(), nullptr);
    const size_t size = text.size();
    text.append(Cell::kPadding, '.');
    Numeric got;
    ASSERT_TRUE(ExactNumeric({text.data(), size}, got)) << text;
    ASSERT_EQ(got.ToDouble(), want) << text;
  }
}

}  // namespace
}  // namespace tenon
