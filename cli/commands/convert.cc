#include <utility>

#include "cli/client/request.h"
#include "cli/commands/commands.h"
#include "cli/process/console.h"
#include "runtime/pipeline/to_yaml.h"

namespace tenon {

Exit ConvertCommand(const Options& options) {
  Result<v1::Pipeline> pipeline = LoadPipeline(options, Passwords::kHidden);
  if (!pipeline.ok()) return Fail(pipeline.status());
  return Print(PipelineToYaml(*std::move(pipeline)));
}

}  // namespace tenon
