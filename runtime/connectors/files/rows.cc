#include <utility>

#include "runtime/connectors/files/read_file.h"
#include "runtime/connectors/files/text/csv_records.h"
#include "runtime/connectors/files/text/record_scan.h"
#include "runtime/connectors/files/text/tally.h"
#include "runtime/connectors/files/text/twin_finder.h"
#include "tenon/v1/steps.pb.h"

namespace tenon {
namespace {

std::unique_ptr<RecordReader> RecordsOf(const std::string& csv, std::vector<std::string> names) {
  v1::CsvDialect dialect;
  dialect.set_delimiter(",");
  dialect.set_quote("\"");
  dialect.set_decimal_comma(false);
  dialect.set_thousands("");
  return std::make_unique<CsvRecords>(RecordInput{BytesOf(csv)}, dialect, std::move(names));
}

class Rows final : public Source {
 public:
  Rows(ScanPlan plan, std::string csv) : Source(std::move(plan), {}), csv_(std::move(csv)) {}

  Result<std::unique_ptr<Reader>> Scan(std::string_view /*split*/,
                                       Context& context) const override {
    return ScanRecords(RecordsOf(csv_, plan().names()), "csv", plan(), context);
  }

 private:
  const std::string csv_;
};

}  // namespace

Result<v1::Discovery> DiscoverRows(const v1::Rows& options, bool /*survey*/, Context& context) {
  if (options.columns().empty()) return Status::Invalid("it has no 'columns'; name them in order");
  ARROW_ASSIGN_OR_RAISE(const std::vector<ColumnRule> declared, DeclaredColumns(options.columns()));
  const auto records = RecordsOf(options.csv(), ScanPlan{declared}.names());
  ARROW_ASSIGN_OR_RAISE(const Tally tally, TallyRecords(*records, declared, kNoEnd, context));
  if (tally.rejected_rows > 0) {
    return Status::Invalid("line ", tally.first_rejected_line,
                           " of 'csv': ", tally.first_rejection);
  }
  v1::Discovery discovery;
  discovery.add_splits();
  v1::ScanDetail detail;
  detail.set_surveyed(true);
  ARROW_ASSIGN_OR_RAISE(auto rules, ChooseRules(tally, declared, tally.rows, discovery));
  ARROW_RETURN_NOT_OK(FindTwins(rules, detail, 1, [&](size_t /*part*/, const ScanPlan& plan) {
    return ScanRecords(RecordsOf(options.csv(), plan.names()), "csv", plan, context);
  }));
  ARROW_RETURN_NOT_OK(StoreRules(rules, detail, discovery));
  return discovery;
}

Result<OperatorPtr> BindRows(const v1::Rows& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(ScanPlan plan, ScanPlan::Load(binding.discovery()));
  return std::make_unique<Rows>(std::move(plan), options.csv());
}

}  // namespace tenon
