#pragma once

#include <arrow/type_fwd.h>

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/access.h"
#include "runtime/hop/field.h"

namespace tenon::v1 {
class Pipeline;
}

namespace tenon::hop {

/// Runs a native pipeline as a job, and gives the rows of some of its outputs.
using RunJob = std::function<Result<std::vector<Lines>>(v1::Pipeline,
                                                        const std::vector<std::string>& outputs)>;

/// What an import needs besides the file's text. Folders and files are absolute.
struct Settings {
  /// The file, for messages, and where its relative paths start.
  std::string file;
  std::string folder;

  /// The project's folder. With none, no metadata is read.
  std::string project;

  /// What it may read: the project's files, files of SQL, and the names of inputs.
  Access access{"", ""};

  /// Files of variables, which the project's own come before.
  std::vector<std::string> environments;

  /// Parameters and other variables, and URLs that replace the project's connections.
  std::map<std::string, std::string> variables;
  std::map<std::string, std::string> connections;

  /// Pairs of a transform and a file.
  std::vector<std::pair<std::string, std::string>> captures;
  std::vector<std::pair<std::string, std::string>> injections;

  /// Whether the project's passwords become secrets, for a pipeline that will be shown.
  bool hides_passwords = false;

  /// Whether it only looks for what is not supported, and so at no database and no input.
  bool surveys = false;

  /// Gives the columns of one output of a native pipeline. Only a transform whose columns a
  /// database decides needs it.
  std::function<Result<std::shared_ptr<arrow::Schema>>(const v1::Pipeline&, const std::string&)>
      describe;

  /// Commits nothing. Only a transform that takes the names of files from its rows needs it.
  RunJob rehearse;
};

}  // namespace tenon::hop
