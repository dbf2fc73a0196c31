#include "runtime/connectors/files/write/write_changes.h"

#include <utility>

#include "runtime/connectors/files/write/staging.h"
#include "runtime/operator/changes.h"

namespace tenon {
namespace {

class FileOfChanges final : public ChangeSink {
 public:
  FileOfChanges(std::string path, std::string part_ending, OperatorPtr writer)
      : ChangeSink(path.ends_with('/') ? Commits::kFileEachEpoch : Commits::kAtEnd),
        path_(std::move(path)),
        ending_(std::move(part_ending)),
        writer_(std::move(writer)) {}

  Status Commit(const Delivery& delivery, Context& context) const override {
    ARROW_ASSIGN_OR_RAISE(const Target target, Target::Find(path_, context.job));
    if (!at_end() && delivery.epoch == 0) return target.RemoveParts();
    ARROW_ASSIGN_OR_RAISE(const std::vector<std::string> staged, Stage(delivery, context));
    return at_end() ? target.Publish(staged, ending_)
                    : target.AddPart(staged.front(), delivery.epoch, ending_);
  }

  Status End(const Delivery& nothing, Context& context) const override {
    if (at_end()) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const Target target, Target::Find(path_, context.job));
    ARROW_ASSIGN_OR_RAISE(const bool has_parts, target.HasParts());
    if (!has_parts) {
      // It still tells the columns.
      ARROW_ASSIGN_OR_RAISE(const std::vector<std::string> staged, Stage(nothing, context));
      ARROW_RETURN_NOT_OK(target.AddPart(staged.front(), 0, ending_));
    }
    return target.MarkComplete();
  }

 private:
  Result<std::vector<std::string>> Stage(const Delivery& delivery, const Context& task) const {
    struct Nowhere final : Output {
      Status Emit(int /*port*/, Batch /*batch*/) override { return Status::OK(); }
    } nowhere;
    Context context{.job = task.job, .cancelled = task.cancelled, .attempt = task.attempt};
    ARROW_ASSIGN_OR_RAISE(const auto file, writer_->Start({}, context));
    ARROW_RETURN_NOT_OK(
        delivery.read([&](Batch batch) { return file->Push(std::move(batch), nowhere); }));
    ARROW_RETURN_NOT_OK(file->Finish(nowhere));
    return std::move(context.staged);
  }

  const std::string path_;
  const std::string ending_;
  const OperatorPtr writer_;
};

}  // namespace

OperatorPtr WriteChangesTo(std::string path, std::string part_ending, OperatorPtr writer) {
  return std::make_unique<FileOfChanges>(std::move(path), std::move(part_ending),
                                         std::move(writer));
}

}  // namespace tenon
