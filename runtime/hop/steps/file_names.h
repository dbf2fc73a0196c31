#pragma once

#include <string>
#include <vector>

#include "runtime/connectors/files/filesystem.h"
#include "runtime/hop/step.h"

namespace tenon::hop {

struct FoundFile {
  /// Its kind is kMissing if it could not be looked at.
  FileInfo info;

  /// The row that names it.
  Line passed;
};

/// The files of a reader, as they are now.
struct FoundFiles {
  /// The fields of FoundFile::passed.
  Fields passed;
  std::vector<FoundFile> files;
};

/// Gives the files that a field of the input names. With `passes`, each has its whole row.
Result<FoundFiles> FilesInField(Step& step, const std::string& field, bool passes);

/// Gives those that the transform lists, or takes from its input by <accept_filenames>.
Result<FoundFiles> ListFiles(Step& step);

/// The fields that tell of a file, as tags such as <shortFileFieldName> ask; and their values.
Fields DetailFields(const Step& step);
Line DetailsOf(Step& step, const FileInfo& file);

}  // namespace tenon::hop
