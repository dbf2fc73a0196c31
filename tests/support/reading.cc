#include "tests/support/reading.h"

#include <arrow/type.h>

#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "tenon/v1/discovery.pb.h"
#include "tenon/v1/pipeline.pb.h"
#include "tests/support/batches.h"

namespace tenon::test {
namespace {

class SourceBinding final : public Binding {
 public:
  explicit SourceBinding(const v1::Discovery& discovery) : discovery_(discovery) {}
  const std::string& name() const override { return name_; }
  const v1::Pipeline& pipeline() const override { return v1::Pipeline::default_instance(); }
  const v1::Discovery& discovery() const override { return discovery_; }
  bool streaming() const override { return false; }
  void Warn(std::string /*warning*/) override {}

 private:
  Result<Input> AddPort(const std::string& /*option*/,
                        std::vector<std::string> /*names*/) override {
    return Status::Invalid("a source has no input");
  }

  const std::string name_ = "source";
  const v1::Discovery& discovery_;
};

Status AppendRows(const std::vector<Column>& columns, std::vector<Row>& rows) {
  const size_t first = rows.size();
  rows.resize(first + columns[0]->length());
  for (const Column& column : columns) {
    ARROW_ASSIGN_OR_RAISE(const Column text, FormatColumn(column));
    for (int64_t i = 0; i < text->length(); ++i) {
      std::optional<std::string>& cell = rows[first + i].emplace_back();
      if (text->IsValid(i)) cell = Values<std::string_view>(*text)[i];
    }
  }
  return Status::OK();
}

}  // namespace

Result<Table> ScanFiles(const v1::ReadFile& options, const v1::Discovery& discovery,
                        Context& context) {
  SourceBinding binding(discovery);
  ARROW_ASSIGN_OR_RAISE(const OperatorPtr source, BindReadFile(options, binding));
  source->Prune({ColumnSet(source->traits().output->num_fields(), true), true, ColumnSet(4, true)});
  Collector out;
  for (const v1::Split& split : discovery.splits()) {
    ARROW_ASSIGN_OR_RAISE(const auto reader, source->Scan(split.detail(), context));
    for (bool more = true; more;) {
      ARROW_ASSIGN_OR_RAISE(more, reader->Read(out));
    }
  }
  Table table;
  for (const Batch& batch : out.ports[kMainPort]) {
    ARROW_RETURN_NOT_OK(AppendRows(batch.columns, table.rows));
  }
  for (const Batch& batch : out.ports[kRejectedPort]) {
    ARROW_RETURN_NOT_OK(AppendRows({batch.columns[1], batch.columns[2]}, table.rejected));
  }
  return table;
}

}  // namespace tenon::test
