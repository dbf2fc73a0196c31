#include "runtime/connectors/files/text/number_style.h"

#include <algorithm>

#include "runtime/base/names.h"
#include "runtime/values/parse.h"

namespace tenon {
namespace {

constexpr std::string_view kThousands[] = {",", ".", "'", " ", "\u00A0", "\u202F", "\u2019"};

/// A text as one decimal mark reads it.
struct Candidate {
  Candidate(std::string_view text, size_t first_mark, bool comma, const NumberHints& hints,
            Respelt& room) {
    const std::string_view rest = text.substr(first_mark);
    if (hints.decimal_comma.value_or(comma) != comma) return;
    if (hints.thousands) {
      if (rest.starts_with(*hints.thousands)) thousands = *hints.thousands;
    } else {
      for (const std::string_view mark : kThousands) {
        if (rest.starts_with(mark) && mark != (comma ? "," : ".")) thousands = mark;
      }
    }
    plain = PlainNumber(text, {comma, std::string(thousands)}, room);
    if (!ParseDouble(plain)) plain = {};
  }

  bool has_fraction() const { return plain.find('.') != std::string_view::npos; }

  /// Empty if it does not read so.
  std::string_view plain;
  /// Empty if it has no groups.
  std::string_view thousands;
};

bool HasEitherWay(const v1::StyleFacts& facts) {
  return facts.point_or_thousands() || facts.comma_or_thousands();
}

}  // namespace

void StyleEvidence::Assume(const NumberHints& hints) {
  if (hints.decimal_comma == true) facts_.set_commas(facts_.commas() + 1);
  if (hints.decimal_comma == false) facts_.set_points(facts_.points() + 1);
  if (hints.thousands) NoteThousands(*hints.thousands, /*proved=*/true);
}

std::string_view StyleEvidence::Add(std::string_view text, const NumberHints& hints,
                                    Respelt& room) {
  const bool points = hints.decimal_comma != true;
  if (points && hints.thousands == "" && hints.decimal_comma) return text;
  Numeric usual;
  if (points && spelling::ShortFraction(text, usual) &&
      (usual.scale() != 3 || hints.between_commas)) {
    facts_.set_points(facts_.points() + 1);
    return text;
  }
  const size_t mark = text.find_first_not_of("+-0123456789");
  if (mark == std::string_view::npos) return text;

  Respelt other_room;
  const Candidate point(text, mark, false, hints, room);
  Candidate comma(text, mark, true, hints, point.plain.empty() ? room : other_room);
  // A file that has commas between its cells has not taken them for its fractions unasked.
  if (hints.between_commas && point.has_fraction()) comma.plain = {};
  if (point.plain.empty() && comma.plain.empty()) return {};

  const Candidate& read = point.plain.empty() ? comma : point;
  const bool both = !point.plain.empty() && !comma.plain.empty();
  const bool either = both && point.plain != comma.plain;
  const bool is_proof = !both && (read.has_fraction() || hints.decimal_comma);
  const bool is_list = is_proof && &read == &comma && hints.between_commas && !hints.decimal_comma;
  if (either) {
    point.has_fraction() ? facts_.set_point_or_thousands(true)
                         : facts_.set_comma_or_thousands(true);
  } else if (!read.thousands.empty()) {
    NoteThousands(read.thousands, is_proof && (read.has_fraction() || read.thousands == "." ||
                                               read.thousands == ","));
  }
  if (is_proof && &read == &point) facts_.set_points(facts_.points() + 1);
  if (is_proof && &read == &comma) facts_.set_commas(facts_.commas() + 1);
  if (is_list) facts_.set_may_be_lists(true);
  const bool doubtful = either || is_list || (!is_proof && !read.thousands.empty());
  if (doubtful && facts_.doubtful().empty()) facts_.set_doubtful(text);
  return read.plain;
}

void StyleEvidence::NoteThousands(std::string_view mark, bool proved) {
  if (mark.empty()) return;
  if (facts_.thousands().empty()) facts_.set_thousands(mark);
  if (facts_.thousands() != mark) {
    facts_.set_mixed_thousands(true);
  } else if (proved) {
    facts_.set_thousands_proved(true);
  }
}

void StyleEvidence::Merge(const v1::StyleFacts& other) {
  facts_.set_points(facts_.points() + other.points());
  facts_.set_commas(facts_.commas() + other.commas());
  facts_.set_point_or_thousands(facts_.point_or_thousands() || other.point_or_thousands());
  facts_.set_comma_or_thousands(facts_.comma_or_thousands() || other.comma_or_thousands());
  facts_.set_may_be_lists(facts_.may_be_lists() || other.may_be_lists());
  facts_.set_mixed_thousands(facts_.mixed_thousands() || other.mixed_thousands());
  NoteThousands(other.thousands(), other.thousands_proved());
  if (facts_.doubtful().empty()) facts_.set_doubtful(other.doubtful());
}

std::optional<NumberStyle> ProvedStyle(const v1::StyleFacts& facts) {
  if (facts.settled()) return NumberStyle();
  const bool comma = facts.commas() > 0;
  if (facts.mixed_thousands() || (comma && facts.points() > 0)) return std::nullopt;
  if (HasEitherWay(facts) && !comma && facts.points() == 0) return std::nullopt;
  const bool groups = comma ? facts.point_or_thousands() : facts.comma_or_thousands();
  if (groups && facts.thousands() != (comma ? "." : ",")) return std::nullopt;
  if (facts.thousands() == (comma ? "," : ".")) return std::nullopt;
  if ((!facts.thousands().empty() || facts.may_be_lists()) && !facts.thousands_proved()) {
    return std::nullopt;
  }
  return NumberStyle{comma, facts.thousands()};
}

std::optional<NumberStyle> LikelyStyle(const v1::StyleFacts& facts) {
  if (facts.point_or_thousands() && facts.points() + facts.commas() == 0) return std::nullopt;
  const bool comma = facts.commas() > facts.points();
  const bool groups = facts.thousands_proved() && facts.thousands() != (comma ? "," : ".");
  return NumberStyle{comma, groups ? facts.thousands() : ""};
}

bool IsNumberInSomeStyle(std::string_view text) {
  if (text.size() > Cell::kPadding) return false;
  Respelt padded{};
  Respelt room{};
  v1::StyleFacts unused;
  Numeric value;
  const std::string_view own(padded.data(), std::ranges::copy(text, padded.data()).out);
  return ExactNumeric(StyleEvidence(unused).Add(own, {std::nullopt, std::nullopt}, room), value);
}

std::string DescribeStyleDoubt(const v1::StyleFacts& facts) {
  const std::string& value = facts.doubtful();
  if (value.empty()) {
    return "its numbers are written in more than one style; mend them, or declare it a string";
  }
  const std::string mark = value.substr(value.find_first_not_of("+-0123456789"), 1);
  if (mark == "." && facts.commas() == 0) {
    return "the point in " + Quote(value) + " may set off thousands; set 'thousands' to \".\" if " +
           "it does, and else to \"\"";
  }
  return Quote(value) + " can be read in more than one way; if it is a number, set 'decimal' and " +
         "'thousands', and else declare the column a string";
}

}  // namespace tenon
