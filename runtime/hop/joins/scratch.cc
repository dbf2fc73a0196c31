#include "runtime/hop/joins/scratch.h"

#include "runtime/base/names.h"
#include "runtime/hop/values.h"
#include "tenon/v1/pipeline.pb.h"

namespace tenon::hop {
namespace {

/// A Number that was rounded to the places of a BigNumber would match what it does not equal.
Field Unrounded(const Field& from, Field to) {
  if (from.type == Type::kNumber) to.scale = -1;
  return to;
}

}  // namespace

std::string Scratch::Name(const std::string& base) {
  taken_.push_back({.name = FreeName(taken_, base)});
  return taken_.back().name;
}

Field Scratch::Column(Computed value, std::string_view purpose) {
  if (value.expr == SqlName(value.field.name)) return value.field;
  value.field.name = Name(value.field.name + " " + std::string(purpose));
  return pending_.emplace_back(std::move(value)).field;
}

Result<Field> Scratch::Key(const Field& field, const Field& like) {
  Field key = field;
  const bool as_numbers = like.type == Type::kInteger && field.type == Type::kNumber;
  if (field.type != like.type && !as_numbers) {
    key = Unrounded(field, like);
    const Result<std::string> converted = Convert(SqlName(field.name), field, key);
    ARROW_RETURN_NOT_OK(Prefix("the key " + Quote(field.name), converted.status()));
    key.name = field.name;
    key.never_empty = false;
    key = Column({key, *converted}, "converted");
  }
  key.ignores_case = like.ignores_case;
  key.descending = like.descending;
  return Column({key, Comparable(step_, key)});
}

void Scratch::Flush(Stream& rows) {
  step_.Compute(rows, pending_);
  pending_.clear();
}

Fields Concatenated(Fields a, const Fields& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Result<std::string> ConvertKey(const std::string& value, const Field& from, const Field& to) {
  if (from.type == to.type) return value;
  const bool is_number = from.type == Type::kInteger || from.type == Type::kNumber;
  return is_number && to.type == Type::kString ? PlainText(value, from)
                                               : Convert(value, from, Unrounded(from, to));
}

Status ReadCache(const Element& xml, bool enabled, v1::LookupCache& cache) {
  ARROW_ASSIGN_OR_RAISE(const int64_t size, xml.Integer("cache_size"));
  if (!enabled || size < 0) {
    cache.set_enabled(false);
  } else if (size > 0) {
    cache.set_size(size);
  }
  return Status::OK();
}

}  // namespace tenon::hop
