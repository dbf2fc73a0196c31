#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "tenon/v1/scans.pb.h"

namespace tenon {

/// Keeps the files' column names once for a source, so that its splits do not grow with them.
class HeaderTable {
 public:
  /// `detail` must outlive it.
  explicit HeaderTable(v1::ScanDetail& detail) : detail_(detail) {}

  /// Moves a file's `names` to the detail, and sets its `header`.
  void Store(v1::PinnedFile& file);

 private:
  v1::ScanDetail& detail_;
  std::unordered_map<std::string, uint32_t> names_;
  std::map<std::vector<uint32_t>, uint32_t> headers_;
};

/// Gives a piece whose file has its `names` again.
v1::FilePiece WithNames(v1::FilePiece piece, const v1::ScanDetail& detail);

}  // namespace tenon
