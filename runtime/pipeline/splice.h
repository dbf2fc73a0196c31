#pragma once

#include <span>
#include <string>

#include "runtime/base/status.h"

namespace tenon {

/// The language of an option's text.
enum class Syntax {
  kText,
  kHeader,
  kUrl,
  kJson,
  kExpression,
  kXPath,
  kScript,
  kPostgres,
  kSqlite,
  kMysql,
  /// SQL for a database that only a worker will know, since its whole URL is a secret.
  kAnySql,
};

/// Whether a text goes on to Access::Reveal, which must then still see $${secret: escaped.
inline bool HoldsSecrets(Syntax syntax) {
  return syntax == Syntax::kHeader || syntax == Syntax::kUrl || syntax == Syntax::kJson;
}

/// A part of an option's text.
struct TextPiece {
  std::string text;

  /// The parameter whose value it is; empty for what the pipeline itself says.
  std::string parameter;
};

/// Joins the pieces, with each value spelt so that it stays a value where it stands. Invalid if
/// one cannot be. All must be UTF-8.
Result<std::string> Splice(std::span<const TextPiece> pieces, Syntax syntax);

}  // namespace tenon
