#include "runtime/transforms/extract/extract.h"

#include <arrow/io/interfaces.h>
#include <arrow/type.h>

#include "runtime/base/column_errors.h"
#include "runtime/base/names.h"
#include "runtime/connectors/files/filesystem.h"
#include "runtime/transforms/extract/extractor.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "runtime/values/types.h"

namespace tenon {
namespace {

Result<std::unique_ptr<Extractor>> MakeExtractor(const v1::Extract& options) {
  if (options.format() == "json") return MakeJsonExtractor(options);
  if (options.format() == "xml") return MakeXmlExtractor(options);
  if (options.format() == "workbook") return MakeSheetExtractor(options);
  return Status::Invalid("'format' cannot be ", Quote(options.format()),
                         "; give json, xml or workbook");
}

class Extracting final : public RowMaker {
 public:
  Extracting(const RowMaking& step, const v1::Extract& options,
             std::unique_ptr<Extractor> extractor, Context& context)
      : RowMaker(step),
        column_(step.read().front()),
        options_(options),
        extractor_(std::move(extractor)),
        context_(context) {}

 private:
  Status Open(const Batch& batch) override {
    return FormatColumn(batch.columns[column_]).Value(&texts_);
  }

  Status Make(int64_t row) override {
    ARROW_RETURN_NOT_OK(context_.CheckCancelled());
    bool found = false;
    const Extractor::Sink add = [&](MadeCells cells) {
      found = true;
      return Add(std::move(cells));
    };
    if (texts_->IsValid(row)) {
      const std::string_view text = Values<std::string_view>(*texts_)[row];
      ARROW_RETURN_NOT_OK(options_.file().empty() ? extractor_->FromText(text, add)
                                                  : FromFile(text, add));
    }
    return found || !options_.keep_empty() ? Status::OK() : Add(MadeCells(options_.columns_size()));
  }

  Status FromFile(std::string_view path, const Extractor::Sink& add) {
    const FileSystem files = FileSystem::OfInputs(context_.job.access);
    ARROW_ASSIGN_OR_RAISE(const FileInfo info, files.Stat(path));
    if (info.kind != FileInfo::Kind::kFile) {
      return Status::Invalid("there is no file ", QuotePath(path), "; check the name");
    }
    ARROW_ASSIGN_OR_RAISE(const OpenFile file, files.Open(path));
    context_.counters.Count(Effect::kReadFiles, 1);
    return Prefix(QuotePath(path), extractor_->FromFile(file, context_, add));
  }

  const int column_;
  const v1::Extract& options_;
  const std::unique_ptr<Extractor> extractor_;
  Context& context_;
  Column texts_;
};

class Extract final : public RowMaking {
 public:
  Extract(const v1::Extract& options, const SchemaPtr& input, arrow::FieldVector made, int column)
      : RowMaking({.waits = !options.file().empty()}, input, std::move(made), {column}),
        options_(options) {}

  Result<std::unique_ptr<Transform>> Start(const Step& /*step*/, Context& context) const override {
    ARROW_ASSIGN_OR_RAISE(auto extractor, MakeExtractor(options_));
    return std::make_unique<Extracting>(*this, options_, std::move(extractor), context);
  }

 private:
  const v1::Extract options_;
};

}  // namespace

Result<std::shared_ptr<arrow::Buffer>> ReadDocument(const OpenFile& file, Reservation& memory,
                                                    const Context& context) {
  constexpr int64_t kTreeGrowth = 10;
  constexpr int64_t kMostBytes = int64_t{1} << 30;
  const int64_t most = std::min(context.memory().limit() / kTreeGrowth, kMostBytes);
  ARROW_ASSIGN_OR_RAISE(const int64_t size, file->GetSize());
  if (size > most) {
    return Status::IOError("it is larger than the limit of ", FormatBytes(most),
                           "; raise --memory, or use read_file, which reads it in pieces");
  }
  memory.Resize(size * kTreeGrowth);
  return file->ReadAt(0, size);
}

Status CheckExtractPaths(const v1::Extract& options) { return MakeExtractor(options).status(); }

Result<OperatorPtr> BindExtract(const v1::Extract& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(const Input input, binding.AddInput("input", options.input()));
  if (options.column().empty() == options.file().empty()) {
    return Status::Invalid(
        "give either 'column' (with the documents) or 'file' (with their paths)");
  }
  const std::string& name = options.file().empty() ? options.column() : options.file();
  ARROW_ASSIGN_OR_RAISE(const int column, FindColumn(*input.schema, name));
  const arrow::DataType& type = *input.schema->field(column)->type();
  if (KindOf(type) != Kind::kText && KindOf(type) != Kind::kNull) {
    return AboutType(
        Status::Invalid("column ", Quote(name), " is ", TypeName(type), "; name one of text"));
  }
  arrow::FieldVector made;
  for (const v1::Extract::Part& part : options.columns()) {
    if (part.path().empty()) return Status::Invalid(Quote(part.name()), " has no 'path'; add one");
    made.push_back(arrow::field(part.name(), arrow::utf8()));
  }
  ARROW_RETURN_NOT_OK(RowMaking::CheckNames(made));
  ARROW_RETURN_NOT_OK(CheckExtractPaths(options));
  return std::make_unique<Extract>(options, input.schema, std::move(made), column);
}

}  // namespace tenon
