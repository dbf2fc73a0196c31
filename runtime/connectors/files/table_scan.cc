#include "runtime/connectors/files/table_scan.h"

#include <arrow/array/util.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include <algorithm>
#include <map>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/connectors/files/text/records.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "runtime/values/types.h"

namespace tenon {
namespace {

TypePtr WidenNumbers(const arrow::DataType& a, const arrow::DataType& b) {
  const Kind narrow = std::min(KindOf(a), KindOf(b));
  const Kind wide = std::max(KindOf(a), KindOf(b));
  if (wide == Kind::kFloat) return narrow == Kind::kDecimal ? arrow::utf8() : arrow::float64();
  if (wide == Kind::kInteger && a.id() != arrow::Type::UINT64 && b.id() != arrow::Type::UINT64) {
    return arrow::int64();
  }
  const Digits x = DigitsOf(a);
  const Digits y = DigitsOf(b);
  const int scale = std::max(x.scale, y.scale);
  const int precision = std::max(x.precision - x.scale, y.precision - y.scale) + scale;
  if (precision > arrow::Decimal128Type::kMaxPrecision) return arrow::utf8();
  return arrow::decimal128(precision, scale);
}

/// Writers store the same lists and structs in types that differ in their offsets and members.
TypePtr WidenNested(const arrow::DataType& a, const arrow::DataType& b) {
  auto member = [&](int i) {
    return Widen(CarriedType(a.field(i)->type()), CarriedType(b.field(i)->type()));
  };
  if (arrow::is_list(a.id()) && arrow::is_list(b.id())) return arrow::list(member(0));
  if (a.id() != b.id() || a.num_fields() != b.num_fields()) return arrow::utf8();
  if (a.id() == arrow::Type::MAP) {
    const TypePtr entry = member(0);
    if (entry->num_fields() == 2)
      return arrow::map(entry->field(0)->type(), entry->field(1)->type());
  }
  if (a.id() != arrow::Type::STRUCT) return arrow::utf8();
  arrow::FieldVector fields;
  for (int i = 0; i < a.num_fields(); ++i) {
    if (a.field(i)->name() != b.field(i)->name()) return arrow::utf8();
    fields.push_back(arrow::field(a.field(i)->name(), member(i)));
  }
  return arrow::struct_(fields);
}

/// Gives a large or fixed-size list's offsets as a plain list has them.
Result<BufferPtr> PlainOffsets(const arrow::ArrayData& list) {
  if (list.child_data[0]->length > INT32_MAX) return Status::Invalid("its lists are too long");
  const auto* fixed = dynamic_cast<const arrow::FixedSizeListType*>(list.type.get());
  std::vector<int32_t> offsets(list.offset + list.length + 1);
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    offsets[i] = static_cast<int32_t>(fixed != nullptr ? i * fixed->list_size()
                                                       : list.GetValues<int64_t>(1, 0)[i]);
  }
  return arrow::Buffer::FromVector(std::move(offsets));
}

/// Where a cast would round or has no format, the value is read as a text file's would be.
bool GoesByText(const arrow::DataType& stored, const ColumnRule& rule) {
  const Kind from = KindOf(stored);
  const Kind to = KindOf(*rule.type);
  if ((to == Kind::kText && !HoldsJson(*rule.type)) || to == Kind::kBinary) return false;
  return from == Kind::kText || (from == Kind::kInteger && !rule.format.empty()) ||
         (IsNumber(from) && from != Kind::kInteger && to == Kind::kInteger);
}

Result<Column> Declare(const Column& column, const ColumnRule& rule, std::vector<Fault>& faults) {
  if (GoesByText(*column->type(), rule)) {
    ARROW_ASSIGN_OR_RAISE(const Column text, FormatColumn(column));
    const Values<std::string_view> values(*text);
    std::vector<Cell> cells(text->length());
    for (int64_t row = 0; row < text->length(); ++row) {
      if (text->IsNull(row)) continue;
      cells[row] = {values[row].data(), static_cast<uint32_t>(values[row].size()),
                    Cell::Kind::kUntyped};
    }
    return ConvertCells(cells, rule, {}, faults);
  }
  ARROW_ASSIGN_OR_RAISE(Column cast, Cast(column, rule.type, OnBadValue::kNull));
  if (cast->null_count() == column->null_count()) return cast;
  for (uint32_t row = 0; row < cast->length(); ++row) {
    if (cast->IsNull(row) && !column->IsNull(row)) {
      faults.push_back({row, DescribeMisfit(rule, DescribeValue(*column, row))});
    }
  }
  return cast;
}

Result<Column> CastWider(const Column& column, const TypePtr& type) {
  if (type->num_fields() > 0 && column->num_fields() > 0 && !column->type()->Equals(*type)) {
    const std::shared_ptr<arrow::ArrayData> data = column->data()->Copy();
    if (type->id() == arrow::Type::LIST && column->type_id() != arrow::Type::LIST) {
      ARROW_ASSIGN_OR_RAISE(BufferPtr offsets, PlainOffsets(*data));
      data->buffers = {data->buffers[0], std::move(offsets)};
    }
    for (int i = 0; i < type->num_fields(); ++i) {
      ARROW_ASSIGN_OR_RAISE(const Column member, CastWider(arrow::MakeArray(data->child_data[i]),
                                                           type->field(i)->type()));
      data->child_data[i] = member->data();
    }
    data->type = type;
    return arrow::MakeArray(data);
  }
  ARROW_ASSIGN_OR_RAISE(Column wide, Cast(column, type));
  if (KindOf(*column->type()) == Kind::kInteger && KindOf(*type) == Kind::kFloat) {
    ARROW_ASSIGN_OR_RAISE(const Column back, Cast(wide, column->type(), OnBadValue::kNull));
    if (!back->Equals(*column)) {
      return Status::Invalid("it is a double in another file, which would round these integers; ",
                             "declare it in 'columns' as a decimal or a string");
    }
  }
  return wide;
}

/// Stands between a format's reader and the task's output.
class TableScan final : public Reader, private Output {
 public:
  TableScan(const v1::FilePiece& piece, const ScanPlan& plan)
      : path_(piece.file().path()), plan_(plan), line_(piece.line()) {
    std::map<std::string_view, size_t> places;
    for (const ColumnRule& rule : plan.rules) places.emplace(rule.name, places.size());
    for (const std::string& name : piece.file().names()) outputs_.push_back(places[name]);
  }

  Status Open(const FileSystem& files, const v1::FilePiece& piece, Context& context, Sieve* sieve) {
    ColumnSet wanted;
    for (const size_t output : outputs_) wanted.push_back(plan_.Reads(output));
    ARROW_ASSIGN_OR_RAISE(const OpenFile file, files.Open(path_));
    const TablePiece own{piece.begin(), piece.end(), piece.line() - 1, piece.bytes()};
    if (sieve != nullptr && piece.file().format() == v1::FILE_FORMAT_PARQUET) {
      const auto choose = [&](const arrow::Schema& stored) {
        return Choose(stored, wanted, *sieve);
      };
      return SiftParquet(file, own, choose, context).Value(&reader_);
    }
    return TableFormatOf(piece.file().format())->Open(file, own, wanted, context).Value(&reader_);
  }

  Result<bool> Read(Output& out) override {
    out_ = &out;
    const Result<bool> more = reader_->Read(*this);
    if (!emitted_.ok()) return emitted_;
    return InFile(path_, more);
  }

 private:
  /// Takes the tests of columns that need no conversion, unless some conversion could refuse a row.
  Sieve Choose(const arrow::Schema& stored, ColumnSet wanted, Sieve& sieve) const {
    if (stored.num_fields() != std::ssize(wanted)) return Sieve(std::move(wanted));
    Places places(sieve.needed().size(), -1);
    for (int i = 0; i < stored.num_fields(); ++i) {
      const ColumnRule& rule = plan_.rules[outputs_[i]];
      if (stored.field(i)->type()->Equals(*rule.type) && !rule.pattern) {
        places[outputs_[i]] = i;
      } else if (wanted[i] && (rule.declared || KindOf(*rule.type) == Kind::kFloat)) {
        return Sieve(std::move(wanted));
      }
    }
    Sieve early = sieve.Extract(places);
    const ColumnSet needed = sieve.needed();
    for (size_t i = 0; i < wanted.size(); ++i) wanted[i] = needed[outputs_[i]];
    early.set_passed(std::move(wanted));
    return early;
  }

  /// What goes wrong further down the chain is not this file's fault, so it is kept apart.
  Status Emit(int /*port*/, Batch batch) override {
    for (int64_t at = 0; at < batch.rows && emitted_.ok(); at += kMaxBatchRows) {
      emitted_ = Conform(batch.Slice(at, std::min(kMaxBatchRows, batch.rows - at)));
    }
    return emitted_;
  }

  Status Conform(const Batch& stored) {
    Batch batch{stored.rows, std::vector<Column>(plan_.rules.size())};
    std::vector<Rejection> rejections;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Column& column = stored.columns[i];
      if (!column) continue;
      const ColumnRule& rule = plan_.rules[outputs_[i]];
      std::vector<Fault> faults;
      Result<Column> made =
          rule.declared ? Declare(column, rule, faults) : CastWider(column, rule.type);
      if (!made.ok()) return InFile(path_, Prefix("column " + Quote(rule.name), made.status()));
      batch.columns[outputs_[i]] = *std::move(made);
      if (faults.empty()) continue;
      ARROW_ASSIGN_OR_RAISE(const Column text, FormatColumn(column));
      for (const Fault& fault : faults) {
        rejections.push_back({fault.row, line_ + fault.row,
                              EscapeInvalidUtf8(Values<std::string_view>(*text)[fault.row]),
                              fault.error});
      }
    }
    line_ += stored.rows;
    KeepFirstFaults(rejections);
    if (!rejections.empty() && !plan_.demand.rejected_used) {
      return RowFailure(plan_, QuotePath(path_) + ": row " + std::to_string(rejections[0].line) +
                                   ": " + rejections[0].error);
    }
    return EmitSifted(std::move(batch), path_, rejections, *out_);
  }

  const std::string path_;
  const ScanPlan& plan_;
  int64_t line_;

  /// For each of the file's columns, its place in the output.
  std::vector<size_t> outputs_;

  std::unique_ptr<Reader> reader_;
  Output* out_ = nullptr;
  Status emitted_;
};

}  // namespace

const TableFormat* TableFormatOf(v1::FileFormat format) {
  if (format == v1::FILE_FORMAT_PARQUET) return &ParquetFormat();
  return format == v1::FILE_FORMAT_ARROW ? &ArrowFormat() : nullptr;
}

TypePtr Widen(const TypePtr& a, const TypePtr& b) {
  const Kind x = KindOf(*a);
  const Kind y = KindOf(*b);
  if (a->Equals(*b) || y == Kind::kNull) return a;
  if (x == Kind::kNull) return b;
  if (!PlainType(a)->Equals(*a) || !PlainType(b)->Equals(*b))
    return Widen(PlainType(a), PlainType(b));
  if (a->num_fields() > 0 && b->num_fields() > 0) return WidenNested(*a, *b);
  if (IsNumber(x) && IsNumber(y)) return WidenNumbers(*a, *b);
  if (x == Kind::kBinary && y == Kind::kBinary) return arrow::binary();
  if (IsTime(x) && IsTime(y) && IsZoned(*a) == IsZoned(*b)) {
    if (x != y) return x == Kind::kTimestamp ? a : b;
    return TicksPerDay(*a) >= TicksPerDay(*b) ? a : b;
  }
  return arrow::utf8();
}

bool CanDeclare(const arrow::DataType& stored, const ColumnRule& rule) {
  return GoesByText(stored, rule) || CanCast(stored, *rule.type);
}

Result<std::unique_ptr<Reader>> ScanTable(const FileSystem& files, const v1::FilePiece& piece,
                                          const ScanPlan& plan, Context& context, Sieve* sieve) {
  auto scan = std::make_unique<TableScan>(piece, plan);
  ARROW_RETURN_NOT_OK(scan->Open(files, piece, context, sieve));
  return scan;
}

}  // namespace tenon
