#include "runtime/plan/catalogue.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/connectors/changes/read_changes.h"
#include "runtime/connectors/files/read_file.h"
#include "runtime/connectors/files/write/shared_paths.h"
#include "runtime/connectors/files/write/write_file.h"
#include "runtime/connectors/http/read_http.h"
#include "runtime/connectors/kafka/write_kafka.h"
#include "runtime/connectors/sql/execute_sql.h"
#include "runtime/connectors/sql/read_sql.h"
#include "runtime/connectors/sql/transaction.h"
#include "runtime/connectors/sql/write_sql.h"
#include "runtime/transforms/aggregate/aggregate.h"
#include "runtime/transforms/aggregate/deduplicate.h"
#include "runtime/transforms/aggregate/group_adjacent.h"
#include "runtime/transforms/aggregate/window.h"
#include "runtime/transforms/database/database_join.h"
#include "runtime/transforms/database/database_lookup.h"
#include "runtime/transforms/dimension/dimension_lookup.h"
#include "runtime/transforms/extract/extract.h"
#include "runtime/transforms/fuzzy/fuzzy_lookup.h"
#include "runtime/transforms/join/change_join.h"
#include "runtime/transforms/join/cross_join.h"
#include "runtime/transforms/join/diff.h"
#include "runtime/transforms/join/join.h"
#include "runtime/transforms/join/multiway_join.h"
#include "runtime/transforms/lookup/stream_lookup.h"
#include "runtime/transforms/script/script.h"
#include "runtime/transforms/sort/sort.h"
#include "runtime/transforms/steps/counting.h"
#include "runtime/transforms/steps/reshape.h"
#include "runtime/transforms/steps/steps.h"
#include "runtime/transforms/xml/to_xml.h"
#include "runtime/transforms/xml/xml_join.h"
#include "tenon/v1/discovery.pb.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon {
namespace {

using Spec = v1::Transform;
using Staged = std::span<const std::string>;

using Changes = TypeTraits::Changes;
using Commit = TypeTraits::Commit;

/// What a type of transform offers; binding.h has the first three. Only `bind` is required.
template <class Options, template <class> class Function = std::add_pointer_t>
struct Entry {
  Function<Result<OperatorPtr>(const Options&, Binding&)> bind;
  Function<Result<v1::Discovery>(const Options&, bool survey, Context&)> discover{};
  Function<Status(const Options&, bool publish, Staged, Context&)> settle{};
  TypeTraits traits;

  /// Clears the options that a stream may change and still go on from its checkpoint.
  Function<void(Options&)> strip{};

  /// For a source of changes.
  Function<LogTraits(const Options&)> describe_log{};
  Function<Status(const Options&, const std::string& owner, Context&,
                  std::vector<std::string>& dropped)>
      reset_log{};
};

using Type = Entry<Spec, std::function>;

template <class Options>
const Options& OptionsOf(const Spec& spec) {
  const auto* field = Spec::descriptor()->FindFieldByNumber(spec.type_case());
  return static_cast<const Options&>(Spec::GetReflection()->GetMessage(spec, field));
}

template <class Options>
Options& OptionsOf(Spec& spec) {
  return const_cast<Options&>(OptionsOf<Options>(std::as_const(spec)));
}

template <class Options, class Outer, class R, class Inner, class... Args>
std::function<R(Outer&, Args...)> OnSpec(R (*call)(Inner&, Args...)) {
  if (call == nullptr) return nullptr;
  return [call](Outer& spec, Args... args) { return call(OptionsOf<Options>(spec), args...); };
}

template <class Options>
Type Of(const Entry<Options>& entry) {
  return {
      OnSpec<Options, const Spec>(entry.bind),     OnSpec<Options, const Spec>(entry.discover),
      OnSpec<Options, const Spec>(entry.settle),   entry.traits,
      OnSpec<Options, Spec>(entry.strip),          OnSpec<Options, const Spec>(entry.describe_log),
      OnSpec<Options, const Spec>(entry.reset_log)};
}

constexpr TypeTraits kOnChanges{.changes = Changes::kAsRows};
constexpr TypeTraits kCarries{.carries_rows = true};
constexpr TypeTraits kJoins{.joins = true, .carries_rows = true};
constexpr TypeTraits kLooksUp{.changes = Changes::kAsRows, .joins = true, .carries_rows = true};
constexpr TypeTraits kJoinsLive{.changes = Changes::kUnfolded, .joins = true, .carries_rows = true};
constexpr TypeTraits kJoinsChanges{.changes = Changes::kAsRows, .joins = true};

const std::map<Spec::TypeCase, Type>& Types() {
  constexpr auto kStripCache = [](auto& options) { options.clear_cache(); };
  static const std::map<Spec::TypeCase, Type> types = {
      {Spec::kReadFile, Of<v1::ReadFile>({BindReadFile, DiscoverReadFile})},
      {Spec::kReadHttp, Of<v1::ReadHttp>({BindReadHttp, DiscoverReadHttp})},
      {Spec::kReadSql,
       Of<v1::ReadSql>(
           {BindReadSql, DiscoverReadSql, SettleReadSql, {.commit = Commit::kWatermark}})},
      {Spec::kRows, Of<v1::Rows>({BindRows, DiscoverRows})},
      {Spec::kGenerate, Of<v1::Generate>({BindGenerate, DiscoverGenerate})},
      {Spec::kReadChanges, Of<v1::ReadChanges>({.bind = BindReadChanges,
                                                .discover = DiscoverReadChanges,
                                                .strip = StripReadChanges,
                                                .describe_log = DescribeLog,
                                                .reset_log = ResetLog})},

      {Spec::kSelect,
       Of<v1::Select>(
           {.bind = BindSelect, .traits = {.changes = Changes::kAsRows, .carries_rows = true}})},
      {Spec::kCompute, Of<v1::Compute>({.bind = BindCompute, .traits = kOnChanges})},
      {Spec::kFilter,
       Of<v1::Filter>(
           {.bind = BindFilter, .traits = {.changes = Changes::kAsRows, .keeps_columns = true}})},
      {Spec::kNumberRows, Of<v1::NumberRows>({BindNumberRows})},
      {Spec::kAbort, Of<v1::Abort>({BindAbort})},
      {Spec::kLogRows, Of<v1::LogRows>({.bind = BindLogRows, .traits = kCarries})},
      {Spec::kGroupAdjacent, Of<v1::GroupAdjacent>({BindGroupAdjacent})},
      {Spec::kSort, Of<v1::Sort>({.bind = BindSort, .traits = {.keeps_columns = true}})},
      {Spec::kAggregate,
       Of<v1::Aggregate>({.bind = BindAggregate, .traits = {.changes = Changes::kUnfolded}})},
      {Spec::kPivot, Of<v1::Pivot>({.bind = BindPivot, .traits = {.changes = Changes::kUnfolded}})},
      {Spec::kUnpivot, Of<v1::Unpivot>({BindUnpivot})},
      {Spec::kUnnest, Of<v1::Unnest>({BindUnnest})},
      {Spec::kScript, Of<v1::Script>({BindScript})},
      {Spec::kExtract, Of<v1::Extract>({BindExtract})},
      {Spec::kWindow, Of<v1::Window>({BindWindow})},
      {Spec::kLimit,
       Of<v1::Limit>({.bind = BindLimit, .traits = {.carries_rows = true, .keeps_columns = true}})},
      {Spec::kDeduplicate, Of<v1::Deduplicate>({BindDeduplicate})},
      {Spec::kToXml, Of<v1::ToXml>({BindToXml})},
      {Spec::kDiff, Of<v1::Diff>({.bind = BindDiff, .traits = kCarries})},

      {Spec::kJoin, Of<v1::Join>({.bind = BindJoin, .traits = kJoinsLive})},
      {Spec::kMultiwayJoin, Of<v1::MultiwayJoin>({.bind = BindMultiwayJoin, .traits = kJoinsLive})},
      {Spec::kCrossJoin, Of<v1::CrossJoin>({.bind = BindCrossJoin, .traits = kJoins})},
      {Spec::kXmlJoin, Of<v1::XmlJoin>({.bind = BindXmlJoin, .traits = kJoins})},
      {Spec::kDatabaseJoin, Of<v1::DatabaseJoin>({BindDatabaseJoin, DiscoverDatabaseJoin, nullptr,
                                                  kLooksUp, kStripCache})},
      {Spec::kChangeJoin,
       Of<v1::ChangeJoin>(
           {.bind = BindChangeJoin, .traits = {.changes = Changes::kUnfolded, .joins = true}})},
      {Spec::kStreamLookup, Of<v1::StreamLookup>({.bind = BindStreamLookup, .traits = kLooksUp})},
      {Spec::kFuzzyLookup, Of<v1::FuzzyLookup>({.bind = BindFuzzyLookup, .traits = kLooksUp})},
      {Spec::kDatabaseLookup, Of<v1::DatabaseLookup>({BindDatabaseLookup, DiscoverDatabaseLookup,
                                                      nullptr, kLooksUp, kStripCache})},
      {Spec::kDimensionLookup,
       Of<v1::DimensionLookup>({BindDimensionLookup, DiscoverDimensionLookup, SettleDimensionLookup,
                                kJoinsChanges, kStripCache})},
      {Spec::kCombinationLookup,
       Of<v1::CombinationLookup>({BindCombinationLookup, DiscoverCombinationLookup,
                                  SettleCombinationLookup, kJoinsChanges, kStripCache})},

      {Spec::kWriteFile,
       Of<v1::WriteFile>(
           {BindWriteFile,
            DiscoverWriteFile,
            SettleWriteFile,
            {.changes = Changes::kAsRows, .carries_rows = true, .commit = Commit::kFile},
            StripWriteFile})},
      {Spec::kWriteSql,
       Of<v1::WriteSql>({BindWriteSql, DiscoverWriteSql, SettleWriteSql, kOnChanges,
                         [](auto& options) {
                           options.clear_max_deleted();
                           options.clear_replace_where();
                         }})},
      {Spec::kWriteKafka,
       Of<v1::WriteKafka>({BindWriteKafka, DiscoverWriteKafka, SettleWriteKafka, kOnChanges})},
      {Spec::kExecuteSql,
       Of<v1::ExecuteSql>(
           {BindExecuteSql, DiscoverExecuteSql, SettleExecuteSql, {.commit = Commit::kScript}})},
  };
  return types;
}

const Type& TypeOf(const Spec& spec) { return Types().at(spec.type_case()); }

}  // namespace

std::string TypeName(const Spec& transform) {
  const auto* field = Spec::descriptor()->FindFieldByNumber(transform.type_case());
  return field != nullptr ? std::string(field->name()) : "";
}

std::string Label(const v1::Pipeline& pipeline, const Spec& transform) {
  const v1::Origin& origin = pipeline.origin();
  std::string place;
  if (const auto line = origin.lines().find(transform.name()); line != origin.lines().end()) {
    place = (origin.file().empty() ? "line " : origin.file() + ":") + std::to_string(line->second) +
            ": ";
  }
  const std::string type = TypeName(transform);
  return place + (type.empty() ? "transform" : type) + " " + Quote(transform.name());
}

Status CheckPipeline(const v1::Pipeline& pipeline, Findings* findings) {
  if (pipeline.version() > 1) {
    return Status::Invalid("the pipeline has version ", pipeline.version(),
                           ", and this tenon reads version 1; upgrade tenon");
  }
  if (pipeline.transforms().empty()) {
    return Status::Invalid("the pipeline has no transforms; list them under 'transforms'");
  }
  const auto note = [&](Status error, std::optional<std::string> transform = std::nullopt) {
    if (error.ok() || findings == nullptr) return error;
    findings->all.push_back({std::move(error), std::move(transform)});
    return Status::OK();
  };
  const Findings earlier = findings != nullptr ? *findings : Findings();
  if (pipeline.has_checkpoint() && !IsStreaming(pipeline) && earlier.empty()) {
    ARROW_RETURN_NOT_OK(
        note(Status::Invalid("'checkpoint' belongs to a pipeline with read_changes; drop it")));
  }
  std::set<std::string> names;
  for (const Spec& spec : pipeline.transforms()) {
    const std::string& name = spec.name();
    const char* why = name.empty()                  ? "it has no name; add 'name'"
                      : name.ends_with(".rejected") ? "a name cannot end in .rejected; rename it"
                      : !names.insert(name).second  ? "another transform has this name; rename one"
                      : spec.type_case() == Spec::TYPE_NOT_SET
                          ? "it has no type; add one, such as 'join'"
                          : nullptr;
    if (why == nullptr || earlier.Blame(name)) continue;
    ARROW_RETURN_NOT_OK(note(Status::Invalid(Label(pipeline, spec), ": ", why), name));
  }
  return note(CheckDistinctTargets(pipeline));
}

const TypeTraits& TraitsOfType(const Spec& transform) { return TypeOf(transform).traits; }

Spec Stripped(Spec transform) {
  if (const auto& strip = TypeOf(transform).strip) strip(transform);
  return transform;
}

std::optional<LogTraits> LogOf(const Spec& transform) {
  const auto type = Types().find(transform.type_case());
  if (type == Types().end() || !type->second.describe_log) return std::nullopt;
  return type->second.describe_log(transform);
}

bool IsStreaming(const v1::Pipeline& pipeline) {
  return std::ranges::any_of(pipeline.transforms(),
                             [](const Spec& spec) { return LogOf(spec).has_value(); });
}

Status ResetLogs(const v1::Pipeline& pipeline, const std::string& owner, Context& context,
                 std::vector<std::string>& dropped) {
  for (const Spec& spec : pipeline.transforms()) {
    const auto& reset = TypeOf(spec).reset_log;
    if (!reset) continue;
    ARROW_RETURN_NOT_OK(Prefix(Label(pipeline, spec), reset(spec, owner, context, dropped)));
  }
  return Status::OK();
}

bool NeedsDiscovery(const Spec& transform) { return TypeOf(transform).discover != nullptr; }

Result<v1::Discovery> Discover(const Spec& transform, bool survey, Context& context) {
  return TypeOf(transform).discover(transform, survey, context);
}

Result<OperatorPtr> Bind(const Spec& transform, Binding& binding) {
  return TypeOf(transform).bind(transform, binding);
}

Status Settle(const v1::Pipeline& pipeline, bool publish,
              const std::map<std::string, std::vector<std::string>>& staged, Context& context) {
  Status outcome;
  std::vector<std::string> published;
  if (publish && context.job.dry_run) ARROW_RETURN_NOT_OK(sql::CheckDeferred(context));
  std::map<std::string, std::vector<std::string>> pooled = staged;
  PoolSheets(pipeline, pooled);
  for (Commit commit : {Commit::kDatabase, Commit::kScript, Commit::kFile, Commit::kWatermark}) {
    // A stream stages nothing in a database, which may well be down.
    if (commit < Commit::kFile && IsStreaming(pipeline)) continue;
    for (const Spec& spec : pipeline.transforms()) {
      const Type& type = TypeOf(spec);
      if (!type.settle || type.traits.commit != commit) continue;
      const Staged items = pooled[spec.name()];
      const bool is_file = commit == Commit::kFile;
      if (is_file && context.job.Withholds(spec.write_file().path())) continue;
      const bool keeps = publish && (is_file || !context.job.dry_run);
      outcome &= Prefix(Label(pipeline, spec), type.settle(spec, keeps, items, context));
      if (publish && !outcome.ok()) {
        if (published.empty()) return outcome;
        return Status::IOError(outcome.message(), "; already committed: ", QuoteAll(published));
      }
      if (keeps && !items.empty()) published.push_back(spec.name());
    }
  }
  return outcome;
}

}  // namespace tenon
