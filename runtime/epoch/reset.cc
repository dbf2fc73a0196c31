#include "runtime/epoch/reset.h"

#include "runtime/plan/catalogue.h"
#include "runtime/stream/checkpoint_folder.h"

namespace tenon {

Status EndStream(const v1::Pipeline& pipeline, Context& context) {
  const CheckpointFolder folder(pipeline, context.job);
  return folder.temporary() ? folder.Remove() : Status::OK();
}

// The checkpoint goes first, which stops any job that still uses it.
Result<std::string> ResetStream(const v1::Pipeline& pipeline, Context& context) {
  const CheckpointFolder folder(pipeline, context.job);
  if (folder.temporary()) return "";
  ARROW_RETURN_NOT_OK(folder.Remove());
  ARROW_RETURN_NOT_OK(ResetLogs(pipeline, folder.Digest(), context));
  return folder.path();
}

}  // namespace tenon
