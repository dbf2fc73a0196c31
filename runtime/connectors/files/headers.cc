#include "runtime/connectors/files/headers.h"

#include <utility>

namespace tenon {

void HeaderTable::Store(v1::PinnedFile& file) {
  std::vector<uint32_t> places;
  for (const std::string& name : file.names()) {
    const auto [known, added] = names_.try_emplace(name, names_.size());
    if (added) detail_.add_names(name);
    places.push_back(known->second);
  }
  const auto [known, added] = headers_.try_emplace(places, headers_.size());
  if (added) detail_.add_headers()->mutable_names()->Assign(places.begin(), places.end());
  file.set_header(known->second);
  // Clearing would keep their memory.
  google::protobuf::RepeatedPtrField<std::string>().Swap(file.mutable_names());
}

v1::FilePiece WithNames(v1::FilePiece piece, const v1::ScanDetail& detail) {
  v1::PinnedFile& file = *piece.mutable_file();
  if (!file.has_header()) return piece;
  for (const uint32_t name : detail.headers().at(static_cast<int>(file.header())).names()) {
    file.add_names(detail.names().at(static_cast<int>(name)));
  }
  return piece;
}

}  // namespace tenon
