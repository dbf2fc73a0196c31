#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "runtime/connectors/files/text/text_file.h"

namespace tenon {
namespace v1 {
class Discovery;
}

/// Columns that are typed as if they were one: a column in each of a source's files, or columns of
/// several sources that meet in a transform. A part that proves its own number style keeps that,
/// and the others take what all prove together.

/// Notes each file's styles in its `pinned`, and in `all` which columns they settle. Gives whether
/// a declared column turns out to have another style than it was tallied in.
bool SettleStyles(std::vector<TextFile>& files, Tally& all,
                  const std::vector<ColumnRule>& declared);

struct SourceColumn {
  v1::Discovery* discovery;
  int column;
};

/// Changes the discoveries, and gives whether any type has changed. Columns that are `compared` are
/// left alone if they would only come to share a doubt.
Result<bool> TypeTogether(std::span<const SourceColumn> columns, bool compared);

/// Types a source's columns as checkpoints without exact numbers hold them: fractions as doubles,
/// but for those that `were_text`, and nested JSON as text.
Status TypeAsDoubles(v1::Discovery& discovery,
                     const std::function<bool(const std::string& name)>& were_text);

}  // namespace tenon
