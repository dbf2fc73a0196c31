#include "runtime/connectors/files/text/record_scan.h"

#include <algorithm>
#include <map>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/connectors/files/filesystem.h"
#include "runtime/connectors/files/text/footer.h"

namespace tenon {
namespace {

class RecordScan final : public Reader {
 public:
  RecordScan(std::unique_ptr<RecordReader> records, std::string place, const ScanPlan& plan,
             Context& context, std::string of_empty_rows, std::string footer_delimiter)
      : records_(std::move(records)),
        place_(std::move(place)),
        of_empty_rows_(std::move(of_empty_rows)),
        footer_delimiter_(std::move(footer_delimiter)),
        plan_(plan),
        context_(context) {
    std::map<std::string_view, int> places;
    for (const ColumnRule& rule : plan.rules) places.emplace(rule.name, places.size());
    for (const std::string& name : records_->names()) {
      const auto found = places.find(name);
      outputs_.push_back(found != places.end() ? found->second : kDropped);
    }
  }

  Result<bool> Read(Output& out) override {
    ARROW_RETURN_NOT_OK(context_.CheckCancelled());
    const Result<bool> more = records_->Next();
    if (more.status().IsInvalid() && !plan_.detail.surveyed()) return Surprise("a bad record");
    if (more.ok() && !*more && ends_in_total_) return Surprise("a last row that may be a total");
    if (!more.ok() || !*more) return InFile(place_, more);
    if (records_->names().size() > outputs_.size()) {
      return Surprise("the new key " + Quote(records_->names()[outputs_.size()]));
    }
    if (records_->saw_empty_row() && !of_empty_rows_.empty()) {
      context_.warnings.try_emplace("empty rows", of_empty_rows_);
    }
    Batch batch{static_cast<int64_t>(records_->size()), std::vector<Column>(plan_.rules.size())};
    if (batch.rows == 0) return true;
    ends_in_total_ = !footer_delimiter_.empty() &&
                     !TotalIn(records_->TextOf(batch.rows - 1), footer_delimiter_[0]).label.empty();
    std::vector<Fault> faults = records_->faults();
    ARROW_RETURN_NOT_OK(ConvertDeclared(batch, faults));
    KeepFirstFaults(faults);
    ARROW_ASSIGN_OR_RAISE(const std::vector<Rejection> rejections, Reject(faults));
    ARROW_RETURN_NOT_OK(ConvertInferred(batch, faults));
    ARROW_RETURN_NOT_OK(EmitSifted(std::move(batch), place_, rejections, out));
    return true;
  }

 private:
  /// A column with no name, which discovery found empty.
  static constexpr int kDropped = -1;

  Result<Column> Convert(size_t column, std::span<const Cell> cells, std::vector<Fault>& faults) {
    const ColumnRule& rule = plan_.rules[outputs_[column]];
    if (rule.watched && !IsForetold(rule, cells)) {
      return Surprise("values in " + Quote(rule.name) + " that are unlike its first");
    }
    return ConvertCells(cells, rule, records_->StyleOf(column, rule.style), faults);
  }

  bool IsForetold(const ColumnRule& rule, std::span<const Cell> cells) const {
    TypeGuess more = rule.guess;
    if (rule.declared) {
      more.AddStyle(cells, records_->hints());
      return !more.facts().style().point_or_thousands();
    }
    more.Add(cells, records_->hints());
    return rule.guess.Foretold(more);
  }

  Status ConvertDeclared(Batch& batch, std::vector<Fault>& faults) {
    for (size_t column = 0; column < outputs_.size(); ++column) {
      const int output = outputs_[column];
      if (output == kDropped || !plan_.rules[output].declared || !plan_.Reads(output)) continue;
      ARROW_ASSIGN_OR_RAISE(batch.columns[output],
                            Convert(column, records_->Cells(column), faults));
    }
    return Status::OK();
  }

  Status ConvertInferred(Batch& batch, const std::vector<Fault>& faults) {
    for (size_t column = 0; column < outputs_.size(); ++column) {
      const int output = outputs_[column];
      if (output != kDropped && (plan_.rules[output].declared || !plan_.Reads(output))) continue;
      const std::span<Cell> cells = records_->Cells(column);
      for (const Fault& fault : faults) cells[fault.row] = {};
      if (output == kDropped) {
        if (std::ranges::all_of(cells, &Cell::null)) continue;
        return Surprise("a value in a column with no name");
      }
      std::vector<Fault> misfits;
      ARROW_ASSIGN_OR_RAISE(batch.columns[output], Convert(column, cells, misfits));
      if (!misfits.empty()) return Surprise("a value of another type (" + misfits[0].error + ")");
    }
    return Status::OK();
  }

  Result<std::vector<Rejection>> Reject(const std::vector<Fault>& faults) const {
    std::vector<Rejection> rejections;
    for (const Fault& fault : faults) {
      if (!plan_.detail.surveyed()) return Surprise("a bad record");
      const int64_t line = records_->PositionOf(fault.row).line;
      if (!plan_.demand.rejected_used) {
        return RowFailure(
            plan_, QuotePath(place_) + ": line " + std::to_string(line) + ": " + fault.error);
      }
      rejections.push_back(
          {fault.row, line, EscapeInvalidUtf8(records_->TextOf(fault.row)), fault.error});
    }
    return rejections;
  }

  Status Surprise(const std::string& what) const {
    if (!plan_.detail.surveyed()) return NeedsSurvey(QuotePath(place_) + " has " + what);
    return Status::IOError(QuotePath(place_), " changed while the job ran: it now has ", what,
                           "; run the job again");
  }

  std::unique_ptr<RecordReader> records_;
  const std::string place_;
  const std::string of_empty_rows_;
  const std::string footer_delimiter_;
  bool ends_in_total_ = false;
  const ScanPlan& plan_;
  Context& context_;

  /// For each of the records' columns, its place in the output.
  std::vector<int> outputs_;
};

}  // namespace

std::unique_ptr<Reader> ScanRecords(std::unique_ptr<RecordReader> records, std::string place,
                                    const ScanPlan& plan, Context& context,
                                    std::string of_empty_rows, std::string footer_delimiter) {
  return std::make_unique<RecordScan>(std::move(records), std::move(place), plan, context,
                                      std::move(of_empty_rows), std::move(footer_delimiter));
}

}  // namespace tenon
