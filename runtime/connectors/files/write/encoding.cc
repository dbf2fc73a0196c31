#include "runtime/connectors/files/write/encoding.h"

#include <arrow/type.h>
#include <arrow/util/compression.h>

#include <algorithm>
#include <array>
#include <vector>

#include "runtime/base/names.h"
#include "runtime/values/cast.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "runtime/values/numeric.h"
#include "runtime/values/types.h"
#include "tenon/v1/files.pb.h"

namespace tenon {
namespace {

using Codec = arrow::Compression::type;
using enum OutputFormat::Kind;

struct Known {
  OutputFormat::Kind kind;
  std::string_view name;

  /// The first is the one that parts get.
  std::array<std::string_view, 3> extensions;
};

constexpr std::array<Known, 9> kFormats = {{
    {kCsv, "csv", {"csv"}},
    {kTsv, "tsv", {"tsv", "tab"}},
    {kJsonLines, "jsonl", {"jsonl", "ndjson"}},
    {kJson, "json", {"json"}},
    {kText, "text", {"txt", "xml"}},
    {kParquet, "parquet", {"parquet", "pq"}},
    {kArrow, "arrow", {"arrow", "feather", "ipc"}},
    {kWorkbook, "xlsx", {"xlsx"}},
    {kArrowStream, "arrows", {"arrows"}},
}};

/// In a folder's name, any other ending is taken for no format, as in "v1.2/" or "example.com/".
constexpr auto kUnwrittenExtensions = std::to_array<std::string_view>(
    {"avro", "orc", "xls", "xlsb", "xlsm", "ods", "psv", "dbf", "html", "yaml", "yml", "toml",
     "hdf5", "h5", "zip", "snappy", "bz2", "xz", "lz4"});

bool IsText(OutputFormat::Kind kind) {
  return kind != kParquet && kind != kArrow && kind != kArrowStream && kind != kWorkbook;
}

Result<Known> FindFormat(const std::string& name, std::string_view path) {
  const bool folder = path.ends_with('/');
  const std::string extension = FormatExtension(path.substr(0, path.size() - folder));
  if (!name.empty()) {
    std::vector<std::string> names;
    names.reserve(kFormats.size());
    for (const Known& known : kFormats) names.emplace_back(known.name);
    const int found = FindName(names, name);
    if (found < 0)
      return Status::Invalid("the format ", Quote(name), " is unsupported; choose from ",
                             QuoteAll(names));
    const bool stream = kFormats[found].kind == kArrow && extension == "arrows";
    return stream ? kFormats.back() : kFormats[found];
  }
  if (extension.empty()) return kFormats.front();
  std::vector<std::string> endings;
  for (const Known& known : kFormats) {
    if (std::ranges::count(known.extensions, extension) > 0) return known;
    endings.push_back("." + std::string(known.extensions.front()));
  }
  if (folder && std::ranges::count(kUnwrittenExtensions, extension) == 0) return kFormats.front();
  return Status::Invalid(QuotePath(path), ": the format ", Quote(extension),
                         " is unsupported; end the name in one of ", QuoteAll(endings),
                         ", or set 'format'");
}

Result<Codec> FindCompression(const std::string& name, const Known& format, std::string_view path) {
  std::vector<std::string> names = {"none", "zstd"};
  std::vector<Codec> codecs = {Codec::UNCOMPRESSED, Codec::ZSTD};
  auto offer = [&](const char* option, Codec codec) {
    names.emplace_back(option);
    codecs.push_back(codec);
  };
  if (format.kind == kParquet) offer("snappy", Codec::SNAPPY);
  if (format.kind == kParquet || IsText(format.kind)) {
    offer("gzip", Codec::GZIP);
  } else {
    offer("lz4", Codec::LZ4_FRAME);
  }

  const Compression ending = CompressionOfName(path);
  const Codec promised = ending == Compression::kGzip ? Codec::GZIP : Codec::ZSTD;
  if (format.kind == kWorkbook && (ending != Compression::kNone || !name.empty())) {
    return Status::Invalid("a workbook is compressed already; drop 'compression', and any ending ",
                           "after .xlsx");
  }
  if (ending != Compression::kNone && !IsText(format.kind)) {
    return Status::Invalid(format.name, " is compressed inside the file, not around it; drop the ",
                           "last ending of ", QuotePath(path), " and set 'compression'");
  }
  if (name.empty()) {
    if (ending != Compression::kNone) return promised;
    return format.kind == kParquet ? Codec::SNAPPY : Codec::UNCOMPRESSED;
  }
  const int found = FindName(names, name);
  if (found < 0) {
    return Status::Invalid(format.name, " has no compression ", Quote(name), "; use one of ",
                           QuoteAll(names));
  }
  if (ending != Compression::kNone && codecs[found] != promised) {
    return Status::Invalid("compression ", Quote(name), " contradicts the name ", QuotePath(path),
                           "; change one of them");
  }
  return codecs[found];
}

Status CheckLayoutOptions(const v1::WriteFile& options, const Known& format) {
  const bool cells = format.kind == kCsv || format.kind == kTsv;
  const bool lines = cells || format.kind == kText;
  const std::pair<const char*, bool> strays[] = {
      {"delimiter", options.has_delimiter() && !cells},
      {"quote", !options.quote().empty() && !cells},
      {"quoting", options.quoting() != v1::WriteFile::QUOTING_UNSPECIFIED && !cells},
      {"unquoted", !options.unquoted().empty() && !cells},
      {"header", options.has_header() && !cells && format.kind != kWorkbook},
      {"decimal", !options.decimal().empty() && !cells},
      {"sheet", !options.sheet().empty() && format.kind != kWorkbook},
      {"line_end", options.has_line_end() && !lines},
      {"footer", !options.footer().empty() && !lines},
      {"encoding", !options.encoding().empty() && !lines},
      {"by_position", options.by_position() && !lines},
      {"append", options.append() && !lines && format.kind != kJsonLines}};
  for (const auto& [option, stray] : strays) {
    if (!stray) continue;
    return Status::Invalid("the option '", option, "' does not apply to ", format.name,
                           "; remove it, or set 'format'");
  }
  if (options.by_position() && !options.append()) {
    return Status::Invalid("'by_position' goes with 'append'; remove it");
  }
  if (!options.decimal().empty() && options.decimal() != "." && options.decimal() != ",") {
    return Status::Invalid("'decimal' is ", Quote(options.decimal()), "; give \".\" or \",\"");
  }
  if (options.quote().size() > 1) {
    return Status::Invalid("'quote' is ", Quote(options.quote()), "; give one ASCII character");
  }
  return Status::OK();
}

/// A database's numeric is stored with the places that it had as the job began.
Status CheckPlaces(const arrow::Array& column, const arrow::DataType& stored) {
  if (!IsNumeric(*column.type()) || KindOf(stored) != Kind::kDecimal) return Status::OK();
  const Values<Numeric> values(column);
  for (int64_t row = 0; row < column.length(); ++row) {
    if (column.IsNull(row) || values[row].scale() <= DigitsOf(stored).scale) continue;
    return Status::Invalid(DescribeValue(column, row), " has more places than any value had as ",
                           "the job began; run it again, or cast the column to a decimal");
  }
  return Status::OK();
}

}  // namespace

Result<OutputFormat> ChooseOutputFormat(const v1::WriteFile& options) {
  ARROW_ASSIGN_OR_RAISE(const Known known, FindFormat(options.format(), options.path()));
  ARROW_ASSIGN_OR_RAISE(const Codec codec,
                        FindCompression(options.compression(), known, options.path()));
  // A workbook is always safe.
  if (options.excel_safe() && known.kind != kCsv && known.kind != kTsv && known.kind != kText &&
      known.kind != kWorkbook) {
    return Status::Invalid("excel_safe is for csv, tsv and text, not ", known.name, "; remove it");
  }
  ARROW_RETURN_NOT_OK(CheckLayoutOptions(options, known));
  std::string ending = "." + std::string(known.extensions.front());
  if (IsText(known.kind) && codec != Codec::UNCOMPRESSED) {
    ending += codec == Codec::GZIP ? ".gz" : ".zst";
  }
  return OutputFormat{known.kind, codec, options.excel_safe(), std::move(ending),
                      std::make_shared<v1::WriteFile>(options)};
}

bool IsPartEnding(std::string_view ending) {
  return std::ranges::any_of(kFormats, [&](const Known& known) {
    const std::string plain = "." + std::string(known.extensions.front());
    return ending == plain ||
           (IsText(known.kind) && (ending == plain + ".gz" || ending == plain + ".zst"));
  });
}

Result<EncodingPtr> MakeEncoding(const OutputFormat& format, const arrow::Schema& columns) {
  if (IsText(format.kind)) return MakeTextEncoding(format, columns);
  if (format.kind == kWorkbook) return MakeSheetEncoding(format, columns);
  // An outer join may put NULLs in a column that its source promised had none.
  arrow::FieldVector fields;
  for (const auto& field : columns.fields()) {
    const bool stays = format.kind != kParquet && IsInterval(*field->type());
    fields.push_back(
        arrow::field(field->name(), stays ? field->type() : StoredType(field->type())));
  }
  SchemaPtr nullable = arrow::schema(std::move(fields));
  return format.kind == kParquet ? MakeParquetEncoding(format, std::move(nullable))
                                 : MakeArrowEncoding(format, std::move(nullable));
}

Result<Batch> AsStored(Batch batch, const arrow::Schema& columns) {
  for (int i = 0; i < columns.num_fields(); ++i) {
    const arrow::Field& field = *columns.field(i);
    Status stored = CheckPlaces(*batch.columns[i], *field.type());
    if (stored.ok()) stored = CastToStore(batch.columns[i], field.type()).Value(&batch.columns[i]);
    if (!stored.ok()) return Prefix("column " + Quote(field.name()), stored);
  }
  return batch;
}

int CompressionLevel(Codec compression) {
  // Arrow's own default for gzip is 9: several times as slow, for about 1% less.
  return compression == Codec::GZIP ? 5 : arrow::util::kUseDefaultCompressionLevel;
}

Result<std::unique_ptr<arrow::util::Codec>> MakeCodec(Codec compression) {
  return arrow::util::Codec::Create(compression, CompressionLevel(compression));
}

}  // namespace tenon
