// Parquet File Input.

#include "runtime/hop/steps/file_names.h"
#include "runtime/hop/steps/steps.h"
#include "runtime/hop/values.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

/// Gives the fields that a Parquet File Input lists, or else all.
Result<std::vector<Computed>> ParquetFields(const Step& step, const Stream& file) {
  std::vector<Computed> columns;
  for (const Element* options : step.xml().All("fields/field")) {
    ARROW_ASSIGN_OR_RAISE(Field stored, file.Find(options->Text("source_field")));
    Field field = stored;
    field.mask = stored.mask = options->Text("target_format");
    if (!options->Text("target_field").empty()) field.name = options->Text("target_field");
    if (!options->Text("target_type").empty()) {
      ARROW_ASSIGN_OR_RAISE(field.type, ParseType(options->Text("target_type")));
    }
    ARROW_ASSIGN_OR_RAISE(field.length, options->Integer("target_length", -1));
    ARROW_ASSIGN_OR_RAISE(field.precision, options->Integer("target_precision", -1));
    ARROW_ASSIGN_OR_RAISE(std::string expr, Convert(SqlName(stored.name), stored, field));
    columns.push_back({field, std::move(expr)});
  }
  return columns.empty() ? Unchanged(file.fields) : columns;
}

}  // namespace

/// Each file's rows get the fields of the input row that names it.
Status TranslateParquetFileInput(Step& step) {
  step.RefuseFlag("nulls_when_empty");
  ARROW_ASSIGN_OR_RAISE(const FoundFiles all,
                        FilesInField(step, step.Expanded("filename_field"), /*passes=*/true));
  std::vector<Stream> parts;
  for (const auto& [info, passed] : all.files) {
    Stream& file = parts.emplace_back();
    v1::ReadFile& read = *step.Add(file, "read").mutable_read_file();
    read.add_path(info.path);
    read.set_format("parquet");
    ARROW_RETURN_NOT_OK(step.Describe(file));
    ARROW_ASSIGN_OR_RAISE(const std::vector<Computed> columns, ParquetFields(step, file));
    Project(step, file, Beside(Constants(all.passed, passed), columns));
  }
  if (parts.empty()) {
    // With no file to ask, the listed fields are all that is known.
    Fields fields;
    for (const Element* options : step.xml().All("fields/field")) {
      const std::string& name = options->Text("target_field");
      ARROW_ASSIGN_OR_RAISE(const Type type, ParseType(options->Text("target_type")));
      fields.push_back({name.empty() ? options->Text("source_field") : name, type});
    }
    parts.push_back(NoRows(step, Beside(all.passed, fields)));
  }
  ARROW_ASSIGN_OR_RAISE(Stream rows, step.Union(std::move(parts)));
  step.Output(std::move(rows));
  return Status::OK();
}

}  // namespace tenon::hop
