#include "runtime/connectors/files/text/text_file.h"

#include <arrow/io/interfaces.h>

#include <algorithm>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/base/parallel.h"
#include "runtime/connectors/files/table_format.h"
#include "runtime/connectors/files/text/csv_layout.h"
#include "runtime/connectors/files/text/csv_records.h"
#include "runtime/connectors/files/text/encoding.h"
#include "runtime/connectors/files/text/footer.h"
#include "runtime/connectors/files/text/json_records.h"
#include "runtime/connectors/files/workbook/sheet.h"
#include "runtime/values/text.h"
#include "tenon/v1/files.pb.h"

namespace tenon {
namespace {

constexpr size_t kHeadBytes = 64 << 10;

/// The head grows until it has so many lines.
constexpr int64_t kHeadLines = 8;

/// How far a guess at a record's start looks for a telling quote.
constexpr size_t kGuessBytes = 64 << 10;

/// Each request to an object store has a cost, whatever its size.
constexpr size_t kRemoteReadBytes = 4 << 20;

/// For estimates: about how much text a byte of a compressed file holds.
constexpr double kUsualCompression = 4;

bool IsSheet(const v1::PinnedFile& file) { return file.format() == v1::FILE_FORMAT_XLSX; }

bool IsCsv(const v1::PinnedFile& file) {
  return file.format() == v1::FILE_FORMAT_CSV || file.format() == v1::FILE_FORMAT_TSV ||
         IsSheet(file);
}

/// Whether offsets in its text are offsets in the file.
bool IsStoredAsRead(const v1::PinnedFile& file) {
  return !file.compressed() && file.encoding().empty() && !IsSheet(file);
}

/// Whether, besides, a line may start a record.
bool IsSplittable(const v1::PinnedFile& file) {
  return IsStoredAsRead(file) && file.format() != v1::FILE_FORMAT_JSON;
}

Result<std::string> ReadUpTo(const ByteSource& source, size_t size) {
  std::string text(size, '\0');
  ARROW_ASSIGN_OR_RAISE(size, ReadFully(source, text.data(), size));
  text.resize(size);
  return text;
}

/// Reads in ever larger requests, so that a sample stays cheap and a scan is fast.
ByteSource ReadAhead(ByteSource source) {
  return [source = std::move(source), held = std::string(), used = size_t{0}](
             char* out, size_t size) mutable -> Result<size_t> {
    if (used == held.size()) {
      const size_t request = std::max(size, std::min(4 * held.size(), kRemoteReadBytes));
      ARROW_ASSIGN_OR_RAISE(held, ReadUpTo(source, request));
      used = 0;
    }
    size = held.copy(out, size, used);
    used += size;
    return size;
  };
}

ByteSource FirstBytes(ByteSource source, int64_t count) {
  return [source = std::move(source), count](char* out, size_t size) mutable -> Result<size_t> {
    if (count <= 0) return 0;
    ARROW_ASSIGN_OR_RAISE(size, source(out, std::min<int64_t>(size, count)));
    count -= static_cast<int64_t>(size);
    return size;
  };
}

/// A pinned file, opened once for all that is read of it.
class TextBytes {
 public:
  /// Later changes to `file` count.
  static Result<TextBytes> Open(const FileSystem& files, const v1::PinnedFile& file,
                                const Context& context) {
    ARROW_ASSIGN_OR_RAISE(OpenFile opened, files.Open(file.path()));
    TextBytes bytes(files, file, std::move(opened), context);
    if (IsSheet(file)) {
      ARROW_ASSIGN_OR_RAISE(bytes.workbook_, Workbook::Open(bytes.opened_, context));
    }
    return bytes;
  }

  const Workbook& workbook() const { return *workbook_; }

  /// The file's content, not yet decoded.
  Result<ByteSource> Raw() const {
    if (workbook_) return SpellSheet(workbook_, file_.sheet(), context_);
    if (!file_.compressed()) return Stored(0, kNoEnd);
    ARROW_ASSIGN_OR_RAISE(auto stream, files_.OpenStream(file_.path()));
    return ByteSource([stream](char* out, size_t size) -> Result<size_t> {
      ARROW_ASSIGN_OR_RAISE(const int64_t count, stream->Read(size, out));
      return count;
    });
  }

  /// The text from `begin` up to any footer. `end` counts only if it is stored as it is read.
  Result<ByteSource> Text(int64_t begin, int64_t end = kNoEnd) const {
    const int64_t footer = file_.has_footer() ? file_.footer() : kNoEnd;
    if (IsStoredAsRead(file_)) return Stored(begin, std::min(end, footer));
    ARROW_ASSIGN_OR_RAISE(ByteSource source, Raw());
    ARROW_ASSIGN_OR_RAISE(source, Decode(std::move(source), file_.encoding()));
    ARROW_RETURN_NOT_OK(ReadUpTo(source, begin));
    return FirstBytes(std::move(source), footer - begin);
  }

  Result<std::unique_ptr<RecordReader>> Records(Position start, int64_t end, int64_t stop,
                                                std::vector<std::string> names = {}) const {
    ARROW_ASSIGN_OR_RAISE(ByteSource source, Text(start.offset, end));
    RecordInput input{std::move(source), start, stop};
    if (IsCsv(file_)) {
      names.assign(file_.names().begin(), file_.names().end());
      return std::make_unique<CsvRecords>(std::move(input), file_.dialect(), std::move(names));
    }
    const bool lines = file_.format() == v1::FILE_FORMAT_JSONL;
    return ReadJsonRecords(std::move(input), lines ? JsonLayout::kLines : JsonLayout::kFree,
                           std::move(names));
  }

  /// Guesses where the first record at or after `offset`, which is not 0, starts. The guess is
  /// always the start of a line, or the file's end.
  Result<int64_t> GuessRecordStart(int64_t offset) const {
    const v1::CsvDialect& dialect = file_.dialect();
    const bool quotes = !dialect.quote().empty();
    const char quote = dialect.quote()[0];
    const char delimiter = dialect.delimiter()[0];
    const ByteSource source = Stored(--offset, kNoEnd);
    ARROW_ASSIGN_OR_RAISE(std::string text, ReadUpTo(source, kGuessBytes));
    bool quoted = quotes && SeemsQuoted(text, delimiter, quote);
    bool may_open = true;
    bool after_return = false;
    while (!text.empty()) {
      for (const char c : text) {
        if (after_return) return c == '\n' ? offset + 1 : offset;
        ++offset;
        if (!quoted && c == '\n') return offset;
        after_return = !quoted && c == '\r';
        if (quotes && c == quote && (quoted || may_open)) {
          quoted = !quoted;
          may_open = true;
        } else {
          may_open = c == delimiter || (may_open && c == ' ' && dialect.spaced());
        }
      }
      ARROW_ASSIGN_OR_RAISE(text, ReadUpTo(source, kGuessBytes));
    }
    return offset;
  }

 private:
  TextBytes(const FileSystem& files, const v1::PinnedFile& file, OpenFile opened,
            const Context& context)
      : files_(files), file_(file), opened_(std::move(opened)), context_(context) {}

  ByteSource Stored(int64_t begin, int64_t end) const {
    ByteSource source = [opened = opened_, begin, end = std::min(end, file_.size())](
                            char* out, size_t size) mutable -> Result<size_t> {
      if (begin >= end) return 0;
      ARROW_ASSIGN_OR_RAISE(const int64_t count,
                            opened->ReadAt(begin, std::min<int64_t>(size, end - begin), out));
      begin += count;
      return count;
    };
    return IsRemote(file_.path()) ? ReadAhead(std::move(source)) : source;
  }

  const FileSystem& files_;
  const v1::PinnedFile& file_;
  OpenFile opened_;
  const Context& context_;
  std::shared_ptr<const Workbook> workbook_;
};

Status RefuseOtherFormat(std::string_view head) {
  using namespace std::string_view_literals;
  constexpr std::pair<std::string_view, const char*> kFormats[] = {
      {"PK\3\4", "a zip archive or Excel workbook; unpack it, or set 'format: xlsx'"},
      {"\xD0\xCF\x11\xE0", "an Excel workbook in the old format; save it as .xlsx or CSV"},
      {"PAR1\x15", "Parquet; set 'format: parquet'"},
      {"ARROW1\0"sv, "Arrow; set 'format: arrow'"},
      {"SQLite format 3\0"sv, "an SQLite database; use read_sql"}};
  for (const auto& [magic, advice] : kFormats) {
    if (head.starts_with(magic)) return Status::Invalid("it is ", advice);
  }
  const bool binary = head.find('\0') < head.find_first_of("\r\n") && !MarkedEncoding(head);
  return binary ? Status::Invalid("its first line has a NUL byte; check 'format' and 'encoding'")
                : Status::OK();
}

/// Names a byte-order mark, and line ends other than LF.
std::string DescribeMarks(const TextHead& head) {
  std::string mark = head.start.offset > 0 ? " with a byte-order mark" : "";
  const std::string_view end =
      head.text.substr(std::min(head.text.find_first_of("\r\n"), head.text.size()));
  if (!end.starts_with('\r')) return mark;
  return mark + (end.starts_with("\r\n") ? ", CRLF" : ", CR") + " line ends";
}

class Inspector {
 public:
  Inspector(TextFile& file, const TextBytes& bytes, const TextRequest& request,
            const Context& context)
      : file_(file), pinned_(file.pinned), bytes_(bytes), request_(request), context_(context) {}

  Status Run() {
    ARROW_ASSIGN_OR_RAISE(const bool settled, IsSheet(pinned_) ? FindSheet() : DetectEncoding());
    ARROW_RETURN_NOT_OK(Read());
    if (!settled && file_.tally.exhausted && file_.tally.rejected_rows > 0) {
      ARROW_RETURN_NOT_OK(DetectLateEncoding());
      if (!pinned_.encoding().empty()) ARROW_RETURN_NOT_OK(Read());
    }
    if (pinned_.encoding() == kLegacyEncoding && options_.encoding().empty()) {
      file_.warnings.emplace_back(
          "it is not UTF-8, and is read as Windows-1252; set 'encoding' to say what it is");
    }
    file_.warnings.insert(file_.warnings.begin(), of_sheet_.begin(), of_sheet_.end());
    ARROW_RETURN_NOT_OK(WarnOfFooter());
    file_.note = DescribeFormat();
    if (start_.line > 2) file_.note += ", rows from line " + std::to_string(start_.line);
    DropNameless();
    Cut();
    return Status::OK();
  }

 private:
  std::string DescribeFormat() const {
    if (IsSheet(pinned_)) {
      return "workbook, sheet " + Quote(pinned_.sheet().name()) + " from column " +
             ColumnLetters(pinned_.sheet().first_column()) +
             (bytes_.workbook().from_1904 ? ", dates counted from 1904" : "");
    }
    const std::string format = IsCsv(pinned_) ? "CSV, " + DescribeDialect(pinned_.dialect())
                               : pinned_.format() == v1::FILE_FORMAT_JSON ? "JSON"
                                                                          : "JSON Lines";
    return format + ", " + (pinned_.encoding().empty() ? "UTF-8" : pinned_.encoding()) + marks_;
  }

  Result<bool> FindSheet() {
    ARROW_ASSIGN_OR_RAISE(*pinned_.mutable_sheet(),
                          MeasureSheet(bytes_.workbook(), options_, context_, of_sheet_));
    options_ = SheetCsvOptions(options_, pinned_.sheet());
    return true;
  }

  /// Gives false if the head is ASCII, which says nothing of the rest.
  Result<bool> DetectEncoding() {
    ARROW_ASSIGN_OR_RAISE(const ByteSource source, bytes_.Raw());
    ARROW_ASSIGN_OR_RAISE(const std::string head, ReadUpTo(source, 2 * kHeadBytes));
    if (!options_.encoding().empty()) {
      ARROW_ASSIGN_OR_RAISE(*pinned_.mutable_encoding(), NamedEncoding(options_.encoding(), head));
      return true;
    }
    ARROW_RETURN_NOT_OK(RefuseOtherFormat(head));
    std::optional<std::string> encoding = MarkedEncoding(head);
    if (!encoding) {
      ARROW_ASSIGN_OR_RAISE(encoding, GuessEncoding(BytesOf(head), kHeadBytes));
    }
    pinned_.set_encoding(encoding.value_or(""));
    return encoding.has_value();
  }

  Status DetectLateEncoding() {
    ARROW_ASSIGN_OR_RAISE(const ByteSource source, bytes_.Raw());
    ARROW_ASSIGN_OR_RAISE(const std::optional<std::string> encoding, GuessEncoding(source, kNoEnd));
    pinned_.set_encoding(encoding.value_or(""));
    return Status::OK();
  }

  Status Read() {
    pinned_.clear_footer();
    ARROW_RETURN_NOT_OK(DetectLayout());
    if (options_.skip_footer() > 0 && !pinned_.names().empty()) {
      ARROW_ASSIGN_OR_RAISE(const auto footer, LastRows(options_.skip_footer()));
      pinned_.set_footer(footer.empty() ? start_.offset : footer.front().offset);
      // The footer may have swayed what was detected.
      ARROW_RETURN_NOT_OK(DetectLayout());
    }
    if (IsCsv(pinned_) && pinned_.names().empty()) {
      file_.tally.exhausted = true;
      return Status::OK();
    }
    const bool survey = request_.sample_bytes == kNoEnd;
    if (survey && IsSplittable(pinned_) && request_.threads > 1) return SurveyInChunks();
    return TallyFrom(start_, survey ? kNoEnd : start_.offset + request_.sample_bytes)
        .Value(&file_.tally);
  }

  Status DetectLayout() {
    ARROW_ASSIGN_OR_RAISE(const ByteSource source, bytes_.Text(0));
    std::string text;
    TextHead head;
    do {
      const size_t size = std::max(text.size(), kHeadBytes);
      ARROW_ASSIGN_OR_RAISE(const std::string more, ReadUpTo(source, size));
      text += more;
      head.whole = more.size() < size;
    } while (IsCsv(pinned_) && !head.whole && text.size() < RecordReader::kMaxRecordBytes &&
             CountLineEnds(text) < options_.skip_rows() + kHeadLines);
    head.start.offset = text.starts_with(kUtf8Mark) ? kUtf8Mark.size() : 0;
    head.text = std::string_view(text).substr(head.start.offset);
    start_ = head.start;
    marks_ = DescribeMarks(head);
    if (!IsCsv(pinned_)) {
      const std::string_view first = TrimBlanks(head.text);
      if (first.starts_with('[') || first.starts_with("{\n") || first.starts_with("{\r")) {
        pinned_.set_format(v1::FILE_FORMAT_JSON);
      }
      return Status::OK();
    }
    ARROW_ASSIGN_OR_RAISE(CsvLayout layout,
                          DetectCsvLayout(head, options_, request_.declared, pinned_.format()));
    *pinned_.mutable_dialect() = layout.dialect;
    pinned_.mutable_names()->Assign(layout.names.begin(), layout.names.end());
    start_ = layout.start;
    nameless_ = std::move(layout.nameless);
    file_.warnings = std::move(layout.warnings);
    return Status::OK();
  }

  Result<std::deque<LastLine>> LastRows(size_t count) const {
    constexpr int64_t kTailBytes = 8 << 10;
    const char delimiter = pinned_.dialect().delimiter()[0];
    const int64_t tail = pinned_.size() - kTailBytes;
    if (IsStoredAsRead(pinned_) && tail > start_.offset) {
      ARROW_ASSIGN_OR_RAISE(const ByteSource source, bytes_.Text(tail));
      // The first line that it sees may have started earlier.
      ARROW_ASSIGN_OR_RAISE(auto lines, LastLines(source, tail, delimiter, count + 1));
      if (lines.size() > count) {
        lines.pop_front();
        return lines;
      }
    }
    ARROW_ASSIGN_OR_RAISE(const ByteSource source, bytes_.Text(start_.offset));
    return LastLines(source, start_.offset, delimiter, count);
  }

  Status WarnOfFooter() {
    const bool within_reach = IsStoredAsRead(pinned_) || file_.tally.exhausted;
    if (pinned_.names().empty() || options_.has_skip_footer() || options_.ragged() || !within_reach)
      return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const auto last, LastRows(1));
    if (last.empty() || !SeemsFooter(last[0].text, pinned_.dialect().delimiter()[0],
                                     pinned_.names_size() - nameless_.size())) {
      return Status::OK();
    }
    file_.warnings.push_back("its last line, " + Quote(EscapeInvalidUtf8(last[0].text)) +
                             ", may be a footer; set 'skip_footer' to 1 if so, and else to 0");
    return Status::OK();
  }

  Result<Tally> TallyFrom(Position start, int64_t stop) const {
    ARROW_ASSIGN_OR_RAISE(const auto records, bytes_.Records(start, kNoEnd, stop));
    return TallyRecords(*records, request_.declared, request_.piece_bytes, context_);
  }

  /// Reads chunks at once from guessed starts, then reads again each whose guess was wrong.
  Status SurveyInChunks() {
    struct Chunk {
      int64_t guess = -1;
      Result<Tally> tally;
    };
    const int64_t size = pinned_.size() - start_.offset;
    const int64_t step = std::max(request_.piece_bytes, size / (8 * request_.threads) + 1);
    std::vector<Chunk> chunks(size / step + 1);
    auto edge = [&](size_t i) {
      return i < chunks.size() ? start_.offset + static_cast<int64_t>(i) * step : kNoEnd;
    };
    ARROW_RETURN_NOT_OK(ParallelFor(std::ssize(chunks), request_.threads, [&](int i) -> Status {
      ARROW_ASSIGN_OR_RAISE(chunks[i].guess, i == 0 ? edge(0) : bytes_.GuessRecordStart(edge(i)));
      chunks[i].tally = TallyFrom({chunks[i].guess, 0}, edge(i + 1));
      return Status::OK();
    }));
    Tally& all = file_.tally = Tally{.end = start_};
    for (size_t i = 0; i < chunks.size(); ++i) {
      if (chunks[i].guess == all.end.offset && chunks[i].tally.ok()) {
        all.Append(*chunks[i].tally, all.end.line);
      } else {
        ARROW_ASSIGN_OR_RAISE(const Tally again, TallyFrom(all.end, edge(i + 1)));
        all.Append(again);
      }
    }
    return Status::OK();
  }

  void DropNameless() {
    Tally& tally = file_.tally;
    std::vector<std::string> unnamed;
    for (size_t i = tally.names.size(); i-- > 0 && !nameless_.empty();) {
      if (tally.names[i] != nameless_.back()) continue;
      nameless_.pop_back();
      if (!tally.guesses[i].empty()) {
        unnamed.insert(unnamed.begin(), tally.names[i]);
        continue;
      }
      tally.names.erase(tally.names.begin() + i);
      tally.guesses.erase(tally.guesses.begin() + i);
    }
    if (unnamed.empty()) return;
    file_.warnings.push_back("the header has no name for " + QuoteAll(unnamed) +
                             "; if the names are on a later line, set 'skip_rows'");
  }

  void Cut() {
    const Tally& tally = file_.tally;
    const double expansion = pinned_.compressed() ? kUsualCompression : 1;
    const double share = static_cast<double>(tally.end.offset) / pinned_.size() / expansion;
    file_.estimated_rows = tally.exhausted || share >= 1 ? tally.rows : tally.rows / share;
    if (tally.exhausted && tally.rows + tally.rejected_rows == 0) return;
    if (!IsSplittable(pinned_)) {
      AddPiece(start_, kNoEnd).set_bytes(pinned_.size() * expansion);
    } else if (tally.exhausted) {
      for (size_t i = 0; i < tally.cuts.size(); ++i) {
        const int64_t end = i + 1 < tally.cuts.size() ? tally.cuts[i + 1].offset : pinned_.size();
        if (end > tally.cuts[i].offset) AddPiece(tally.cuts[i], end);
      }
    } else {
      const int64_t size = pinned_.size() - start_.offset;
      const int64_t step = size / (size / request_.piece_bytes + 1) + 1;
      for (Position at = start_; at.offset < pinned_.size(); at = {at.offset + step, 0}) {
        const int64_t end = std::min(at.offset + step, pinned_.size());
        AddPiece(at, end).set_end_is_rough(end < pinned_.size());
      }
    }
  }

  v1::FilePiece& AddPiece(Position start, int64_t end) {
    v1::FilePiece& piece = file_.pieces.emplace_back();
    piece.set_begin(start.offset);
    piece.set_line(start.line);
    piece.set_end(end);
    piece.set_bytes(end - start.offset);
    return piece;
  }

  TextFile& file_;
  v1::PinnedFile& pinned_;
  const TextBytes& bytes_;
  const TextRequest& request_;
  const Context& context_;
  v1::ReadFile options_ = request_.options;
  Position start_;
  std::string marks_;
  std::vector<std::string> nameless_;
  std::vector<std::string> of_sheet_;
};

}  // namespace

Result<TextFile> InspectText(const FileSystem& files, v1::PinnedFile pinned,
                             const TextRequest& request, const Context& context) {
  TextFile file{std::move(pinned)};
  ARROW_ASSIGN_OR_RAISE(const Compression compression, files.DetectCompression(file.pinned.path()));
  file.pinned.set_compressed(compression != Compression::kNone);
  ARROW_ASSIGN_OR_RAISE(const TextBytes bytes, TextBytes::Open(files, file.pinned, context));
  ARROW_RETURN_NOT_OK(Inspector(file, bytes, request, context).Run());
  return file;
}

Result<std::unique_ptr<RecordReader>> OpenTextPiece(const FileSystem& files,
                                                    const v1::FilePiece& piece,
                                                    std::vector<std::string> names,
                                                    const Context& context) {
  ARROW_ASSIGN_OR_RAISE(const TextBytes bytes, TextBytes::Open(files, piece.file(), context));
  Position start{piece.begin(), piece.line()};
  int64_t end = piece.end();
  if (piece.line() == 0) {
    ARROW_ASSIGN_OR_RAISE(start.offset, bytes.GuessRecordStart(start.offset));
  }
  if (piece.end_is_rough()) {
    ARROW_ASSIGN_OR_RAISE(end, bytes.GuessRecordStart(end));
  }
  if (end < start.offset) return NeedsSurvey("its parts disagree on where a record starts");
  return bytes.Records(start, end, kNoEnd, std::move(names));
}

}  // namespace tenon
