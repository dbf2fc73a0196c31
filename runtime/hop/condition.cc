#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/hop/masks.h"
#include "runtime/hop/values.h"

namespace tenon::hop {
namespace {

/// One side of a test.
struct Side {
  std::string value;
  Field field;

  /// A constant's text, as written.
  std::optional<std::string> text;
};

/// Gives a constant's entries, which semicolons divide unless a backslash is before them.
std::string QuotedEntries(std::string_view list) {
  std::vector<std::string> entries(1);
  for (size_t i = 0; i < list.size(); ++i) {
    if (list[i] == ';' && (i == 0 || list[i - 1] != '\\')) {
      entries.emplace_back();
    } else if (list[i] != '\\') {
      entries.back() += list[i];
    }
  }
  for (std::string& entry : entries) entry = SqlText(entry);
  return Call("", entries);
}

std::string Replaced(const std::string& value, const char* from, const char* to) {
  return Call("replace", {value, SqlText(from), SqlText(to)});
}

class Translation {
 public:
  Translation(Step& step, const Stream& rows, bool expands_constants)
      : step_(step), rows_(rows), expands_constants_(expands_constants) {}

  Result<std::string> Of(const Element& condition) const {
    const std::vector<const Element*> parts = condition.All("conditions/condition");
    ARROW_ASSIGN_OR_RAISE(std::string holds, parts.empty() ? Test(condition) : Fold(parts));
    return condition.Flag("negated") ? "not (" + holds + ")" : holds;
  }

 private:
  /// Strictly from left to right. Brackets are added only where the operator changes.
  Result<std::string> Fold(const std::vector<const Element*>& parts) const {
    ARROW_ASSIGN_OR_RAISE(const std::string first, Of(*parts.front()));
    std::string so_far = "(" + first + ")";
    std::string_view latest;
    for (size_t i = 1; i < parts.size(); ++i) {
      const auto is = [&](const char* name) { return SameName(parts[i]->Text("operator"), name); };
      const std::string_view link = is("AND") || is("AND NOT") ? " and "
                                    : is("OR") || is("OR NOT") ? " or "
                                    : is("XOR")                ? " <> "
                                                               : "";
      if (link.empty()) continue;
      ARROW_ASSIGN_OR_RAISE(const std::string next, Of(*parts[i]));
      if (!latest.empty() && (link != latest || is("XOR"))) so_far.insert(0, "(").append(")");
      so_far.append(link).append(is("AND NOT") || is("OR NOT") ? "not (" : "(").append(next) += ')';
      latest = link;
    }
    return so_far;
  }

  Result<Side> FieldSide(const std::string& name) const {
    ARROW_ASSIGN_OR_RAISE(const Field field, rows_.Find(name));
    return Side{SqlName(field.name), field};
  }

  Result<Side> RightSide(const Element& test, const Field& left) const {
    if (!test.Text("rightvalue").empty()) return FieldSide(test.Text("rightvalue"));
    const Element& constant = test.At("value");
    std::string text = constant.Flag("isnull") ? "" : constant.Text("text");
    if (expands_constants_) text = step_.Expand(text);
    if (text.empty()) {
      const bool is_text = left.type == Type::kString && !step_.empty_is_null() &&
                           test.Has("value") && !constant.Flag("isnull");
      return Side{is_text ? "''" : NullOf(left), left, text};
    }
    Field field{.name = "constant", .mask = constant.Text("mask"), .never_empty = true};
    ARROW_ASSIGN_OR_RAISE(field.type, ParseType(constant.Text("type")));
    ARROW_ASSIGN_OR_RAISE(std::string value, Literal(text, field));
    return Side{std::move(value), field, text};
  }

  Result<std::string> Test(const Element& test) const {
    const std::string& function = test.Text("function");
    if (SameName(function, "TRUE")) return "true";
    if (test.Text("leftvalue").empty()) return "false";
    ARROW_ASSIGN_OR_RAISE(const Side left, FieldSide(test.Text("leftvalue")));
    if (SameName(function, "IS NULL")) return Comparable(step_, left.field) + " is null";
    if (SameName(function, "IS NOT NULL")) return Comparable(step_, left.field) + " is not null";
    ARROW_ASSIGN_OR_RAISE(const Side right, RightSide(test, left.field));
    for (const char* name : {"REGEXP", "LIKE", "IN LIST", "CONTAINS", "STARTS WITH", "ENDS WITH"}) {
      if (!SameName(function, name)) continue;
      ARROW_ASSIGN_OR_RAISE(const std::string holds, Match(name, left, right));
      return "(" + holds + ") is true";
    }
    return Compare(function, left, right);
  }

  Result<std::string> Compare(const std::string& function, const Side& left,
                              const Side& right) const {
    const Type own = left.field.type;
    const Type other = right.field.type;
    const bool as_it_is = own == other || (own == Type::kInteger && other == Type::kNumber) ||
                          (own == Type::kBigNumber && IsNumeric(other));
    ARROW_ASSIGN_OR_RAISE(
        const std::string converted,
        as_it_is ? right.value : Convert(right.value, right.field, {.type = own}));
    Field rules = left.field;
    rules.never_empty = right.field.never_empty || right.field.type != Type::kString;
    const std::string a = Comparable(step_, left.field);
    const std::string b = Comparable(step_, converted, rules);
    if (function == "<" || function == "<=")
      return "(" + a + " " + function + " " + b + ") is true";
    if (function == ">") return Call("coalesce", {a + " > " + b, a + " is not null"});
    if (function == ">=") return Call("coalesce", {a + " >= " + b, b + " is null"});
    return a + (function == "<>" ? " is distinct from " : " is not distinct from ") + b;
  }

  Result<std::string> Match(std::string_view function, const Side& left, const Side& right) const {
    Field as_written = left.field;
    as_written.ignores_case = false;
    ARROW_ASSIGN_OR_RAISE(const std::string a,
                          PlainText(Comparable(step_, as_written), left.field));
    ARROW_ASSIGN_OR_RAISE(std::string b, PlainText(right.value, right.field));
    if (function == "REGEXP") {
      return Call("regexp_full_match", {a, right.text ? SqlText(*right.text) : b});
    }
    if (function == "LIKE") {
      // Hop leaves the other characters of a regular expression active.
      return Call("regexp_full_match", {a, Replaced(Replaced(b, "?", "."), "%", ".*")});
    }
    if (function == "IN LIST") {
      if (right.text) return a + " in " + QuotedEntries(*right.text);
      return Call("contains", {"';' || " + Replaced(b, "\\;", "\\") + " || ';'",
                               "';' || " + Replaced(a, ";", "\\") + " || ';'"});
    }
    return Call(function == "CONTAINS"      ? "contains"
                : function == "STARTS WITH" ? "starts_with"
                                            : "ends_with",
                {a, b});
  }

  Step& step_;
  const Stream& rows_;
  const bool expands_constants_;
};

}  // namespace

Result<std::string> Condition(Step& step, const Element& condition, const Stream& rows,
                              bool expands_constants) {
  if (!condition.Has("conditions/condition") && condition.Text("leftvalue").empty() &&
      !SameName(condition.Text("function"), "TRUE")) {
    return "";
  }
  return Translation(step, rows, expands_constants).Of(condition);
}

}  // namespace tenon::hop
