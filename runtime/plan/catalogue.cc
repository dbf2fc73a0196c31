#include "runtime/plan/catalogue.h"

#include <functional>
#include <map>
#include <set>

#include "runtime/base/names.h"
#include "runtime/connectors/changes/read_changes.h"
#include "runtime/connectors/files/read_file.h"
#include "runtime/connectors/files/write/write_file.h"
#include "runtime/connectors/http/read_http.h"
#include "runtime/connectors/kafka/write_kafka.h"
#include "runtime/connectors/sql/execute_sql.h"
#include "runtime/connectors/sql/read_sql.h"
#include "runtime/connectors/sql/write_sql.h"
#include "runtime/stream/change_join.h"
#include "runtime/stream/fit.h"
#include "runtime/stream/streaming.h"
#include "runtime/transforms/aggregate/aggregate.h"
#include "runtime/transforms/aggregate/deduplicate.h"
#include "runtime/transforms/aggregate/group_adjacent.h"
#include "runtime/transforms/database/database_join.h"
#include "runtime/transforms/database/database_lookup.h"
#include "runtime/transforms/dimension/dimension_lookup.h"
#include "runtime/transforms/join/cross_join.h"
#include "runtime/transforms/join/diff.h"
#include "runtime/transforms/join/join.h"
#include "runtime/transforms/join/multiway_join.h"
#include "runtime/transforms/lookup/stream_lookup.h"
#include "runtime/transforms/sort/sort.h"
#include "runtime/transforms/steps/counting.h"
#include "runtime/transforms/steps/steps.h"
#include "runtime/transforms/xml/to_xml.h"
#include "runtime/transforms/xml/xml_join.h"
#include "tenon/v1/discovery.pb.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon {
namespace {

using Spec = v1::Transform;
using Staged = std::span<const std::string>;

/// Databases commit first: that is the step that can still be refused.
enum class Commit { kDatabase, kFile };

struct Type {
  std::function<Result<OperatorPtr>(const Spec&, Binding&)> bind;
  std::function<Result<v1::Discovery>(const Spec&, bool, Context&)> discover;
  std::function<Status(const Spec&, bool, Staged, Context&)> settle;
  Commit commit;
};

template <class Options, class R, class... Args>
std::function<R(const Spec&, Args...)> OnOptions(const Options& (Spec::*options)() const,
                                                 R (*call)(const Options&, Args...)) {
  if (call == nullptr) return nullptr;
  return [=](const Spec& spec, Args... args) { return call((spec.*options)(), args...); };
}

template <class Options>
Type Entry(
    const Options& (Spec::*options)() const, Result<OperatorPtr> (*bind)(const Options&, Binding&),
    std::type_identity_t<Result<v1::Discovery> (*)(const Options&, bool, Context&)> discover =
        nullptr,
    std::type_identity_t<Status (*)(const Options&, bool, Staged, Context&)> settle = nullptr,
    Commit commit = Commit::kDatabase) {
  return {OnOptions(options, bind), OnOptions(options, discover), OnOptions(options, settle),
          commit};
}

const std::map<Spec::TypeCase, Type>& Types() {
  static const std::map<Spec::TypeCase, Type> types = {
      {Spec::kReadFile, Entry(&Spec::read_file, BindReadFile, DiscoverReadFile)},
      {Spec::kReadHttp, Entry(&Spec::read_http, BindReadHttp, DiscoverReadHttp)},
      {Spec::kReadChanges, Entry(&Spec::read_changes, BindReadChanges, DiscoverReadChanges)},
      {Spec::kRows, Entry(&Spec::rows, BindRows, DiscoverRows)},
      {Spec::kSelect, Entry(&Spec::select, BindSelect)},
      {Spec::kCompute, Entry(&Spec::compute, BindCompute)},
      {Spec::kFilter, Entry(&Spec::filter, BindFilter)},
      {Spec::kWriteFile,
       Entry(&Spec::write_file, BindWriteFile, DiscoverWriteFile, SettleWriteFile, Commit::kFile)},
      {Spec::kReadSql, Entry(&Spec::read_sql, BindReadSql, DiscoverReadSql)},
      {Spec::kWriteSql, Entry(&Spec::write_sql, BindWriteSql, DiscoverWriteSql, SettleWriteSql)},
      {Spec::kWriteKafka,
       Entry(&Spec::write_kafka, BindWriteKafka, DiscoverWriteKafka, SettleWriteKafka)},
      {Spec::kDatabaseLookup,
       Entry(&Spec::database_lookup, BindDatabaseLookup, DiscoverDatabaseLookup)},
      {Spec::kDatabaseJoin, Entry(&Spec::database_join, BindDatabaseJoin, DiscoverDatabaseJoin)},
      {Spec::kDimensionLookup, Entry(&Spec::dimension_lookup, BindDimensionLookup,
                                     DiscoverDimensionLookup, SettleDimensionLookup)},
      {Spec::kCombinationLookup, Entry(&Spec::combination_lookup, BindCombinationLookup,
                                       DiscoverCombinationLookup, SettleCombinationLookup)},
      {Spec::kExecuteSql,
       Entry(&Spec::execute_sql, BindExecuteSql, DiscoverExecuteSql, SettleExecuteSql)},
      {Spec::kGenerate, Entry(&Spec::generate, BindGenerate, DiscoverGenerate)},
      {Spec::kNumberRows, Entry(&Spec::number_rows, BindNumberRows)},
      {Spec::kAbort, Entry(&Spec::abort, BindAbort)},
      {Spec::kLogRows, Entry(&Spec::log_rows, BindLogRows)},
      {Spec::kGroupAdjacent, Entry(&Spec::group_adjacent, BindGroupAdjacent)},
      {Spec::kSort, Entry(&Spec::sort, BindSort)},
      {Spec::kAggregate, Entry(&Spec::aggregate, BindAggregate)},
      {Spec::kDeduplicate, Entry(&Spec::deduplicate, BindDeduplicate)},
      {Spec::kJoin, Entry(&Spec::join, BindJoin)},
      {Spec::kStreamLookup, Entry(&Spec::stream_lookup, BindStreamLookup)},
      {Spec::kDiff, Entry(&Spec::diff, BindDiff, DiscoverDiff)},
      {Spec::kMultiwayJoin, Entry(&Spec::multiway_join, BindMultiwayJoin)},
      {Spec::kCrossJoin, Entry(&Spec::cross_join, BindCrossJoin)},
      {Spec::kChangeJoin, Entry(&Spec::change_join, BindChangeJoin)},
      {Spec::kToXml, Entry(&Spec::to_xml, BindToXml)},
      {Spec::kXmlJoin, Entry(&Spec::xml_join, BindXmlJoin)},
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

Status CheckPipeline(const v1::Pipeline& pipeline) {
  if (pipeline.version() > 1) {
    return Status::Invalid("the pipeline has version ", pipeline.version(),
                           ", and this tenon reads version 1; upgrade tenon");
  }
  if (pipeline.transforms().empty()) {
    return Status::Invalid("the pipeline has no transforms; list them under 'transforms'");
  }
  if (pipeline.has_checkpoint() && !IsStreaming(pipeline)) {
    return Status::Invalid("'checkpoint' belongs to a pipeline with read_changes; drop it");
  }
  std::set<std::string> names;
  for (const Spec& spec : pipeline.transforms()) {
    auto refuse = [&](const char* why) {
      return Status::Invalid(Label(pipeline, spec), ": ", why);
    };
    if (spec.name().empty()) return refuse("it has no name; add 'name'");
    if (spec.name().ends_with(".rejected"))
      return refuse("a name cannot end in .rejected; rename it");
    if (!names.insert(spec.name()).second)
      return refuse("another transform has this name; rename one");
    if (spec.type_case() == Spec::TYPE_NOT_SET)
      return refuse("it has no type; add one, such as 'join'");
  }
  return CheckDistinctTargets(pipeline);
}

bool NeedsDiscovery(const Spec& transform) { return TypeOf(transform).discover != nullptr; }

Result<v1::Discovery> Discover(const v1::Pipeline& pipeline, const Spec& transform, bool survey,
                               Context& context) {
  return DiscoverToFit(pipeline, transform, context.job,
                       [&] { return TypeOf(transform).discover(transform, survey, context); });
}

Result<OperatorPtr> Bind(const Spec& transform, Binding& binding) {
  return TypeOf(transform).bind(transform, binding);
}

Status Settle(const v1::Pipeline& pipeline, bool publish,
              const std::map<std::string, std::vector<std::string>>& staged, Context& context) {
  Status outcome;
  std::vector<std::string> published;
  for (Commit commit : {Commit::kDatabase, Commit::kFile}) {
    // A stream stages nothing in a database, which may well be down.
    if (commit == Commit::kDatabase && IsStreaming(pipeline)) continue;
    for (const Spec& spec : pipeline.transforms()) {
      const Type& type = TypeOf(spec);
      if (!type.settle || type.commit != commit) continue;
      const auto own = staged.find(spec.name());
      const Staged items = own == staged.end() ? Staged() : Staged(own->second);
      outcome &= Prefix(Label(pipeline, spec), type.settle(spec, publish, items, context));
      if (publish && !outcome.ok()) {
        if (published.empty()) return outcome;
        return Status::IOError(outcome.message(), "; already committed: ", QuoteAll(published));
      }
      if (!items.empty()) published.push_back(spec.name());
    }
  }
  return outcome;
}

}  // namespace tenon
