#include "runtime/transforms/fuzzy/fuzzy_lookup.h"

#include <arrow/type.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/keys/join_table.h"
#include "runtime/transforms/fuzzy/text_index.h"
#include "runtime/transforms/join/chunks.h"
#include "runtime/transforms/lookup/appender.h"
#include "runtime/transforms/lookup/lookup_inputs.h"
#include "runtime/values/columns.h"
#include "runtime/values/format.h"
#include "runtime/values/unicode.h"
#include "tenon/v1/joins.pb.h"

namespace tenon {
namespace {

using Options = v1::FuzzyLookup;

constexpr int kInput = 0;
constexpr int kLookup = 1;
constexpr uint32_t kMostDistance = 255;

struct FuzzyRule {
  /// By port.
  std::vector<KeySpec> keys;
  std::array<int, 2> columns{};

  Options::Method method = Options::METHOD_LEVENSHTEIN;
  double lowest_score = 0;
  Ignored ignored = 0;
  bool has_score = false;
  int input_width = 0;

  bool counts_edits() const { return method <= Options::METHOD_DAMERAU; }

  Result<Column> TextsOf(int port, const Batch& rows) const {
    ARROW_ASSIGN_OR_RAISE(Column texts, FormatColumn(rows.columns[columns[port]]));
    if (ignored != 0) {
      ARROW_ASSIGN_OR_RAISE(texts, Loosen(texts, ignored));
    }
    for (int64_t row = 0; method == Options::METHOD_JARO_WINKLER && row < rows.rows; ++row) {
      const std::string_view text = Values<std::string_view>(*texts)[row];
      if (text.size() > kMostCompared && CharactersOf(text).size() > kMostCompared) {
        return Status::Invalid(TooLongToCompare());
      }
    }
    return texts;
  }
};

/// The lookup's texts, in groups by key. A group is named by the position of its key's first row.
class FuzzyTable final : public Cache {
 public:
  FuzzyTable(const FuzzyRule& rule, JoinTable table) : rule_(rule), table_(std::move(table)) {}

  static Result<std::shared_ptr<const FuzzyTable>> Build(const FuzzyRule& rule,
                                                         std::vector<Batch> rows, int threads) {
    ARROW_ASSIGN_OR_RAISE(JoinTable keyed,
                          JoinTable::Build(std::move(rows), rule.keys[kLookup],
                                           JoinTable::Order::kFirstToLast, threads));
    auto table = std::make_shared<FuzzyTable>(rule, std::move(keyed));
    ARROW_RETURN_NOT_OK(table->IndexTexts());
    return table;
  }

  const RowStore& rows() const { return table_.rows(); }

  Result<std::vector<BestMatch>> Find(const Batch& input, TextIndex::Scratch& scratch,
                                      const Context& context) const {
    ARROW_ASSIGN_OR_RAISE(const Column column, rule_.TextsOf(kInput, input));
    ARROW_ASSIGN_OR_RAISE(const std::vector<RowId> firsts, FirstsOf(kInput, input));
    const Values<std::string_view> texts(*column);
    std::vector<BestMatch> found(input.rows, {rule_.lowest_score});
    for (int64_t row = 0; row < input.rows; ++row) {
      if (firsts[row] == kNoRow || column->IsNull(row)) continue;
      ARROW_RETURN_NOT_OK(context.CheckCancelled());
      const int64_t group = rows().Position(firsts[row]);
      index_->Search(texts[row], starts_[group], starts_[group + 1], scratch, found[row]);
    }
    return found;
  }

  int64_t index_bytes() const override {
    return table_.index_bytes() + 4 * std::ssize(starts_) + index_->bytes();
  }

 private:
  Result<std::vector<RowId>> FirstsOf(int port, const Batch& batch) const {
    ARROW_ASSIGN_OR_RAISE(const Keys keys, Keys::Encode(rule_.keys[port], batch));
    std::vector<RowId> firsts;
    table_.Find(keys, firsts);
    return firsts;
  }

  Status IndexTexts() {
    std::vector<Column> owners;
    std::vector<TextIndex::Entry> entries;
    for (const Batch& batch : rows().batches()) {
      ARROW_ASSIGN_OR_RAISE(Column column, rule_.TextsOf(kLookup, batch));
      ARROW_ASSIGN_OR_RAISE(const std::vector<RowId> firsts, FirstsOf(kLookup, batch));
      const Values<std::string_view> texts(*column);
      for (int64_t row = 0; row < batch.rows; ++row) {
        if (firsts[row] == kNoRow || column->IsNull(row)) continue;
        entries.push_back({texts[row], static_cast<uint32_t>(rows().Position(firsts[row])),
                           MakeRowId(owners.size(), row)});
      }
      owners.push_back(std::move(column));
    }
    const auto text_of = [](const TextIndex::Entry& entry) {
      return std::pair(entry.group, entry.text);
    };
    std::ranges::stable_sort(entries, {}, text_of);
    entries.erase(std::ranges::unique(entries, {}, text_of).begin(), entries.end());
    starts_.resize(rows().rows() + 1);
    for (const TextIndex::Entry& entry : entries) ++starts_[entry.group + 1];
    for (size_t i = 1; i < starts_.size(); ++i) starts_[i] += starts_[i - 1];
    index_ = rule_.counts_edits() ? IndexForEdits(entries, rule_.method == Options::METHOD_DAMERAU)
             : rule_.method == Options::METHOD_TRIGRAM ? IndexForTrigrams(entries)
                                                       : IndexForJaroWinkler(entries);
    return Status::OK();
  }

  const FuzzyRule& rule_;
  const JoinTable table_;
  std::unique_ptr<const TextIndex> index_;

  /// By group: its first entry.
  std::vector<uint32_t> starts_;
};

class FuzzyLookup final : public Operator {
 public:
  FuzzyLookup(Traits traits, FuzzyRule rule, Appender appender, int lookup_width)
      : Operator(std::move(traits)),
        rule_(std::move(rule)),
        appender_(std::move(appender)),
        lookup_width_(lookup_width) {}

  std::vector<ColumnSet> Prune(const Demand& demand) override {
    ColumnSet input(rule_.input_width);
    ColumnSet lookup(lookup_width_);
    appender_.Prune(demand, input, lookup);
    MarkKeys(rule_.keys[kLookup], lookup);
    lookup[rule_.columns[kLookup]] = true;
    return {input, lookup};
  }

  Result<std::shared_ptr<const Cache>> Index(int /*port*/, std::vector<Batch> rows, int threads,
                                             Context& /*context*/) const override {
    return FuzzyTable::Build(rule_, std::move(rows), threads);
  }

  Result<std::unique_ptr<Transform>> Start(const Step& step, Context& context) const override {
    return std::make_unique<Seeker>(
        *this, std::static_pointer_cast<const FuzzyTable>(step.caches[kLookup]), context);
  }

  /// Finds each input row's best match chunk by chunk, then goes through the chunks again for the
  /// matches' fields.
  Status RunOversized(const Step& /*step*/, std::span<const SpilledRows> ports, Context& context,
                      Output& out) const override {
    Reservation memory(context.memory());
    memory.Resize(ports[kInput].rows() * static_cast<int64_t>(sizeof(Winner)));
    std::vector<Winner> winners(ports[kInput].rows());
    int64_t before = 0;
    ARROW_RETURN_NOT_OK(ForEachChunk(
        ports[kLookup], TextIndex::kBytesPerRow, context, [&](std::vector<Batch> chunk, bool) {
          ARROW_ASSIGN_OR_RAISE(const auto table, FuzzyTable::Build(rule_, std::move(chunk), 1));
          ARROW_RETURN_NOT_OK(Improve(ports[kInput], *table, before, winners, context));
          before += table->rows().rows();
          return Status::OK();
        }));
    before = 0;
    return ForEachChunk(ports[kLookup], 0, context, [&](std::vector<Batch> chunk, bool last) {
      const RowStore rows(std::move(chunk));
      const int64_t first = std::exchange(before, before + rows.rows());
      auto next = winners.cbegin();
      return ports[kInput].ForEach([&](const Batch& batch) -> Status {
        std::vector<uint32_t> due;
        std::vector<BestMatch> found;
        for (uint32_t row = 0; row < batch.rows; ++row, ++next) {
          const bool here = next->position >= first && next->position < before;
          if (!here && (!last || next->position >= 0)) continue;
          due.push_back(row);
          found.push_back({next->score, here ? rows.At(next->position - first) : kNoRow});
        }
        ARROW_ASSIGN_OR_RAISE(Batch taken, Take(batch, due));
        return due.empty() ? Status::OK() : Emit(std::move(taken), rows, found, context, out);
      });
    });
  }

 private:
  struct Winner {
    double score = 0;
    int64_t position = -1;
  };

  class Seeker final : public Transform {
   public:
    Seeker(const FuzzyLookup& lookup, std::shared_ptr<const FuzzyTable> table, Context& context)
        : lookup_(lookup), table_(std::move(table)), context_(context) {}

    Status Push(Batch batch, Output& out) override {
      ARROW_ASSIGN_OR_RAISE(const auto found, table_->Find(batch, scratch_, context_));
      return lookup_.Emit(std::move(batch), table_->rows(), found, context_, out);
    }

   private:
    const FuzzyLookup& lookup_;
    const std::shared_ptr<const FuzzyTable> table_;
    Context& context_;
    TextIndex::Scratch scratch_;
  };

  static Status Improve(const SpilledRows& input, const FuzzyTable& table, int64_t before,
                        std::vector<Winner>& winners, const Context& context) {
    TextIndex::Scratch scratch;
    auto winner = winners.begin();
    return input.ForEach([&](const Batch& batch) -> Status {
      ARROW_ASSIGN_OR_RAISE(const auto found, table.Find(batch, scratch, context));
      for (const auto& [score, row] : found) {
        if (row != kNoRow && (winner->position < 0 || score > winner->score)) {
          *winner = {score, before + table.rows().Position(row)};
        }
        ++winner;
      }
      return Status::OK();
    });
  }

  Result<Column> Scores(std::span<const BestMatch> found) const {
    Validity validity(std::ssize(found));
    for (int64_t row = 0; row < std::ssize(found); ++row) {
      if (found[row].row == kNoRow) validity.SetNull(row);
    }
    if (rule_.counts_edits()) {
      return MakeColumn<int64_t>(arrow::int64(), std::move(validity), [&](int64_t row) {
        return static_cast<int64_t>(-found[row].score);
      });
    }
    return MakeColumn<double>(arrow::float64(), std::move(validity),
                              [&](int64_t row) { return found[row].score; });
  }

  Status Emit(Batch batch, const RowStore& rows, std::span<const BestMatch> found, Context& context,
              Output& out) const {
    std::vector<RowId> ids(found.size());
    std::ranges::transform(found, ids.begin(), &BestMatch::row);
    if (!rule_.has_score) return appender_.Emit(batch, rows, ids, context, out);

    // The appender keeps what follows the input's own columns last, in rejected rows too.
    struct Unscored final : Output {
      Unscored(Output& given, int column) : out(given), score(column) {}
      Status Emit(int port, Batch rows) override {
        if (port == kRejectedPort) rows.columns.erase(rows.columns.begin() + score);
        return out.Emit(port, std::move(rows));
      }
      Output& out;
      int score;
    } unscored(out, rule_.input_width);
    ARROW_ASSIGN_OR_RAISE(Column scores, Scores(found));
    batch.columns.insert(batch.columns.begin() + rule_.input_width, std::move(scores));
    return appender_.Emit(batch, rows, ids, context, unscored);
  }

  const FuzzyRule rule_;
  Appender appender_;
  const int lookup_width_;
};

Result<double> LowestScore(const Options& options, const FuzzyRule& rule) {
  if (rule.counts_edits()) {
    if (options.has_min_score() || !options.has_max_distance()) {
      return Status::Invalid(
          "levenshtein and damerau count edits; give 'max_distance', such as 2, ",
          "and no 'min_score'");
    }
    if (options.max_distance() <= kMostDistance)
      return -static_cast<double>(options.max_distance());
    return Status::Invalid("'max_distance' is over the limit of ", kMostDistance, "; lower it");
  }
  if (options.has_max_distance() || !options.has_min_score()) {
    return Status::Invalid("jaro_winkler and trigram give a score; give 'min_score', such as 0.9, ",
                           "and no 'max_distance'");
  }
  if (options.min_score() > 0 && options.min_score() <= 1) return options.min_score();
  return Status::Invalid("'min_score' must be above 0 and at most 1");
}

}  // namespace

Result<OperatorPtr> BindFuzzyLookup(const Options& options, Binding& binding) {
  ARROW_ASSIGN_OR_RAISE(const LookupInputs inputs, BindLookupInputs(options, binding));
  const std::vector<KeySide>& sides = inputs.sides;
  const SchemaPtr& input = sides[kInput].schema;
  const SchemaPtr& lookup = sides[kLookup].schema;
  if (options.column().empty()) {
    return Status::Invalid("'column' is missing; name the input's text to look for");
  }
  FuzzyRule rule{.method = options.method(),
                 .ignored = IgnoredOf(options.ignore()),
                 .has_score = !options.score().empty(),
                 .input_width = input->num_fields()};
  ARROW_ASSIGN_OR_RAISE(rule.lowest_score, LowestScore(options, rule));
  ARROW_RETURN_NOT_OK(
      Prefix("'column'", FindColumn(*input, options.column()).Value(&rule.columns[kInput])));
  const bool own = !options.lookup_column().empty();
  ARROW_RETURN_NOT_OK(Prefix(
      own ? "'lookup_column'" : "'column' in the lookup (use 'lookup_column' if its name differs)",
      FindColumn(*lookup, own ? options.lookup_column() : options.column())
          .Value(&rule.columns[kLookup])));
  ARROW_ASSIGN_OR_RAISE(BoundKeys keys, BindKeys(sides, /*nulls_equal=*/false, rule.ignored));
  for (std::string& warning : keys.warnings) binding.Warn(std::move(warning));
  rule.keys = std::move(keys.sides);

  KeySpec shown = rule.keys[kInput];
  shown.push_back({rule.columns[kInput]});
  ARROW_ASSIGN_OR_RAISE(
      Appender appender,
      Appender::Bind(input, shown, *lookup, sides[kLookup].columns,
                     {options.fields().begin(), options.fields().end()}, options.on_miss()));
  appender.set_matched_key({});
  arrow::FieldVector fields = appender.output()->fields();
  if (rule.has_score) {
    AppendField(fields, options.score(), rule.counts_edits() ? arrow::int64() : arrow::float64());
  }
  Traits traits{.shape = Shape::kByKey,
                .output = arrow::schema(std::move(fields)),
                .rejected = input,
                .uses_order = true,
                .ports = {{rule.keys[kInput], true, Spread::kFreely}, {rule.keys[kLookup]}},
                .costly = true,
                .extra_index_bytes = TextIndex::kBytesPerRow,
                .drops = appender.drops()};
  traits.latitude = appender.latitude();
  traits.latitude.outer.reset();
  for (auto& passage : traits.latitude.passages)
    passage.columns.resize(traits.output->num_fields(), -1);
  return std::make_unique<FuzzyLookup>(std::move(traits), std::move(rule), std::move(appender),
                                       lookup->num_fields());
}

}  // namespace tenon
