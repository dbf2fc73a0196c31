#include "runtime/plan/union.h"

#include <arrow/type.h>

#include <algorithm>

#include "runtime/base/column_errors.h"
#include "runtime/base/names.h"
#include "runtime/keys/key_spec.h"
#include "runtime/values/inferred.h"
#include "runtime/values/types.h"

namespace tenon {
namespace {

Result<std::vector<int>> MatchNames(const std::string& first_name, const arrow::Schema& first,
                                    const std::string& name, const arrow::Schema& schema) {
  const std::vector<std::string> own = schema.field_names();
  std::vector<int> layout;
  std::vector<bool> used(own.size());
  std::vector<std::string> lacking;
  for (const auto& field : first.fields()) {
    const int column = layout.emplace_back(FindName(own, field->name()));
    if (column < 0 || used[column]) {
      lacking.push_back(field->name());
    } else {
      used[column] = true;
    }
  }
  std::vector<std::string> extra;
  for (size_t i = 0; i < own.size(); ++i) {
    if (!used[i]) extra.push_back(own[i]);
  }
  if (lacking.empty() && extra.empty()) return layout;
  std::string difference;
  if (!lacking.empty()) difference += "only " + Quote(first_name) + " has " + QuoteAll(lacking);
  if (!lacking.empty() && !extra.empty()) difference += ", and ";
  if (!extra.empty()) difference += "only " + Quote(name) + " has " + QuoteAll(extra);
  return Status::Invalid("the inputs of a union differ in layout: ", difference,
                         "; give them the same columns with select or compute");
}

/// Whether two columns make one as they are typed now.
bool Combine(const TypePtr& a, const TypePtr& b, bool converts) {
  if (a->Equals(*b) || a->id() == arrow::Type::NA || b->id() == arrow::Type::NA) return true;
  if (!converts) return false;
  const bool numbers = IsNumber(KindOf(*a)) && IsNumber(KindOf(*b));
  return numbers ? IsNumeric(*a) || IsNumeric(*b) : PlainType(a)->Equals(*PlainType(b));
}

}  // namespace

Result<Union> LineUp(const std::vector<std::string>& names, const std::vector<SchemaPtr>& schemas,
                     bool converts) {
  Union all{schemas.front(), std::vector<std::vector<int>>(schemas.size())};
  if (schemas.size() == 1) return all;
  arrow::FieldVector fields = schemas.front()->fields();
  std::vector<size_t> typed_by(fields.size());
  // It goes on past a failure, so that all columns that need it are typed together at once.
  Status outcome;
  for (size_t i = 0; i < schemas.size(); ++i) {
    ARROW_ASSIGN_OR_RAISE(all.layouts[i], MatchNames(names[0], *schemas[0], names[i], *schemas[i]));
    for (size_t column = 0; column < fields.size(); ++column) {
      const TypePtr& type = schemas[i]->field(all.layouts[i][column])->type();
      const TypePtr so_far = fields[column]->type();
      if (so_far->id() == arrow::Type::NA) typed_by[column] = i;
      if (Combine(so_far, type, converts)) {
        fields[column] = fields[column]->WithType(CommonKeyType(so_far, type));
        continue;
      }
      Meet(so_far, type, /*compared=*/false);
      outcome &= AboutType(Status::Invalid(
          "the inputs of a union differ in layout: column ", Quote(fields[column]->name()), " is ",
          TypeName(*so_far), " in ", Quote(names[typed_by[column]]), " but ", TypeName(*type),
          " in ", Quote(names[i]), "; declare one type for both, or cast one"));
    }
  }
  ARROW_RETURN_NOT_OK(outcome);
  all.schema = arrow::schema(fields);
  for (size_t i = 0; i < schemas.size(); ++i) {
    if (schemas[i]->Equals(*all.schema)) all.layouts[i].clear();
  }
  return all;
}

}  // namespace tenon
