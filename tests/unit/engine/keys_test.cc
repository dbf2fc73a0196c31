#include <arrow/array.h>
#include <arrow/builder.h>
#include <gmock/gmock.h>

#include <map>
#include <random>

#include "runtime/batch/frame.h"
#include "runtime/keys/group_table.h"
#include "runtime/keys/join_table.h"
#include "tests/support/batches.h"

namespace tenon {
namespace {

using test::ColumnOf;

bool Meet(const Column& a, const Column& b) {
  auto side = [](const Column& column) {
    return KeySide{"", arrow::schema({arrow::field("k", column->type())}), {0}};
  };
  const BoundKeys bound = BindKeys({side(a), side(b)}, false).ValueOrDie();
  GroupTable table;
  std::vector<uint32_t> groups;
  table.Insert(Keys::Encode(bound.sides[0], {1, {a}}).ValueOrDie(), groups);
  table.Find(Keys::Encode(bound.sides[1], {1, {b}}).ValueOrDie(), groups);
  return groups[0] != GroupTable::kNoGroup;
}

TEST(GroupTable, NumbersKeysAlikeInAnArrayAndOnceItOutgrowsThat) {
  const SchemaPtr schema = arrow::schema({arrow::field("k", arrow::int64())});
  const KeySpec spec = BindKeys({{"k", schema, {0}}}, /*nulls_equal=*/true)->sides[0];
  GroupTable table;
  const auto insert = [&](std::string_view json) {
    const Column column = ColumnOf(arrow::int64(), json);
    const Keys keys = Keys::Encode(spec, {column->length(), {column}}).ValueOrDie();
    std::vector<uint32_t> groups;
    std::vector<uint32_t> found;
    table.Insert(keys, groups);
    table.Find(keys, found);
    EXPECT_EQ(found, groups);
    return groups;
  };
  using Groups = std::vector<uint32_t>;
  EXPECT_EQ(insert("[5, 7, 5]"), (Groups{0, 1, 0}));
  EXPECT_EQ(insert("[-3, 7, 20]"), (Groups{2, 1, 3}));
  EXPECT_EQ(insert("[9223372036854775807, -3, 5]"), (Groups{4, 2, 0}));
  EXPECT_EQ(insert("[null, 20, 0]"), (Groups{5, 3, 6}));
}

TEST(Keys, CompareByExactValue) {
  using arrow::TimeUnit;
  struct Case {
    TypePtr left_type;
    std::string_view left;
    TypePtr right_type;
    std::string_view right;
    bool equal;
  };
  const std::vector<Case> cases = {
      {arrow::uint64(), "[18446744073709551615]", arrow::int64(), "[-1]", false},
      {arrow::uint64(), "[9223372036854775808]", arrow::float64(), "[9223372036854775808]", true},
      {arrow::int64(), "[-9223372036854775808]", arrow::float64(), "[-9223372036854775808]", true},
      {arrow::int64(), "[9223372036854775807]", arrow::float64(), "[9223372036854775807]", false},
      {arrow::int8(), "[-1]", arrow::uint8(), "[255]", false},
      {arrow::float32(), "[0.5]", arrow::float64(), "[0.5]", true},
      {arrow::float32(), "[0.1]", arrow::float64(), "[0.1]", false},
      {arrow::float64(), "[1e22]", arrow::decimal128(30, 2), R"(["10000000000000000000000.00"])",
       true},
      {arrow::decimal256(60, 3), R"(["-2.500"])", arrow::float64(), "[-2.5]", true},
      {arrow::decimal256(60, 3), R"(["700.000"])", arrow::int16(), "[700]", true},
      {arrow::date32(), "[1]", arrow::timestamp(TimeUnit::NANO), "[86400000000000]", true},
      {arrow::timestamp(TimeUnit::SECOND, "Asia/Tokyo"), "[1]",
       arrow::timestamp(TimeUnit::MILLI, "UTC"), "[1000]", true},
      {arrow::utf8(), R"(["a"])", arrow::binary(), R"(["a\u0000"])", false},
      {arrow::null(), "[null]", arrow::utf8(), R"([""])", false},
  };
  for (const Case& c : cases) {
    EXPECT_EQ(Meet(ColumnOf(c.left_type, c.left), ColumnOf(c.right_type, c.right)), c.equal)
        << c.left << " and " << c.right;
  }
}

/// Spells the key with a given number: as itself, spread over 64 bits, or as short or long text.
Column Spell(int spelling, std::span<const int64_t> numbers) {
  arrow::Int64Builder words;
  arrow::StringBuilder texts;
  for (int64_t number : numbers) {
    const uint64_t factor = spelling == 0 ? 1 : 0x9E3779B97F4A7C15;
    EXPECT_TRUE(words.Append(static_cast<int64_t>(number * factor)).ok());
    EXPECT_TRUE(
        texts.Append(std::string(spelling == 3 ? 9 : 0, 'x') + std::to_string(number)).ok());
  }
  return (spelling < 2 ? words.Finish() : texts.Finish()).ValueOrDie();
}

TEST(JoinTable, FindsEveryRowOfAKeyInOrderOnAnyThreads) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  std::vector<int64_t> numbers(200'000);
  std::map<int64_t, std::vector<int64_t>> rows_of;
  for (size_t row = 0; row < numbers.size(); ++row) {
    numbers[row] = static_cast<int64_t>(random() % 400'000) - 1000;
    rows_of[numbers[row]].push_back(static_cast<int64_t>(row));
  }
  std::vector<int64_t> wanted(50'000);
  for (int64_t& number : wanted) number = static_cast<int64_t>(random() % 500'000) - 50'000;

  for (int spelling = 0; spelling < 4; ++spelling) {
    const KeySpec spec = {{0, spelling < 2 ? KeyForm::kInteger : KeyForm::kBytes}};
    Coalescer held;
    ASSERT_OK(held.Add(test::BatchOf({Spell(spelling, numbers)})));
    const std::vector<Batch> batches = held.Take().ValueOrDie();
    const Keys keys = Keys::Encode(spec, test::BatchOf({Spell(spelling, wanted)})).ValueOrDie();
    for (int threads : {1, 3}) {
      const JoinTable table =
          JoinTable::Build(batches, spec, JoinTable::Order::kFirstToLast, threads).ValueOrDie();
      std::vector<RowId> found;
      table.Find(keys, found);
      for (size_t i = 0; i < wanted.size(); ++i) {
        std::vector<int64_t> rows;
        for (RowId id = found[i]; id != kNoRow; id = table.Next(id)) {
          rows.push_back(table.rows().Position(id));
        }
        ASSERT_EQ(rows, rows_of[wanted[i]]) << "spelling " << spelling << ", threads " << threads;
      }
    }
  }
}

TEST(RowStore, GathersAnyTypeFromSlicesAndFrames) {
  struct Case {
    TypePtr type;
    std::string_view values, want;
  };
  const std::vector<Case> cases = {
      {arrow::boolean(), "[true, false, null, true]", "[true, null, false, null, true]"},
      {arrow::int16(), "[1, 2, null, 4]", "[4, null, 2, null, 4]"},
      {arrow::utf8(), R"(["a", "", null, "seventeen letters"])",
       R"(["seventeen letters", null, "", null, "seventeen letters"])"},
      {arrow::list(arrow::int32()), "[[1], [], null, [4, 4]]", "[[4, 4], null, [], null, [4, 4]]"},
      {arrow::null(), "[null, null, null, null]", "[null, null, null, null, null]"},
  };
  for (const Case& c : cases) {
    const Batch slice = Batch{4, {nullptr, ColumnOf(c.type, c.values)}}.Slice(1, 3);
    const RowStore rows({slice, DecodeFrame(EncodeFrame(slice, true).ValueOrDie()).ValueOrDie()});
    const std::vector<RowId> ids = {MakeRowId(1, 2), kNoRow, MakeRowId(0, 0), MakeRowId(1, 1),
                                    MakeRowId(0, 2)};
    const Batch gathered = rows.Gather(ids).ValueOrDie();
    EXPECT_EQ(gathered.columns[0], nullptr);
    ASSERT_OK(gathered.columns[1]->ValidateFull());
    EXPECT_TRUE(gathered.columns[1]->Equals(ColumnOf(c.type, c.want))) << c.values;
  }
}

}  // namespace
}  // namespace tenon
