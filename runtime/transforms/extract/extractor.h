#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "runtime/connectors/files/table_format.h"
#include "runtime/transforms/steps/row_maker.h"
#include "tenon/v1/steps.pb.h"

namespace tenon {

/// Takes the records of one format's documents apart. For one thread at a time.
class Extractor {
 public:
  using Sink = std::function<Status(MadeCells)>;

  virtual ~Extractor() = default;

  virtual Status FromText(std::string_view text, const Sink& add) = 0;
  virtual Status FromFile(const OpenFile& file, Context& context, const Sink& add) = 0;
};

/// Each checks the paths. The options must outlive the result.
Result<std::unique_ptr<Extractor>> MakeJsonExtractor(const v1::Extract& options);
Result<std::unique_ptr<Extractor>> MakeXmlExtractor(const v1::Extract& options);
Result<std::unique_ptr<Extractor>> MakeSheetExtractor(const v1::Extract& options);

/// Gives all of a file that is to be held as a tree, and claims the memory for that.
Result<std::shared_ptr<arrow::Buffer>> ReadDocument(const OpenFile& file, Reservation& memory,
                                                    const Context& context);

}  // namespace tenon
