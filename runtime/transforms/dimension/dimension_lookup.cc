#include "runtime/transforms/dimension/dimension_lookup.h"

#include <algorithm>
#include <utility>

#include "runtime/base/names.h"
#include "runtime/connectors/sql/connection.h"
#include "runtime/connectors/sql/transaction.h"
#include "runtime/transforms/database/cached_lookup.h"
#include "runtime/transforms/dimension/dimension.h"
#include "tenon/v1/discovery.pb.h"

namespace tenon {
namespace dimension {
namespace {

using Options = v1::DimensionLookup;
using v1::NewKeys;

void FillCommonDefaults(Options& options) {
  if (options.lookup_keys().empty()) *options.mutable_lookup_keys() = options.keys();
  if (options.surrogate_key().empty()) options.set_surrogate_key("id");
  for (Options::Attribute& attribute : *options.mutable_attributes()) {
    if (attribute.lookup_column().empty()) attribute.set_lookup_column(attribute.name());
    if (attribute.on_change() == Options::ON_CHANGE_UNSPECIFIED) {
      attribute.set_on_change(Options::ON_CHANGE_NEW_VERSION);
    }
  }
}

Dimension DimensionOf(const Options& given) {
  Dimension dimension{given};
  Options& options = dimension.options;
  FillCommonDefaults(options);
  if (!options.has_version()) options.set_version("version");
  if (options.valid_from().empty()) options.set_valid_from("valid_from");
  if (options.valid_to().empty()) options.set_valid_to("valid_to");
  if (!options.has_unknown_row()) options.set_unknown_row(true);
  if (!options.has_min_year()) options.set_min_year(1900);
  if (!options.has_max_year()) options.set_max_year(2199);
  if (options.check_ranges() > Options::CHECK_RANGES_NONE) {
    options.clear_cache();
    options.mutable_cache()->set_load_all(true);
  }
  return dimension;
}

Dimension DimensionOf(const v1::CombinationLookup& given) {
  Dimension dimension{.replace = given.replace(), .hash_column = given.hash_column()};
  Options& options = dimension.options;
  *options.mutable_input() = given.input();
  options.set_connection(given.connection());
  options.set_table(given.table());
  *options.mutable_keys() = given.keys();
  *options.mutable_lookup_keys() = given.lookup_keys();
  options.set_surrogate_key(given.surrogate_key());
  options.set_surrogate_key_as(given.surrogate_key_as());
  options.set_update(given.update());
  for (const v1::CombinationLookup::Attribute& attribute : given.attributes()) {
    Options::Attribute& added = *options.add_attributes();
    added.set_name(attribute.name());
    added.set_lookup_column(attribute.lookup_column());
    added.set_on_change(Options::ON_CHANGE_UPDATE);
  }
  if (!given.updated_column().empty()) options.add_updated_column(given.updated_column());
  *options.mutable_fields() = given.fields();
  options.set_on_miss(given.on_miss());
  *options.mutable_cache() = given.cache();
  *options.mutable_new_keys() = given.new_keys();
  options.set_empty_is_null(given.empty_is_null());
  options.set_nulls_equal(true);
  FillCommonDefaults(options);
  return dimension;
}

Status CheckOptions(const Dimension& dimension) {
  const Options& options = dimension.options;
  if (options.keys().empty()) return Status::Invalid("it has no natural key; add 'keys'");
  if (options.keys_size() != options.lookup_keys_size()) {
    return Status::Invalid("'keys' has ", options.keys_size(), " columns and 'lookup_keys' has ",
                           options.lookup_keys_size(), "; list as many in each");
  }
  if (!options.update() && (!options.attributes().empty() || options.empty_is_null())) {
    return Status::Invalid(options.attributes().empty() ? "'empty_is_null'" : "'attributes'",
                           " is for maintaining the table; add 'update: true', or list the "
                           "columns to read under 'fields'");
  }
  if (!options.update() && (dimension.closes() || !options.inferred().empty())) {
    return Status::Invalid(dimension.closes() ? "'on_absent'" : "'inferred'",
                           " is for maintaining the table; add 'update: true', or drop it");
  }
  if (options.has_max_closed() && !dimension.closes()) {
    return Status::Invalid("'max_closed' belongs to 'on_absent: close'; add that, or drop it");
  }
  if (dimension.closes() && dimension.infers()) {
    return Status::Invalid(
        "an update that makes placeholders is not the dimension's whole source; ",
        "drop 'on_absent', or list the 'attributes'");
  }
  if (options.update() && options.check_ranges() > Options::CHECK_RANGES_NONE) {
    return Status::Invalid("'check_ranges' is for reading; drop it, or 'update'");
  }
  const NewKeys::Source source = options.new_keys().source();
  if (options.new_keys().name().empty() ==
      (source == NewKeys::SOURCE_SEQUENCE || source == NewKeys::SOURCE_COLUMN)) {
    return Status::Invalid(
        "'new_keys' takes a 'name' if its source is sequence or column, and else none");
  }
  if (options.start_column().empty() == (options.starts() == Options::STARTS_COLUMN)) {
    return Status::Invalid("'start_column' and 'starts: column' go together; give both or neither");
  }
  if (dimension.versioned() && (options.min_year() < 1 || options.max_year() > 9999 ||
                                options.min_year() > options.max_year())) {
    return Status::Invalid("'min_year' is ", options.min_year(), " and 'max_year' is ",
                           options.max_year(), "; give years from 1 to 9999, the earlier first");
  }
  return Status::OK();
}

Result<v1::Discovery> Discover(const Dimension& dimension, bool survey, Context& context) {
  ARROW_RETURN_NOT_OK(CheckOptions(dimension));
  const Options& options = dimension.options;
  std::vector<std::string> used = {options.surrogate_key(), options.valid_from(),
                                   options.valid_to()};
  used.insert(used.end(), options.lookup_keys().begin(), options.lookup_keys().end());
  for (const v1::LookupField& field : options.fields()) used.push_back(field.name());
  if (!options.update())
    return TableLookup::Discover(options.connection(), options.table(), used, survey, context);
  ARROW_ASSIGN_OR_RAISE(const sql::Table table,
                        sql::DescribeTable(context, options.connection(), options.table(), used,
                                           /*doubted=*/true, /*may_be_absent=*/true));
  ARROW_ASSIGN_OR_RAISE(
      v1::Discovery discovery,
      sql::DiscoveryOf(table, v1::TableUse::KIND_DIMENSION, context, options.connection()));
  discovery.set_types_sampled(false);
  return discovery;
}

Result<OperatorPtr> Bind(const Dimension& dimension, Binding& binding) {
  const bool update = dimension.options.update();
  ARROW_ASSIGN_OR_RAISE(const Input input, binding.AddInput("input", dimension.options.input()));
  if (update && input.changes) {
    return Status::Invalid("a lookup on a change stream cannot write its table; drop 'update'");
  }
  ARROW_ASSIGN_OR_RAISE(sql::Table table, sql::Table::Decode(binding.discovery().detail()));
  std::vector<std::string> warnings;
  ARROW_ASSIGN_OR_RAISE(Layout layout,
                        Layout::Bind(dimension, input.schema, std::move(table), warnings));
  for (std::string& warning : warnings) binding.Warn(std::move(warning));
  ARROW_ASSIGN_OR_RAISE(KeyAppender appender, KeyAppender::Bind(layout));
  if (update) return BindUpdater(std::move(layout), std::move(appender));
  return BindReader(std::move(layout), std::move(appender), binding);
}

template <class Given>
Status Settle(const Given& options, bool publish, std::span<const std::string> staged,
              Context& context) {
  if (!options.update()) return Status::OK();
  return sql::SettleTable(options.connection(), options.table(), publish, staged, context);
}

}  // namespace
}  // namespace dimension

Result<v1::Discovery> DiscoverDimensionLookup(const v1::DimensionLookup& options, bool survey,
                                              Context& context) {
  return dimension::Discover(dimension::DimensionOf(options), survey, context);
}

Result<OperatorPtr> BindDimensionLookup(const v1::DimensionLookup& options, Binding& binding) {
  return dimension::Bind(dimension::DimensionOf(options), binding);
}

Status SettleDimensionLookup(const v1::DimensionLookup& options, bool publish,
                             std::span<const std::string> staged, Context& context) {
  return dimension::Settle(options, publish, staged, context);
}

Result<v1::Discovery> DiscoverCombinationLookup(const v1::CombinationLookup& options, bool survey,
                                                Context& context) {
  return dimension::Discover(dimension::DimensionOf(options), survey, context);
}

Result<OperatorPtr> BindCombinationLookup(const v1::CombinationLookup& options, Binding& binding) {
  return dimension::Bind(dimension::DimensionOf(options), binding);
}

Status SettleCombinationLookup(const v1::CombinationLookup& options, bool publish,
                               std::span<const std::string> staged, Context& context) {
  return dimension::Settle(options, publish, staged, context);
}

}  // namespace tenon
