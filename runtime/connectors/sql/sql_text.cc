#include "runtime/connectors/sql/sql_text.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/connectors/sql/spans.h"
#include "runtime/connectors/sql/statements.h"

namespace tenon::sql {
namespace {

using Text = std::string_view;

/// A word, a quoted text or name, a comment, or any other single character.
struct Token {
  size_t size = 1;
  bool blank = false;
  bool closed = true;
};

bool InWord(char c) {
  const char lower = LowerAscii(c);
  return (lower >= 'a' && lower <= 'z') || IsAsciiDigit(c) || c == '_' || (c & 0x80) != 0;
}

Token Until(Text sql, size_t from, Text end, bool blank = false) {
  const size_t at = sql.find(end, from);
  if (at == Text::npos) return {sql.size(), blank, false};
  return {at + end.size(), blank};
}

Token Quoted(Text sql, size_t open, bool backslashes) {
  for (size_t i = open + 1; i < sql.size(); ++i) {
    if (sql[i] == sql[open] && (i + 1 == sql.size() || sql[i + 1] != sql[open])) return {i + 1};
    if (sql[i] == sql[open] || (backslashes && sql[i] == '\\')) ++i;
  }
  return {sql.size(), false, false};
}

Token NestedComment(Text sql) {
  int depth = 0;
  for (size_t i = 0; i + 1 < sql.size(); ++i) {
    const Text pair = sql.substr(i, 2);
    if (pair != "/*" && pair != "*/") continue;
    depth += pair == "/*" ? 1 : -1;
    ++i;
    if (depth == 0) return {i + 1, true};
  }
  return {sql.size(), true, false};
}

Token LineComment(Dialect dialect, Text sql) {
  const size_t end = sql.find_first_of(dialect == Dialect::kPostgres ? "\r\n" : "\n");
  return {end == Text::npos ? sql.size() : end + 1, true};
}

Token FirstToken(Dialect dialect, Text sql) {
  const bool postgres = dialect == Dialect::kPostgres;
  const bool mysql = dialect == Dialect::kMysql;
  const char first = sql.front();
  if (sql.starts_with("--") && (!mysql || sql.size() == 2 || IsAsciiBlank(sql[2]))) {
    return LineComment(dialect, sql);
  }
  if (mysql && first == '#') return LineComment(dialect, sql);
  if (sql.starts_with("/*")) return postgres ? NestedComment(sql) : Until(sql, 2, "*/", true);
  if (first == '\'' || first == '"') return Quoted(sql, 0, mysql);
  if (first == '`' && !postgres) return Quoted(sql, 0, false);
  if (first == '[' && dialect == Dialect::kSqlite) return Until(sql, 1, "]");
  if (postgres && (sql.starts_with("E'") || sql.starts_with("e'"))) return Quoted(sql, 1, true);
  if (postgres && first == '$') {
    const size_t end = std::find_if_not(sql.begin() + 1, sql.end(), InWord) - sql.begin();
    if (end < sql.size() && sql[end] == '$' && !IsAsciiDigit(sql[1])) {
      return Until(sql, end + 1, sql.substr(0, end + 1));
    }
  }
  if (!InWord(first)) return {1, IsAsciiBlank(first)};
  const auto end = std::ranges::find_if(sql, [](char c) { return !InWord(c) && c != '$'; });
  return {static_cast<size_t>(end - sql.begin())};
}

/// Nothing if the token is code.
std::optional<Span::Kind> KindOf(Dialect dialect, Text text, const Token& token) {
  using enum Span::Kind;
  const bool mysql = dialect == Dialect::kMysql;
  if (text.size() == 1) return std::nullopt;
  if (token.blank) {
    const bool runs =
        text.starts_with("/*!") || text.starts_with("/*M!") || text.starts_with("/*+");
    return mysql && runs ? kCode : kComment;
  }
  if (text[0] == '$' || text[0] == '[') return kVerbatim;
  if (text[0] == '`') return kQuoted;
  if (text[0] == '\'' || text[0] == '"') return mysql ? kBackslashed : kQuoted;
  return text[1] == '\'' ? std::optional(kBackslashed) : std::nullopt;
}

void FindSpans(Dialect dialect, Text sql, size_t at, bool in_body, std::vector<Span>& spans) {
  using enum Span::Kind;
  const bool postgres = dialect == Dialect::kPostgres;
  std::string last;  // The token before, blanks and comments aside.
  bool body_due = false;
  bool escapes_go_on = false;
  while (at < sql.size()) {
    const Token token = FirstToken(dialect, sql.substr(at));
    const Text text = sql.substr(at, token.size);
    const size_t begin = std::exchange(at, at + token.size);
    std::optional<Span::Kind> kind = KindOf(dialect, text, token);
    if (postgres && !token.blank) {
      // U&'text' has escapes too, and a text that follows E'text' goes on with it.
      const bool unicode = begin >= 2 && LowerAscii(sql.substr(begin - 2, 2)) == "u&";
      if (kind == kQuoted && (unicode || (escapes_go_on && text[0] == '\''))) kind = kBackslashed;
      escapes_go_on = kind == kBackslashed && text.back() == '\'';
      if (kind == kVerbatim && body_due && token.closed && !in_body) {
        const size_t tag = text.find('$', 1) + 1;
        spans.push_back({kCode, begin, begin + tag});
        FindSpans(dialect, sql.substr(0, at - tag), begin + tag, true, spans);
        spans.push_back({kCode, at - tag, at});
        kind.reset();
      } else if (kind && body_due && text.back() != '"') {
        kind = kCode;
      }
      // A body follows AS, DO or DO LANGUAGE NAME.
      const std::string word = LowerAscii(text);
      body_due =
          word == "as" || word == "do" || (body_due && (word == "language" || last == "language"));
      last = word;
    }
    if (kind) spans.push_back({*kind, begin, at});
  }
}

}  // namespace

std::string QuoteName(Dialect dialect, std::string_view name) {
  // SQLite would take an unknown name in double quotes for a text.
  const char quote = dialect == Dialect::kPostgres ? '"' : '`';
  std::string quoted(1, quote);
  for (char c : name) quoted.append(c == quote ? 2 : 1, c);
  return quoted + quote;
}

std::string ListOf(size_t count, const std::function<std::string(size_t)>& item,
                   std::string_view separator) {
  std::string list;
  for (size_t i = 0; i < count; ++i) list.append(i == 0 ? "" : separator).append(item(i));
  return list;
}

Result<std::string> OneStatement(Dialect dialect, std::string_view sql) {
  if (sql.find('\0') != Text::npos) return Status::Invalid("the SQL holds a NUL; remove it");
  size_t end = 0;
  bool ended = false;
  int depth = 0;
  for (size_t at = 0; at < sql.size();) {
    const Text rest = sql.substr(at);
    const Token token = FirstToken(dialect, rest);
    if (!token.closed) {
      return Status::Invalid("the SQL has a quote or comment that never closes, at ", Quote(rest));
    }
    at += token.size;
    ended = ended || rest.front() == ';';
    if (token.blank || rest.front() == ';') continue;
    if (ended) {
      return Status::Invalid("the SQL has a second statement, ", Quote(rest), "; give only one");
    }
    depth += static_cast<int>(rest.front() == '(') - static_cast<int>(rest.front() == ')');
    if (depth < 0) return Status::Invalid("the SQL has a ) too many, at ", Quote(rest));
    end = at;
  }
  if (end == 0) return Status::Invalid("the SQL is empty; give a statement");
  return std::string(sql.substr(0, end));
}

Result<std::vector<std::string>> SplitScript(Dialect dialect, std::string_view script) {
  std::vector<std::string> statements;
  bool open = false;
  while (!script.empty()) {
    const Token token = FirstToken(dialect, script);
    const Text text = script.substr(0, token.size);
    script.remove_prefix(token.size);
    if (!open && !token.blank && text != ";") {
      statements.emplace_back();
      open = true;
    }
    open = open && text != ";";
    if (open) statements.back() += text;
  }
  for (std::string& statement : statements) {
    ARROW_ASSIGN_OR_RAISE(statement, OneStatement(dialect, statement));
  }
  return statements;
}

Result<std::vector<std::string>> Statements(Dialect dialect, std::string_view script) {
  constexpr Text kControls[] = {"abort", "begin", "commit", "end", "rollback", "start"};
  ARROW_ASSIGN_OR_RAISE(std::vector<std::string> statements, SplitScript(dialect, script));
  for (const Text statement : statements) {
    const Text first = statement.substr(0, FirstToken(dialect, statement).size);
    if (std::ranges::count(kControls, LowerAscii(first)) == 0) continue;
    return Status::Invalid("the SQL has a statement that starts with ", Quote(first),
                           ", and the job is one transaction already; remove it");
  }
  return statements;
}

std::vector<Span> Spans(Dialect dialect, std::string_view sql) {
  std::vector<Span> spans;
  FindSpans(dialect, sql, 0, false, spans);
  return spans;
}

std::vector<std::string> CutAtMarkers(Dialect dialect, std::string_view sql) {
  std::vector<std::string> pieces(1);
  while (!sql.empty()) {
    size_t size = FirstToken(dialect, sql).size;
    if (dialect == Dialect::kPostgres && sql.starts_with("??")) {
      pieces.back() += '?';
      size = 2;
    } else if (sql.front() == '?') {
      pieces.emplace_back();
    } else {
      pieces.back() += sql.substr(0, size);
    }
    sql.remove_prefix(size);
  }
  return pieces;
}

}  // namespace tenon::sql
