#include <arrow/buffer.h>

#include <algorithm>

#include "runtime/base/encoding.h"
#include "runtime/base/names.h"
#include "runtime/base/text.h"
#include "runtime/transforms/extract/extractor.h"
#include "runtime/transforms/extract/json_path.h"
#include "runtime/values/json.h"

namespace tenon {
namespace {

using Matches = std::vector<const JsonNode*>;

std::string Give(const JsonNode& node, v1::Extract::Gives gives) {
  if (gives == v1::Extract::GIVES_MARKUP) return std::string(node.json);
  if (gives != v1::Extract::GIVES_KIND) return node.text();
  if (node.is_object() || node.is_array()) return "nested";
  if (node.json == "true" || node.json == "false") return "boolean";
  return node.json.starts_with('"') ? "text" : "number";
}

/// Paths that match several times in a record give a row for each place in their matches.
class JsonExtractor final : public Extractor {
 public:
  JsonExtractor(const v1::Extract& options, JsonPath records, std::vector<JsonPath> paths)
      : options_(options),
        records_(std::move(records)),
        paths_(std::move(paths)),
        missing_(!options.has_hop()              ? JsonPath::Missing::kUnlessSearching
                 : options.hop().skips_missing() ? JsonPath::Missing::kNever
                                                 : JsonPath::Missing::kAlways) {}

  Status FromText(std::string_view text, const Sink& add) override {
    std::string compact;
    if (!AppendCompactJson(text, compact)) {
      return Status::Invalid(
          Quote(text), " is not one JSON value; JSON has no comments, and no comma before ] or }");
    }
    std::string_view rest = compact;
    const JsonNode root = JsonNode::Take(rest);
    for (const JsonNode* record : records_.Find(root, JsonPath::Missing::kNever)) {
      ARROW_RETURN_NOT_OK(AddRecord(*record, add));
    }
    return Status::OK();
  }

  Status FromFile(const OpenFile& file, Context& context, const Sink& add) override {
    Reservation memory(context.memory());
    ARROW_ASSIGN_OR_RAISE(const auto bytes, ReadDocument(file, memory, context));
    ARROW_ASSIGN_OR_RAISE(const std::string text, DecodeUnicode(std::string_view(*bytes)));
    return FromText(text, add);
  }

 private:
  Status AddRecord(const JsonNode& record, const Sink& add) const {
    std::vector<Matches> columns;
    size_t rows = options_.records().empty() ? 0 : 1;
    int counted = -1;
    for (int i = 0; i < options_.columns_size(); ++i) {
      const Matches& found = columns.emplace_back(paths_[i].Find(record, missing_));
      const std::string& path = options_.columns(i).path();
      if (options_.hop().requires_values() && std::ranges::all_of(found, &JsonNode::is_null)) {
        return Status::Invalid("the path ", Quote(path),
                               " finds no value; correct it, or set <ignoreMissingPath>");
      }
      if (found.empty()) continue;
      if (counted >= 0 && found.size() != rows) {
        return Status::Invalid("the path ", Quote(path), " finds ", found.size(), " values, and ",
                               Quote(options_.columns(counted).path()), " finds ", rows,
                               "; take them out in steps of their own");
      }
      rows = found.size();
      counted = i;
    }
    for (size_t row = 0; row < rows; ++row) {
      MadeCells cells(columns.size());
      bool has_value = false;
      for (int i = 0; i < options_.columns_size(); ++i) {
        if (columns[i].empty() || columns[i][row]->is_null()) continue;
        cells[i] = Give(*columns[i][row], options_.columns(i).gives());
        has_value = true;
      }
      if (!has_value && rows > 1 && options_.hop().skips_nulls()) continue;
      ARROW_RETURN_NOT_OK(add(std::move(cells)));
    }
    return Status::OK();
  }

  const v1::Extract& options_;
  const JsonPath records_;
  const std::vector<JsonPath> paths_;
  const JsonPath::Missing missing_;
};

}  // namespace

Result<std::unique_ptr<Extractor>> MakeJsonExtractor(const v1::Extract& options) {
  ARROW_ASSIGN_OR_RAISE(JsonPath records,
                        JsonPath::Parse(options.records().empty() ? "$" : options.records()));
  std::vector<JsonPath> paths;
  for (const v1::Extract::Part& part : options.columns()) {
    ARROW_ASSIGN_OR_RAISE(paths.emplace_back(), JsonPath::Parse(part.path()));
  }
  return std::make_unique<JsonExtractor>(options, std::move(records), std::move(paths));
}

}  // namespace tenon
