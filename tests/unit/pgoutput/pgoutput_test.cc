#include "runtime/connectors/changes/postgres/pgoutput.h"

#include <gmock/gmock.h>

#include <random>
#include <string>
#include <vector>

#include "runtime/connectors/changes/postgres/text_form.h"
#include "runtime/connectors/sql/postgres_codec.h"

namespace tenon::pgoutput {
namespace {

using Kind = Message::Kind;
using testing::ElementsAre;
using namespace std::string_literals;

std::string Int(uint64_t value, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(value >> 8 * bytes);
  return text;
}

std::string Data(const std::string& body) { return "w" + Int(1, 8) + Int(2, 8) + Int(3, 8) + body; }
std::string Text(const std::string& text) { return "t" + Int(text.size(), 4) + text; }

std::string Keepalive() { return "k" + Int(0x1'0000'0002, 8) + Int(3, 8) + Int(1, 1); }
std::string Begin() { return Data("B" + Int(40, 8) + Int(777, 8) + Int(5, 4)); }
std::string Commit() { return Data("C\0"s + Int(40, 8) + Int(48, 8) + Int(777, 8)); }
std::string Insert() { return Data("I" + Int(9, 4) + "N" + Int(2, 2) + Text("") + "n"); }
std::string Delete() { return Data("D" + Int(9, 4) + "O" + Int(1, 2) + Text("7")); }
std::string Truncate() { return Data("T" + Int(2, 4) + Int(1, 1) + Int(9, 4) + Int(10, 4)); }

std::string Relation() {
  return Data("R" + Int(9, 4) + "public\0t\0d"s + Int(2, 2) + "\1id\0"s + Int(23, 4) +
              Int(UINT32_MAX, 4) + "\0v\0"s + Int(1043, 4) + Int(13, 4));
}

std::string Update() {
  return Data("U" + Int(9, 4) + "K" + Int(2, 2) + Text("1") + "n" + "N" + Int(2, 2) + Text("2") +
              "u");
}

std::vector<std::string> Samples() {
  return {Keepalive(), Begin(), Commit(), Relation(), Insert(), Update(), Delete(), Truncate()};
}

std::vector<std::string> Shown(const std::vector<Value>& row) {
  std::vector<std::string> shown;
  shown.reserve(row.size());
  for (const Value& value : row) {
    shown.emplace_back(value.kind == Value::Kind::kText   ? value.text
                       : value.kind == Value::Kind::kNull ? "(null)"
                                                          : "(unchanged)");
  }
  return shown;
}

class Pgoutput : public testing::Test {
 protected:
  Kind Read(std::string bytes) {
    bytes_ = std::move(bytes);
    EXPECT_TRUE(Decode(bytes_, message_).ok());
    return message_.kind;
  }

  std::string bytes_;
  Message message_;
};

TEST_F(Pgoutput, GivesPlacesAndTimes) {
  EXPECT_EQ(Read(Keepalive()), Kind::kKeepalive);
  EXPECT_EQ(message_.end, 0x1'0000'0002);
  EXPECT_EQ(Read(Begin()), Kind::kBegin);
  EXPECT_EQ(message_.committed_at, 777);
  EXPECT_EQ(Read(Commit()), Kind::kCommit);
  EXPECT_EQ(message_.end, 48);
}

TEST_F(Pgoutput, GivesColumns) {
  EXPECT_EQ(Read(Relation()), Kind::kRelation);
  EXPECT_THAT(message_.columns, ElementsAre(testing::FieldsAre("id", 23, -1, true),
                                            testing::FieldsAre("v", 1043, 13, false)));
}

TEST_F(Pgoutput, GivesRowsAndKeepsNoneOfTheLastMessage) {
  EXPECT_EQ(Read(Update()), Kind::kUpdate);
  EXPECT_THAT(Shown(message_.old_row), ElementsAre("1", "(null)"));
  EXPECT_THAT(Shown(message_.new_row), ElementsAre("2", "(unchanged)"));
  EXPECT_EQ(Read(Insert()), Kind::kInsert);
  EXPECT_THAT(message_.old_row, ElementsAre());
  EXPECT_THAT(Shown(message_.new_row), ElementsAre("", "(null)"));
  EXPECT_EQ(Read(Delete()), Kind::kDelete);
  EXPECT_THAT(Shown(message_.old_row), ElementsAre("7"));
  EXPECT_EQ(Read(Truncate()), Kind::kTruncate);
  EXPECT_THAT(message_.tables, ElementsAre(9, 10));
  EXPECT_EQ(Read(Data("Y" + Int(9, 4) + "public\0mood\0"s)), Kind::kOther);
  EXPECT_THAT(message_.tables, ElementsAre());
}

TEST_F(Pgoutput, RefusesWhatIsCutShortTooLongOrUnknown) {
  for (const std::string& whole : Samples()) {
    for (size_t size = 0; size < whole.size(); ++size) {
      EXPECT_FALSE(Decode(whole.substr(0, size), message_).ok()) << size;
    }
    EXPECT_FALSE(Decode(whole + "n", message_).ok());
  }
  for (const std::string& body :
       {"S" + Int(5, 4), "D" + Int(9, 4) + "N" + Int(0, 2), "I" + Int(9, 4) + "N" + Int(1, 2) + "b",
        "T" + Int(UINT32_MAX, 4) + Int(0, 1)}) {
    EXPECT_FALSE(Decode(Data(body), message_).ok());
  }
}

TEST_F(Pgoutput, PointsOnlyIntoDamagedBytes) {
  for (const std::string& whole : Samples()) {
    std::mt19937 random(whole.size());
    for (int round = 0; round < 2000; ++round) {
      std::string bytes = whole;
      bytes[random() % bytes.size()] = static_cast<char>(random());
      if (!Decode(bytes, message_).ok()) continue;
      for (const Value& value : message_.new_row) {
        EXPECT_THAT(bytes, testing::HasSubstr(std::string(value.text)));
      }
    }
  }
}

TEST(TextForm, RefusesWhatIsNoValueOfTheType) {
  namespace pg = sql::pg;
  const std::pair<uint32_t, const char*> cases[] = {
      {pg::kBool, "yes"},
      {pg::kInt8, "9223372036854775808"},
      {pg::kFloat8, ""},
      {pg::kDate, "2026-02-30"},
      {pg::kDate, "31.01.2026"},
      {pg::kDate, "4000000000-01-01"},
      {pg::kTimestamp, "294276-12-31 23:59:59"},
      {pg::kTimestamptz, "2026-01-31 08:30:00+05:30"},
      {pg::kBytea, "\\x0"},
      {pg::kBytea, "abc"},
  };
  std::string room;
  for (const auto& [type_id, text] : cases)
    EXPECT_FALSE(pg::DecodeText(type_id, text, room)) << text;
}

}  // namespace
}  // namespace tenon::pgoutput
