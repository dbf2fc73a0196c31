#pragma once

#include "runtime/connectors/sql/sql_text.h"

namespace tenon::sql {

/// A stretch of SQL that is not code, with the marks that open and close it.
struct Span {
  enum class Kind {
    /// A text or a name in which the closing quote is written twice.
    kQuoted,
    /// The same, and a backslash starts an escape.
    kBackslashed,
    /// One with no escapes, such as $$text$$ or [name].
    kVerbatim,
    kComment,
    /// One that the server reads again as code, such as /*! this */.
    kCode,
  };

  Kind kind;
  size_t begin;
  size_t end;

  bool operator==(const Span&) const = default;
};

/// Finds the quotes and comments, in order. It looks inside a PostgreSQL routine's $$body$$.
std::vector<Span> Spans(Dialect dialect, std::string_view sql);

}  // namespace tenon::sql
