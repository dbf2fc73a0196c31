#include "runtime/connectors/files/text/twin_finder.h"

#include <map>

#include "runtime/base/names.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "runtime/values/types.h"

namespace tenon {
namespace {

/// Of all columns together.
constexpr size_t kMostValues = 1 << 20;

std::string Shown(Numeric value) {
  char text[kMaxFormatted];
  return Quote({text, value.Format(text)});
}

class TwinFinder final : public Output {
 public:
  explicit TwinFinder(std::vector<ColumnRule>& rules) : rules_(rules), wanted_(rules.size()) {
    for (size_t i = 0; i < rules.size(); ++i) {
      wanted_[i] = IsNumeric(*rules[i].type) && rules[i].guess.irregular();
      if (wanted_[i]) open_[i];
    }
  }

  const ColumnSet& wanted() const { return wanted_; }
  bool done() const { return open_.empty(); }

  Status Emit(int port, Batch batch) override {
    if (port != kMainPort) return Status::OK();
    const size_t room = kMostValues / std::max<size_t>(open_.size(), 1);
    for (auto column = open_.begin(); column != open_.end();) {
      auto& [place, seen] = *column;
      const bool found = Look(*batch.columns[place], seen, rules_[place].guess.facts());
      column = found || seen.size() > room ? open_.erase(column) : std::next(column);
    }
    return Status::OK();
  }

  void Finish() {
    for (const auto& [place, seen] : open_) rules_[place].guess.facts().set_twins("");
  }

 private:
  /// The first spelling of each value, by its rank.
  using Seen = std::map<Int128, Numeric>;

  static bool Look(const arrow::Array& column, Seen& seen, v1::ColumnFacts& facts) {
    const Values<Numeric> values(column);
    for (int64_t row = 0; row < column.length(); ++row) {
      if (column.IsNull(row)) continue;
      const Numeric first = seen.try_emplace(values[row].Rank(), values[row]).first->second;
      // A sign on zero is no other spelling of a code.
      if (first.bits() == values[row].bits() || first.unscaled() == 0) continue;
      facts.set_twins(Shown(first) + " and " + Shown(values[row]) + " are one number");
      return true;
    }
    return false;
  }

  std::vector<ColumnRule>& rules_;
  ColumnSet wanted_;
  std::map<size_t, Seen> open_;
};

}  // namespace

Status FindTwins(std::vector<ColumnRule>& rules, const v1::ScanDetail& detail, size_t parts,
                 const OpenPart& open) {
  TwinFinder finder(rules);
  if (finder.done() || !detail.surveyed()) return Status::OK();
  const ScanPlan plan{rules, detail, {finder.wanted(), /*rejected_used=*/true}};
  for (size_t part = 0; part < parts && !finder.done(); ++part) {
    ARROW_ASSIGN_OR_RAISE(const std::unique_ptr<Reader> reader, open(part, plan));
    for (bool more = true; more && !finder.done();) {
      ARROW_ASSIGN_OR_RAISE(more, reader->Read(finder));
    }
  }
  finder.Finish();
  return Status::OK();
}

}  // namespace tenon
