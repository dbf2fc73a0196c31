#pragma once

#include <simdjson.h>

#include <algorithm>
#include <string_view>

#include "runtime/base/status.h"

namespace tenon {

/// Says what is wrong with some JSON, if anything.
Status ExplainJson(simdjson::error_code code);
inline Status CheckJson(simdjson::error_code code) {
  return code == simdjson::SUCCESS ? Status::OK() : ExplainJson(code);
}

/// Checks JSON values and writes them without blanks. Numbers keep their spelling.
class JsonCopier {
 public:
  /// Where the next text goes. A value never takes more room than it had.
  char* out = nullptr;

  Status Copy(simdjson::ondemand::value& value, int depth = 1);
  void Put(std::string_view text) { out = std::ranges::copy(text, out).out; }

 private:
  Status CopyObject(simdjson::ondemand::value& value, int depth);
  Status CopyArray(simdjson::ondemand::value& value, int depth);
  Status PutString(std::string_view text);

  simdjson::builder::string_builder escaper_;
};

}  // namespace tenon
