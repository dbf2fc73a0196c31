#include "runtime/connectors/files/write/write_file.h"

#include <arrow/array/array_binary.h>
#include <arrow/buffer.h>

#include <filesystem>
#include <map>

#include "runtime/base/names.h"
#include "runtime/batch/gather.h"
#include "runtime/connectors/files/write/encoding.h"
#include "runtime/connectors/files/write/staging.h"
#include "tenon/v1/discovery.pb.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon {
namespace {

/// Discovery::detail for a pipe or a device.
constexpr std::string_view kSpecialTarget = "special";

Status CheckPath(const std::string& path) {
  if (path.empty()) return Status::Invalid("'path' is missing; name a file, or a folder with /");
  if (path == "-") {
    return Status::Invalid("path '-' is standard output, which only 'tenon run' has; name a file");
  }
  return Status::OK();
}

/// Feeds an encoder, joining small batches first: each becomes a page or a compressed member.
class Feeder {
 public:
  explicit Feeder(std::unique_ptr<Encoder> encoder) : encoder_(std::move(encoder)) {}

  Status Push(Batch batch, const PieceSink& sink) {
    if (waiting_.rows() == 0 && IsEnough(batch.rows, batch.Bytes())) {
      return encoder_->Write(batch, sink);
    }
    ARROW_RETURN_NOT_OK(waiting_.Add(std::move(batch)));
    return IsEnough(waiting_.rows(), waiting_.bytes()) ? Flush(sink) : Status::OK();
  }

  Status Finish(const PieceSink& sink) {
    ARROW_RETURN_NOT_OK(Flush(sink));
    return encoder_->Finish(sink);
  }

 private:
  static bool IsEnough(int64_t rows, int64_t bytes) {
    return rows >= kDefaultBatchRows / 2 || bytes >= kBatchBytes / 2;
  }

  Status Flush(const PieceSink& sink) {
    if (waiting_.rows() == 0) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const std::vector<Batch> batches, waiting_.Take());
    ARROW_ASSIGN_OR_RAISE(const Batch joined, Concatenate(batches));
    return encoder_->Write(joined, sink);
  }

  std::unique_ptr<Encoder> encoder_;
  Coalescer waiting_;
};

/// Assembles pieces in a staged file, which it creates on first use.
class FileBuilder {
 public:
  FileBuilder(const std::string& path, const Encoding& encoding, Context& context)
      : path_(path), encoding_(encoding), context_(context) {}

  bool started() const { return file_ != nullptr; }

  Status Add(std::string_view bytes, std::string_view note) {
    ARROW_RETURN_NOT_OK(Start());
    file_->NoteRows();
    return assembler_->Add(bytes, note);
  }

  Status Finish() {
    ARROW_RETURN_NOT_OK(Start());
    ARROW_RETURN_NOT_OK(assembler_->End());
    return file_->Close();
  }

 private:
  Status Start() {
    if (started()) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(file_, StagedFile::Create(path_, context_));
    assembler_ = encoding_.MakeAssembler(*file_);
    return assembler_->Begin();
  }

  const std::string& path_;
  const Encoding& encoding_;
  Context& context_;
  std::unique_ptr<StagedFile> file_;
  std::unique_ptr<Assembler> assembler_;
};

/// For a single file, where the rows are: emits a row of (bytes, note) for each piece.
class EncodeRows final : public Transform {
 public:
  explicit EncodeRows(std::unique_ptr<Encoder> encoder) : feeder_(std::move(encoder)) {}

  Status Push(Batch batch, Output& out) override { return feeder_.Push(std::move(batch), To(out)); }
  Status Finish(Output& out) override { return feeder_.Finish(To(out)); }

 private:
  static Column OneValue(const std::shared_ptr<arrow::Buffer>& bytes) {
    std::vector<int32_t> offsets = {0, static_cast<int32_t>(bytes->size())};
    return std::make_shared<arrow::BinaryArray>(1, arrow::Buffer::FromVector(std::move(offsets)),
                                                bytes);
  }

  static PieceSink To(Output& out) {
    return [&out](const std::shared_ptr<arrow::Buffer>& bytes, std::string note) {
      if (bytes->size() > INT32_MAX) return Status::Invalid("a row is over 2 GiB; write a folder");
      return out.Emit({1, {OneValue(bytes), OneValue(arrow::Buffer::FromString(std::move(note)))}});
    };
  }

  Feeder feeder_;
};

/// For a single file, in one task: appends what every EncodeRows emitted.
class AppendPieces final : public Transform {
 public:
  explicit AppendPieces(FileBuilder file) : file_(std::move(file)) {}

  Status Push(Batch batch, Output& /*out*/) override {
    const auto& bytes = static_cast<const arrow::BinaryArray&>(*batch.columns[0]);
    const auto& notes = static_cast<const arrow::BinaryArray&>(*batch.columns[1]);
    for (int64_t row = 0; row < batch.rows; ++row) {
      ARROW_RETURN_NOT_OK(file_.Add(bytes.GetView(row), notes.GetView(row)));
    }
    return Status::OK();
  }

  Status Finish(Output& /*out*/) override { return file_.Finish(); }

 private:
  FileBuilder file_;
};

/// For a folder: writes one task's rows as a file of their own.
class WritePart final : public Transform {
 public:
  WritePart(std::unique_ptr<Encoder> encoder, FileBuilder file, bool first)
      : feeder_(std::move(encoder)), file_(std::move(file)), first_(first) {}

  Status Push(Batch batch, Output& /*out*/) override {
    return feeder_.Push(std::move(batch), Sink());
  }

  Status Finish(Output& /*out*/) override {
    ARROW_RETURN_NOT_OK(feeder_.Finish(Sink()));
    // Should no task have rows, the first one's part still tells the columns.
    return file_.started() || first_ ? file_.Finish() : Status::OK();
  }

 private:
  PieceSink Sink() {
    return [this](const std::shared_ptr<arrow::Buffer>& bytes, const std::string& note) {
      return file_.Add(std::string_view(*bytes), note);
    };
  }

  Feeder feeder_;
  FileBuilder file_;
  bool first_;
};

class WriteFileOperator final : public Operator {
 public:
  WriteFileOperator(Traits traits, std::string path, EncodingPtr encoding, size_t columns)
      : Operator(std::move(traits)),
        path_(std::move(path)),
        encoding_(std::move(encoding)),
        columns_(columns) {}

  std::vector<ColumnSet> Prune(const Demand& /*demand*/) override {
    return {ColumnSet(columns_, true)};
  }

  Result<std::unique_ptr<Transform>> Start(const Step& step, Context& context) const override {
    FileBuilder file(path_, *encoding_, context);
    const bool single = traits().shape == Shape::kOneTask;
    if (single && step.phase == Phase::kWhole) {
      return std::make_unique<AppendPieces>(std::move(file));
    }
    ARROW_ASSIGN_OR_RAISE(auto encoder, encoding_->MakeEncoder(context));
    if (single) return std::make_unique<EncodeRows>(std::move(encoder));
    return std::make_unique<WritePart>(std::move(encoder), std::move(file), context.task == 0);
  }

 private:
  std::string path_;
  EncodingPtr encoding_;
  size_t columns_;
};

}  // namespace

Result<v1::Discovery> DiscoverWriteFile(const v1::WriteFile& options, bool /*survey*/,
                                        Context& context) {
  ARROW_RETURN_NOT_OK(CheckPath(options.path()));
  ARROW_ASSIGN_OR_RAISE(const Target target, Target::Find(options.path(), context.job));
  ARROW_RETURN_NOT_OK(target.CheckWritable());
  v1::Discovery found;
  if (target.special()) found.set_detail(kSpecialTarget);
  ARROW_ASSIGN_OR_RAISE(const std::vector<std::string> others, target.Bystanders());
  if (!others.empty()) {
    found.add_warnings("the folder " + QuotePath(options.path()) + " also holds " +
                       QuoteAll(others) + ", which will stay beside the new parts; give the " +
                       "parts a folder of their own if it is to be read whole");
  }
  return found;
}

Result<OperatorPtr> BindWriteFile(const v1::WriteFile& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(const Input input, binding.AddInput("input", options.input()));
  ARROW_RETURN_NOT_OK(CheckPath(options.path()));
  ARROW_ASSIGN_OR_RAISE(const OutputFormat format, ChooseOutputFormat(options));
  ARROW_ASSIGN_OR_RAISE(EncodingPtr encoding, MakeEncoding(format, *input.schema));
  const bool single = !options.path().ends_with('/');
  Traits traits{
      .shape = single ? Shape::kOneTask : Shape::kRowByRow,
      .uses_order = true,
      .has_partial = single,
      .waits = IsRemote(options.path()) || binding.discovery().detail() == kSpecialTarget,
      .writes = true,
  };
  return std::make_unique<WriteFileOperator>(std::move(traits), options.path(), std::move(encoding),
                                             input.schema->num_fields());
}

Status SettleWriteFile(const v1::WriteFile& options, bool publish,
                       std::span<const std::string> staged, Context& context) {
  const Result<Target> target = Target::Find(options.path(), context.job);
  // A path that cannot be looked at may be why the job failed, and that has been said.
  if (!target.ok()) return publish || !staged.empty() ? target.status() : Status::OK();
  if (!publish) return target->Discard(staged);
  ARROW_ASSIGN_OR_RAISE(const OutputFormat format, ChooseOutputFormat(options));
  return target->Publish(staged, format.part_ending);
}

Status CheckDistinctTargets(const v1::Pipeline& pipeline) {
  std::map<std::string, std::string> writers;
  for (const v1::Transform& transform : pipeline.transforms()) {
    const std::string& path = transform.write_file().path();
    if (path.empty() || path == "-" || path == "/dev/null") continue;
    const std::filesystem::path start = IsRemote(path) ? "" : pipeline.origin().folder();
    const auto [first, is_new] =
        writers.emplace((start / path / "").lexically_normal(), transform.name());
    if (!is_new) {
      return Status::Invalid(Quote(first->second), " and ", Quote(transform.name()), " both write ",
                             QuotePath(path),
                             "; give each its own path, or list both inputs in one");
    }
  }
  return Status::OK();
}

}  // namespace tenon
