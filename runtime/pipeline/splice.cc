#include "runtime/pipeline/splice.h"

#include <arrow/util/uri.h>
#include <re2/re2.h>

#include <algorithm>
#include <string_view>
#include <vector>

#include <format>
#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/connectors/sql/spans.h"
#include "runtime/values/json.h"

namespace tenon {
namespace {

using sql::Span;
using Pieces = std::span<const TextPiece>;
using Text = std::string_view;

Status Refuse(const TextPiece& value, Text why) {
  return Status::Invalid("the parameter ", Quote(value.parameter), " ", why,
                         ", or declare it as {default: ..., raw: true} to paste it in as it is");
}

bool InWord(char c) {
  const char lower = LowerAscii(c);
  return (lower >= 'a' && lower <= 'z') || IsAsciiDigit(c) || c == '_' || (c & 0x80) != 0;
}

std::string Replaced(Text text, char old, Text with) {
  std::string replaced;
  for (const char c : text) replaced += c == old ? with : Text(&c, 1);
  return replaced;
}

/// The quote that opens a span, past the E of E'text'.
char QuoteAt(Text text, const Span& span) { return text[span.begin + InWord(text[span.begin])]; }

/// Appends a value so that Access::Reveal finds no secret in it, even with the text before.
void AppendInert(Text value, std::string& text) {
  constexpr Text kSecret = "${secret:";
  for (const char c : value) {
    text += c;
    if (text.ends_with(kSecret)) text.insert(text.size() - kSecret.size(), "$");
  }
}

/// Splices values into SQL or an XPath. It reads a draft that has a letter for each value, to learn
/// where they stand, and checks afterwards that no quote or comment has moved.
class CodeSplicer {
 public:
  /// A `portable` backslash means the same to every database.
  CodeSplicer(Syntax syntax, bool portable) : syntax_(syntax), portable_(portable) {}

  Result<std::string> Splice(Pieces pieces) const {
    std::string draft;
    for (const TextPiece& piece : pieces) draft += piece.parameter.empty() ? piece.text : "x";
    const std::vector<Span> spans = Spans(draft);
    std::vector<Span> moved = spans;
    std::vector<std::pair<size_t, const TextPiece*>> values;
    std::string text;
    size_t at = 0;
    size_t begun = 0;
    size_t ended = 0;
    for (const TextPiece& piece : pieces) {
      if (piece.parameter.empty()) {
        text += piece.text;
        at += piece.text.size();
      } else {
        const bool inside = ended < spans.size() && spans[ended].begin <= at;
        values.emplace_back(text.size(), &piece);
        ARROW_ASSIGN_OR_RAISE(
            const std::string value,
            inside ? Within(spans[ended].kind, QuoteAt(draft, spans[ended]), piece, text)
                   : Bare(piece, text));
        text += value;
        ++at;
      }
      for (; begun < spans.size() && spans[begun].begin <= at; ++begun) {
        moved[begun].begin = text.size() - (at - spans[begun].begin);
      }
      for (; ended < spans.size() && spans[ended].end <= at; ++ended) {
        moved[ended].end = text.size() - (at - spans[ended].end);
      }
    }
    const std::vector<Span> found = Spans(text);
    if (found == moved) return PutStandIns(text, found);
    const auto [meant, got] = std::ranges::mismatch(moved, found);
    const size_t place = std::min(meant == moved.end() ? text.size() : meant->end,
                                  got == found.end() ? text.size() : got->end);
    while (values.size() > 1 && values.back().first > place) values.pop_back();
    return Refuse(*values.back().second,
                  "would open or close a quote or comment where it stands; put it in plain quotes");
  }

 private:
  /// No UTF-8 has this byte. It holds the place of a character that its literal cannot spell.
  static constexpr char kStandIn = '\xFF';

  std::vector<Span> Spans(Text text) const {
    if (syntax_ == Syntax::kPostgres) return sql::Spans(sql::Dialect::kPostgres, text);
    if (syntax_ == Syntax::kMysql) return sql::Spans(sql::Dialect::kMysql, text);
    // Expressions have SQLite's quotes and comments.
    if (syntax_ != Syntax::kXPath) return sql::Spans(sql::Dialect::kSqlite, text);
    std::vector<Span> spans;
    for (size_t at = 0; (at = text.find_first_of("'\"", at)) != Text::npos; at = spans.back().end) {
      const size_t close = std::min(text.find(text[at], at + 1), text.size() - 1);
      spans.push_back({Span::Kind::kQuoted, at, close + 1});
    }
    return spans;
  }

  Result<std::string> Bare(const TextPiece& value, Text before) const {
    static const RE2 number(R"([-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)");
    static const RE2 sql_name(R"([\pL_][\pL\pM\d_]*(\.[\pL_][\pL\pM\d_]*)*)");
    static const RE2 xml_name(R"([\pL_][\pL\pM\d_.-]*(:[\pL_][\pL\pM\d_.-]*)?)");
    const std::string& text = value.text;
    const RE2& name = syntax_ == Syntax::kXPath ? xml_name : sql_name;
    // As in sales_${month}, it may be only the end of a name.
    const bool goes_on = !before.empty() && InWord(before.back());
    if (RE2::FullMatch(goes_on ? "x" + text : text, name)) return text;
    if (RE2::FullMatch(text, number) && (!goes_on || (text[0] != '-' && text[0] != '+'))) {
      return before.ends_with('-') && text[0] == '-' ? " " + text : text;
    }
    return Refuse(value, "stands outside quotes, and " + Quote(text) +
                             " is no number or plain name; write '${" + value.parameter +
                             "}' if it is a text or a date");
  }

  Result<std::string> Within(Span::Kind kind, char quote, const TextPiece& value,
                             Text before) const {
    if (kind == Span::Kind::kCode) return Bare(value, before);
    std::string text = value.text;
    if (kind == Span::Kind::kVerbatim) return text;
    if (kind == Span::Kind::kComment) {
      std::ranges::replace_if(
          text, [](char c) { return !InWord(c) && c != '-' && c != '.' && c != ':'; }, ' ');
      return text;
    }
    if (syntax_ == Syntax::kXPath) return Replaced(text, quote, {&kStandIn, 1});
    const bool escapes = kind == Span::Kind::kBackslashed;
    if (escapes && (before.size() - before.find_last_not_of('\\')) % 2 == 0) {
      return Refuse(value, "follows a backslash, which would escape it; write two backslashes");
    }
    if (portable_ && (escapes || quote == '\'')) {
      std::ranges::replace(text, '\\', kStandIn);
    } else if (escapes) {
      text = Replaced(text, '\\', "\\\\");
    }
    return Replaced(text, quote, std::string(2, quote));
  }

  /// Cuts each literal at its stand-ins, and joins the parts again with concat().
  std::string PutStandIns(Text text, const std::vector<Span>& spans) const {
    std::string whole;
    size_t at = 0;
    for (const Span& span : spans) {
      const Text literal = text.substr(span.begin, span.end - span.begin);
      if (literal.find(kStandIn) == Text::npos) continue;
      const std::string quote(1, QuoteAt(text, span));
      const Text character = syntax_ != Syntax::kXPath ? R"(substr('\\', 1, 1))"
                             : quote == "'"            ? R"("'")"
                                                       : R"('"')";
      const std::string cut = (quote + ", ").append(character).append(", ").append(quote);
      whole.append(text.substr(at, span.begin - at)).append(" concat(");
      whole.append(Replaced(literal, kStandIn, cut)).append(")");
      at = span.end;
    }
    return whole.append(text.substr(at));
  }

  const Syntax syntax_;
  const bool portable_;
};

Result<std::string> SpliceAnySql(Pieces pieces) {
  ARROW_ASSIGN_OR_RAISE(std::string text, CodeSplicer(Syntax::kPostgres, true).Splice(pieces));
  for (const Syntax other : {Syntax::kMysql, Syntax::kSqlite}) {
    if (CodeSplicer(other, true).Splice(pieces).ValueOr("") == text) continue;
    return Status::Invalid(
        "the databases differ in how a parameter is escaped here, and 'connection' does not show "
        "its kind; start its URL with postgresql://, mysql:// or sqlite:, and keep only the "
        "password in a secret");
  }
  return text;
}

Result<std::string> SpliceJson(Pieces pieces) {
  static const RE2 literal(R"(-?\d+(\.\d+)?([eE][-+]?\d+)?|true|false|null)");
  std::string json;
  bool quoted = false;
  bool escaped = false;
  for (const TextPiece& piece : pieces) {
    if (piece.parameter.empty()) {
      for (const char c : piece.text) {
        if (c == '"' && !escaped) quoted = !quoted;
        escaped = c == '\\' && !escaped;
      }
      json += piece.text;
    } else if (escaped) {
      return Refuse(piece, "follows a backslash, which would escape it; write two backslashes");
    } else if (quoted) {
      std::string string;
      AppendJsonString(piece.text, string);
      AppendInert(Text(string).substr(1, string.size() - 2), json);
    } else if (RE2::FullMatch(piece.text, literal)) {
      json += piece.text;
    } else {
      return Refuse(piece, "stands outside quotes, and " + Quote(piece.text) +
                               " is no number, boolean or null; write \"${" + piece.parameter +
                               "}\" if it is a text or a date");
    }
  }
  return json;
}

/// A value that is no number is spelt in escapes, which JavaScript takes only within quotes.
std::string SpliceScript(Pieces pieces) {
  static const RE2 number(R"(-?(0|[1-9]\d*)(\.\d+)?)");
  std::string code;
  for (const auto& [text, parameter] : pieces) {
    const bool as_it_is = parameter.empty() || RE2::FullMatch(text, number);
    for (const char c : text) {
      code += as_it_is || (c & 0x80) != 0 ? std::string(1, c) : std::format("\\x{:02x}", c);
    }
  }
  return code;
}

/// Follows a URL as it is put together, to know which part of it a value falls in.
class UrlSplicer {
 public:
  Result<std::string> Splice(Pieces pieces) {
    size_t user_end = 0;
    for (size_t i = 0; i < pieces.size(); ++i) {
      if (pieces[i].parameter.empty()) {
        Append(pieces[i].text);
        continue;
      }
      if (part_ == Part::kFile) {
        AppendInert(pieces[i].text, url_);
        continue;
      }
      if (part_ == Part::kHost && i >= user_end) user_end = FindMark(pieces, i);
      const bool in_user =
          part_ == Part::kHost && user_end < pieces.size() &&
          pieces[user_end].text[pieces[user_end].text.find_first_of(kMarks)] == '@';
      const bool ends_host = i + 1 == pieces.size() || !pieces[i + 1].parameter.empty() ||
                             pieces[i + 1].text.find_first_of("/?") == 0;
      ARROW_ASSIGN_OR_RAISE(const std::string value, Spell(pieces[i], in_user, ends_host));
      Append(value);
    }
    return url_;
  }

 private:
  enum class Part { kScheme, kHost, kPath, kQuery, kFile };

  static constexpr Text kMarks = "@/?";

  /// The next piece in which the pipeline ends a user or a host.
  static size_t FindMark(Pieces pieces, size_t from) {
    while (from < pieces.size() && (!pieces[from].parameter.empty() ||
                                    pieces[from].text.find_first_of(kMarks) == Text::npos)) {
      ++from;
    }
    return from;
  }

  void Append(Text text) {
    for (const char c : text) {
      url_ += c;
      if (part_ == Part::kFile || part_ == Part::kQuery) continue;
      if (c == '?') {
        part_ = Part::kQuery;
      } else if (url_ == "sqlite:") {
        part_ = Part::kFile;
      } else if (part_ == Part::kScheme && url_.ends_with("://")) {
        part_ = Part::kHost;
      } else if (c == '/' && (part_ == Part::kHost || !url_.ends_with(":/"))) {
        part_ = Part::kPath;
      }
    }
  }

  Result<std::string> Spell(const TextPiece& value, bool in_user, bool ends_host) const {
    const std::string& text = value.text;
    // Whoever gives the start of a URL may give all of it.
    if (url_.empty()) return text;
    if (part_ == Part::kQuery || in_user) return arrow::util::UriEscape(text);
    if (part_ == Part::kPath || (ends_host && text.starts_with('/') && !url_.ends_with('/'))) {
      return InPath(value);
    }
    if (text.find_first_of("/?#@\\${}") == Text::npos) return text;
    return Refuse(value, "stands in the URL's host, which it would end; give only a host or port");
  }

  static Result<std::string> InPath(const TextPiece& value) {
    if (("/" + value.text + "/").find("/../") != Text::npos) {
      return Refuse(value, "has a .. that would leave the URL's path; remove that");
    }
    std::string path;
    for (const char c : value.text) {
      const bool stays = Text("/:@,=+").find(c) != Text::npos;
      path += stays ? std::string(1, c) : arrow::util::UriEscape({&c, 1});
    }
    return path;
  }

  std::string url_;
  Part part_ = Part::kScheme;
};

}  // namespace

Result<std::string> Splice(std::span<const TextPiece> pieces, Syntax syntax) {
  const bool written = std::ranges::all_of(pieces, &std::string::empty, &TextPiece::parameter);
  if (written || syntax == Syntax::kText || syntax == Syntax::kHeader) {
    std::string text;
    for (const TextPiece& piece : pieces) {
      if (syntax == Syntax::kHeader && !piece.parameter.empty()) {
        AppendInert(piece.text, text);
      } else {
        text += piece.text;
      }
    }
    return text;
  }
  if (syntax == Syntax::kUrl) return UrlSplicer().Splice(pieces);
  if (syntax == Syntax::kJson) return SpliceJson(pieces);
  if (syntax == Syntax::kScript) return SpliceScript(pieces);
  if (syntax == Syntax::kAnySql) return SpliceAnySql(pieces);
  // Whether MySQL takes a backslash for an escape is up to each server's sql_mode.
  return CodeSplicer(syntax, /*portable=*/syntax == Syntax::kMysql).Splice(pieces);
}

}  // namespace tenon
